// The memory provider: identifying, allocating and pinning memory, and being a good guest.
#include "cuda/rig.hpp"

#include <sys/mman.h>
#include <sys/wait.h>

#include <thread>

namespace weft::test {
namespace {

bool driver_started() {
    int count = 0;
    return DRIVER(cuDeviceGetCount)(&count) == CUDA_SUCCESS;
}

std::byte* map_pages(std::size_t length, int rights = PROT_READ | PROT_WRITE) {
    return static_cast<std::byte*>(
        mmap(nullptr, length, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

WEFT_TEST(without_a_driver_the_module_says_so) {
    if (driver_symbol("cuInit") != nullptr) {
        skip("this machine has a driver");
    }
    Rig rig;
    CHECK_FAILS(rig.provider().available(), WEFT_ERR_UNSUPPORTED, "no NVIDIA driver");
    for (const char* name : {"cuda_copy", "cuda_ipc"}) {
        CHECK_FAILS(rig.component(name).devices().status(), WEFT_ERR_UNSUPPORTED, "libcuda.so.1");
    }
    CHECK(rig.provider().survey().empty());
}

WEFT_TEST(gpu_memory_is_opened_to_an_adapter_or_the_reason_is_given) {
    need_gpus();
    Rig rig;
    MemoryProvider& provider = rig.provider();
    constexpr std::size_t size = std::size_t{2} << 20;
    const MemoryInfo memory{WEFT_MEMORY_CUDA, 0};
    const auto hold = provider.allocate(memory, size);
    CHECK_OK(hold.status());
    std::byte* address = (*hold)->address();
    CHECK_CONTAINS(*provider.bus_id(0), ":");
    CHECK_FAILS(
        provider.open_to_adapter(address, size, {WEFT_MEMORY_CUDA_MANAGED, 0}, false).status(),
        WEFT_ERR_UNSUPPORTED, "managed");
    const Result<int> plain = provider.open_to_adapter(address, size, memory, false);
    if (!plain.ok()) {
        CHECK_CONTAINS(plain.status().message(), "no GPUDirect RDMA");
        skip("this GPU has no GPUDirect RDMA");
    }
    CHECK_EQUAL(*plain, -1);
    CHECK_OK(provider.flush_adapter_writes(0));
    if (const Result<int> exported = provider.open_to_adapter(address, size, memory, true);
        exported.ok()) {
        CHECK_EQUAL(close(*exported), 0);
    } else {
        CHECK_CONTAINS(exported.status().message(), "dmabuf");
    }
}

WEFT_TEST(a_host_only_program_never_starts_the_driver) {
    need_gpus();
    Rig rig;
    CHECK_OK(rig.provider().available());
    const Path copy(rig, "cuda_copy", {.neighbour = true, .same_process = true});
    const Path ipc(rig, "cuda_ipc", {.neighbour = true});
    const int on_stack = 0;
    const Identified identified = rig.identify(&on_stack, sizeof on_stack);
    CHECK(identified.memory == MemoryInfo() && identified.begin == identified.end);

    const MemoryInfo gpu{WEFT_MEMORY_CUDA, 0};
    const Estimate estimate = ipc.iface->estimate({.local = {}, .remote = gpu});
    CHECK_EQUAL(estimate.verdict, Estimate::Verdict::unsuitable);
    CHECK_CONTAINS(estimate.reason, "no CUDA context");
    CHECK_EQUAL(ipc.iface->estimate({.local = gpu, .remote = gpu}).verdict,
                Estimate::Verdict::usable);
    CHECK(!rig.provider().copy_cost(gpu, {}).pieces.empty());
    CHECK(!rig.provider().survey().empty());
    CHECK_EQUAL(rig.copier().progress(), 0U);
    CHECK(rig.copier().arm() == forever);
    ipc.domain->sweep();
    CHECK(!driver_started());
}

WEFT_TEST(describing_the_gpus_creates_no_context) {
    need_gpus();
    Rig rig;
    CHECK_CONTAINS(VALUE_OF(rig.component("cuda_ipc").describe("gpu")), "GPU 0 (");
    CHECK(VALUE_OF(rig.provider().uuid(0)) != GpuUuid());
    CHECK_FAILS(rig.provider().uuid(99).status(), WEFT_ERR_INVALID_ARGUMENT, "no GPU 99");
    CHECK_FAILS(rig.component("cuda_ipc").open_domain("eth0").status(), WEFT_ERR_INVALID_ARGUMENT,
                "eth0");
    CHECK(!gpu_context_exists());
}

WEFT_TEST(the_survey_matches_the_driver) {
    need_gpus();
    Rig rig;
    const std::vector<GpuSurvey> gpus = rig.provider().survey();
    const std::string description = VALUE_OF(rig.component("cuda_copy").describe("gpu"));
    CHECK(std::any_of(gpus.begin(), gpus.end(), [&](const GpuSurvey& gpu) {
        return description.find(concat("(", gpu.bus_id, ") ", gpu.name)) != std::string::npos &&
               gpu.uuid.starts_with("GPU-") && gpu.memory_bytes > 0 && gpu.pci_bandwidth_gb_s > 0;
    }));
    if (gpu_is_double()) {
        CHECK_EQUAL(gpus.size(), 4U);
        CHECK_EQUAL(gpus[0].links.size(), 4U);
        CHECK_EQUAL(gpus[0].links[0].peer_bus_id, gpus[1].bus_id);
        CHECK(gpus[2].links.empty());
    }
}

WEFT_TEST(identify_tells_every_kind) {
    need_gpus();
    Rig rig;
    for (const weft_memory_kind kind : every_kind) {
        for (const bool exportable : {true, false}) {
            const GpuBuffer buffer(kind, 100'000, gpu_count() - 1, exportable);
            for (const std::size_t offset : {0, 1, 1, 99'999}) {
                const Identified found = rig.identify(buffer.data() + offset, 100'000 - offset);
                CHECK_EQUAL(found.memory.kind, kind);
                CHECK(found.memory == info_of(buffer));
                CHECK(kind == WEFT_MEMORY_HOST ||
                      (found.begin <= gpu_address(buffer.data() + offset) &&
                       found.end >= gpu_address(buffer.data() + buffer.size())));
            }
        }
    }
}

WEFT_TEST(identify_refuses_a_buffer_that_runs_off_its_memory) {
    need_gpus();
    Rig rig;
    Identified found;
    for (const weft_memory_kind kind : every_gpu_kind) {
        const GpuBuffer buffer(kind, 4096);
        const GpuBuffer neighbour(kind, 4096);
        const std::size_t room = rig.identify(buffer.data(), 4096).end - gpu_address(buffer.data());
        for (const std::size_t length : {room + 1, SIZE_MAX}) {
            CHECK_FAILS(rig.provider().identify(buffer.data(), length, found),
                        WEFT_ERR_OUT_OF_RANGE, kind_name(kind));
        }
        if (kind == WEFT_MEMORY_CUDA_VMM) {
            CHECK_FAILS(rig.provider().identify(buffer.data() + room, 1, found),
                        WEFT_ERR_OUT_OF_RANGE, "nothing is mapped");
        }
    }
}

WEFT_TEST(identify_is_not_fooled_by_a_recurring_address) {
    need_gpus();
    Rig rig;
    std::byte* address = nullptr;
    {
        const GpuBuffer first(WEFT_MEMORY_CUDA, 8192);
        address = first.data();
        rig.identify(address, 8192);
    }
    const GpuBuffer second(WEFT_MEMORY_CUDA, 4096);
    if (second.data() != address) {
        skip("the driver did not reuse the address");
    }
    Identified found;
    CHECK_FAILS(rig.provider().identify(address, 8192, found), WEFT_ERR_OUT_OF_RANGE, "4096 past");
}

WEFT_TEST(memory_of_another_context_gets_driver_copies_only) {
    need_gpus();
    Rig rig;
    GpuBuffer target(WEFT_MEMORY_CUDA, 1000);
    CUcontext context = nullptr;
    using Create = CUresult (*)(CUcontext*, unsigned, CUdevice);
    CHECK_EQUAL(reinterpret_cast<Create>(driver_symbol("cuCtxCreate_v2"))(&context, 0, 0),
                CUDA_SUCCESS);
    CUdeviceptr address = 0;
    CHECK_DRIVER(cuMemAlloc, &address, 1000);
    auto* source = reinterpret_cast<std::byte*>(address);
    const MemoryInfo memory = rig.identify(source, 1000).memory;
    CHECK(memory == MemoryInfo{WEFT_MEMORY_CUDA, 0, true});

    CHECK_OK(rig.provider().copy_now(source, memory, pattern(1000, 1).data(), {}, 1000));
    const std::array<Segment, 2> halves = {{{source, 0, 500}, {source + 500, 500, 500}}};
    Outcome outcome;
    CHECK(rig.copier()
              .copy({Direction::put, halves, memory, target.data(), info_of(target)}, outcome)
              .is_pending());
    CHECK_OK(rig.wait(outcome));
    check_contents(target, pattern(1000, 1));
    CUcontext current = nullptr;
    CHECK_DRIVER(cuCtxGetCurrent, &current);
    CHECK(current == context);
}

WEFT_TEST(allocate_gives_each_kind_and_frees_it) {
    need_gpus();
    Rig rig;
    const Path ipc(rig, "cuda_ipc", {.neighbour = true});
    const std::size_t length = 3 * mib + 5;
    const std::vector<std::byte> bytes = pattern(length, 2);
    for (const weft_memory_kind kind : every_gpu_kind) {
        const MemoryInfo memory{kind, 0};
        auto hold = VALUE_OF(rig.provider().allocate(memory, length));
        std::byte* address = hold->address();
        CHECK(rig.identify(address, length).memory == memory);
        CHECK_EQUAL(ipc.domain->register_memory({address, length, memory}).ok(),
                    kind != WEFT_MEMORY_CUDA_MANAGED);

        const auto pinned = VALUE_OF(rig.provider().allocate({WEFT_MEMORY_PINNED, 0}, length));
        CHECK(rig.identify(pinned->address(), length).memory == MemoryInfo{WEFT_MEMORY_PINNED});
        CHECK_OK(rig.provider().copy_now(address, memory, bytes.data(), {}, length));
        CHECK_OK(rig.provider().copy_now(pinned->address(), {WEFT_MEMORY_PINNED}, address, memory,
                                         length));
        CHECK(std::memcmp(pinned->address(), bytes.data(), length) == 0);
        hold.reset();
        CHECK_EQUAL(rig.identify(address, 1).memory.kind, WEFT_MEMORY_HOST);
    }
    CHECK_EQUAL(rig.machine().bytes_placed.load(), every_gpu_kind.size() * length);
}

WEFT_TEST(allocate_names_what_is_wrong) {
    need_gpus();
    Rig rig;
    for (const weft_memory_kind kind : {WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA_VMM}) {
        CHECK_FAILS(rig.provider().allocate({kind, 0}, std::size_t{1} << 42).status(),
                    WEFT_ERR_NO_MEMORY, kind_name(kind));
    }
    CHECK_FAILS(rig.provider().allocate({WEFT_MEMORY_CUDA, 99}, 1).status(),
                WEFT_ERR_INVALID_ARGUMENT, "no GPU 99");
    CHECK_FAILS(rig.provider().allocate({}, 1).status(), WEFT_ERR_INVALID_ARGUMENT, "only pinned");
}

WEFT_TEST(pinning_lasts_as_long_as_its_hold) {
    need_gpus();
    Rig rig;
    GpuBuffer target(WEFT_MEMORY_CUDA, mib);
    std::byte* pages = map_pages(mib);
    std::memcpy(pages, pattern(mib, 3).data(), mib);
    auto hold = VALUE_OF(rig.provider().pin(pages, 100'000, 0));
    CHECK_EQUAL(rig.identify(pages + 1, 99'999).memory.kind, WEFT_MEMORY_PINNED);

    // A buffer that is pinned only in part is host memory, and can still be copied.
    CHECK_EQUAL(rig.identify(pages, mib).memory.kind, WEFT_MEMORY_HOST);
    CHECK_OK(rig.provider().copy_now(target.data(), info_of(target), pages, {}, mib));
    check_contents(target, pattern(mib, 3));

    CHECK_FAILS(rig.provider().pin(pages, mib, 0).status(), WEFT_ERR_BUSY, "pinned already");
    CHECK_FAILS(rig.provider().pin(map_pages(mib, PROT_READ), mib, 0).status(), WEFT_ERR_DEVICE,
                "writable");
    hold.reset();
    CHECK_EQUAL(rig.identify(pages + 1, 99'999).memory.kind, WEFT_MEMORY_HOST);
}

WEFT_TEST(costs_follow_the_link_once_the_gpu_is_in_use) {
    need_gpus();
    Rig rig;
    const auto bandwidth = [&](weft_memory_kind from) {
        const Cost cost = rig.provider().copy_cost({WEFT_MEMORY_CUDA, 0}, {from, 0});
        CHECK_EQUAL(cost.pieces.front().from, 0U);
        return cost.pieces.back().bandwidth_gb_s;
    };
    CHECK(bandwidth(WEFT_MEMORY_PINNED) > 32);
    const GpuBuffer buffer(WEFT_MEMORY_CUDA, 1);
    CHECK(bandwidth(WEFT_MEMORY_PINNED) < 32);
    CHECK(bandwidth(WEFT_MEMORY_HOST) <= bandwidth(WEFT_MEMORY_PINNED));
    CHECK(bandwidth(WEFT_MEMORY_CUDA) > 100);
}

WEFT_TEST(a_thread_that_never_called_cuda_can_copy) {
    need_gpus();
    Rig rig;
    GpuBuffer source(WEFT_MEMORY_HOST, 1000);
    GpuBuffer target(WEFT_MEMORY_CUDA_VMM, 1000);
    fill(source, 4);
    std::thread([&] {
        CHECK(rig.identify(target.data(), 1000).memory == info_of(target));
        const Segment whole{source.data(), 0, 1000};
        CHECK_OK(rig.copy(Direction::put, source, target, {&whole, 1}));
        CUcontext current = nullptr;
        CHECK_DRIVER(cuCtxGetCurrent, &current);
        CHECK(current == nullptr);
    }).join();
    check_contents(target, pattern(1000, 4));
}

WEFT_TEST(copies_do_not_spoil_a_graph_capture) {
    need_gpus();
    Rig rig;
    GpuBuffer source(WEFT_MEMORY_HOST, 100'000);
    GpuBuffer target(WEFT_MEMORY_CUDA, 100'000);
    fill(source, 5);
    const GpuStream captured;
    auto* stream = static_cast<CUstream>(captured.handle());
    const OnGpu on_gpu;
    CHECK_DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);

    const std::array<Segment, 2> halves = {
        {{source.data(), 0, 50'000}, {source.data() + 50'000, 50'000, 50'000}}};
    CHECK_OK(rig.copy(Direction::put, source, target, halves));
    const auto allocated = VALUE_OF(rig.provider().allocate({WEFT_MEMORY_CUDA, 0}, 100));
    CHECK_OK(
        rig.provider().copy_now(allocated->address(), info_of(target), source.data(), {}, 100));
    Outcome outcome;
    CHECK_FAILS(rig.copier().follow(Copier::Marker::stream, stream, outcome), WEFT_ERR_UNSUPPORTED,
                "captured");

    CUgraph graph = nullptr;
    CHECK_DRIVER(cuStreamEndCapture, stream, &graph);
    check_contents(target, pattern(100'000, 5));
}

WEFT_TEST(a_fork_harms_neither_side) {
    need_gpus();
    Rig rig({{"WEFT_CUDA_HELPER_THREADS", 2}});
    GpuBuffer source(WEFT_MEMORY_HOST, 4 * mib);
    GpuBuffer target(WEFT_MEMORY_CUDA, 4 * mib);
    const Segment whole{source.data(), 0, 4 * mib};
    fill(source, 6);
    CHECK_OK(rig.copy(Direction::put, source, target, {&whole, 1}));

    const pid_t child = fork();
    if (child == 0) {
        {
            Rig fresh;
            CHECK_EQUAL(fresh.identify(source.data(), 1).memory.kind, WEFT_MEMORY_HOST);
            CHECK_FAILS(fresh.provider().allocate({WEFT_MEMORY_CUDA, 0}, 1).status(),
                        WEFT_ERR_DEVICE, "fork");
        }
        _exit(0);
    }
    fill(source, 7);
    CHECK_OK(rig.copy(Direction::put, source, target, {&whole, 1}));
    check_contents(target, pattern(4 * mib, 7));
    int status = -1;
    waitpid(child, &status, 0);
    CHECK_EQUAL(status, 0);
}

} // namespace
} // namespace weft::test
