// Fence and flush for one peer, against their definitions.
#include "protocol/operation_order.hpp"
#include "support/harness.hpp"

#include <algorithm>
#include <deque>
#include <random>
#include <vector>

using namespace weft;
using namespace weft::test;

namespace {

/// Drives an order, and checks each turn against the history of all that was posted.
class History {
public:
    enum class State { waiting, running, ended };

    struct Item final : Ordered {
        explicit Item(History& owner) : history(owner) {}
        void take_turn(Status earlier) override { history.turn(*this, earlier); }

        History& history;
        bool is_flush = false;
        /// How many fences came before it.
        int epoch = 0;
        State state = State::waiting;
        /// Like a copy that is done on the spot.
        bool ends_in_its_turn = false;
        /// A flush: something that it waited for has failed.
        bool must_fail = false;
    };

    explicit History(unsigned seed) : random_(seed) {}

    void step() {
        if (const auto move = random_() % 10; move < 4) {
            Item& item = add(false);
            item.ends_in_its_turn = random_() % 3 == 0;
            if (order_.add(item)) {
                turn(item, {});
            }
        } else if (move == 4) {
            order_.fence();
            ++epoch_;
        } else if (move == 5 && !order_.is_empty()) {
            order_.add_flush(add(true));
        } else {
            end_one();
        }
        check_nothing_waits_in_vain();
    }

    /// Returns how many had to wait.
    int finish(bool peer_is_lost) {
        if (peer_is_lost) {
            fences_count_ = false;
            order_.lift_all_fences();
            check_nothing_waits_in_vain();
        }
        while (end_one()) {
        }
        CHECK(order_.is_empty() && order_.is_clear());
        CHECK(std::all_of(items_.begin(), items_.end(),
                          [](const Item& item) { return item.state == State::ended; }));
        return waited_;
    }

private:
    Item& add(bool is_flush) {
        Item& item = items_.emplace_back(*this);
        item.is_flush = is_flush;
        item.epoch = epoch_;
        waited_ += may_go(item) ? 0 : 1;
        return item;
    }

    [[nodiscard]] bool may_go(const Item& item) const {
        for (auto earlier = items_.begin(); &*earlier != &item; ++earlier) {
            if (!earlier->is_flush && earlier->state != State::ended &&
                (item.is_flush || (fences_count_ && earlier->epoch < item.epoch))) {
                return false;
            }
        }
        return true;
    }

    void turn(Item& item, const Status& earlier) {
        CHECK(item.state == State::waiting && may_go(item));
        CHECK_EQUAL(earlier.failed(), item.must_fail);
        item.state = item.is_flush ? State::ended : State::running;
        if (item.ends_in_its_turn) {
            end(item);
        }
    }

    void end(Item& item) {
        const bool fails = random_() % 8 == 0;
        item.state = State::ended;
        for (auto later = items_.rbegin(); &*later != &item; ++later) {
            later->must_fail |= fails && later->is_flush;
        }
        order_.remove(item, fails ? Status::error(WEFT_ERR_DEVICE, "a test") : Status());
    }

    bool end_one() {
        std::vector<Item*> running;
        for (Item& item : items_) {
            if (item.state == State::running) {
                running.push_back(&item);
            }
        }
        if (!running.empty()) {
            end(*running[random_() % running.size()]);
        }
        return !running.empty();
    }

    void check_nothing_waits_in_vain() const {
        for (const Item& item : items_) {
            CHECK(item.state != State::waiting || !may_go(item));
        }
    }

    std::mt19937 random_;
    OperationOrder order_;
    std::deque<Item> items_;
    int epoch_ = 0;
    int waited_ = 0;
    bool fences_count_ = true;
};

} // namespace

WEFT_TEST(order_holds_back_just_what_a_fence_or_flush_must) {
    int waited = 0;
    for (unsigned seed = 0; seed < 5'000; ++seed) {
        set_subject("seed " + show(seed));
        History history(seed);
        for (unsigned step = 0; step < seed % 100; ++step) {
            history.step();
        }
        waited += history.finish(seed % 3 == 0);
    }
    CHECK(waited > 10'000);
}
