// The ways of doing an atomic, as candidates for the selector.
#pragma once

#include "protocol/rma/selection.hpp"

namespace weft {

enum class AtomicProtocol : std::uint8_t {
    /// "mapped": this processor acts on the peer's memory, which it has mapped.
    mapped,
    /// "emulated": the owner's worker is asked.
    emulated,
    /// "native": the owner's adapter acts.
    native,
};

std::string atomic_subject(MemoryInfo remote);

/// `region` is the very region, if the question is about one. The caller is then inside its gate.
Ranking rank_atomics(Connection& connection, MemoryInfo remote, const RemoteRegion* region);

/// Gives a key that has been looked up its `atomic_route`.
Status choose_atomic_route(Connection& connection, RemoteKey& key);

} // namespace weft
