#include "collective/schedule.hpp"

#include "base/system.hpp"

namespace weft::collective {
namespace {

using Area = Place::Area;
using Kind = Step::Kind;

class Writer {
public:
    Writer(const Plan& plan, std::uint64_t stripe, std::vector<Step>& steps)
        : plan_(plan), op_(plan.shape.op), ranks_(plan.ranks), own_(plan.own),
          position_(stripe * plan.slice), steps_(steps) {}

    void write() {
        if (plan_.is_aggregator()) {
            aggregate();
        } else if (plan_.algorithm == Algorithm::offload) {
            offload();
        } else {
            Place held = result(own_);
            if (plan_.shape.reduces() && ranks_ > 1) {
                held = plan_.algorithm == Algorithm::ring ? reduce_around() : reduce_directly();
            } else if (op_ != WEFT_OP_BROADCAST) {
                held = source(own_);
            }
            if (op_ != WEFT_OP_REDUCE_SCATTER) {
                plan_.algorithm == Algorithm::ring ? share_around(held) : share_directly(held);
            }
            if (held.area != Area::result) {
                add(Kind::copy, 0, length(own_), result(own_), held);
            }
        }
        await(Kind::await_all);
    }

private:
    [[nodiscard]] std::uint32_t after(std::uint32_t distance) const {
        return (own_ + distance) % ranks_;
    }
    [[nodiscard]] std::uint32_t before(std::uint32_t distance) const {
        return after(ranks_ - distance);
    }

    // This stripe's slice of a block. A buffer that holds one block only begins with it.
    [[nodiscard]] std::uint64_t length(std::uint32_t block) const {
        const std::uint64_t whole = plan_.shape.block(block, plan_.blocks()).length;
        return std::min(plan_.slice, whole - std::min(whole, position_));
    }
    [[nodiscard]] Place in(Area area, std::uint32_t block, bool is_alone) const {
        return {area, (is_alone ? 0 : plan_.shape.block(block, plan_.blocks()).offset) + position_};
    }
    [[nodiscard]] Place source(std::uint32_t block) const {
        return in(Area::source, block, op_ == WEFT_OP_ALLGATHER);
    }
    [[nodiscard]] Place result(std::uint32_t block) const {
        return in(Area::result, block, op_ == WEFT_OP_REDUCE_SCATTER);
    }

    void add(Kind kind, std::uint32_t member, std::uint64_t size, Place to, Place from = {},
             Place with = {}) {
        if (size > 0) {
            steps_.push_back({kind, member, size, to, from, with});
        }
    }
    void send(std::uint32_t to, std::uint32_t block, Place from) {
        add(Kind::send, to, length(block), {}, from);
    }
    void receive(std::uint32_t from, std::uint32_t block, Place to) {
        add(Kind::receive, from, length(block), to);
    }
    void await(Kind what) { steps_.emplace_back().kind = what; }

    /// Reduces what the slot holds of a block with this member's own. Returns where that then is.
    Place contribute(std::uint32_t block, Place held) {
        Place own = source(block);
        if (plan_.stages_source) {
            const Place staged{Area::slot, (Plan::slices_in_slot - 1) * plan_.slice};
            add(Kind::copy, 0, length(block), staged, std::exchange(own, staged));
        }
        const Place to = block == own_ && !plan_.stages_result ? result(block) : held;
        add(Kind::reduce, 0, length(block), to, held, own);
        return to;
    }

    /// Reduces `count` ranks' slices in turn, as many at a time as fit. Returns where the sum is.
    Place collect(std::uint32_t block, std::uint32_t first, std::uint32_t count) {
        const std::uint64_t size = length(block);
        const std::uint64_t stride = round_up(std::max<std::uint64_t>(size, 1), slice_alignment);
        const std::uint64_t cells = (Plan::slices_in_slot - 1) * plan_.slice / stride;
        const Place sum{Area::slot, 0};
        for (std::uint32_t done = 0; done < count && size > 0;) {
            std::uint64_t used = done == 0 ? 0 : 1;
            for (; used < cells && done < count; ++used, ++done) {
                receive((first + done) % ranks_, block, {Area::slot, used * stride});
            }
            await(Kind::await_receives);
            for (std::uint64_t cell = 1; cell < used; ++cell) {
                add(Kind::reduce, 0, size, sum, sum, {Area::slot, cell * stride});
            }
        }
        return sum;
    }

    // Either way block i is reduced in the order i + 1, i + 2 ... i, so both give the same bits.
    Place reduce_around() {
        Place held = source(before(1));
        for (std::uint32_t hop = 1; hop < ranks_; ++hop) {
            const Place cell{Area::slot, hop % 2 * plan_.slice};
            receive(before(1), before(hop + 1), cell);
            send(after(1), before(hop), held);
            await(Kind::await_receives);
            held = contribute(before(hop + 1), cell);
            await(Kind::await_all);
        }
        return held;
    }

    Place reduce_directly() {
        for (std::uint32_t distance = 1; distance < ranks_; ++distance) {
            send(before(distance), before(distance), source(before(distance)));
        }
        return contribute(own_, collect(own_, after(1), ranks_ - 1));
    }

    void share_around(Place held) {
        for (std::uint32_t hop = 1; hop < ranks_; ++hop) {
            receive(before(1), before(hop), result(before(hop)));
            send(after(1), before(hop - 1), std::exchange(held, result(before(hop))));
            if (hop + 1 < ranks_) {
                await(Kind::await_receives);
            }
        }
    }

    // In place, a slice's result may be awaited while its source is still being sent, here and
    // below: the result cannot come before the source has been read.
    void share_directly(Place held) {
        for (std::uint32_t distance = 1; distance < ranks_; ++distance) {
            receive(before(distance), before(distance), result(before(distance)));
            send(after(distance), own_, held);
        }
    }

    void offload() {
        for (std::uint32_t block = 0; block < plan_.aggregators; ++block) {
            send(ranks_ + block, block, source(block));
            receive(ranks_ + block, block, result(block));
        }
    }

    void aggregate() {
        // Each aggregator begins with another rank, so that no rank's link has to feed them all.
        const Place sum = collect(0, (own_ - ranks_) % ranks_, ranks_);
        for (std::uint32_t rank = 0; rank < ranks_; ++rank) {
            send(rank, 0, sum);
        }
    }

    const Plan& plan_;
    const weft_op op_;
    const std::uint32_t ranks_;
    const std::uint32_t own_;
    const std::uint64_t position_;
    std::vector<Step>& steps_;
};

} // namespace

std::uint64_t Plan::stripes() const {
    std::uint64_t longest = 0;
    for (std::uint32_t block = 0; block < blocks(); ++block) {
        longest = std::max(longest, shape.block(block, blocks()).length);
    }
    return (longest + slice - 1) / slice;
}

void Plan::write_steps(std::uint64_t stripe, std::vector<Step>& steps) const {
    steps.clear();
    Writer(*this, stripe, steps).write();
}

} // namespace weft::collective
