// A port's sleeping thread, for what cannot wait until a worker polls. It reads the device's
// asynchronous events, and answers other attendants' datagrams: a probe, which proves a path, or a
// request to restart an inbound queue pair that has refused an access. On Soft-RoCE it also wakes
// send queues that the driver has forgotten.
#pragma once

#include "transport/verbs/port.hpp"
#include "transport/verbs/port_history.hpp"

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

namespace weft::verbs {

/// Tells a worker, from another thread, to look at its links.
struct Alarm {
    void raise();
    /// Whether it had been raised.
    bool take() { return raised.load(std::memory_order_relaxed) && raised.exchange(false); }

    Descriptor event;
    std::atomic<bool> raised{false};
};

/// What a link shares with the attendant. Plain fields are set before the attendant gets to them.
struct Contact {
    /// Where a restarted queue pair leads. Packets of an earlier epoch do not fit its numbers.
    [[nodiscard]] Route route(std::uint32_t qp, std::uint32_t epoch) const {
        return {peer.port, qp, static_cast<std::uint32_t>(nonce ^ peer.nonce) + epoch * 0x9e3779,
                peer.responder_depth};
    }

    std::uint64_t nonce = 0;
    Offer peer{};
    Alarm* alarm = nullptr;
    ibv_qp* message_qp = nullptr;
    ibv_qp* outbound_qp = nullptr;
    ibv_qp* inbound_qp = nullptr;

    /// The attendant's own.
    std::uint32_t inbound_epoch = 0;
    /// One more than the last epoch for which the peer has said that it is ready.
    std::atomic<std::uint32_t> answers{0};
    /// How many notifications the worker has taken from the completion queue.
    std::atomic<std::uint32_t> notifications{0};
    /// The name of an event that has ended the link.
    std::atomic<const char*> fault{nullptr};
};

class Attendant : Immovable {
public:
    explicit Attendant(const Port& port) : port_(port) {}
    ~Attendant();

    /// The first call starts the thread. Returns the number of the attendant's queue pair.
    Result<std::uint32_t> add(Contact& contact);
    /// Afterwards the attendant no longer touches the contact or its queue pairs.
    void remove(const Contact& contact);

    /// Resets the outbound queue pair, at a moment when the attendant is not ringing its doorbell.
    void reset_outbound(const Contact& contact);

    /// Waits until the peer's nonce has crossed the fabric and ours has come back. That takes the
    /// peer's attendant alone, which waits for nobody.
    Status prove(Contact& contact, const Offer& peer);
    /// Asks once; the datagram may be lost. The answer raises the contact's alarm.
    Status ask(const Contact& contact, std::uint32_t epoch, std::uint32_t notifications);

private:
    Status start();
    Status start_qp();
    void post_receive(std::uint64_t index);
    Status send(const Datagram& datagram, const PortAddress& port, std::uint32_t qp);
    Status unreachable(const PortAddress& peer, std::string_view why) const;

    void run();
    void ring_doorbells();
    void read_events();
    void end_links(const ibv_async_event& event, std::uint32_t qp);
    void read_datagrams();
    bool handle(const Datagram& datagram);

    const Port& port_;
    Pages pages_;
    CompletionChannel channel_;
    Cq receive_cq_;
    Cq send_cq_;
    Qp qp_;
    Descriptor stop_;
    std::thread thread_;

    std::mutex mutex_;
    std::condition_variable answered_;
    std::map<std::uint64_t, Contact*> contacts_;
    PortHistory history_;
    std::mutex send_mutex_;
};

} // namespace weft::verbs
