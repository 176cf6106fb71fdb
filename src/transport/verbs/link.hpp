// The path between two workers over one pair of ports. It has three reliable queue pairs:
//
//     messages  <----------->  messages     frames, both ways
//     outbound  ------------>  inbound      this side's puts, gets, atomics and notifications
//     inbound   <------------  outbound     the peer's
//
// so that a refused access costs neither a message nor an operation of the peer (transfers.hpp).
// The iface owns a link, which outlives its endpoint until its last message has been acknowledged.
//
//     up --an error--> failed -----+    What had come before an error is still delivered, and
//      |                           |    nothing more after nonsense.
//      +-----nonsense--> deaf -----+
//      |                           v
//      +------abort or close--> ended --close, and nothing left to send--> stopped --> destroyed
#pragma once

#include "base/list.hpp"
#include "transport/verbs/attendant.hpp"
#include "transport/verbs/messages.hpp"
#include "transport/verbs/transfers.hpp"

namespace weft::verbs {

struct NeedsTending;
struct NeedsPushing;
struct Abandoned;

/// The links that have work for the iface's next poll.
struct Agenda {
    List<Link, NeedsTending> to_tend;
    List<Link, NeedsPushing> to_push;
};

/// `open` and `connect` run on the service thread, and the rest on the worker's.
class Link : public ListNode<NeedsTending>,
             public ListNode<NeedsPushing>,
             public ListNode<Abandoned> {
public:
    Link(const Port& its_port, Attendant& its_attendant, Queues& queues, Agenda& agenda)
        : port(its_port), attendant(its_attendant), transfers(*this, queues),
          messages(*this, queues), queues_(queues), agenda_(agenda) {}
    ~Link();

    Result<Offer> open(Alarm& alarm);
    Status connect(const Offer& peer);

    [[nodiscard]] ibv_qp* message_qp() const { return message_qp_.get(); }
    [[nodiscard]] ibv_qp* outbound_qp() const { return outbound_qp_.get(); }
    [[nodiscard]] ibv_qp* inbound_qp() const { return inbound_qp_.get(); }

    void completed(const ibv_wc& done);
    /// Does what `tend_later` was for. Returns how many things that was.
    unsigned tend();
    void tend_later() {
        if (!List<Link, NeedsTending>::is_linked(*this)) {
            agenda_.to_tend.push_back(*this);
        }
    }
    void push_later() {
        if (!List<Link, NeedsPushing>::is_linked(*this)) {
            agenda_.to_push.push_back(*this);
        }
    }
    /// Whether only time, or an event, can bring what it is being tended for.
    [[nodiscard]] bool is_waiting() const;

    [[nodiscard]] bool is_up() const { return state_ == State::up; }
    [[nodiscard]] bool is_listening() const { return state_ < State::deaf; }
    [[nodiscard]] bool is_closed() const { return closed_; }
    /// It can be destroyed once the completion queue has been found empty.
    [[nodiscard]] bool is_stopped() const { return state_ == State::stopped; }
    /// Success while it is up.
    [[nodiscard]] const Status& failure() const { return failure_; }

    /// Stops all traffic. Completions and the sink hear of it when the link is next tended.
    void fail(Status why);
    void fail_to_post(int error) noexcept;
    /// The same, for a peer that has sent `what`.
    void reject(const char* what);
    Status error_of(const ibv_wc& done) const;

    /// The peer has gone. Returns whether all that it sent has been delivered.
    bool drain();
    void abort(const Status& why);
    void close();

    const Port& port;
    Attendant& attendant;
    MessageSink* sink = nullptr;
    Transfers transfers;
    Messages messages;
    Contact contact;

private:
    enum class State { up, failed, deaf, ended, stopped };

    /// The sink has yet to hear of it.
    [[nodiscard]] bool has_failed() const {
        return state_ == State::failed || state_ == State::deaf;
    }
    void received(const ibv_wc& done);
    void stop_transfers();
    void stop_messages();
    void end(const Status& why);

    Queues& queues_;
    Agenda& agenda_;
    State state_ = State::up;
    Status failure_;
    bool counted_ = false;
    bool connected_ = false;
    bool draining_ = false;
    bool closed_ = false;
    std::uint64_t heard_when_draining_ = 0;
    /// Of draining or, once closed, of sending.
    Instant deadline_{};

    /// Last, so that they go before the memory that they may touch.
    Qp message_qp_;
    Qp outbound_qp_;
    Qp inbound_qp_;
};

} // namespace weft::verbs
