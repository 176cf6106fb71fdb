// One worker's remote memory access: put, get, atomics, fence, flush, and looking keys up ahead.
#pragma once

#include "protocol/atomic/target.hpp"
#include "protocol/atomic/word.hpp"
#include "protocol/connections.hpp"
#include "protocol/rma/emulated_target.hpp"
#include "protocol/rma/operation.hpp"
#include "protocol/rma/selection.hpp"
#include "select/explanation.hpp"

namespace weft {

/// The user's array of segments, whose elements may be longer than this version's.
struct SegmentArray {
    const std::byte* data;
    std::size_t count;
    std::size_t stride;
};

/// Its calls return success (accepted), again or an error.
class Rma : Immovable {
public:
    /// Peers' notifications go to `own_cq`.
    Rma(Engine& engine, Connections& connections, Inbound& inbound, CompletionQueue& own_cq);

    template <Direction TheDirection>
    Status transfer(Peer& peer, const weft_segment& segment, const weft_op_params& params,
                    CompletionQueue& cq);

    /// Null if there is none.
    [[nodiscard]] PutStream* open_put_stream() const { return protocols_.open_put_stream; }

    Status transfer_batch(Peer& peer, Direction direction, SegmentArray segments,
                          const weft_op_params& params, CompletionQueue& cq);

    Status atomic(Peer& peer, const AtomicCall& call, const weft_op_params& params,
                  CompletionQueue& cq);

    Status fence(Peer& peer);
    /// Of all peers, if `peer` is null.
    Status flush(Peer* peer, const weft_op_params& params, CompletionQueue& cq);
    Status prepare(Peer& peer, std::span<const weft_key> keys, const weft_op_params& params,
                   CompletionQueue& cq);

    /// For a put, a get or an atomic.
    Result<std::unique_ptr<Explanation>> explain(Peer& peer, MemoryInfo local,
                                                 const weft_explain_params& params);

private:
    /// A flush or a preparation: it only waits for others, and reports.
    struct Waiter final : Joint {
        explicit Waiter(Rma& its_owner) : owner(its_owner) {}
        void finished(Status status) override;

        Rma& owner;
        Report report;
    };

    /// A flush's place in one peer's order.
    struct FlushMark final : Ordered {
        void take_turn(Status earlier) override;
        Waiter* flush = nullptr;
    };

    [[nodiscard]] bool has_room(const CompletionQueue& cq) const {
        return !cq.is_full() && protocols_.operations.in_use() +
                                        protocols_.lone_transfers.in_use() + protocols_.in_convoys +
                                        waiters_.in_use() <
                                    engine_.max_operations;
    }

    template <typename Gather>
    Status post(Peer& peer, Direction direction, const weft_op_params& params, CompletionQueue& cq,
                const Gather& gather);
    Status atomic_in_general(Peer& peer, const AtomicCall& call, const weft_op_params& params,
                             CompletionQueue& cq);
    bool begin_put_stream(Connection& connection, RemoteKey& key, Route& route,
                          const weft_segment& first, const weft_op_params& params,
                          CompletionQueue& cq);
    Waiter& accept_waiter(const Report& report);
    void add_flush(Connection& connection, Waiter& flush);

