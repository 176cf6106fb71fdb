// The hot loop of the bandwidth tests: a sliding window of operations.
#pragma once

#include "perf/test.hpp"

#include <algorithm>

namespace weft::perf {

/// Calls `post(offset)` until it has returned true `count` times, with at most `window` operations
/// in flight, and waits for them all. The offsets go round the layout's slots. Each operation must
/// count in `rank.completed()`.
template <typename Post>
void stream(Rank& rank, const Layout& layout, std::uint64_t window, std::uint64_t count,
            Post post) {
    const std::uint64_t stride = layout.stride();
    const std::uint64_t slots_end = layout.offset(layout.slots());
    // Operations that complete at once never wait, and only a wait would notice a dead peer.
    const std::uint64_t between_checks = (std::uint64_t{1} << 30) / (layout.size() + 4096) + 1;

    std::uint64_t posted = rank.completed();
    // A rotation goes on where it was, and not where the warm-up has just been.
    std::uint64_t offset = layout.offset(layout.slots() > window ? posted % layout.slots() : 0);
    const std::uint64_t end = posted + count;
    for (;;) {
        for (const std::uint64_t stop = std::min(end, posted + between_checks); posted < stop;) {
            const auto try_post = [&] {
                return posted - rank.completed() < window && post(offset);
            };
            if (!try_post()) [[unlikely]] {
                rank.wait_until(try_post);
            }
            ++posted;
            offset = offset + stride == slots_end ? Layout::margin : offset + stride;
        }
        if (posted == end) {
            break;
        }
        rank.check_health();
    }
    rank.wait_until([&] { return rank.completed() == end; });
}

} // namespace weft::perf
