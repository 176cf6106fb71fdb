// One send that could not end within its call, from its acceptance to its completion entry.
//
//   waiting ──► planned ──► pushing ──► announced ──► reported
//   waiting:   for the connection, the user's stream or a fence; often for nothing
//   planned:   its protocol is chosen; it waits for its turn, for credit, for bytes from the GPU
//   pushing:   the envelope has gone, and the bytes that go unasked are following
//   announced: it waits for the receiver's last word, and supplies what is asked for
#pragma once

#include "base/slot_table.hpp"
#include "protocol/message/bounce.hpp"
#include "protocol/message/feeder.hpp"
#include "protocol/message/toolkit.hpp"
#include "protocol/message/wire.hpp"

namespace weft::message {

class Send;

/// What the sender keeps for one peer.
class Destination final : public ProtocolState {
public:
    static constexpr Slot slot = message_sender;

    explicit Destination(Connection& its_connection)
        : connection(its_connection), bounce(its_connection.engine) {}

    void lost(const Status& why) override;

    /// What is known without asking the receiver: a host buffer shorter than this is sent eagerly.
    /// It is 0 until the first has been planned.
    std::uint64_t eager_below = 0;
    std::int64_t byte_credit = byte_window;
    std::int64_t message_credit = message_window;
    bool receiver_is_full = false;
    /// Whether the lane puts several messages into one write.
    bool gathers = false;
    Counter* eager_counter = nullptr;

    /// The question for a send from this buffer, just now.
    Question question(const Buffer& buffer);

    Connection& connection;
    RouteCache routes;
    /// Those that wait for the receiver's last word.
    SlotTable<Send> announced;
    /// Those that have been accepted and have not ended, by where their buffers lie.
    std::size_t gpu_sends = 0;
    std::size_t host_sends = 0;
    /// See `Credit::gpu`.
    std::uint64_t receiver_gpu = 0;
    /// When the last send of a stream from a shared GPU ended.
    Instant stream_ended;
    BounceArea bounce;

private:
    int own_device_ = -1;
    std::uint64_t own_gpu_ = 0;
};

/// Silent sends that a lane has gathered. They are counted in the poll that writes them, so that a
/// user who has seen the count need not poll again.
class GatheredSends final : Task {
public:
    void add(Engine& engine, const Report& report);

private:
    bool advance() override;
    void abandon(const Status& /*why*/) override { advance(); }

    std::vector<Report> reports_;
};

/// What the sends of one worker share.
struct Sending : Immovable {
    explicit Sending(Toolkit& its_tools);
    ~Sending();

    Toolkit& tools;
    Pool<Send> sends;
    /// Those that have yet to send their envelope.
    std::size_t queued = 0;
    /// For putting a message together.
    std::vector<std::byte> scratch;
    GatheredSends gathered;
};

/// How soon a message with these options has to leave. Without an entry to fetch, the user may
/// never poll again.
inline Urgency urgency_for(std::uint32_t flags) {
    return (flags & WEFT_MORE) != 0     ? Urgency::later
           : (flags & WEFT_SILENT) != 0 ? Urgency::now
                                        : Urgency::soon;
}

class Send final : public Joint, public Task, Ordered {
public:
    explicit Send(Sending& owner) : owner_(owner), feeder_(owner.tools.engine) {}

    /// After an error nothing has happened, and the object has been recycled.
    Status post(Destination& destination, const Label& label, Bytes header, PieceArray pieces,
                const weft_op_params& params, CompletionQueue& cq);

    /// The receiver needs nothing more, or has been lost.
    void conclude(Status status);

    [[nodiscard]] const Buffer& buffer() const { return buffer_; }
    [[nodiscard]] bool is_lone_on_gpu() const { return label_.is_lone_on_gpu(); }
    /// Whether the receiver may ask for this range. It asks twice at most.
    bool takes_request(std::uint64_t position, std::uint64_t length) {
        return ++requests_ <= 2 && length > 0 && position >= pushed_ &&
               within(position, length, buffer_.length);
    }

private:
    enum class State { waiting, planned, pushing, announced };

    /// Something that has to end before the next step.
    struct Wait final : Completion {
        explicit Wait(Send& its_send, bool users) : send(its_send), for_user(users) {}
        void complete(Status status) override;
        Send& send;
        const bool for_user;
    };

    Status take_buffer(PieceArray pieces, const weft_op_params& params);
    void await(Status started);
    void take_turn(Status earlier) override;

    Status choose();
    bool start_bounce(std::uint32_t slot);
    void prepare();

    bool advance() override;
    bool pay();
    bool send_short();
    bool send_envelope();
    Bytes behind_header(std::size_t length, std::byte*& rest);
    void count(Tally tally);
    void leave_queue(Status status);
    void abandon(const Status& why) override { leave_queue(why); }
    void finished(Status status) override;

    Sending& owner_;
    Destination* destination_ = nullptr;
    State state_ = State::waiting;
    Label label_{};
    Urgency urgency_ = Urgency::soon;
    Report report_;
    Buffer buffer_;
    std::vector<std::byte> header_;
    std::vector<std::byte> injected_;

    /// Null until it has been chosen.
    const Path* path_ = nullptr;
    Question question_;
    std::uint64_t pushed_ = 0;
    Feeder feeder_;
    Lent lent_;
    std::byte* bounced_ = nullptr;
    std::vector<Segment> bounce_pieces_;

    std::uint64_t id_ = 0;
    unsigned waits_ = 0;
    unsigned requests_ = 0;
    Wait marker_{*this, true};
    Wait bounce_copy_{*this, false};
};

} // namespace weft::message