    Engine& engine_;
    Connections& connections_;
    RmaProtocols protocols_;
    OwnRegions own_regions_;
    EmulatedTarget target_;
    AtomicTarget atomic_target_;
    AtomicReplies atomic_replies_;
    NotificationReceiver notifications_;
    Pool<Waiter> waiters_;
    Pool<FlushMark> marks_;
};

/// The common case in line: a known key, nothing to wait for, and often just a copy.
template <Direction TheDirection>
[[gnu::always_inline]] inline Status Rma::transfer(Peer& peer, const weft_segment& segment,
                                                   const weft_op_params& params,
                                                   CompletionQueue& cq) {
    constexpr bool putting = TheDirection == Direction::put;
    const auto in_general = [&] {
        return transfer_batch(peer, TheDirection, {bytes_of(segment).data(), 1, sizeof segment},
                              params, cq);
    };
    Connection* connection = Connection::of(peer);
    if (connection == nullptr || !connection->is_ready() || !connection->order.is_clear() ||
        (params.flags & (WEFT_AFTER_STREAM | WEFT_AFTER_EVENT | epilogue_flags)) != 0 ||
        segment.length == 0 || cq.is_full()) [[unlikely]] {
        return in_general();
    }
    RemoteKey* key = connection->part<RemoteKeys>().find(segment.key);
    if (key == nullptr || !key->region->bounds.allows(TheDirection, segment.offset, segment.length))
        [[unlikely]] {
        return in_general();
    }
    RemoteRegion& region = *key->region;
    const Segment piece{static_cast<std::byte*>(segment.buffer),
                        segment.offset - region.bounds.base, segment.length};
    const bool asks_driver = params.region == nullptr && params.memory == WEFT_MEMORY_DEFAULT;
    BusyAllocation& busy = protocols_.busy_allocation;
    if (!asks_driver || !busy.holds(piece)) {
        busy.user = nullptr;
        WEFT_TRY(engine_.locate(params, piece.local, piece.length, busy.identified));
    }
    MemoryInfo local = busy.identified.memory;
    pin_for_gpu(*connection, region, piece, local);
    Route* route = key->route(TheDirection, local);
    if (route == nullptr) [[unlikely]] {
        return in_general();
    }
    Path& path = route->pick(piece.length);
    const bool plain = path.protocol_id == static_cast<std::uint8_t>(RmaProtocol::plain_copy);
    if (putting && !plain && piece.length <= PutStream::longest && !local.on_gpu() &&
        begin_put_stream(*connection, *key, *route, segment, params, cq)) {
        return {};
    }
    const bool injects = (params.flags & WEFT_INJECT) != 0;
    if (path.troubled || (injects && !(plain && putting && piece.length <= WEFT_INJECT_MAX)))
        [[unlikely]] {
        return in_general();
    }

    constexpr weft_op op = putting ? WEFT_OP_PUT : WEFT_OP_GET;
    if (!plain) {
        if (!has_room(cq) || !region.gate.is_open()) [[unlikely]] {
            return in_general();
        }
        Run run{connection,
                TheDirection,
                {},
                local,
                path.slot,
                &region,
                (params.flags & WEFT_MORE) != 0};
        if (Convoy* convoy = protocols_.convoy_for(run, *key, path, piece.length)) {
            cq.reserve();
            ++protocols_.in_convoys;
            busy.user = asks_driver ? convoy : nullptr;
            convoy->add(piece, report_for(op, params, cq, peer.id, piece.length));
            return {};
        }
        LoneTransfer& lone = take_with_entry(protocols_.lone_transfers, protocols_, cq);
        lone.segment = piece;
        lone.report = report_for(op, params, cq, peer.id, piece.length);
        busy.user = asks_driver ? &lone : nullptr;
        if (params.region != nullptr) {
            run.registrations = &static_cast<Region*>(params.region)->registrations;
        }
        lone.start(run, *key, path);
        return {};
    }
    cq.reserve();
    if (!region.gate.enter()) [[unlikely]] {
        cq.cancel_reservation();
        return in_general();
    }
    std::byte* far = region.imports[path.slot].memory->mapped + piece.offset;
    std::memmove(putting ? far : piece.local, putting ? piece.local : far, piece.length);
    region.gate.leave();
    path.counter->add(1, piece.length);
    report_for(op, params, cq, peer.id, piece.length).succeed();
    return {};
}

/// The same for an atomic on mapped memory, with its result in host memory.
[[gnu::always_inline]] inline Status
Rma::atomic(Peer& peer, const AtomicCall& call, const weft_op_params& params, CompletionQueue& cq) {
    Connection* connection = Connection::of(peer);
    if (connection == nullptr || !connection->is_ready() || !connection->order.is_clear() ||
        (params.flags & (WEFT_AFTER_STREAM | WEFT_AFTER_EVENT | epilogue_flags)) != 0 ||
        cq.is_full() || (call.ordered && !connection->part<PeerAtomics>().is_in_order()))
        [[unlikely]] {
        return atomic_in_general(peer, call, params, cq);
    }
    const std::size_t width = call.atomic.width();
    const bool fetches = call.result != nullptr;
    const RemoteKey* key = connection->part<RemoteKeys>().find(call.key);
    if (key == nullptr || key->atomic_route == nullptr ||
        !allows_atomic(key->region->bounds, call.location, width, fetches)) [[unlikely]] {
        return atomic_in_general(peer, call, params, cq);
    }
    const Path& path = key->atomic_route->pick(width);
    Identified result;
    if (path.troubled || path.protocol_id != static_cast<std::uint8_t>(AtomicProtocol::mapped) ||
        (fetches &&
         (!engine_.locate(params, call.result, width, result).ok() || result.memory.on_gpu()))) {
        return atomic_in_general(peer, call, params, cq);
    }

    RemoteRegion& region = *key->region;
    cq.reserve();
    if (!region.gate.enter()) [[unlikely]] {
        cq.cancel_reservation();
        return atomic_in_general(peer, call, params, cq);
    }
    const std::uint64_t old_value = apply_atomic(region.imports[path.slot].memory->mapped +
                                                     (call.location - region.bounds.base),
                                                 call.atomic);
    region.gate.leave();
    if (fetches) {
        store_result(call.result, old_value, width);
    }
    path.counter->add(1, width);
    report_for(WEFT_OP_ATOMIC, params, cq, peer.id, width).succeed();
    return {};
}

} // namespace weft
