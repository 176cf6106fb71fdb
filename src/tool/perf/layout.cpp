#include "perf/layout.hpp"

#include <numeric>
#include <random>
#include <utility>

namespace weft::perf {

Layout::Layout(std::uint64_t size, std::uint64_t slots, bool shuffled)
    : size_(size), slots_(slots) {
    if (!shuffled) {
        return;
    }
    sources_.resize(slots);
    std::iota(sources_.begin(), sources_.end(), 0);
    // The standard fixes this generator's numbers, but not what std::shuffle does with them.
    std::mt19937_64 random(size);
    for (std::uint64_t left = slots; left > 1; --left) {
        std::swap(sources_[left - 1], sources_[random() % left]);
    }
}

} // namespace weft::perf
