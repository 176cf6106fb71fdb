// A channel's operations in stream order. Both nvcc and the host's compiler build this; graphs and
// large memory need a real GPU.
#include "device/pair.hpp"

using namespace weft::test;

namespace {

constexpr std::uint64_t length = 200003;
constexpr std::uint32_t sent = 0;
constexpr std::uint32_t checked = 1;

/// Queues one exchange. Its kernels count the rounds in GPU memory, so it is the same work each
/// time.
void queue_round(Pair& pair, bool gets, bool only_load = false) {
    OPEN_PAIR;
    auto* round = reinterpret_cast<std::uint64_t*>(bytes + half - 8);
    const auto fill = KERNEL {
        fill_bytes(bytes, length, own, *round, at.block.group);
        return passed;
    };
    const auto check = KERNEL {
        EXPECT(holds_bytes(bytes + half + 16, length, 1 - own, *round, at.block.group), true);
        if (at.thread.index == 0) {
            ++*round;
            channel.count();
        }
        return passed;
    };
    if (only_load) {
        pair.load(fill);
        pair.load(check);
        return;
    }
    weft_channel* link = pair.link.channel;
    pair.launch(1, fill);
    void* stream = pair.stream();
    if (!gets) {
        CHECK_OK(weft_stream_put(link, 0, half + 16, length, stream));
    }
    CHECK_OK(weft_stream_signal(link, sent, 1, 0, stream));
    CHECK_OK(weft_stream_wait(link, sent, 1, WEFT_STREAM_WAIT_NEXT, patience, stream));
    if (gets) {
        CHECK_OK(weft_stream_get(link, half + 16, 0, length, stream));
    }
    pair.launch(1, check);
    stream = pair.stream();
    CHECK_OK(weft_stream_signal(link, checked, 1, WEFT_SIGNAL_ADD, stream));
    CHECK_OK(weft_stream_wait(link, checked, 1, WEFT_STREAM_WAIT_NEXT, patience, stream));
}

void check_rounds(Pair& pair, std::uint64_t rounds) {
    pair.finish();
    CHECK_OK(weft_channel_status(pair.link.channel));
    CHECK_EQUAL(pair.link.counter(), rounds);
}

} // namespace

WEFT_STREAM_TEST(a_stream_puts_gets_signals_and_waits) {
    queue_round(pair, false, true);
    for (int round = 0; round < 6; ++round) {
        queue_round(pair, round % 2 == 1);
    }
    CHECK_OK(weft_stream_signal(pair.link.channel, 2, 77, WEFT_SIGNAL_SET, pair.stream()));
    CHECK_OK(weft_stream_wait(pair.link.channel, 2, 77, 0, patience, pair.stream()));
    check_rounds(pair, 6);
}

WEFT_STREAM_TEST(a_stream_goes_on_after_a_failure_and_sends_nothing) {
    weft_channel* link = pair.link.channel;
    void* stream = pair.stream();
    CHECK_ERROR(weft_stream_put(link, 1, 0, 2 * Pair::half, stream), WEFT_ERR_OUT_OF_RANGE,
                "range");
    CHECK_ERROR(weft_stream_get(link, 0, UINT64_MAX, 2, stream), WEFT_ERR_OUT_OF_RANGE, "range");
    CHECK_ERROR(weft_stream_signal(link, signal_words, 1, 0, stream), WEFT_ERR_OUT_OF_RANGE,
                "word");
    CHECK_ERROR(weft_stream_signal(link, 0, 1, 1, stream), WEFT_ERR_INVALID_ARGUMENT, "flags");
    CHECK_ERROR(weft_stream_wait(link, signal_words, 1, 0, 0, stream), WEFT_ERR_OUT_OF_RANGE,
                "word");
    CHECK_ERROR(weft_stream_wait(link, 0, 1, 2, 0, stream), WEFT_ERR_INVALID_ARGUMENT, "flags");

    pair.data.fill({0, 64, 1});
    // The stop ends the first wait, so all of these have been queued before it ends.
    CHECK_OK(weft_stream_wait(link, 0, 1, 0, patience, stream));
    CHECK_OK(weft_stream_put(link, 0, Pair::half, 64, stream));
    CHECK_OK(weft_stream_signal(link, 1, 1, 0, stream));
    CHECK_OK(weft_stream_wait(link, 1, 1, 0, UINT64_MAX, stream));
    CHECK_OK(weft_channel_status(link));
    CHECK_OK(weft_channel_stop(link));
    pair.finish();
    CHECK_ERROR(weft_channel_status(link), WEFT_ERR_CANCELED, "told to stop");
    CHECK_ERROR(weft_stream_signal(link, 1, 1, 0, stream), WEFT_ERR_CANCELED, "told to stop");

    const Link second(pair.rank.ep(), pair.params());
    CHECK_OK(weft_stream_wait(second.channel, 0, 1, 0, weft::device::millisecond, stream));
    pair.finish();
    CHECK_ERROR(weft_channel_status(second.channel), WEFT_ERR_TIMED_OUT, "timed out");

    pair.rank.barrier();
    std::array<std::uint64_t, 2> untouched{1, 1};
    pair.data.read(Pair::half, untouched.data(), 8);
    pair.signals.read(8, &untouched[1], 8);
    CHECK_EQUAL(untouched[0] | untouched[1], 0U);
}

