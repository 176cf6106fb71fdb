// One process's part in a run: its worker, buffers, endpoint or group, and its ways of waiting.
#pragma once

#include "perf/buffer.hpp"
#include "perf/plan.hpp"
#include "perf/side_channel.hpp"

#include <weft/collective.hpp>

#include <cstring>
#include <type_traits>

namespace weft::perf {

/// Which buffers a test needs.
struct Traffic {
    enum class Exposed { nothing, sources, destinations };

    std::array<bool, 2> sends{};        ///< By side: whether its data goes to the other.
    Exposed exposed = Exposed::nothing; ///< What the other side reaches by key.
    /// The local side's kernels start the operations, and the remote side is a host's thread.
    bool from_kernels = false;
    /// The ranks form a group, and have no endpoint.
    bool in_group = false;
};

struct Buffers {
    Buffer source;
    Buffer destination;
};

class Rank {
public:
    /// Returns once the group has met, or the endpoint is connected and knows the keys. With
    /// --same-process, this rank plays both sides and its endpoint leads to its own worker.
    Rank(const Plan& plan, const Context& context, std::size_t index, SideChannels channels,
         Traffic traffic, std::size_t buffer_length);

    [[nodiscard]] std::size_t index() const { return index_; }
    [[nodiscard]] Side side() const { return index_ == 0 ? local_side : remote_side; }
    [[nodiscard]] bool plays(Side side) const { return plays_both_ || side == this->side(); }
    /// Whether the ranks that may run where this one does outnumber its CPUs.
    [[nodiscard]] bool shares_cpu() const { return shares_cpu_; }
    [[nodiscard]] const Context& context() const { return context_; }
    [[nodiscard]] const Worker& worker() const { return worker_; }
    [[nodiscard]] const Ep& ep() const { return ep_; }
    [[nodiscard]] const Group& group() const { return group_; }

    /// Empty for a side that this rank does not play.
    [[nodiscard]] const Buffers& buffers(Side side) const { return buffers_[side]; }
    /// The key of the buffer that a side exposes.
    [[nodiscard]] weft_key key(Side side) const { return keys_[side]; }

    /// For an operation on this buffer: it makes no entry, and counts in `completed`.
    [[nodiscard]] Options options(const Buffer& buffer);
    [[nodiscard]] std::uint64_t completed() const { return read(completed_); }
    /// For a message that needed no operation to arrive.
    void count_arrival() { ++completed_; }

    /// Drives the worker until `done()`. Throws if an operation fails or a peer goes.
    template <typename Done>
    void wait_until(Done done) {
        for (unsigned polls = 1; !done(); ++polls) {
            const bool idle = (sleeps_ ? worker_.wait(longest_sleep_ms) : worker_.progress()) == 0;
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

    /// Throws if an operation has failed or a peer has gone. It costs a system call for each.
    void check_health() const;

    /// Waits for all ranks to come here, and returns their values by rank. The worker keeps going.
    template <typename Plain>
    std::vector<Plain> share(const Plain& value) {
        static_assert(std::is_trivially_copyable_v<Plain>);
        const std::string bytes =
            share_bytes({reinterpret_cast<const char*>(&value), sizeof(value)}, Heed::worker);
        std::vector<Plain> values(ranks_);
        std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
        return values;
    }
    /// The other side's value, in a test between two.
    template <typename Plain>
    Plain exchange(const Plain& value) {
        return share(value)[ranks_ - 1 - index_];
    }
    /// The ranks leave it at nearly the same time.
    void barrier() { share_bytes("b", Heed::channel); }
    /// The local side's value, on all ranks.
    template <typename Plain>
    Plain agree(const Plain& value) {
        return share(value).front();
    }

private:
    /// What a waiting rank answers soonest.
    enum class Heed { worker, channel };

    /// Some tens of microseconds: rare enough that a pause does not show in a latency.
    static constexpr unsigned polls_between_pauses = 8192;
    /// How soon a sleeping rank notices that a channel has closed.
    static constexpr int longest_sleep_ms = 100;

    /// A progress thread may be counting.
    static std::uint64_t read(const std::uint64_t& counter) {
        return __atomic_load_n(&counter, __ATOMIC_ACQUIRE);
    }

    void allocate(const Plan& plan, Side side, Traffic traffic, std::size_t length);
    void connect(bool in_group);
    void check_operations() const;
    void pause() const;
    std::string share_bytes(const std::string& own, Heed heed);
    std::string receive(SideChannel& channel, std::size_t length, Heed heed);
    void serve_until_message(SideChannel& channel, Heed heed);

    std::size_t index_;
    std::size_t ranks_;
    SideChannels channels_;
    bool plays_both_;
    bool names_regions_;
    bool always_polls_;
    bool shares_cpu_ = false;
    /// A member of a group waits for messages alone, which wake it. A put would not.
    bool sleeps_ = false;
    std::uint64_t completed_ = 0;
    std::uint64_t uncounted_ = 0;
    std::array<weft_key, 2> keys_{};

    const Context& context_;
    // The worker ends first, and with it the operations that use the buffers and counters.
    Memory gpu_in_use_;
    std::array<Buffers, 2> buffers_;
    Worker worker_;
    Ep ep_;
    Group group_;
};

} // namespace weft::perf
