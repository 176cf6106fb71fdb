// The cuda_copy transport: workers of one process, on one GPU or two.
#include "cuda/rig.hpp"

namespace weft::test {
namespace {

constexpr PeerInfo same_process{.neighbour = true, .same_process = true};

std::unique_ptr<RemoteMemory> import(const Path& path, const GpuBuffer& buffer) {
    Parcel parcel;
    CHECK_OK(path.register_part(buffer, 0, buffer.size())->export_to(path.peer, parcel));
    return VALUE_OF(
        path.domain->import_memory(path.peer, {buffer.size(), info_of(buffer)}, parcel));
}

void check_round_trip(const Path& path, GpuBuffer& local, GpuBuffer& far, RemoteMemory& remote) {
    fill(local, 1);
    CHECK_OK(path.transfer(Direction::put, local, remote, 0, local.size()));
    check_contents(far, pattern(far.size(), 1));
    fill(far, 2);
    CHECK_OK(path.transfer(Direction::get, local, remote, 0, local.size()));
    check_contents(local, pattern(local.size(), 2));
}

WEFT_TEST(cuda_copy_moves_every_pair_with_a_gpu_side) {
    need_gpus();
    Rig rig;
    const Path path(rig, "cuda_copy", same_process);
    for (const weft_memory_kind local_kind : every_kind) {
        for (const weft_memory_kind far_kind : every_kind) {
            GpuBuffer local(local_kind, 10'001);
            GpuBuffer far(far_kind, 10'001);
            const bool suitable = info_of(local).on_gpu() || info_of(far).on_gpu();
            CHECK_EQUAL(
                path.iface->estimate({.local = info_of(local), .remote = info_of(far)}).verdict,
                suitable ? Estimate::Verdict::usable : Estimate::Verdict::unsuitable);
            if (!suitable) {
                continue;
            }
            check_round_trip(path, local, far, *import(path, far));

            Loan loan;
            CHECK_OK(path.endpoint->lend({far.data(), far.size(), info_of(far)}, loan));
            RemoteMemory* borrowed = VALUE_OF(
                path.endpoint->borrow(loan.view(), {far.size(), info_of(far)}, info_of(local)));
            check_round_trip(path, local, far, *borrowed);
            path.endpoint->give_back(*borrowed);
        }
    }
}

WEFT_TEST(each_transport_refuses_the_peers_of_the_other) {
    need_gpus();
    Rig rig;
    const Path copy(rig, "cuda_copy", same_process);
    const Path ipc(rig, "cuda_ipc", {.neighbour = true});
    Parcel parcel;
    CHECK_FAILS(copy.iface->accept_peer(ipc.peer, parcel).status(), WEFT_ERR_UNSUPPORTED,
                "another process");
    CHECK_FAILS(copy.domain->import_memory(ipc.peer, {}, parcel).status(), WEFT_ERR_UNSUPPORTED,
                "another process");
    CHECK_FAILS(ipc.iface->accept_peer(copy.peer, parcel).status(), WEFT_ERR_UNSUPPORTED,
                "this process");
    CHECK_FAILS(ipc.iface->accept_peer({}, parcel).status(), WEFT_ERR_UNSUPPORTED, "this host");
    CHECK_FAILS(ipc.endpoint->connect(parcel), WEFT_ERR_PROTOCOL, "version");
}

WEFT_TEST(cuda_copy_enables_peer_access_for_each_kind) {
    need_gpus(2);
    Rig rig;
    const Path path(rig, "cuda_copy", same_process);
    const Estimate estimate =
        path.iface->estimate({.local = {WEFT_MEMORY_CUDA, 0}, .remote = {WEFT_MEMORY_CUDA, 1}});
    if (estimate.verdict != Estimate::Verdict::usable && !gpu_is_double()) {
        skip(estimate.reason);
    }
    for (const weft_memory_kind local_kind : every_gpu_kind) {
        for (const weft_memory_kind far_kind : every_gpu_kind) {
            GpuBuffer local(local_kind, 10'001, 0);
            GpuBuffer far(far_kind, 10'001, 1);
            check_round_trip(path, local, far, *import(path, far));
        }
    }
    if (gpu_is_double()) {
        CHECK_EQUAL(calls_of("cuMemcpyPeerAsync"), 0);
    }
}

void check_obstruction(Rig& rig, int far_device, const std::string& cause) {
    const Path path(rig, "cuda_copy", same_process);
    const GpuBuffer local(WEFT_MEMORY_CUDA, 100, 0);
    const GpuBuffer far(WEFT_MEMORY_CUDA, 100, far_device);
    const Estimate estimate =
        path.iface->estimate({.local = info_of(local), .remote = info_of(far)});
    CHECK_EQUAL(estimate.verdict, Estimate::Verdict::obstructed);
    CHECK(!estimate.cost.pieces.empty());
    for (const std::string& part : {cause, concat("GPU 0 ("), concat("GPU ", far_device, " (")}) {
        CHECK_CONTAINS(estimate.reason, part);
    }
    CHECK_FAILS(path.endpoint->prepare(*import(path, far), info_of(local)), WEFT_ERR_UNSUPPORTED,
                cause);
}

WEFT_TEST(cuda_copy_names_both_gpus_when_peer_access_is_ruled_out) {
    need_double();
    Rig usual;
    check_obstruction(usual, 2, "no peer access");
    Rig strict({{"WEFT_P2P_LEVEL", static_cast<std::uint64_t>(Distance::pxb)}});
    check_obstruction(strict, 1, "WEFT_P2P_LEVEL=PXB");

    Rig enough({{"WEFT_P2P_LEVEL", static_cast<std::uint64_t>(Distance::phb)}});
    const Path path(enough, "cuda_copy", same_process);
    GpuBuffer local(WEFT_MEMORY_CUDA, 100, 0);
    GpuBuffer far(WEFT_MEMORY_CUDA, 100, 1);
    check_round_trip(path, local, far, *import(path, far));
}

} // namespace
} // namespace weft::test
