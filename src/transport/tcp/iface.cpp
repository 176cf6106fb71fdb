#include "transport/tcp/iface.hpp"

#include "base/system.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

namespace weft::tcp {
namespace {

using namespace std::chrono_literals;

/// When a stream ends, wire-up usually knows why, and is given this long to say so.
constexpr Duration ending_time = 20ms;
/// A peer that has gone ends its stream. If nothing at all comes for this long, it never will.
constexpr Duration draining_patience = 1500ms;
/// The longest sleep while an endpoint is troubled.
constexpr Duration troubled_sleep = 1ms;

/// A look at the sockets costs more than a message in shared memory does. So after about a
/// millisecond of quiet they are looked at less often, by a time that is little to the network.
constexpr std::uint32_t polls_until_quiet = 4096;
constexpr Duration quiet_interval = 2us;
/// Leaving the epoll set and joining it again costs what a few messages save.
constexpr std::uint32_t times_until_favourite = 16;

} // namespace

TcpEndpoint::TcpEndpoint(TcpIface& iface)
    : iface_(iface), reader_(iface.buffers_), writer_(iface.buffers_) {}

TcpEndpoint::~TcpEndpoint() {
    if (sink_ != nullptr) {
        iface_.is_dormant = --iface_.active_ == 0;
        if (iface_.favourite_ == this) {
            iface_.favourite_ = nullptr;
        }
        watch(0);
        try {
            stream_->leave_behind(writer_.close());
        } catch (const std::bad_alloc&) {
            return; // The peer finds the stream cut short.
        }
    }
}

void TcpEndpoint::activate(MessageSink& sink) {
    sink_ = &sink;
    ++iface_.active_;
    iface_.is_dormant = false;
    iface_.idle_polls_ = 0;
    reader_.open(stream_->descriptor());
    writer_.open(stream_->descriptor());
    review();
}

Status TcpEndpoint::send(const Message& message) {
    note_writing();
    return writer_.send(message);
}

Status TcpEndpoint::send_bulk(const Message& message, Gate* gate, Completion& completion) {
    note_writing();
    return writer_.send_bulk(message, gate, completion);
}

void TcpEndpoint::note_writing() {
    if (!iface_.written_.is_linked(*this)) {
        iface_.written_.push_back(*this);
    }
}

bool TcpEndpoint::drain() {
    if (state_ == State::over) {
        return true;
    }
    const bool begins = std::exchange(state_, State::draining) != State::draining;
    if (serve(EPOLLIN) > 0 || begins || reader_.state() == Reader::State::stalled) {
        over_at_ = Clock::now() + draining_patience;
    }
    return reader_.state() == Reader::State::ended || Clock::now() >= over_at_;
}

bool TcpEndpoint::has_heard_nothing() {
    char first = 0;
    const ssize_t seen = recv(stream_->descriptor(), &first, 1, MSG_PEEK);
    // Only the stream's end is proof. A kernel that is short of memory may still hold messages.
    return seen == 0 || (seen < 0 && errno == ECONNRESET);
}

void TcpEndpoint::abort(const Status& why) {
    state_ = State::over;
    writer_.abort(why);
    review();
}

unsigned TcpEndpoint::serve(std::uint32_t events) {
    unsigned work = 0;
    if ((events & ~std::uint32_t{EPOLLIN}) != 0 && writer_.is_blocked()) {
        note_writing();
        writer_.resume();
        ++work;
    }
    if ((events & ~std::uint32_t{EPOLLOUT}) != 0 && state_ != State::over) {
        work += reader_.receive(*sink_);
    }
    if (state_ == State::draining && work > 0) {
        over_at_ = Clock::now() + draining_patience;
    }
    review();
    return work;
}

unsigned TcpEndpoint::tend() {
    if (state_ == State::ending && Clock::now() >= over_at_) {
        state_ = State::over;
        review();
        sink_->broken(reader_.end());
        return 1;
    }
    if (reader_.state() == Reader::State::stalled) {
        return serve(EPOLLIN);
    }
    review();
    return 0;
}

void TcpEndpoint::review() {
    if (!writer_.fault().ok()) [[unlikely]] {
        reader_.fail(writer_.fault());
    }
    const bool reads = reader_.state() == Reader::State::waiting;
    const std::uint32_t wanted = (reads ? EPOLLIN : 0U) | (writer_.is_blocked() ? EPOLLOUT : 0U);
    if (iface_.favourite_ == this && (wanted != EPOLLIN || state_ != State::open)) [[unlikely]] {
        iface_.favourite_ = nullptr;
        iface_.times_heard_ = 0;
    }
    watch(state_ == State::over || iface_.favourite_ == this ? 0 : wanted);
    if (state_ == State::open && reader_.state() == Reader::State::waiting) [[likely]] {
        iface_.troubled_.remove(*this);
        return;
    }
    if (state_ == State::open && reader_.state() == Reader::State::ended) {
        state_ = State::ending;
        over_at_ = Clock::now() + (reader_.end().code() == WEFT_ERR_PEER_LOST ? ending_time : 0ms);
    }
    if (state_ == State::over) {
        iface_.troubled_.remove(*this);
    } else if (!iface_.troubled_.is_linked(*this)) {
        iface_.troubled_.push_back(*this);
    }
}

void TcpEndpoint::watch(std::uint32_t events) {
    if (events == watched_) [[likely]] {
        return;
    }
    int change = EPOLL_CTL_MOD;
    if (watched_ == 0 || events == 0) {
        change = events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_ADD;
    }
    epoll_event event{.events = events, .data = {.ptr = this}};
    if (epoll_ctl(iface_.epoll_.get(), change, stream_->descriptor(), &event) == 0) {
        watched_ = events;
    } else {
        reader_.fail(system_error("watch a tcp connection"));
    }
}

Result<std::unique_ptr<Endpoint>> TcpIface::accept_peer(const PeerInfo& /*peer*/,
                                                        Parcel& /*offer*/) {
    return std::make_unique<TcpEndpoint>(*this);
}

Estimate TcpIface::estimate(const PathQuery& /*query*/) {
    return Estimate::unsuitable("it carries only messages");
}

unsigned TcpIface::poll() {
    unsigned work = 0;
    if (!troubled_.empty()) [[unlikely]] {
        List<TcpEndpoint, Troubled> waiting;
        waiting.take_all(troubled_);
        while (TcpEndpoint* endpoint = waiting.pop_front()) {
            work += endpoint->tend();
        }
    }
    if (!is_time_to_look()) {
        return work;
    }
    if (TcpEndpoint* favourite = favourite_) {
        if (const unsigned done = favourite->serve(EPOLLIN); done > 0) {
            work += done;
            note_heard(*favourite);
        }
    }
    return favourite_ != nullptr && active_ == 1 ? work : work + look();
}

unsigned TcpIface::look() {
    std::array<epoll_event, 32> events;
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    unsigned work = 0;
    for (const epoll_event& event :
         std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
        auto& endpoint = *static_cast<TcpEndpoint*>(event.data.ptr);
        work += endpoint.serve(event.events);
        if (event.events == EPOLLIN) {
            note_heard(endpoint);
        }
    }
    return work;
}

void TcpIface::note_heard(TcpEndpoint& endpoint) {
    idle_polls_ = 0;
    times_heard_ = std::exchange(heard_last_, &endpoint) == &endpoint ? times_heard_ + 1 : 0;
    if (times_heard_ == times_until_favourite && favourite_ != &endpoint) {
        favour(&endpoint);
    }
}

void TcpIface::favour(TcpEndpoint* endpoint) {
    times_heard_ = 0;
    for (TcpEndpoint* changed : {std::exchange(favourite_, endpoint), endpoint}) {
        if (changed != nullptr) {
            changed->review();
        }
    }
}

bool TcpIface::is_time_to_look() {
    if (idle_polls_ < polls_until_quiet) {
        ++idle_polls_;
        return true;
    }
    const Instant now = Clock::now();
    if (now < look_at_) {
        return false;
    }
    look_at_ = now + quiet_interval;
    favour(nullptr);
    return true;
}

void TcpIface::push() {
    while (TcpEndpoint* endpoint = written_.pop_front()) {
        endpoint->writer_.push();
        endpoint->review();
        idle_polls_ = 0;
    }
}

Duration TcpIface::arm() {
    push();
    favour(nullptr);
    look_at_ = {};
    return troubled_.empty() ? forever : troubled_sleep;
}

} // namespace weft::tcp
