// The receiving half of one worker's tagged and active messages: it matches what arrives with what
// the user posts.
#pragma once

#include "protocol/message/active.hpp"
#include "protocol/message/receive.hpp"

namespace weft::message {

/// Its calls return success (accepted), again or an error. A space is below `tagged_spaces`.
class Receiver final : Immovable, Store::Listener {
public:
    explicit Receiver(Toolkit& tools);

    Status receive(const Pattern& pattern, const weft_piece& piece, const weft_op_params& params,
                   CompletionQueue& cq);
    Status receive_in_general(const Pattern& pattern, PieceArray pieces,
                              const weft_op_params& params, CompletionQueue& cq);
    Status cancel(void* context);
    /// Cancels the waiting receives whose own source and tag the pattern accepts.
    void cancel_all(std::uint32_t space, const Pattern& pattern);

    /// False if there is no such message.
    bool peek(std::uint32_t space, const Pattern& pattern, bool claim, weft_message_info& info);
    Status receive_claimed(weft_claim claim, PieceArray pieces, const weft_op_params& params,
                           CompletionQueue& cq);
    Status discard(weft_claim claim);

    /// Makes sure of hearing when the peer is lost; or says that nothing more can come from it.
    Status watch(weft_peer_id id) {
        const Peer* peer = tools_.connections.peers().find(id);
        if (Connection* connection = peer == nullptr ? nullptr : Connection::of(*peer);
            connection != nullptr && connection->is_ready() && connection->can_send()) [[likely]] {
            store_.source(*connection);
            return {};
        }
        return begin_to_watch(id);
    }

    [[nodiscard]] ActiveMessages& active() { return active_; }

private:
    struct Space {
        PostedQueue<Receive> posted;
        UnexpectedQueue<Arrival> unexpected;
    };

    Status begin_to_watch(weft_peer_id id);
    Result<Arrival*> find_claim(weft_claim claim);
    void hand_over(Receive& receive, Arrival& arrival);
    Receive* find_receive(Space& space, const Source& source, const Envelope& envelope);
    void admit(Source& source, const Envelope& envelope, Bytes extras, const Bytes* whole);

    bool short_arrived(Connection& connection, Bytes header, Bytes payload);
    bool envelope_arrived(Connection& connection, Bytes header, Bytes payload);
    bool fragment_arrived(Connection& connection, Bytes header, Bytes payload);
    bool bulk_arrived(Connection& connection, Bytes header, Payload& payload);
    bool supplied_arrived(Connection& connection, Bytes header, Bytes payload);
    void pushed_bytes_ended(Source& source, std::uint64_t length, Status status);
    void source_lost(Source& source) override;
    void source_has_no_lane(Source& source) override;
    Status explain_lack_of_lane(Connection& connection) const;
    void fail_receives_from(weft_peer_id id, const Status& why);

    Toolkit& tools_;
    Store store_;
    Deliveries deliveries_;
    Pool<Receive> receives_;
    std::array<Space, tagged_spaces> spaces_;
    SlotTable<Arrival> claims_;
    ActiveMessages active_;
    /// Where the last short message found its receive, unless the user has posted or peeked since.
    const Space* just_matched_ = nullptr;
};

/// The common case in line: host memory, and no message there yet.
[[gnu::always_inline]] inline Status Receiver::receive(const Pattern& pattern,
                                                       const weft_piece& piece,
                                                       const weft_op_params& params,
                                                       CompletionQueue& cq) {
    Space& space = spaces_[params.tag_space];
    just_matched_ = nullptr;
    Identified local;
    if ((params.flags & ~std::uint32_t{WEFT_SILENT}) != 0 || cq.is_full() ||
        piece.length > INT64_MAX || params.region != nullptr ||
        !tools_.engine.locate(params, piece.buffer, piece.length, local).ok() ||
        local.memory.kind != WEFT_MEMORY_HOST) [[unlikely]] {
        return receive_in_general(pattern, PieceArray::of(piece), params, cq);
    }
    Arrival* arrival = space.unexpected.find(pattern);
    if (arrival == nullptr && pattern.source != WEFT_ANY_PEER) {
        WEFT_TRY(watch(pattern.source));
    }
    Receive& receive = receives_.take(deliveries_, receives_);
    receive.accept_plain(pattern, piece, params, cq);
    if (arrival == nullptr) {
        space.posted.add(receive);
    } else {
        space.unexpected.remove(*arrival);
        hand_over(receive, *arrival);
    }
    return {};
}

} // namespace weft::message
