// The copier when things go wrong: gates that close, a driver that fails, a GPU that is reset,
// a heap that is exhausted.
#include "cuda/famine.hpp"
#include "cuda/rig.hpp"

#include <thread>

namespace weft::test {
namespace {

/// One put of a whole buffer, in segments of equal length, through a gate.
struct Put {
    Put(weft_memory_kind from, weft_memory_kind to, std::size_t length, std::size_t count)
        : source(from, length * count), target(to, length * count) {
        fill(source, 1);
        fill(target, 2);
        for (std::size_t offset = 0; offset < source.size(); offset += length) {
            segments.push_back({source.data() + offset, offset, length});
        }
    }

    void start(Rig& rig, bool more = false) {
        const Copy copy{Direction::put, segments, info_of(source), target.data(), info_of(target),
                        &open.gate,     more};
        outcome = {};
        CHECK(open.gate.enter());
        CHECK(rig.copier().copy(copy, outcome).is_pending());
        open.gate.leave();
    }

    Status run(Rig& rig) {
        start(rig);
        Status status = rig.wait(outcome);
        CHECK(open.words.quiet() && open.gate.drained());
        return status;
    }

    void check_arrived() const { check_contents(target, pattern(target.size(), 1)); }

    /// As the owner would, without the worker's help.
    void close_and_drain() {
        open.gate.close(GateWords::withdrawn);
        while (!open.gate.drained()) {
            std::this_thread::yield();
        }
    }

