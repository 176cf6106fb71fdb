// The tests of put and get.
#include "common/errors.hpp"
#include "perf/pattern.hpp"
#include "perf/stream.hpp"
#include "perf/test.hpp"

#include <atomic>

namespace weft::perf {
namespace {

/// One side's way to put from its source to the other side's destination, or to get the other way.
/// Calling it posts one operation, at the same offset of both buffers.
template <weft_op op>
class Transfer {
public:
    Transfer(const Trial& trial, Side side)
        : ep_(trial.rank.ep()), size_(trial.layout.size()), key_(trial.rank.key(other(side))) {
        const Buffers& buffers = trial.rank.buffers(side);
        const Buffer& buffer = op == WEFT_OP_PUT ? buffers.source : buffers.destination;
        data_ = buffer.data();
        options_ = trial.rank.options(buffer);
    }

    bool operator()(std::uint64_t offset) const {
        return op == WEFT_OP_PUT ? ep_.put(data_ + offset, size_, key_, offset, options_)
                                 : ep_.get(data_ + offset, size_, key_, offset, options_);
    }

private:
    const Ep& ep_;
    std::uint64_t size_;
    weft_key key_;
    std::byte* data_;
    Options options_;
};

using Put = Transfer<WEFT_OP_PUT>;

template <weft_op op>
class OneWay : public Test {
public:
    explicit OneWay(const Trial& trial) : trial_(trial) {}

    void run(std::uint64_t iterations) override {
        if (!trial_.rank.plays(local_side)) {
            return;
        }
        stream(trial_.rank, trial_.layout, trial_.window, iterations,
               Transfer<op>(trial_, local_side));
        if (op == WEFT_OP_PUT) {
            trial_.rank.flush();
        }
    }

private:
    const Trial& trial_;
};

class BothWays : public Test {
public:
    explicit BothWays(const Trial& trial) : trial_(trial) {}

    // The two meetings keep all of the remote side's work within the local side's clock.
    void run(std::uint64_t iterations) override {
        Rank& rank = trial_.rank;
        rank.barrier();
        if (rank.plays(local_side) && rank.plays(remote_side)) {
            take_turns(iterations);
        } else {
            const Side side = rank.plays(local_side) ? local_side : remote_side;
            stream(rank, trial_.layout, trial_.window, iterations, Put(trial_, side));
        }
        rank.flush();
        rank.agree('e');
    }

private:
    /// One worker posts for both sides, each of which goes round the slots by itself.
    void take_turns(std::uint64_t iterations) const {
        const Layout& layout = trial_.layout;
        const std::array<Put, 2> puts{Put(trial_, local_side), Put(trial_, remote_side)};
        Side side = local_side;
        std::uint64_t slot = 0;
        stream(trial_.rank, layout, 2 * trial_.window, 2 * iterations, [&](std::uint64_t) {
            if (!puts[side](layout.offset(slot))) {
                return false;
            }
            if (side == remote_side && ++slot == layout.slots()) {
                slot = 0;
            }
            side = other(side);
            return true;
        });
    }

    const Trial& trial_;
};

class Scatter : public Test {
public:
    explicit Scatter(const Trial& trial) : trial_(trial) {
        if (!trial.rank.plays(local_side)) {
            return;
        }
        const Layout& layout = trial.layout;
        std::byte* source = trial.rank.buffers(local_side).source.data();
        segments_.resize(layout.slots());
        for (std::uint64_t slot = 0; slot < layout.slots(); ++slot) {
            const std::uint64_t from = layout.source_of(slot);
            segments_[from] = {source + layout.offset(from), trial.rank.key(remote_side),
                               layout.offset(slot), layout.size()};
        }
    }

    void run(std::uint64_t iterations) override {
        Rank& rank = trial_.rank;
        if (!rank.plays(local_side)) {
            return;
        }
        const Options options = rank.options(rank.buffers(local_side).source);
        const Layout whole_batch(trial_.layout.extent(), 1, false);
        stream(rank, whole_batch, 1, iterations, [&](std::uint64_t) {
            return rank.ep().put_batch(segments_.data(), segments_.size(), options);
        });
        rank.flush();
    }

private:
    const Trial& trial_;
    std::vector<weft_segment> segments_;
};

class PutAndFlush : public Test {
public:
    explicit PutAndFlush(const Trial& trial) : trial_(trial) {}

