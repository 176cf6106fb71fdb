#include "collective/reminders.hpp"

namespace weft::collective {
namespace {

/// A dead member never answers, so the oldest make room.
constexpr std::size_t most_kept = 4096;

} // namespace

void Reminders::keep(const Peer& member, std::uint64_t key, const Notice& word) {
    kept_.push_back({member.address, member.id, key, word});
    if (kept_.size() > most_kept) {
        kept_.pop_front();
    }
    arrivals_seen_ = 0; // The member may be back already.
}

void Reminders::drop(const Peer& member, std::uint64_t key) {
    kept_.remove_if([&](const Reminder& reminder) {
        return reminder.key == key && name_one_worker(reminder.address, member.address);
    });
}

unsigned Reminders::repeat_now() {
    arrivals_seen_ = connections_.arrivals();
    unsigned sent = 0;
    for (Reminder& reminder : kept_) {
        if (Connection* connection = connections_.find_ready(reminder.address);
            connection != nullptr && connection->peer.id != reminder.told) {
            reminder.told = connection->peer.id;
            courier_.send(connection->peer, notice_space, reminder.key, {}, reminder.word.packed(),
                          nullptr);
            ++sent;
        }
    }
    return sent;
}

} // namespace weft::collective