    GpuBuffer source;
    GpuBuffer target;
    std::vector<Segment> segments;
    OpenGate open;
    Outcome outcome;
};

WEFT_TEST(a_closed_gate_stops_a_copy_that_waits) {
    need_gpus();
    Rig rig;
    for (const weft_memory_kind from : {WEFT_MEMORY_CUDA, WEFT_MEMORY_PINNED, WEFT_MEMORY_HOST}) {
        Put before(from, WEFT_MEMORY_CUDA, 100, 3);
        Put stopped(from, WEFT_MEMORY_CUDA, 100, 3);
        Put after(from, WEFT_MEMORY_CUDA, 100, 3);
        for (Put* put : {&before, &stopped, &after}) {
            put->start(rig, true);
        }
        stopped.open.gate.close(GateWords::owner_lost);
        CHECK(stopped.open.words.quiet());
        CHECK_FAILS(rig.wait(stopped.outcome), WEFT_ERR_PEER_LOST, "has gone");
        check_contents(stopped.target, pattern(300, 2));
        for (Put* put : {&before, &after}) {
            CHECK_OK(rig.wait(put->outcome));
            put->check_arrived();
        }
    }
}

/// Each of these is too much for one call to start.
void check_gate_closing_midway(Rig& rig, Put& put, int polls) {
    put.start(rig);
    for (int poll = 0; poll < polls; ++poll) {
        rig.copier().progress();
    }
    put.close_and_drain();
    fill(put.target, 3);
    CHECK_FAILS(rig.wait(put.outcome), WEFT_ERR_INVALID_KEY, "deregistered");
    CHECK(put.open.words.quiet());
    check_contents(put.target, pattern(put.target.size(), 3), "the withdrawn memory");
}

WEFT_TEST(nothing_lands_once_a_gate_has_drained) {
    need_gpus();
    for (const unsigned helpers : {0, 2}) {
        Rig rig({{"WEFT_CUDA_HELPER_THREADS", helpers}, {"WEFT_CUDA_STAGING_SIZE", 256 * kib}});
        for (const int polls : {0, 4}) {
            Put to_gpu(WEFT_MEMORY_HOST, WEFT_MEMORY_CUDA, 4 * mib, 1);
            check_gate_closing_midway(rig, to_gpu, polls);
            Put to_host(WEFT_MEMORY_CUDA, WEFT_MEMORY_HOST, 4 * mib, 1);
            check_gate_closing_midway(rig, to_host, polls);
        }
    }
}

WEFT_TEST(a_gate_is_not_drained_while_the_gpu_has_its_work) {
    need_double();
    Rig rig;
    Put put(WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, 8, 30'000);
    DRIVER(cuda_double_hold)(true);
    put.start(rig);
    put.open.gate.close(GateWords::withdrawn);
    rig.copier().progress();
    CHECK(!put.open.gate.drained() && !put.open.words.quiet());
    CHECK_EQUAL(put.outcome.calls, 0);
    CHECK(rig.copier().arm() > Duration::zero());

    DRIVER(cuda_double_hold)(false);
    put.close_and_drain();
    fill(put.target, 3);
    CHECK_FAILS(rig.wait(put.outcome), WEFT_ERR_INVALID_KEY, "deregistered");
    CHECK(put.open.words.quiet());
    check_contents(put.target, pattern(put.target.size(), 3));
}

WEFT_TEST(destroying_a_copier_retires_its_gates) {
    need_gpus();
    Rig rig({{"WEFT_CUDA_HELPER_THREADS", 2}, {"WEFT_CUDA_STAGING_SIZE", 256 * kib}});
    Put direct(WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, 8, 30'000);
    Put to_gpu(WEFT_MEMORY_HOST, WEFT_MEMORY_CUDA, 4 * mib, 1);
    Put to_host(WEFT_MEMORY_CUDA, WEFT_MEMORY_HOST, 4 * mib, 1);
    for (Put* put : {&to_gpu, &to_host, &direct}) {
        put->start(rig);
        while (put != &direct && put->open.words.quiet()) {
            rig.copier().progress();
        }
        rig.destroy_copier();
        CHECK(put->open.words.quiet() && put->open.gate.drained());
        CHECK_EQUAL(put->outcome.calls, 0);
    }
    // The next copier inherits the counters.
    CHECK_OK(to_host.run(rig));
    to_host.check_arrived();
}

WEFT_TEST(a_refused_call_fails_only_its_copies) {
    need_double();
    Rig rig;
    for (const weft_memory_kind from : {WEFT_MEMORY_CUDA, WEFT_MEMORY_HOST}) {
        for (const auto& [function, count] :
             {std::pair{"cuMemcpyAsync", 1}, {"cuLaunchKernel", 2}, {"cuStreamWriteValue64", 2}}) {
            Put put(from, WEFT_MEMORY_CUDA, 100, count);
            DRIVER(cuda_double_fail)(function, CUDA_ERROR_INVALID_VALUE, 1);
            CHECK_FAILS(put.run(rig), WEFT_ERR_DEVICE, "CUDA_ERROR_INVALID_VALUE");
            CHECK_OK(put.run(rig));
            put.check_arrived();
        }
    }
}

WEFT_TEST(a_failure_on_first_use_is_not_final) {
    need_double();
    for (const char* function : {"cuStreamCreateWithPriority", "cuMemHostRegister"}) {
        Rig rig;
        Put put(WEFT_MEMORY_HOST, WEFT_MEMORY_CUDA, 100, 2);
        DRIVER(cuda_double_fail)(function, CUDA_ERROR_OUT_OF_MEMORY, 1);
        CHECK_FAILS(rig.copy(Direction::put, put.source, put.target, put.segments),
                    WEFT_ERR_NO_MEMORY, "out of memory");
        CHECK_OK(put.run(rig));
        put.check_arrived();
    }
}

WEFT_TEST(copies_work_without_stream_writes_or_the_kernel) {
    need_double();
    Rig rig;
    DRIVER(cuda_double_fail)("cuStreamWriteValue64", CUDA_ERROR_NOT_SUPPORTED, 1000);
    DRIVER(cuda_double_fail)("cuModuleLoadData", CUDA_ERROR_NO_BINARY_FOR_GPU, 1000);
    Put put(WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, 10, 300);
    CHECK_OK(put.run(rig));
    put.check_arrived();
    CHECK_EQUAL(calls_of("cuStreamWriteValue64"), 1);
    CHECK_CONTAINS(rig.logged(), "--with-cuda-arch");
}

WEFT_TEST(copiers_and_pins_go_without_allocating) {
    need_gpus();
    // With the lanes', the helpers' counters take more than one page.
    Rig rig({{"WEFT_CUDA_HELPER_THREADS", 64}, {"WEFT_CUDA_STAGING_SIZE", 256 * kib}});
    Put put(WEFT_MEMORY_HOST, WEFT_MEMORY_CUDA, 2 * mib, 1);
    CHECK_OK(put.run(rig));
    const auto pin = VALUE_OF(rig.provider().pin(put.source.data(), mib, 0));

    CHECK(survives_famine([&] {
        rig.destroy_copier();
        CHECK(pin->let_go()); // At once, since there is no memory for a thread.
    }));
    CHECK_EQUAL(rig.identify(put.source.data(), mib).memory.kind, WEFT_MEMORY_HOST);
    CHECK_OK(put.run(rig));
}

WEFT_TEST(an_allocation_that_finds_no_heap_takes_no_gpu_memory) {
    need_double();
    Rig rig;
    for (const weft_memory_kind kind : every_gpu_kind) {
        const auto allocate = [&] { CHECK_OK(rig.provider().allocate({kind, 0}, mib).status()); };
        allocate();
        const std::size_t free_before = gpu_free_bytes();
        CHECK(starve_at_each_step(allocate) > 0);
        CHECK_EQUAL(gpu_free_bytes(), free_before);
    }
    CHECK_EQUAL(calls_of("cuMemAddressFree"), calls_of("cuMemAddressReserve"));
    CHECK_EQUAL(calls_of("cuMemPoolDestroy"), calls_of("cuMemPoolCreate"));
}

WEFT_TEST(a_faulted_context_fails_what_is_pending) {
    need_double();
    Rig rig;
    Put direct(WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, 8, 30'000);
    Put staged(WEFT_MEMORY_CUDA, WEFT_MEMORY_HOST, mib, 1);
    GpuStream stream;
    Outcome followed;
    DRIVER(cuda_double_hold)(true);
    direct.start(rig);
    staged.start(rig);
    CHECK(rig.copier().follow(Copier::Marker::stream, stream.handle(), followed).is_pending());
    DRIVER(cuda_double_fault)(0);
    DRIVER(cuda_double_hold)(false);

    // A worker that only ever polls finds out too.
    while (direct.outcome.calls == 0) {
        rig.copier().progress();
    }
    for (Outcome* outcome : {&direct.outcome, &staged.outcome, &followed}) {
        CHECK_FAILS(rig.wait(*outcome), WEFT_ERR_DEVICE, "CUDA_ERROR_ILLEGAL_ADDRESS");
    }
    CHECK(direct.open.words.quiet() && direct.open.gate.drained());
    CHECK_FAILS(direct.run(rig), WEFT_ERR_DEVICE, "CUDA_ERROR_ILLEGAL_ADDRESS");
}

WEFT_TEST(a_reset_gpu_gives_errors_and_a_new_context_works) {
    need_gpus();
    const auto copy_to_new_memory = [](Rig& rig) {
        const OnGpu on_gpu;
        CUdeviceptr address = 0;
        CHECK_DRIVER(cuMemAlloc, &address, 100);
        std::vector<std::byte> bytes(100);
        const Segment segment{bytes.data(), 0, 100};
        Outcome outcome;
        const Copy copy{Direction::put,
                        {&segment, 1},
                        {},
                        reinterpret_cast<std::byte*>(address),
                        {WEFT_MEMORY_CUDA, 0}};
        const Status status = rig.copier().copy(copy, outcome);
        return status.is_pending() ? rig.wait(outcome) : status;
    };
    Rig old;
    CHECK_OK(copy_to_new_memory(old));
    CHECK_DRIVER(cuDevicePrimaryCtxReset, 0);
    CUcontext context = nullptr;
    CHECK_DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
    CHECK_FAILS(copy_to_new_memory(old), WEFT_ERR_DEVICE, "was reset");
    Rig fresh;
    CHECK_OK(copy_to_new_memory(fresh));
}

} // namespace
} // namespace weft::test