    void run(std::uint64_t iterations) override {
        Rank& rank = trial_.rank;
        if (!rank.plays(local_side)) {
            return;
        }
        const Put put(trial_, local_side);
        stream(rank, trial_.layout, 1, iterations, [&](std::uint64_t offset) {
            if (!put(offset)) {
                return false;
            }
            rank.flush();
            return true;
        });
    }

private:
    const Trial& trial_;
};

/// Each side answers when the last byte of its destination changes. That byte alternates between
/// two values that are neither poison nor pattern; the final put has the pattern's own, for
/// --verify.
class PingPong : public Test {
public:
    explicit PingPong(const Trial& trial)
        : trial_(trial), side_(trial.rank.plays(local_side) ? local_side : remote_side),
          outgoing_(last_byte(trial.rank.buffers(side_).source)),
          incoming_(last_byte(trial.rank.buffers(side_).destination)) {}

    void ready() override { incoming_.store(seen_ = poison); }

    void run(std::uint64_t iterations) override {
        Rank& rank = trial_.rank;
        const Put put(trial_, side_);
        const std::byte final_value = outgoing_;
        for (std::uint64_t left = iterations; left > 0; --left) {
            if (side_ == remote_side) {
                await_put();
            }
            outgoing_ = left == 1 ? final_value : static_cast<std::byte>(left % 2 * 2);
            const std::uint64_t before = rank.completed();
            rank.wait_until([&] { return put(Layout::margin); });
            rank.wait_until([&] { return rank.completed() != before; });
            if (side_ == local_side) {
                await_put();
            }
        }
        rank.flush();
    }

private:
    [[nodiscard]] std::byte& last_byte(const Buffer& buffer) const {
        return buffer.data()[Layout::margin + trial_.layout.size() - 1];
    }

    // Relaxed, since no other byte is read on the strength of this one.
    void await_put() {
        trial_.rank.wait_until([&] { return incoming_.load(std::memory_order_relaxed) != seen_; });
        seen_ = incoming_.load(std::memory_order_relaxed);
    }

    const Trial& trial_;
    Side side_;
    std::byte& outgoing_;
    std::atomic_ref<std::byte> incoming_;
    std::byte seen_ = poison;
};

constexpr Traffic pushed{{true, false}, Traffic::Exposed::destinations};
constexpr Traffic pulled{{false, true}, Traffic::Exposed::sources};
constexpr Traffic swapped{{true, true}, Traffic::Exposed::destinations};

Method put_latency(const Plan& plan) {
    if (plan.same_process || !plan.memory[local_side].on_host() ||
        !plan.memory[remote_side].on_host()) {
        return {"a put and its flush", WEFT_OP_PUT, pushed, Window::none, make_test<PutAndFlush>};
    }
    if (std::find(plan.sizes.begin(), plan.sizes.end(), 0) != plan.sizes.end()) {
        throw tool::UsageError("put_lat watches a put's last byte, so its size cannot be 0");
    }
    return {"half a round trip", WEFT_OP_PUT, swapped, Window::none, make_test<PingPong>};
}

Method put_bandwidth(const Plan&) {
    return {"the time per put", WEFT_OP_PUT, pushed, Window::in_flight,
            make_test<OneWay<WEFT_OP_PUT>>};
}

Method get_latency(const Plan&) {
    return {"a whole get", WEFT_OP_GET, pulled, Window::none, make_test<OneWay<WEFT_OP_GET>>};
}

Method get_bandwidth(const Plan&) {
    return {"the time per get", WEFT_OP_GET, pulled, Window::in_flight,
            make_test<OneWay<WEFT_OP_GET>>};
}

Method both_ways(const Plan&) {
    return {"the time per put", WEFT_OP_PUT, swapped, Window::in_flight, make_test<BothWays>};
}

Method scatter(const Plan&) {
    return {"the time per segment", WEFT_OP_PUT, pushed, Window::segments, make_test<Scatter>};
}

constexpr std::array<TestEntry, 6> entries{{
    {"put_lat",
     "Half a round trip of puts, each side watching the last byte. On GPU memory, which a CPU "
     "cannot watch, and with --same-process: one put and its flush.",
     put_latency},
    {"put_bw", "A stream of puts. The clock stops when the target has the data.", put_bandwidth},
    {"get_lat", "One get at a time, from posting to completion.", get_latency},
    {"get_bw", "A stream of gets.", get_bandwidth},
    {"bidir_bw", "Streams of puts in both directions at once; the figures are their sum.",
     both_ways},
    {"scatter_bw",
     "One batch put at a time, of --window segments of --size bytes, to shuffled offsets with gaps "
     "between them.",
     scatter},
}};

} // namespace

std::span<const TestEntry> rma_tests() {
    return entries;
}

} // namespace weft::perf
