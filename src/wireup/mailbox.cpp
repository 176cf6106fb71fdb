#include "wireup/mailbox.hpp"

#include <algorithm>
#include <array>

namespace weft {
namespace {

/// A stream's end may come after the news of its peer's, so each loss looks again at this much of
/// the latest mail.
constexpr std::size_t looked_at_again = 64;

bool has_heard_nothing(const std::vector<Lane>& lanes) {
    return std::all_of(lanes.begin(), lanes.end(), [](const Lane& lane) {
        return (lane.operations & can_message) == 0 || lane.endpoint->has_heard_nothing();
    });
}

} // namespace

bool Mailbox::add_loss(const PackedAddress& peer, const Status& why, bool worker_reports_peers) {
    std::array<std::vector<Lane>, looked_at_again> dropped; // Destroyed after the lock has gone.
    const std::lock_guard lock(mutex_);
    const auto arrival = std::find_if(mail_.rbegin(), mail_.rend(), [&](const Mail& mail) {
        const auto* connected = std::get_if<mail::Connected>(&mail);
        return connected != nullptr && connected->loss.ok() &&
               name_one_worker(connected->peer, peer);
    });
    if (arrival == mail_.rend()) {
        return false;
    }
    std::get<mail::Connected>(*arrival).loss = why;
    // To the end, where its loss would have stood.
    std::rotate(std::prev(arrival.base()), arrival.base(), mail_.end());

    const auto latest =
        mail_.end() - static_cast<std::ptrdiff_t>(std::min(mail_.size(), looked_at_again));
    for (auto mail = latest; mail != mail_.end(); ++mail) {
        auto* gone = std::get_if<mail::Connected>(&*mail);
        if (gone != nullptr && !gone->loss.ok() && !gone->lanes.empty() &&
            has_heard_nothing(gone->lanes)) {
            dropped[static_cast<std::size_t>(mail - latest)].swap(gone->lanes);
        }
    }
    const auto is_of_no_interest = [&](const Mail& mail) {
        const auto* gone = std::get_if<mail::Connected>(&mail);
        return !worker_reports_peers && gone != nullptr && !gone->loss.ok() && gone->lanes.empty();
    };
    mail_.erase(std::remove_if(latest, mail_.end(), is_of_no_interest), mail_.end());
    return true;
}

} // namespace weft
