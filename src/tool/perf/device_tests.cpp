// The tests in which a kernel on the local side starts the puts. The remote side runs no kernel.
#include "perf/kernels.hpp"
#include "perf/test.hpp"

#include <weft/channel.hpp>

#include <atomic>
#include <thread>

namespace weft::perf {
namespace {

class KernelTest : public Test {
public:
    KernelTest(const KernelTest&) = delete;
    KernelTest& operator=(const KernelTest&) = delete;

    ~KernelTest() override {
        if (channel_) {
            weft_channel_stop(channel_.get()); // After a failure, a kernel may still be waiting.
            try {
                await_kernels();
            } catch (const std::exception&) { // The first failure has been told.
            }
        }
    }

    void name_path(Measurement& measurement) const override {
        if (!channel_) {
            return;
        }
        const auto [protocol, transport] = channel_.path();
        measurement.protocol = protocol;
        if (measurement.transport == "none") { // No counter sees what a kernel copies.
            measurement.transport = transport;
        }
    }

protected:
    explicit KernelTest(const Trial& trial) : trial_(trial), rank_(trial.rank) {}

    [[nodiscard]] std::int32_t device() const { return trial_.plan.memory[local_side].device; }

    /// For the local side. An empty put needs no regions.
    void open_channel(weft_channel_params params) {
        kernels::start(device());
        if (trial_.layout.size() != 0 || params.signals == nullptr) {
            const Buffer& source = rank_.buffers(local_side).source;
            source_ = Region(rank_.context(), source.data(), source.length());
            params.local = source_.get();
            params.key = rank_.key(remote_side);
        }
        params.device = device();
        channel_ = weft::Channel(rank_.ep(), params);
    }

    /// It naps, since asking the driver without a pause would slow the proxy's calls.
    static void await_kernels() {
        while (!kernels::have_ended()) {
            std::this_thread::sleep_for(std::chrono::microseconds(20));
        }
    }

    const Trial& trial_;
    Rank& rank_;
    /// By side: one signal word.
    std::array<Memory, 2> words_;
    std::array<Region, 2> word_regions_;
    Region source_;
    weft::Channel channel_;
};

/// The kernel puts and signals; the remote side's thread sees that, and answers in kind.
class DevicePingPong final : public KernelTest {
public:
    explicit DevicePingPong(const Trial& trial) : KernelTest(trial) {
        std::array<weft_key, 2> keys{};
        for (const Side side : {local_side, remote_side}) {
            if (rank_.plays(side)) {
                words_[side] = Memory(rank_.context(), sizeof(std::uint64_t));
                word_regions_[side] = Region(rank_.context(), words_[side]);
                keys[side] = word_regions_[side].key();
            }
        }
        const std::array<weft_key, 2> theirs = rank_.exchange(keys);
        answer_key_ = theirs[local_side];
        if (rank_.plays(local_side)) {
            weft_channel_params params{};
            params.signals = word_regions_[local_side].get();
            params.signal_key = theirs[remote_side];
            open_channel(params);
        }
    }

    void run(std::uint64_t iterations) override {
        if (channel_) {
            kernels::ping(channel_.handle(), Layout::margin, trial_.layout.size(), rounds_,
                          iterations);
        }
        if (rank_.plays(remote_side)) {
            for (std::uint64_t round = rounds_ + 1; round <= rounds_ + iterations; ++round) {
                answer(round);
            }
            rank_.flush();
        }
        rounds_ += iterations;
        if (channel_) {
            await_kernels();
            channel_.check();
        }
    }

private:
    void answer(std::uint64_t round) {
        const std::atomic_ref word(*static_cast<std::uint64_t*>(words_[remote_side].get()));
        unsigned looks = 0;
        rank_.wait_until([&] {
            if (channel_ && ++looks % 65536 == 0) {
                channel_.check();
            }
            return word.load(std::memory_order_acquire) >= round;
        });
        const Buffer& source = rank_.buffers(remote_side).source;
        const std::uint64_t size = trial_.layout.size();
        rank_.wait_until([&] {
            return size == 0
                       ? rank_.ep().atomic(WEFT_ATOMIC_SWAP, WEFT_TYPE_UINT64, round, 0, nullptr,
                                           answer_key_, 0, Options().silent())
                       : rank_.ep().put(source.data() + Layout::margin, size, rank_.key(local_side),
                                        Layout::margin,
                                        rank_.options(source).signal_set(answer_key_, 0, round));
        });
    }

    weft_key answer_key_ = 0;
    std::uint64_t rounds_ = 0;
};

/// Each of --window threads, or teams of blocks, puts a slot of its own again and again.
class DevicePutRate final : public KernelTest {
public:
    explicit DevicePutRate(const Trial& trial) : KernelTest(trial) {
        if (!rank_.plays(local_side)) {
            return;
        }
        open_channel({});
        const Layout& layout = trial.layout;
        std::vector<std::uint64_t> sources(layout.slots());
        for (std::uint64_t slot = 0; slot < layout.slots(); ++slot) {
            sources[slot] = layout.source_of(slot);
        }
        const std::size_t bytes = sources.size() * sizeof sources.front();
        sources_ = Memory(rank_.context(), bytes, WEFT_MEMORY_CUDA, device());
        rank_.context().copy(sources_.get(), sources.data(), bytes);
    }

    void run(std::uint64_t iterations) override {
        if (!channel_) {
            return;
        }
        const Layout& layout = trial_.layout;
        kernels::put(channel_.handle(),
                     {layout.size(), layout.offset(0), layout.stride(), layout.slots(),
                      static_cast<const std::uint64_t*>(sources_.get())},
                     iterations);
        await_kernels();
        channel_.check();
    }

private:
    Memory sources_;
};

Method device_put_latency(const Plan& /*plan*/) {
    constexpr Traffic traffic{{true, true}, Traffic::Exposed::destinations, true};
    return {"half a round trip between a kernel and a host thread", WEFT_OP_PUT, traffic,
            Window::none, make_test<DevicePingPong>};
}

Method device_put_rate(const Plan& /*plan*/) {
    constexpr Traffic traffic{{true, false}, Traffic::Exposed::destinations, true};
    return {"the time from one put to the next", WEFT_OP_PUT, traffic, Window::threads,
            make_test<DevicePutRate>};
}

constexpr std::array<TestEntry, 2> entries{{
    {"device_put_lat",
     "A kernel puts and signals, and a thread of the remote side answers. Size 0 is the signal "
     "alone (default: 0,8,4K,64K).",
     device_put_latency, "0,8,4K,64K"},
    {"device_put_rate",
     "--window threads of a kernel (default: 1024) put to scattered places, and flush. A direct "
     "put of over 256 B has a block for each 64 KiB (default: 8,4K,1M).",
     device_put_rate, "8,4K,1M"},
}};

} // namespace

std::span<const TestEntry> device_tests() {
    return entries;
}

} // namespace weft::perf
