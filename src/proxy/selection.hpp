// The ways in which a channel's operations reach one region of the peer's, as candidates for the
// selector.
#pragma once

#include "protocol/connection.hpp"
#include "select/ranking.hpp"

namespace weft::proxy {

struct Question {
    /// The memory nearest to the threads that make the calls: their GPU's, or the host's.
    MemoryInfo callers;
    /// What the proxy would move the bytes from or to.
    MemoryInfo local;
    /// It holds signal words.
    bool of_signals = false;
    /// Why the callers may not do the work themselves, whatever they can reach; or empty.
    std::string needs_proxy = {};
};

struct Choice {
    /// A channel keeps one path for all sizes: the best for this one.
    static constexpr std::uint64_t size = 8;

    std::string subject;
    Ranking ranking;
    /// The region's first byte as the callers see it; null for the proxy.
    std::byte* address = nullptr;
};

/// From inside the region's gate. It warns of a fall to a much slower path, as operations do.
Result<Choice> choose_path(Connection& connection, RemoteRegion& region, const Question& question);

} // namespace weft::proxy
