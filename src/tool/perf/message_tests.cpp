// The tests of tagged and active messages. Each loop is written once, over a port: one side's way
// to send from its source and to receive into its destination.
//
// Every send and every arrival counts once in `Rank::completed`.
#include "perf/stream.hpp"
#include "perf/test.hpp"

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>

namespace weft::perf {
namespace {

// A side's data has that side as its tag or handler id. These tags follow.
constexpr std::uint64_t receipt_tag = 2;
constexpr std::uint64_t first_unmatched_receive = std::uint64_t{1} << 32;
constexpr std::uint64_t first_unmatched_message = std::uint64_t{2} << 32;

class Port {
public:
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;

protected:
    Port(const Trial& trial, Side side)
        : worker_(trial.rank.worker()), ep_(trial.rank.ep()), side_(side),
          size_(trial.layout.size()), source_(trial.rank.buffers(side).source.data()),
          destination_(trial.rank.buffers(side).destination.data()),
          sending_(trial.rank.options(trial.rank.buffers(side).source)),
          receiving_(trial.rank.options(trial.rank.buffers(side).destination)) {}
    ~Port() = default;

    const Worker& worker_;
    const Ep& ep_;
    Side side_;
    std::uint64_t size_;
    const std::byte* source_;
    std::byte* destination_;
    Options sending_;
    Options receiving_;
};

class TagPort : Port {
public:
    static constexpr weft_op op = WEFT_OP_SEND;
    static constexpr bool posts_receives = true;

    TagPort(const Trial& trial, Side side) : Port(trial, side) {}

    [[nodiscard]] bool send(std::uint64_t offset) const {
        return ep_.send(source_ + offset, size_, side_, sending_);
    }
    [[nodiscard]] bool expect(std::uint64_t offset) const {
        return worker_.recv(destination_ + offset, size_, {other(side_)}, receiving_);
    }
    void rewind() {}
    void catch_up() {}
};

/// The handler puts each payload in the destination's next slot, as a tagged receive would: a short
/// one on the host by copying it, any other by receiving its claim.
class AmPort : Port {
public:
    static constexpr weft_op op = WEFT_OP_AM;
    static constexpr bool posts_receives = false;

    AmPort(const Trial& trial, Side side)
        : Port(trial, side), rank_(trial.rank), layout_(trial.layout),
          copies_(trial.plan.memory[side].on_host() && size_ <= longest_copy) {
        worker_.set_am_handler(id_of(other(side_)), *this, copies_ ? 0 : WEFT_AM_CLAIM);
    }
    ~AmPort() {
        weft_am_set_handler(worker_.get(), id_of(other(side_)), nullptr, nullptr, nullptr);
    }

    [[nodiscard]] bool send(std::uint64_t offset) const {
        return ep_.am_send(id_of(side_), nullptr, 0, source_ + offset, size_, sending_);
    }
    [[nodiscard]] static bool expect(std::uint64_t /*offset*/) { return true; }
    void rewind() { next_slot_ = 0; }

    /// Posts what the handler could not. If that was for an error, this throws it.
    void catch_up() {
        if (any_refused_.load(std::memory_order_relaxed)) [[unlikely]] {
            const std::lock_guard lock(mutex_);
            backlog_.insert(backlog_.end(), refused_.begin(), refused_.end());
            refused_.clear();
            any_refused_ = false;
        }
        while (!backlog_.empty() &&
               worker_.recv_claimed(backlog_.front().claim, backlog_.front().place, size_,
                                    receiving_)) {
            backlog_.pop_front();
        }
    }

    void operator()(const weft_am& message) {
        std::byte* place = destination_ + layout_.offset(next_slot_);
        next_slot_ = next_slot_ + 1 == layout_.slots() ? 0 : next_slot_ + 1;
        if (copies_) {
            std::copy_n(static_cast<const std::byte*>(message.payload),
                        std::min(message.length, size_), place);
            rank_.count_arrival();
        } else if (weft_recv_claimed(worker_.get(), message.claim, place, size_,
                                     receiving_.get()) != WEFT_OK) {
            const std::lock_guard lock(mutex_);
            refused_.push_back({message.claim, place});
            any_refused_ = true;
        }
    }

private:
    static std::uint32_t id_of(Side sender) { return static_cast<std::uint32_t>(sender); }

    /// A longer payload may come in parts, which Weft would have to join before a second copy.
    static constexpr std::uint64_t longest_copy = 4096;

    struct Claimed {
        weft_claim claim;
        std::byte* place;
    };

    Rank& rank_;
    const Layout& layout_;
    bool copies_;
    std::uint64_t next_slot_ = 0;
    std::deque<Claimed> backlog_;
    /// The handler may run on a progress thread, so it hands its claims over in these.
    std::mutex mutex_;
    std::vector<Claimed> refused_;
    std::atomic<bool> any_refused_ = false;
};

/// Has a port for each side that its rank plays.
template <typename AnyPort>
class MessageTest : public Test {
public:
    explicit MessageTest(const Trial& trial) : trial_(trial), rank_(trial.rank) {
        for (const Side side : {local_side, remote_side}) {
            if (rank_.plays(side)) {
                ports_[side].emplace(trial, side);
            }
        }
    }

