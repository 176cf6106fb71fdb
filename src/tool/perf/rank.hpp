// One process's part in a run: its worker, buffers and endpoint, and its ways of waiting.
#pragma once

#include "perf/buffer.hpp"
#include "perf/plan.hpp"
#include "perf/side_channel.hpp"

#include <weft/weft.hpp>

#include <type_traits>

namespace weft::perf {

/// Which buffers a test needs.
struct Traffic {
    enum class Exposed { nothing, sources, destinations };

    std::array<bool, 2> sends{};        ///< By side: whether its data goes to the other.
    Exposed exposed = Exposed::nothing; ///< What the other side reaches by key.
    /// The local side's kernels start the operations, and the remote side is a host's thread.
    bool from_kernels = false;
};

struct Buffers {
    Buffer source;
    Buffer destination;
};

class Rank {
public:
    /// Returns once the endpoint is connected and knows the keys. Without a channel, this rank
    /// plays both sides and its endpoint leads to its own worker.
    Rank(const Plan& plan, const Context& context, Side side, SideChannel* channel, Traffic traffic,
         std::size_t buffer_length);

    [[nodiscard]] bool plays(Side side) const { return channel_ == nullptr || side == side_; }
    [[nodiscard]] const Context& context() const { return context_; }
    [[nodiscard]] const Worker& worker() const { return worker_; }
    [[nodiscard]] const Ep& ep() const { return ep_; }

    /// Empty for a side that this rank does not play.
    [[nodiscard]] const Buffers& buffers(Side side) const { return buffers_[side]; }
    /// The key of the buffer that a side exposes.
    [[nodiscard]] weft_key key(Side side) const { return keys_[side]; }

    /// For an operation on this buffer: it makes no entry, and counts in `completed`.
    [[nodiscard]] Options options(const Buffer& buffer);
    [[nodiscard]] std::uint64_t completed() const { return read(completed_); }
    /// For a message that needed no operation to arrive.
    void count_arrival() { ++completed_; }

    /// Drives the worker until `done()`. Throws if an operation fails or the peer goes.
    template <typename Done>
    void wait_until(Done done) {
        for (unsigned polls = 1; !done(); ++polls) {
            const bool idle = worker_.progress() == 0;
            if (polls % polls_between_pauses == 0 || (idle && shares_cpu_)) [[unlikely]] {
                pause();
            }
        }
    }

    /// Sees one operation through, without counting it in `completed`. `post(options)` posts it.
    template <typename Post>
    void complete(Post post) {
        const std::uint64_t before = read(uncounted_);
        const Options options = Options().silent().counter(&uncounted_);
        wait_until([&] { return post(options); });
        wait_until([&] { return read(uncounted_) != before; });
    }

    /// Returns when the peer has all that was put.
    void flush() {
        complete([&](const Options& options) { return ep_.flush(options); });
    }

    /// Throws if an operation has failed or the peer has gone. It costs a system call.
    void check_health() const;

    /// Waits for the other rank to come here too, and returns its value. The worker keeps going.
    template <typename Plain>
    Plain exchange(Plain value) {
        static_assert(std::is_trivially_copyable_v<Plain>);
        exchange_bytes(&value, sizeof(value));
        return value;
    }
    void barrier() { exchange('b'); }
    /// The local side's value, on both sides.
    template <typename Plain>
    Plain agree(Plain value) {
        const Plain theirs = exchange(value);
        return side_ == local_side ? value : theirs;
    }

private:
    /// Some tens of microseconds: rare enough that a pause does not show in a latency.
    static constexpr unsigned polls_between_pauses = 8192;

    /// A progress thread may be counting.
    static std::uint64_t read(const std::uint64_t& counter) {
        return __atomic_load_n(&counter, __ATOMIC_ACQUIRE);
    }

    void allocate(const Plan& plan, Side side, Traffic traffic, std::size_t length);
    void connect();
    void check_operations() const;
    void pause() const;
    void exchange_bytes(void* data, std::size_t length);
    void serve_until_message();

    Side side_;
    SideChannel* channel_;
    bool names_regions_;
    bool always_polls_;
    bool shares_cpu_ = false;
    std::uint64_t completed_ = 0;
    std::uint64_t uncounted_ = 0;
    std::array<weft_key, 2> keys_{};

    const Context& context_;
    // The worker ends first, and with it the operations that use the buffers and counters.
    Memory gpu_in_use_;
    std::array<Buffers, 2> buffers_;
    Worker worker_;
    Ep ep_;
};

} // namespace weft::perf
