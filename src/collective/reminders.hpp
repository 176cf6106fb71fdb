// The last words of failed groups, kept for the members that may not have heard them.
//
// A word is lost with its connection. A member that never knew of that connection, or had not yet
// made the group, connects afresh and would wait for ever. So the word is repeated over each new
// connection to that member, until its own last word has come.
#pragma once

#include "collective/courier.hpp"

#include <list>

namespace weft::collective {

class Reminders : Immovable {
public:
    Reminders(Connections& connections, Courier& courier)
        : connections_(connections), courier_(courier) {}

    /// The word has just been sent to `member`.
    void keep(const Peer& member, std::uint64_t key, const Notice& word);
    void drop(const Peer& member, std::uint64_t key);

    /// For each poll. Returns how many words were sent.
    unsigned repeat() {
        return kept_.empty() || arrivals_seen_ == connections_.arrivals() ? 0 : repeat_now();
    }

private:
    struct Reminder {
        PackedAddress address;
        /// Each connection has another.
        weft_peer_id told;
        std::uint64_t key;
        Notice word;
    };

    unsigned repeat_now();

    Connections& connections_;
    Courier& courier_;
    std::list<Reminder> kept_;
    std::uint64_t arrivals_seen_ = 0;
};

} // namespace weft::collective