    // A handler may run before `run` does, so the count starts here.
    void ready() override {
        due_ = rank_.completed();
        for (std::optional<AnyPort>& port : ports_) {
            if (port) {
                port->rewind();
            }
        }
    }

protected:
    void send(const AnyPort& port, std::uint64_t offset = Layout::margin) {
        rank_.wait_until([&] { return port.send(offset); });
    }
    void expect(const AnyPort& port, std::uint64_t offset = Layout::margin) {
        rank_.wait_until([&] { return port.expect(offset); });
    }
    /// Waits until so many more sends and arrivals have been counted.
    void await(AnyPort& receiver, std::uint64_t count) {
        const std::uint64_t due = due_ += count;
        rank_.wait_until([&] {
            receiver.catch_up();
            return rank_.completed() >= due;
        });
    }

    const Trial& trial_;
    Rank& rank_;
    std::array<std::optional<AnyPort>, 2> ports_;

private:
    std::uint64_t due_ = 0;
};

/// Each side sends, and then posts the receive for the answer.
template <typename AnyPort>
class PingPong : public MessageTest<AnyPort> {
public:
    using MessageTest<AnyPort>::MessageTest;

    void run(std::uint64_t iterations) override {
        auto& [local, remote] = this->ports_;
        if (local && remote) {
            for (; iterations > 0; --iterations) {
                hop(*local, *remote);
                hop(*remote, *local);
            }
        } else if (local) {
            for (; iterations > 0; --iterations) {
                hop(*local, *local);
            }
        } else {
            this->expect(*remote);
            this->await(*remote, 1);
            for (; iterations > 1; --iterations) {
                hop(*remote, *remote);
            }
            this->send(*remote);
            this->await(*remote, 1);
        }
    }

private:
    void hop(const AnyPort& sender, AnyPort& receiver) {
        this->send(sender);
        this->expect(receiver);
        this->await(receiver, 2);
    }
};

/// The receiver keeps a window of receives posted. Its receipt for the last stops the clock.
template <typename AnyPort>
class OneWay : public MessageTest<AnyPort> {
public:
    using MessageTest<AnyPort>::MessageTest;

    void run(std::uint64_t iterations) override {
        auto& [local, remote] = this->ports_;
        if (local && remote) {
            send_to_self(*local, *remote, iterations);
        } else if (local) {
            send_all(*local, iterations);
        } else {
            receive_all(*remote, iterations);
        }
    }

private:
    void send_all(const AnyPort& port, std::uint64_t iterations) {
        Rank& rank = this->rank_;
        stream(rank, this->trial_.layout, this->trial_.window, iterations,
               [&](std::uint64_t offset) { return port.send(offset); });
        rank.complete([&](const Options& options) {
            return rank.worker().recv(nullptr, 0, {receipt_tag}, options);
        });
    }

    void receive_all(AnyPort& port, std::uint64_t iterations) {
        Rank& rank = this->rank_;
        if constexpr (AnyPort::posts_receives) {
            stream(rank, this->trial_.layout, this->trial_.window, iterations,
                   [&](std::uint64_t offset) { return port.expect(offset); });
        } else {
            this->await(port, iterations);
        }
        rank.complete([&](const Options& options) {
            return rank.ep().send(nullptr, 0, receipt_tag, options);
        });
    }

    void send_to_self(const AnyPort& sender, AnyPort& receiver, std::uint64_t iterations) {
        const Layout& layout = this->trial_.layout;
        const std::uint64_t window = this->trial_.window;
        for (std::uint64_t sent = 0; sent < iterations; ++sent) {
            if (sent >= window) {
                this->await(receiver, 2);
            }
            const std::uint64_t offset = layout.offset(sent % layout.slots());
            this->expect(receiver, offset);
            this->send(sender, offset);
        }
        this->await(receiver, 2 * std::min(iterations, window));
    }
};

/// Fills this rank's queues, for good, with entries that have tags of their own and never match.
void crowd_the_queues(const Plan& plan, Rank& rank) {
    const Options silent = Options().silent();
    for (std::uint64_t index = 0; index < plan.posted; ++index) {
        if (!rank.worker().recv(nullptr, 0, {first_unmatched_receive + index}, silent)) {
            throw std::runtime_error("only " + std::to_string(index) + " receives could be posted");
        }
    }
    for (std::uint64_t index = 0; index < plan.unexpected; ++index) {
        rank.wait_until(
            [&] { return rank.ep().send(nullptr, 0, first_unmatched_message + index, silent); });
    }
    if (plan.unexpected != 0) {
        const Match last{first_unmatched_message + plan.unexpected - 1};
        rank.wait_until([&] { return rank.worker().peek(last).has_value(); });
    }
}

template <typename AnyPort>
Method latency(const Plan& /*plan*/) {
    return {"half a round trip",
            AnyPort::op,
            {{true, true}},
            Window::none,
            make_test<PingPong<AnyPort>>,
            AnyPort::posts_receives ? crowd_the_queues : nullptr};
}

template <typename AnyPort>
Method bandwidth(const Plan& /*plan*/) {
    return {"the time per message",
            AnyPort::op,
            {{true, false}},
            Window::in_flight,
            make_test<OneWay<AnyPort>>,
            AnyPort::posts_receives ? crowd_the_queues : nullptr};
}

constexpr std::array<TestEntry, 4> entries{{
    {"tag_lat", "Half a round trip of tagged messages.", latency<TagPort>},
    {"tag_bw", "A stream of tagged messages. The clock stops when the receiver has the last.",
     bandwidth<TagPort>},
    {"am_lat",
     "Half a round trip of active messages, whose handlers put the payload in the receiver's "
     "buffer.",
     latency<AmPort>},
    {"am_bw", "A stream of such active messages.", bandwidth<AmPort>},
}};

} // namespace

std::span<const TestEntry> message_tests() {
    return entries;
}

} // namespace weft::perf
