// The state of the way to one peer: an ordered, flow-controlled stream of frames over a fabric that
// orders nothing, and the puts and gets in flight. It outlives its endpoint until the peer has all
// that was sent. Every call holds the iface's lock.
//
//   offered ──► proving ──► open ──► closing ──► closed
//        hello sent   welcome   farewell sent   receipt, the peer's farewell, an error, or time
//
// An error from the provider closes it at once.
#pragma once

#include "base/clock.hpp"
#include "transport/ofi/port.hpp"

#include <bitset>

namespace weft::ofi {

class OfiIface;

/// One put or get.
struct Access : Request, ListNode<> {
    Direction direction = Direction::put;
    Segment segment;
    MemoryInfo memory;
    bool notifies = false;
    /// At most one of these stands in for a registration that the caller does not have.
    Buffer* bounce = nullptr;
    std::unique_ptr<Region> region;
    /// Both are null once the endpoint has gone.
    Gate* gate = nullptr;
    Completion* completion = nullptr;
    std::uint64_t number = 0;
    Status status;
};

/// Tags of the iface's lists: paths with something to try again or to time, and paths with
/// something for the worker.
struct Watched;
struct Ready;

using Lock = std::unique_lock<std::mutex>;

class Path : public ListNode<Watched>, public ListNode<Ready> {
public:
    enum class State { offered, proving, open, closing, closed };

    Path(OfiIface& iface, std::uint32_t index);
    ~Path();

    [[nodiscard]] const wire::Identity& identity() const { return own_; }
    [[nodiscard]] State state() const { return state_; }
    /// Why it has broken, if it has.
    [[nodiscard]] const Status& failure() const { return failure_; }

    // From the endpoint.
    Status connect(const wire::Identity& peer);
    void activate(MessageSink& sink);
    Status send(const Message& message);
    Status transfer(Direction direction, const Transfer& transfer, Completion& completion);
    /// Whether nothing more will come from a peer that has gone, given whether the port's queue
    /// may hold more.
    bool is_drained(bool more_may_wait);
    [[nodiscard]] bool has_heard_nothing() const { return peer_total_ == 0; }
    void close(const Status& why);
    /// The endpoint has been destroyed.
    void abandon();

    // From the iface.
    void frame_arrived(Buffer& buffer);
    void mark_arrived(wire::Mark mark);
    void request_ended(Request& request, int error);
    /// Tries again what had to wait, and minds the deadlines. Returns how many frames left.
    unsigned tend(Instant now);
    /// On the worker: runs the callbacks, for each of which it lets go of the lock.
    unsigned deliver(Lock& lock);
    /// The part of that which hands on messages.
    unsigned hand_on_frames(Lock& lock);
    /// The port has been closed, and with it everything that the provider held.
    void port_closed(const Status& why);
    /// Only the first failure counts.
    void fail(Status why);
    /// Since when it has had accesses that nobody wants, which the provider has not ended.
    [[nodiscard]] Instant stuck_since() const;
    /// The peer may still need a frame from it, or owes it one.
    [[nodiscard]] bool is_lingering(Instant now) const;
    [[nodiscard]] bool is_spent() const;

private:
    [[nodiscard]] bool has_credit() const { return sent_ - acknowledged_ < wire::window; }
    [[nodiscard]] bool has_last_words() const {
        return owed_ != 0 || frames_in_flight_ != 0 || awaits_receipt_;
    }
    [[nodiscard]] Buffer* next_frame() const;
    Status learn(const wire::Identity& peer);
    void enqueue(Buffer& buffer, wire::Kind kind, std::uint8_t type, Bytes header, Bytes payload);
    bool post(Buffer& buffer);
    bool post_signs();
    unsigned flush();
    void owe(wire::Signs signs);
    void signs_arrived(const Buffer& buffer);
    void confirm_if_complete();
    void stop_sending();
    void drop_arrivals();
    bool hand_on(MessageSink& sink, const Buffer& buffer) const;
    [[nodiscard]] Status lost(const char* what, const std::string& why) const;

    Status start(Access& access, const Transfer& transfer);
    Status stand_in(Access& access, Rma& rma);
    void access_ended(Access& access, Status status);
    void release(Access& access);
    unsigned complete_accesses(Lock& lock);

    OfiIface& iface_;
    wire::Identity own_;
    wire::Identity peer_;
    /// Set while the peer is in the address vector.
    std::optional<fi_addr_t> handle_;
    State state_ = State::offered;
    bool proved_ = false;
    bool abandoned_ = false;
    /// Even once the peer's farewell has crossed its own: see `Port::drain` for what a frame does
    /// that arrives while the port closes.
    bool awaits_receipt_ = false;
    /// Of the proof, and then of the farewell.
    Instant deadline_ = never;
    Instant closed_at_ = never;
    Instant greet_again_at_ = never;
    Duration greeting_pause_{};
    unsigned dropped_connections_ = 0;
    Status failure_;
    /// What the endpoint was aborted with.
    Status aborted_;
    MessageSink* sink_ = nullptr;

    std::uint32_t sent_ = 0;
    std::uint32_t acknowledged_ = 0;
    List<Buffer> backlog_;
    unsigned frames_in_flight_ = 0;
    wire::Signs owed_ = 0;
    /// One control frame at a time, so that they are bounded too.
    bool control_in_flight_ = false;

    /// By number, from `handed_on_`.
    std::array<Buffer*, wire::window> arrivals_{};
    std::bitset<wire::window> marks_;
    std::uint32_t handed_on_ = 0;
    std::uint32_t reported_ = 0;
    /// How many frames have come, in whatever order.
    std::uint32_t arrived_ = 0;
    /// From the peer's farewell.
    std::optional<std::uint32_t> peer_total_;
    /// While draining: when to give up on a farewell, unless more than this many frames come.
    Instant quiet_until_ = never;
    std::uint32_t arrived_when_asked_ = 0;

    /// In the order of their numbers. `ended_through_` is the last number before the first of them.
    List<Access> accesses_;
    List<Access> ended_;
    unsigned access_count_ = 0;
    ProgressCounter& ended_through_;
    std::uint64_t last_access_;
};

} // namespace weft::ofi
