// The tcp iface and its endpoints: a stream for each peer, and one epoll descriptor for them all.
//
//   open ──► ending ──► over
//     │ the stream ends     ▲ the worker is told, or has drained it
//     └──► draining ────────┘
//       wire-up says that the peer has gone
//
// An endpoint that is heard from many times in a row becomes the favourite: it leaves the epoll set
// and is read at every poll, until it falls quiet or the worker sleeps. On loopback that saves
// about a sixth of a small message's time.
#pragma once

#include "base/clock.hpp"
#include "base/list.hpp"
#include "transport/tcp/reader.hpp"
#include "transport/tcp/writer.hpp"

namespace weft::tcp {

class TcpIface;

/// Tags of the iface's lists.
struct Written;
struct Troubled;

class TcpEndpoint final : public Endpoint, public ListNode<Written>, public ListNode<Troubled> {
public:
    explicit TcpEndpoint(TcpIface& iface);
    ~TcpEndpoint() override;

    Status connect(Parcel& /*offer*/) override { return {}; }
    void take_stream(std::unique_ptr<Stream> stream) override { stream_ = std::move(stream); }
    void activate(MessageSink& sink) override;
    Status send(const Message& message) override;
    Status send_bulk(const Message& message, Gate* gate, Completion& completion) override;
    bool drain() override;
    bool has_heard_nothing() override;
    void abort(const Status& why) override;

private:
    friend class TcpIface;
    enum class State { open, ending, draining, over };

    unsigned serve(std::uint32_t events);
    unsigned tend();
    void note_writing();
    /// Brings the epoll descriptor and the list of the troubled up to date.
    void review();
    void watch(std::uint32_t events);

    TcpIface& iface_;
    MessageSink* sink_ = nullptr;
    std::unique_ptr<Stream> stream_;
    Reader reader_;
    Writer writer_;
    State state_ = State::open;
    std::uint32_t watched_ = 0;
    /// When an ending or draining stream is over.
    Instant over_at_;
};

class TcpIface final : public Iface {
public:
    explicit TcpIface(Descriptor epoll) : epoll_(std::move(epoll)) { is_dormant = true; }

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer, Parcel& offer) override;
    Estimate estimate(const PathQuery& query) override;
    [[nodiscard]] bool needs_progress() const override { return true; }
    unsigned progress() override { return active_ == 0 ? 0 : poll(); }
    [[nodiscard]] bool gathers() const override { return true; }
    void push() override;
    [[nodiscard]] int descriptor() const override { return epoll_.get(); }
    Duration arm() override;

private:
    friend class TcpEndpoint;

    unsigned poll();
    unsigned look();
    bool is_time_to_look();
    void note_heard(TcpEndpoint& endpoint);
    void favour(TcpEndpoint* endpoint);

    Descriptor epoll_;
    Pool<Buffer> buffers_;
    std::size_t active_ = 0;
    /// Those that have sent since the last `push`.
    List<TcpEndpoint, Written> written_;
    /// Those that need a turn whether or not their sockets have an event.
    List<TcpEndpoint, Troubled> troubled_;
    TcpEndpoint* favourite_ = nullptr;
    /// Only compared, since it may have gone.
    const void* heard_last_ = nullptr;
    std::uint32_t times_heard_ = 0;
    std::uint32_t idle_polls_ = 0;
    Instant look_at_;
};

} // namespace weft::tcp
