// What cuda_ipc refuses: memory that cannot be exported, and descriptions that make no sense.
#include "cuda/rig.hpp"

#include <optional>

namespace weft::test {
namespace {

WEFT_TEST(what_cannot_be_exported_names_the_remedy) {
    need_gpus();
    Rig rig;
    const Path path(rig, "cuda_ipc", {.neighbour = true});
    for (const auto& [kind, remedy] :
         {std::pair{WEFT_MEMORY_CUDA_VMM, "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR"},
          {WEFT_MEMORY_CUDA_POOL, "cudaMemHandleTypePosixFileDescriptor"},
          {WEFT_MEMORY_CUDA_MANAGED, "use cudaMalloc"}}) {
        const GpuBuffer buffer(kind, 1000, 0, false);
        const MemoryRange range{buffer.data(), 1000, info_of(buffer)};
        CHECK_FAILS(path.domain->register_memory(range).status(), WEFT_ERR_UNSUPPORTED, remedy);
        Loan loan;
        CHECK_FAILS(path.endpoint->lend(range, loan), WEFT_ERR_UNSUPPORTED, kind_name(kind));
    }
    const Estimate managed = path.iface->estimate(
        {.local = {WEFT_MEMORY_CUDA, 0}, .remote = {WEFT_MEMORY_CUDA_MANAGED, 0}});
    CHECK_EQUAL(managed.verdict, Estimate::Verdict::obstructed);
    CHECK_CONTAINS(managed.reason, "use cudaMalloc");
}

WEFT_TEST(importers_close_first_except_of_virtual_memory) {
    need_gpus();
    Rig rig;
    const Path path(rig, "cuda_ipc", {.neighbour = true});
    for (const weft_memory_kind kind :
         {WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA_VMM, WEFT_MEMORY_CUDA_POOL}) {
        const GpuBuffer buffer(kind, 1000);
        CHECK_EQUAL(path.register_part(buffer, 0, 1000)->importers_close_first(),
                    kind != WEFT_MEMORY_CUDA_VMM);
    }
}

WEFT_TEST(memory_freed_while_registered_is_not_exported) {
    need_gpus();
    Rig rig;
    const Path path(rig, "cuda_ipc", {.neighbour = true});
    std::optional<GpuBuffer> buffer(std::in_place, WEFT_MEMORY_CUDA, 1000);
    const auto registration = path.register_part(*buffer, 0, 1000);
    buffer.emplace(WEFT_MEMORY_CUDA, 1000);
    Parcel parcel;
    CHECK_FAILS(registration->export_to(path.peer, parcel), WEFT_ERR_INVALID_KEY, "freed");
}

WEFT_TEST(a_cut_or_wrong_description_is_refused) {
    need_gpus();
    Rig rig;
    const Path path(rig, "cuda_ipc", {.neighbour = true});
    for (const weft_memory_kind kind :
         {WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA_VMM, WEFT_MEMORY_CUDA_POOL}) {
        const GpuBuffer buffer(kind, 1000);
        const auto registration = path.register_part(buffer, 0, 1000);
        const auto import = [&](std::uint64_t length, const std::function<void(Parcel&)>& spoil) {
            Parcel parcel;
            CHECK_OK(registration->export_to(path.peer, parcel));
            spoil(parcel);
            return path.domain->import_memory(path.peer, {length, info_of(buffer)}, parcel)
                .status();
        };
        CHECK_OK(import(1000, [](Parcel&) {}));
        CHECK_FAILS(import(1000 * mib, [](Parcel&) {}), WEFT_ERR_PROTOCOL, "no sense");
        for (const auto& spoil : std::initializer_list<std::function<void(Parcel&)>>{
                 [](Parcel& parcel) { parcel.bytes.clear(); },
                 [](Parcel& parcel) { parcel.bytes.pop_back(); },
                 [](Parcel& parcel) { parcel.bytes.assign(parcel.bytes.size(), std::byte{0xff}); },
                 [](Parcel& parcel) { parcel.descriptors.emplace_back(); }}) {
            CHECK_FAILS(import(1000, spoil), WEFT_ERR_PROTOCOL, "no sense");
        }
        if (kind != WEFT_MEMORY_CUDA) {
            CHECK_FAILS(import(1000, [](Parcel& parcel) { parcel.descriptors[0] = {}; }),
                        WEFT_ERR_LIMIT, "ulimit -n");
        }
    }
}

WEFT_TEST(a_wrong_loan_is_refused) {
    need_gpus();
    Rig rig;
    const Path path(rig, "cuda_ipc", {.neighbour = true});
    const GpuBuffer buffer(WEFT_MEMORY_CUDA, 1000);
    const MemoryInfo memory = info_of(buffer);
    Loan loan;
    CHECK_FAILS(path.endpoint->lend({buffer.data() + 1, 1000, memory}, loan), WEFT_ERR_OUT_OF_RANGE,
                "past the end");
    CHECK_OK(path.endpoint->lend({buffer.data() + 1, 999, memory}, loan));
    CHECK_FAILS(path.endpoint->borrow(loan.view(), {1000, memory}, memory).status(),
                WEFT_ERR_PROTOCOL, "no sense");
    CHECK_FAILS(path.endpoint->borrow(loan.view().first(9), {999, memory}, memory).status(),
                WEFT_ERR_PROTOCOL, "no sense");
    // The driver does not open a process's own handle.
    CHECK_FAILS(path.endpoint->borrow(loan.view(), {999, memory}, memory).status(), WEFT_ERR_DEVICE,
                "open the peer's memory");
}

} // namespace
} // namespace weft::test
