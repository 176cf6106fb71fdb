// Answers at a context's listening sockets, and lets in the callers that prove themselves in time.
#pragma once

#include "base/log.hpp"
#include "base/settings.hpp"
#include "wireup/event_loop.hpp"
#include "wireup/handshake.hpp"

#include <list>

namespace weft {

class Reception : Immovable {
public:
    class Host {
    public:
        virtual void caller_proved(Greeted caller) = 0;
        /// Descriptors have run out. Returns whether one is about to be freed.
        virtual bool free_a_descriptor() = 0;

    protected:
        ~Host() = default;
    };

    Reception(const PackedAddress& own, const EventLoop& loop, const Settings& settings,
              const Log& log, Host& host);

    /// A listener's sockets have an invitation, which must stay until `close`.
    Status open(std::vector<Socket> sockets, const Invitation* invitation);
    void close(const Invitation& invitation);

    /// Does what is due, and returns when next to call.
    Instant tick(Instant now);

private:
    struct Door {
        Door(Reception& reception, Socket listening, const Invitation* its_invitation);

        Socket socket;
        Watch watch;
        bool on_this_host;
        const Invitation* invitation;
    };

    struct Caller {
        Caller(Reception& reception, Socket socket, const Door& door);

        Channel channel;
        Watch watch;
        Handshake handshake;
        bool on_this_host;
        Instant since = Clock::now();
    };

    void accept(const Door& door);
    void refuse_for_want_of_descriptors(const Door& door, const Status& why);
    bool drop_a_dawdler();
    void drop_oldest();
    void pause();
    void serve(Caller& caller);

    PackedAddress own_;
    const EventLoop& loop_;
    const Log& log_;
    Host& host_;
    std::size_t most_callers_;
    Duration handshake_timeout_;
    Duration peer_timeout_;

    std::list<Door> doors_;
    /// The oldest first.
    std::list<Caller> callers_;
    Instant resume_at_ = never;
    /// Given up when descriptors run out, to tell a caller so.
    Socket spare_;
    /// Since a caller was last accepted. One that is turned away may call again and again.
    bool has_warned_ = false;
};

} // namespace weft