WEFT_STREAM_TEST(a_killed_peer_ends_a_waiting_stream) {
    if (pair.rank.index() == 1) {
        pair.rank.await_death();
    }
    CHECK_OK(weft_stream_wait(pair.link.channel, 0, 1, 0, patience, pair.stream()));
    pair.rank.kill(1);
    pair.finish();
    CHECK_ERROR(weft_channel_status(pair.link.channel), WEFT_ERR_PEER_LOST, "");
}

// Longer than the buffer through which the proxy copies within one GPU.
WEFT_STREAM_TEST(a_stream_moves_a_long_buffer) {
    constexpr std::size_t size = 17 * mib + 5;
    const Window window = pair.zeroes(pair.route.data, 2 * size);
    window.fill({0, size, static_cast<std::uint64_t>(pair.rank.index())});
    weft_channel_params params = pair.params();
    params.local = *window.region;
    params.key = pair.rank.exchange(window.key);
    const Link link(pair.rank.ep(), params);
    CHECK_OK(weft_stream_put(link.channel, 0, size, size, pair.stream()));
    pair.finish();
    CHECK_OK(weft_channel_status(link.channel));
    pair.rank.barrier();
    window.check({size, size, static_cast<std::uint64_t>(pair.rank.other())});
    window.check_guards();
    pair.rank.barrier();
}

#ifdef __CUDACC__

WEFT_STREAM_TEST(a_graph_is_replayed) {
    auto* stream = static_cast<cudaStream_t>(pair.stream());
    queue_round(pair, false, true);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    queue_round(pair, false);
    queue_round(pair, true);
    CHECK_CUDA(cudaStreamEndCapture(stream, &graph));
    CHECK_CUDA(cudaGraphInstantiate(&executable, graph, 0));
    check_rounds(pair, 0);
    pair.rank.barrier();
    for (int replay = 0; replay < 8; ++replay) {
        CHECK_CUDA(cudaGraphLaunch(executable, stream));
    }
    check_rounds(pair, 16);
    CHECK_CUDA(cudaGraphExecDestroy(executable));
    CHECK_CUDA(cudaGraphDestroy(graph));
}

WEFT_STREAM_TEST(offsets_and_lengths_pass_4_gib) {
    constexpr std::uint64_t far = 4 * gib + 48;
    const int device = Pair::gpu_for(pair.rank, pair.route);
    if (gpu_free_bytes(device) < 12 * gib) {
        skip("needs 12 GiB of GPU memory");
    }
    const Window window = pair.rank.expose(pair.rank.buffer(WEFT_MEMORY_CUDA, far + mib, {device}));
    const auto own = static_cast<std::uint64_t>(pair.rank.index());
    window.fill({0, mib, own});
    window.fill({far - mib, 2 * mib, 2 + own});
    weft_channel_params params = pair.params();
    params.local = *window.region;
    params.key = pair.rank.exchange(window.key);
    const Link link(pair.rank.ep(), params);
    // The slower routes would take too long for all of it.
    const std::uint64_t begin = pair.route.transport == "cuda_ipc" ? 0 : far - mib;
    if (own == 0) {
        CHECK_OK(weft_stream_put(link.channel, begin, begin, far - begin, pair.stream()));
        CHECK_OK(weft_stream_get(link.channel, far, far, mib, pair.stream()));
        pair.finish();
        CHECK_OK(weft_channel_status(link.channel));
    }
    pair.rank.barrier();
    window.check({0, mib, begin == 0 ? 0 : own});
    window.check({far - mib, mib, 2});
    window.check({far, mib, 3, mib});
    pair.rank.barrier();
}

#endif
