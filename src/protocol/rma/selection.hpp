// The ways of doing a put or get, as candidates for the selector.
#pragma once

#include "protocol/connection.hpp"
#include "protocol/rma/remote_keys.hpp"
#include "select/ranking.hpp"

namespace weft {

enum class RmaProtocol : std::uint8_t {
    /// "zcopy": the transport does it, from buffer to buffer.
    zero_copy,
    /// The same where both sides are host memory and the peer's is mapped: just a memcpy.
    plain_copy,
    /// "mapped": the local GPU copies to or from the peer's mapped host memory.
    mapped,
    /// "staged": local GPU memory passes through pinned buffers, which the transport moves.
    staged,
    /// "emulated": the bytes travel in messages, and the target's worker copies them.
    emulated,
    /// "read": a put whose buffer is lent to the target's worker, which reads it.
    read_by_target,
};

/// Between host and GPU memory a copy may be staged, and its last step would then reach the region
/// outside its gate.
inline bool can_read_into(MemoryInfo region, MemoryInfo lent) {
    return region.on_gpu() == lent.on_gpu();
}

struct RmaQuestion {
    Direction direction;
    MemoryInfo local;
    MemoryInfo remote;
    /// The very region, if it is about one. The caller is then inside its gate.
    RemoteRegion* region = nullptr;
    /// See `RemoteKey::read_refusal`.
    std::string read_refusal = {};

    [[nodiscard]] std::string subject() const;
};

/// With a region, the winners have been prepared, so they are known to work.
Ranking rank_rma(Connection& connection, const RmaQuestion& question);

/// Chooses the route for a key that has none yet for such a buffer.
Result<Route*> choose_route(Connection& connection, RemoteKey& key, Direction direction,
                            MemoryInfo local);

/// What the peer's mapped memory is to the local GPU. It pins it if it can. From inside the gate.
MemoryInfo mapped_memory(Connection& connection, RemoteRegion& region, std::uint32_t slot,
                         int device);

/// The error for an access that found the region's gate closed.
Status closed_gate(const Connection& connection, const RemoteRegion& region);

} // namespace weft
