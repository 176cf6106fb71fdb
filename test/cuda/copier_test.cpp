// The copier: right bytes for every kind, size and alignment; fusing; staging; following streams.
#include "cuda/rig.hpp"

#include <algorithm>
#include <deque>

namespace weft::test {
namespace {

struct Part {
    std::size_t local;
    std::size_t far;
    std::size_t length;
};

/// Copies the parts, and checks every byte of both buffers.
void check_copy(Rig& rig, Direction direction, GpuBuffer& local, GpuBuffer& far,
                const std::vector<Part>& parts) {
    static unsigned seed = 0;
    std::vector<std::byte> local_bytes = pattern(local.size(), ++seed);
    std::vector<std::byte> far_bytes = pattern(far.size(), ++seed);
    local.write(0, local_bytes.data(), local.size());
    far.write(0, far_bytes.data(), far.size());
    std::vector<Segment> segments;
    for (const Part& part : parts) {
        segments.push_back({local.data() + part.local, part.far, part.length});
        if (direction == Direction::put) {
            std::memcpy(&far_bytes.at(part.far), &local_bytes.at(part.local), part.length);
        } else {
            std::memcpy(&local_bytes.at(part.local), &far_bytes.at(part.far), part.length);
        }
    }
    CHECK_OK(rig.copy(direction, local, far, segments));
    const std::string what = concat(direction == Direction::put ? "put " : "get ",
                                    kind_name(local.kind()), ",", kind_name(far.kind()));
    check_contents(local, local_bytes, "the local side of " + what);
    check_contents(far, far_bytes, "the far side of " + what);
}

void check_both_ways(Rig& rig, weft_memory_kind local_kind, weft_memory_kind far_kind,
                     const std::vector<Part>& parts) {
    constexpr std::size_t guard = 64;
    std::size_t size = 0;
    for (const Part& part : parts) {
        size = std::max(size, std::max(part.local, part.far) + part.length + guard);
    }
    GpuBuffer local(local_kind, size);
    GpuBuffer far(far_kind, size);
    check_copy(rig, Direction::put, local, far, parts);
    check_copy(rig, Direction::get, local, far, parts);
}

/// One part for each length, with gaps, and at changing alignments.
std::vector<Part> spread(const std::vector<std::size_t>& lengths) {
    std::vector<Part> parts;
    std::size_t place = 16;
    for (const std::size_t length : lengths) {
        parts.push_back({place + parts.size() % 5, place + parts.size() % 3, length});
        place += length + 8;
    }
    return parts;
}

WEFT_TEST_WITHIN(kernel_copies_every_alignment, 120) {
    need_gpus();
    Rig rig;
    std::vector<Part> parts;
    std::size_t place = 0;
    for (const std::size_t length : {1,  2,  3,  4,  15, 16, 17, 18, 19,  20,   31,
                                     32, 33, 34, 35, 36, 37, 38, 51, 255, 4097, 16'400}) {
        for (std::size_t alignments = 0; alignments < 256; ++alignments) {
            parts.push_back({place + alignments / 16, place + alignments % 16, length});
            place += (length / 16 + 3) * 16;
        }
    }
    check_both_ways(rig, WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, parts);
    check_both_ways(rig, WEFT_MEMORY_PINNED, WEFT_MEMORY_CUDA, parts);
    CHECK_EQUAL(rig.logged(), ""); // The kernel loaded.
}

/// Under compute-sanitizer, which knows each allocation's end, this shows any read beyond it.
WEFT_TEST_WITHIN(kernel_copies_to_the_very_ends_of_allocations, 120) {
    need_gpus();
    Rig rig;
    for (std::size_t size = 80; size < 100; ++size) {
        GpuBuffer local(WEFT_MEMORY_CUDA, size);
        GpuBuffer far(WEFT_MEMORY_CUDA, size + size % 7);
        for (const Direction direction : {Direction::put, Direction::get}) {
            check_copy(rig, direction, local, far,
                       {{0, size % 7, 37}, {37, 37 + size % 7, size - 37}});
        }
    }
}

WEFT_TEST_WITHIN(kernel_and_driver_copy_every_pair_of_kinds, 120) {
    need_gpus();
    Rig rig;
    for (const weft_memory_kind local : every_kind) {
        for (const weft_memory_kind far : every_kind) {
            if (MemoryInfo{local}.on_gpu() || MemoryInfo{far}.on_gpu()) {
                check_both_ways(rig, local, far, spread({1}));
                check_both_ways(rig, local, far, spread({70'001}));
                check_both_ways(rig, local, far, spread({7, 32 * kib + 1, 300 * kib, 1}));
            }
        }
    }
}

WEFT_TEST_WITHIN(sizes_around_each_threshold_are_copied, 60) {
    need_gpus();
    Rig rig;
    for (const std::size_t size : {8 * kib, 32 * kib, 256 * kib, mib, 2 * mib, 16 * mib}) {
        for (const weft_memory_kind local :
             {WEFT_MEMORY_HOST, WEFT_MEMORY_PINNED, WEFT_MEMORY_CUDA}) {
            for (const std::size_t length : {size - 1, size, size + 1}) {
                check_both_ways(rig, local, WEFT_MEMORY_CUDA, spread({length}));
            }
            check_both_ways(rig, local, WEFT_MEMORY_CUDA, spread({size - 1, size}));
        }
    }
}

WEFT_TEST_WITHIN(copies_that_avoid_a_switch_take_any_length, 120) {
    need_gpus();
    Rig rig;
    rig.avoid_switch = true;
    const std::vector<std::size_t> lengths = {
        1, 2, 3, 8, 255, 256, 257, 4099, 32 * kib - 1, 32 * kib, 256 * kib + 1};
    for (const weft_memory_kind host : {WEFT_MEMORY_HOST, WEFT_MEMORY_PINNED}) {
        for (const weft_memory_kind gpu : every_gpu_kind) {
            check_both_ways(rig, host, gpu, spread(lengths));
            check_both_ways(rig, gpu, host, spread(lengths));
            check_both_ways(rig, host, gpu, {{3, 16, 8}, {16, 36, 8}, {32, 64, 35}, {80, 128, 49}});
        }
        for (const std::size_t length : lengths) {
            check_both_ways(rig, host, WEFT_MEMORY_CUDA, spread({length}));
        }
    }
}

WEFT_TEST(copies_that_avoid_a_switch_leave_the_compute_queue_alone) {
    need_double();
    Rig rig;
    const GpuBuffer gpu(WEFT_MEMORY_CUDA, mib);
    for (const weft_memory_kind kind : {WEFT_MEMORY_HOST, WEFT_MEMORY_PINNED}) {
        const GpuBuffer host(kind, mib);
        // When staged, the last one ends in a short portion.
        const std::vector<Segment> segments = {{host.data(), 0, 8},
                                               {host.data() + 8, 8, 3},
                                               {host.data() + 16, 16, 4099},
                                               {host.data() + 8 * kib, 8 * kib, 256 * kib + 10}};
        for (const bool avoid : {false, true}) {
            rig.avoid_switch = avoid;
            const long before = DRIVER(cuda_double_switches)();
            for (const Direction direction : {Direction::put, Direction::get}) {
                CHECK_OK(rig.copy(direction, host, gpu, segments));
                for (const Segment& segment : segments) {
                    CHECK_OK(rig.copy(direction, host, gpu, {&segment, 1}));
                }
            }
            CHECK_EQUAL(DRIVER(cuda_double_switches)() == before, avoid);
        }
    }
}

WEFT_TEST_WITHIN(a_batch_may_need_many_launches, 60) {
    need_gpus();
    Rig rig;
    const std::vector<Part> parts = spread(std::vector<std::size_t>(40'000, 9));
    check_both_ways(rig, WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, parts);
    check_both_ways(rig, WEFT_MEMORY_HOST, WEFT_MEMORY_CUDA, parts);
}

WEFT_TEST_WITHIN(offsets_and_lengths_may_pass_4_gib, 120) {
    need_gpus();
    constexpr std::size_t far_out = (std::size_t{4} << 30) + 3;
    if (gpu_free_bytes() < 3 * far_out) {
        skip("needs 12 GiB of GPU memory");
    }
    Rig rig;
    GpuBuffer local(WEFT_MEMORY_CUDA, far_out + 1000);
    GpuBuffer far(WEFT_MEMORY_CUDA, far_out + 1000);
    local.write(far_out, pattern(1000, 1).data(), 1000);
    std::vector<Segment> segments = {{local.data() + far_out, far_out, 500},
                                     {local.data() + far_out + 500, far_out + 500, 500}};
    if (!gpu_is_double()) { // The double would have to fill 8 GiB of the host's memory.
        segments[0] = {local.data(), 0, far_out + 500};
    }
    CHECK_OK(rig.copy(Direction::put, local, far, segments));
    std::vector<std::byte> arrived(1000);
    far.read(far_out, arrived.data(), 1000);
    CHECK(arrived == pattern(1000, 1));
}

WEFT_TEST_WITHIN(pageable_memory_is_staged_with_any_number_of_helpers, 60) {
    need_gpus();
    for (const unsigned helpers : {0, 1, 3}) {
        Rig rig({{"WEFT_CUDA_HELPER_THREADS", helpers},
                 {"WEFT_CUDA_STAGING_SIZE", helpers == 1 ? 64 * kib : 2 * mib}});
        check_both_ways(rig, WEFT_MEMORY_HOST, WEFT_MEMORY_CUDA, spread({100'000}));
        CHECK_EQUAL(rig.machine().threads_bound.load(), 0);
        check_both_ways(rig, WEFT_MEMORY_HOST, WEFT_MEMORY_CUDA, spread({5, 7 * mib + 1, 11}));
        check_both_ways(rig, WEFT_MEMORY_CUDA, WEFT_MEMORY_HOST, spread({5, 7 * mib + 1, 11}));
        rig.destroy_copier();
        CHECK_EQUAL(rig.machine().threads_bound.load(), static_cast<int>(helpers));
    }
}

/// Single puts of 1,000 bytes each, none of which has been polled for.
struct Backlog {
    Backlog(Rig& owner, weft_memory_kind kind, std::size_t count)
        : rig(owner), source(kind, count * 1000), target(WEFT_MEMORY_CUDA, count * 1000) {
        fill(source, 1);
    }

    void put(bool more) {
        const std::size_t offset = segments.size() * 1000;
        const Segment& segment =
            segments.emplace_back(Segment{source.data() + offset, offset, 1000});
        const Copy copy{Direction::put, {&segment, 1},   info_of(source),
                        target.data(),  info_of(target), nullptr,
                        more,           rig.avoid_switch};
        CHECK(rig.copier().copy(copy, outcomes.emplace_back()).is_pending());
    }

    void finish() {
        for (Outcome& outcome : outcomes) {
            CHECK_OK(rig.wait(outcome));
        }
        check_contents(target, pattern(target.size(), 1));
        rig.copier().progress();
        CHECK(rig.copier().arm() == forever);
    }

    Rig& rig;
    GpuBuffer source;
    GpuBuffer target;
    std::deque<Segment> segments;
    std::deque<Outcome> outcomes;
};

WEFT_TEST_WITHIN(kernel_serves_a_long_stream_of_single_copies, 120) {
    need_gpus();
    Rig rig;
    for (const weft_memory_kind kind : {WEFT_MEMORY_CUDA, WEFT_MEMORY_PINNED, WEFT_MEMORY_HOST}) {
        Backlog backlog(rig, kind, 5000);
        for (int index = 0; index < 5000; ++index) {
            backlog.put(index % 7 == 0);
            if (index > 3000) {
                rig.copier().progress();
            }
        }
        backlog.finish();
    }
}

WEFT_TEST(a_lone_copy_starts_at_once_and_a_backlog_shares_one_launch) {
    need_double();
    Rig rig;
    Backlog backlog(rig, WEFT_MEMORY_CUDA, 100);
    const long copies = calls_of("cuMemcpyAsync");
    DRIVER(cuda_double_hold)(true);
    for (int index = 0; index < 100; ++index) {
        backlog.put(false);
        CHECK_EQUAL(calls_of("cuMemcpyAsync"), copies + 1);
    }
    DRIVER(cuda_double_hold)(false);
    backlog.finish();
    CHECK_EQUAL(calls_of("cuLaunchKernel"), 1);
    CHECK_EQUAL(calls_of("cuStreamWriteValue64"), 2);
}

WEFT_TEST(a_backlog_that_avoids_a_switch_is_not_fused) {
    need_double();
    Rig rig;
    rig.avoid_switch = true;
    for (const weft_memory_kind kind : {WEFT_MEMORY_HOST, WEFT_MEMORY_PINNED}) {
        Backlog backlog(rig, kind, 700);
        const long before = DRIVER(cuda_double_switches)();
        for (int index = 0; index < 700; ++index) {
            backlog.put(index % 7 == 0);
        }
        backlog.finish();
        CHECK_EQUAL(DRIVER(cuda_double_switches)(), before);
    }
}

WEFT_TEST(copies_flagged_more_start_with_the_next_one) {
    need_double();
    Rig rig;
    Backlog backlog(rig, WEFT_MEMORY_CUDA, 10);
    Backlog other_lane(rig, WEFT_MEMORY_PINNED, 2);
    other_lane.put(true);
    other_lane.put(true);
    for (int index = 0; index < 9; ++index) {
        backlog.put(true);
    }
    CHECK_EQUAL(calls_of("cuStreamWriteValue64"), 0);
    CHECK(rig.copier().arm() == Duration::zero());
    backlog.put(false);
    CHECK_EQUAL(calls_of("cuLaunchKernel"), 2);
    CHECK_OK(rig.wait(other_lane.outcomes.back()));
    backlog.finish();
    other_lane.finish();
}

WEFT_TEST(fusing_can_be_turned_off) {
    need_gpus();
    Rig rig({{"WEFT_CUDA_FUSE", 0}});
    check_both_ways(rig, WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA,
                    spread(std::vector<std::size_t>(300, 33)));
    if (gpu_is_double()) {
        CHECK_EQUAL(calls_of("cuModuleLoadData"), 0);
    }
}

WEFT_TEST(a_completion_may_start_the_next_copy) {
    need_gpus();
    struct Chain final : Completion {
        Chain(Rig& owner, weft_memory_kind kind) : rig(owner), source(kind, 100) {}

        void next() {
            segment = {source.data() + done, done, 1};
            const Copy copy{
                Direction::put, {&segment, 1}, info_of(source), target.data(), info_of(target)};
            CHECK(rig.copier().copy(copy, *this).is_pending());
        }
        void complete(Status status) override {
            CHECK_OK(status);
            ++done < 100 ? next() : end.complete({});
        }

        Rig& rig;
        GpuBuffer source;
        GpuBuffer target{WEFT_MEMORY_CUDA, 100};
        Segment segment;
        std::size_t done = 0;
        Outcome end;
    };
    Rig rig;
    for (const weft_memory_kind kind : {WEFT_MEMORY_CUDA, WEFT_MEMORY_HOST}) {
        Chain chain(rig, kind);
        fill(chain.source, 1);
        chain.next();
        CHECK_OK(rig.wait(chain.end));
        check_contents(chain.target, pattern(100, 1));
    }
}

WEFT_TEST(copies_between_gpus_need_no_peer_access) {
    need_gpus(2);
    Rig rig;
    for (const weft_memory_kind local_kind : every_gpu_kind) {
        for (const weft_memory_kind far_kind : every_gpu_kind) {
            GpuBuffer local(local_kind, 1000, 0);
            GpuBuffer far(far_kind, 1000, gpu_count() - 1);
            check_copy(rig, Direction::put, local, far, spread({100, 501}));
            check_copy(rig, Direction::get, local, far, spread({100, 501}));
            CHECK_OK(rig.provider().copy_now(far.data(), info_of(far), local.data(), info_of(local),
                                             1000));
            check_contents(far, contents(local));
        }
    }
}

WEFT_TEST(follow_waits_for_a_stream_or_an_event) {
    need_gpus();
    Rig rig;
    GpuBuffer buffer(WEFT_MEMORY_PINNED, 100);
    GpuStream stream;
    unsigned char value = 0;
    for (int round = 0; round < 2; ++round) {
        for (const Copier::Marker marker : {Copier::Marker::stream, Copier::Marker::event}) {
            stream.fill_later(buffer, ++value, std::chrono::milliseconds(30));
            Outcome outcome;
            void* handle =
                marker == Copier::Marker::stream ? stream.handle() : stream.record_event();
            CHECK(rig.copier().follow(marker, handle, outcome).is_pending());
            CHECK_OK(rig.wait(outcome));
            check_contents(buffer, std::vector(100, std::byte{value}));
        }
    }
}

WEFT_TEST(follow_does_not_wait_for_later_work) {
    need_gpus();
    Rig rig;
    GpuBuffer buffer(WEFT_MEMORY_PINNED, 100);
    GpuStream stream;
    Outcome of_event;
    Outcome of_stream;
    stream.fill_later(buffer, 1, std::chrono::milliseconds(30));
    CHECK(rig.copier().follow(Copier::Marker::event, stream.record_event(), of_event).is_pending());
    CHECK(rig.copier().follow(Copier::Marker::stream, stream.handle(), of_stream).is_pending());

    // This work ends only once both have completed; and the event is recorded again behind it.
    static std::atomic<bool> released{false};
    const OnGpu on_gpu;
    CHECK_DRIVER(
        cuLaunchHostFunc, static_cast<CUstream>(stream.handle()),
        [](void*) { released.wait(false); }, nullptr);
    stream.record_event();
    CHECK_OK(rig.wait(of_event));
    CHECK_OK(rig.wait(of_stream));
    released = true;
    released.notify_all();
}

WEFT_TEST(bad_requests_are_refused) {
    need_gpus();
    Rig rig;
    const GpuBuffer host(WEFT_MEMORY_HOST, 1);
    const GpuBuffer gpu(WEFT_MEMORY_CUDA, 1);
    const Segment segment{host.data(), 0, 1};
    Outcome outcome;
    CHECK_FAILS(rig.copy(Direction::put, host, host, {&segment, 1}), WEFT_ERR_INVALID_ARGUMENT,
                "neither side");
    CHECK_FAILS(
        rig.copier().copy({Direction::put, {&segment, 1}, {}, gpu.data(), {WEFT_MEMORY_CUDA, 99}},
                          outcome),
        WEFT_ERR_INVALID_ARGUMENT, "no GPU 99");
    CHECK_FAILS(rig.copier().follow(Copier::Marker::event, nullptr, outcome),
                WEFT_ERR_INVALID_ARGUMENT, "null");
    CHECK_FAILS(rig.copier().follow(Copier::Marker::stream, nullptr, outcome),
                WEFT_ERR_INVALID_ARGUMENT, "current context");
    CHECK_OK(rig.copy(Direction::put, host, gpu, {&segment, 1}));
    CHECK_EQUAL(outcome.calls, 0);
}

} // namespace
} // namespace weft::test
