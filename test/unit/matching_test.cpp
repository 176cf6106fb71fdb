// The two queues of tag matching give what plain lists would, at any depth and with any masks.
#include "protocol/message/matching.hpp"
#include "support/harness.hpp"

#include <deque>
#include <random>

using namespace weft::message;

namespace {

struct Receive : Posted<Receive> {};
struct Arrival : Unexpected<Arrival> {};

class Dice {
public:
    explicit Dice(std::uint64_t seed) : random_(seed), spread_(std::uint64_t{2} << seed % 6) {}

    std::size_t below(std::size_t end) { return random_() % end; }
    weft_peer_id source() { return 1 + below(3); }
    std::uint64_t tag() { return below(spread_) | below(spread_) << 56U; }

    /// Fourteen filters, of which a few are common.
    Pattern pattern() {
        constexpr std::array<std::uint64_t, 7> masks = {
            WEFT_EXACT_TAG, 0xffULL << 56U, 0xff, 7, 1ULL << 56U | 1, 6, 0};
        const std::uint64_t mask = masks[below(8) > 0 ? below(2) : below(masks.size())];
        return {below(2) == 0 ? WEFT_ANY_PEER : source(), tag(), mask};
    }

private:
    std::mt19937_64 random_;
    std::uint64_t spread_;
};

/// Fills and empties a queue by turns. `search` returns what the queue finds and checks it against
/// the model. Items are used again, as a pool's are.
template <typename Item, typename Queue, typename Fill, typename Search>
void try_queue(const Fill& fill, const Search& search) {
    for (std::uint64_t seed = 0; seed < 12; ++seed) {
        weft::test::set_subject("seed " + std::to_string(seed));
        Dice dice(seed);
        Queue queue;
        std::deque<Item> items;
        std::vector<Item*> spare;
        std::vector<Item*> model;
        std::size_t deepest = 0;
        const std::size_t turn = seed < 6 ? 40 : 2'000;
        for (std::size_t step = 0; step < 12'000; ++step) {
            if (dice.below(10) < (step / turn % 2 == 0 ? 8U : 1U)) {
                model.push_back(spare.empty() ? &items.emplace_back() : spare.back());
                spare.resize(spare.size() - (spare.empty() ? 0 : 1));
                fill(dice, *model.back());
                queue.add(*model.back());
                deepest = std::max(deepest, model.size());
                continue;
            }
            // Some are only looked at, and some are taken out without a search.
            const std::size_t choice = dice.below(8);
            Item* item = choice < 2 && !model.empty() ? model[dice.below(model.size())]
                                                      : search(dice, queue, model);
            if (item != nullptr && choice < 7) {
                queue.remove(*item);
                std::erase(model, item);
                spare.push_back(item);
            }
        }
        CHECK(deepest > turn / 2);
    }
}

template <typename Item, typename Predicate>
Item* oldest(const std::vector<Item*>& model, const Predicate& matches) {
    const auto found = std::find_if(model.begin(), model.end(), matches);
    return found == model.end() ? nullptr : *found;
}

bool accepts(const Pattern& pattern, weft_peer_id source, std::uint64_t tag) {
    return (pattern.source == WEFT_ANY_PEER || pattern.source == source) &&
           (pattern.tag & pattern.mask) == (tag & pattern.mask);
}

} // namespace

WEFT_TEST(matching_gives_a_message_its_oldest_receive) {
    using Queue = PostedQueue<Receive>;
    try_queue<Receive, Queue>(
        [](Dice& dice, Pattern& receive) { receive = dice.pattern(); },
        [](Dice& dice, Queue& queue, const std::vector<Receive*>& model) {
            const weft_peer_id source = dice.source();
            const std::uint64_t tag = dice.tag();
            Receive* found = queue.find(source, tag);
            CHECK(found == oldest(model, [&](Receive* one) { return accepts(*one, source, tag); }));
            return found;
        });
}

WEFT_TEST(matching_gives_a_receive_its_oldest_message) {
    using Queue = UnexpectedQueue<Arrival>;
    try_queue<Arrival, Queue>(
        [](Dice& dice, Arrival& arrival) {
            arrival.source = dice.source();
            arrival.tag = dice.tag();
        },
        [](Dice& dice, Queue& queue, const std::vector<Arrival*>& model) {
            const Pattern pattern = dice.pattern();
            Arrival* found = queue.find(pattern);
            CHECK(found == oldest(model, [&](Arrival* one) {
                      return accepts(pattern, one->source, one->tag);
                  }));
            return found;
        });
}

/// A search that passed the queue would take 10^11 steps, and so never end within the time limit.
WEFT_TEST(matching_takes_half_a_million_items_from_the_newest) {
    constexpr std::uint64_t count = 500'000;
    std::deque<Receive> receives(count);
    std::deque<Arrival> arrivals(count);
    PostedQueue<Receive> posted;
    UnexpectedQueue<Arrival> unexpected;
    for (std::uint64_t index = 0; index < count; ++index) {
        // In the high bits, where MPI keeps its ranks.
        static_cast<Pattern&>(receives[index]) = {1, index << 40U, WEFT_EXACT_TAG};
        arrivals[index].source = 1;
        arrivals[index].tag = index << 40U;
        posted.add(receives[index]);
        unexpected.add(arrivals[index]);
    }
    for (std::uint64_t index = count; index-- > 0;) {
        CHECK(posted.find(1, index << 40U) == &receives[index]);
        CHECK(unexpected.find({index % 2, index << 40U, WEFT_EXACT_TAG}) == &arrivals[index]);
        posted.remove(receives[index]);
        unexpected.remove(arrivals[index]);
    }
}
