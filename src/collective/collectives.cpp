#include "collective/collectives.hpp"

#include "collective/aggregation.hpp"
#include "wireup/digest.hpp"

namespace weft::collective {
namespace {

constexpr std::size_t most_early = 1024;
/// For an aggregator, whose memory they use.
constexpr std::size_t most_groups = 1024;

} // namespace

Secret aggregators_secret(const Secret& secret) {
    const Digest digest = keyed_digest(secret, "aggregator", {});
    Secret derived{};
    std::copy_n(digest.begin(), derived.size(), derived.begin());
    return derived;
}

Collectives& Collectives::of(Worker& worker) {
    if (worker.collectives == nullptr) {
        worker.collectives = std::make_unique<Collectives>(worker);
    }
    return static_cast<Collectives&>(*worker.collectives);
}

Collectives::Collectives(Worker& worker) : workshop_(worker) {
    await_notice();
}

Result<Group*> Collectives::create_group(Charter charter, std::uint64_t id, CompletionQueue& cq) {
    std::uint64_t members = 0; // Whatever their order.
    for (const PackedAddress& member : charter.members) {
        members += fingerprint(member);
    }
    const std::uint64_t kin = mix(members, id);
    std::uint64_t& made = made_[kin];
    const std::uint64_t key = mix(kin, made) & key_mask;
    if (circles_.contains(key)) {
        return Status::error(WEFT_ERR_BUSY, "by chance the group has another's key: change its id");
    }
    // Its place is made first, since a group holds its queue until `Group::destroy`.
    decltype(circles_) apart;
    std::unique_ptr<Circle>& place = apart[key];
    place = std::make_unique<Group>(workshop_, key, std::move(charter), cq);
    auto* group = static_cast<Group*>(place.get());
    circles_.merge(apart);
    ++made;
    for (const Early& early : early_) {
        if (early.key == key) {
            group->hear(early.from, early.notice);
        }
    }
    return group;
}

void Collectives::await_notice() {
    workshop_.courier.receive(WEFT_ANY_PEER, notice_space, 0, 0, {}, for_notices_);
}

void Collectives::notice_arrived(const weft_completion& entry) {
    await_notice();
    if (entry.status != WEFT_OK) {
        return;
    }
    const auto notice = std::bit_cast<Notice>(entry.immediate);
    Peer* sender = workshop_.worker.peers().find(entry.peer);
    if (notice.kind == Notice::Kind::join) {
        if (sender != nullptr) {
            join(*sender, entry.tag & key_mask, notice);
        }
        return;
    }
    if (sender != nullptr) {
        workshop_.reminders.drop(*sender, entry.tag);
    }
    if (const auto found = circles_.find(entry.tag); found != circles_.end()) {
        found->second->hear(entry.peer, notice);
    } else {
        // Its group has gone, or is bound to fail once it is made.
        workshop_.courier.discard(entry.tag & key_mask);
        if (notice.kind == Notice::Kind::failed) {
            early_.push_back({entry.tag, entry.peer, notice});
        }
        if (early_.size() > most_early) {
            early_.pop_front();
        }
    }
}

void Collectives::join(Peer& rank, std::uint64_t key, const Notice& notice) {
    if (aggregates_ && circles_.size() < most_groups && !circles_.contains(key) &&
        notice.member <= notice.last_rank) {
        circles_.emplace(key, std::make_unique<Aggregation>(workshop_, key, notice));
    }
    const auto found = circles_.find(key);
    auto* aggregation =
        found == circles_.end() ? nullptr : dynamic_cast<Aggregation*>(found->second.get());
    if (aggregation != nullptr && aggregation->join(rank, notice)) {
        return;
    }
    weft_status why = WEFT_ERR_MISMATCH;
    if (aggregation != nullptr && aggregation->has_ended()) {
        why = WEFT_ERR_PEER_LOST;
    } else if (aggregation == nullptr && circles_.size() >= most_groups) {
        why = WEFT_ERR_LIMIT;
        workshop_.engine.log.warn_once(
            "most groups",
            concat("the aggregator refuses groups beyond its limit of ", most_groups));
    }
    const Notice refusal{notice.last_rank + 1U + notice.detail, 0, static_cast<std::uint8_t>(-why),
                         Notice::Kind::failed};
    workshop_.courier.send(rank, notice_space, key, {}, refusal.packed(), nullptr);
}

unsigned Collectives::progress() {
    unsigned work = workshop_.courier.deliver();
    if (workshop_.attention.empty()) [[likely]] {
        return work + workshop_.reminders.repeat();
    }
    List<Circle, Circle> asking;
    asking.take_all(workshop_.attention);
    while (Circle* circle = asking.pop_front()) {
        work += circle->attend();
        if (circle->is_spent()) {
            circle->disband();
            circles_.erase(std::uint64_t{circle->key});
        }
    }
    work += workshop_.courier.deliver();
    return work + workshop_.reminders.repeat();
}

void Collectives::close() {
    aggregates_ = false;
    for (const auto& [key, circle] : circles_) {
        if (auto* group = dynamic_cast<Group*>(circle.get())) {
            group->destroy();
        } else {
            circle->leave(circle->own);
        }
    }
}

} // namespace weft::collective
