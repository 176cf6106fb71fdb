#include "collective/circle.hpp"

#include "base/peer_status.hpp"

namespace weft::collective {

void Circle::admit(std::uint32_t member, Peer& peer) {
    members_.resize(std::max<std::size_t>(members_.size(), member + 1));
    members_[member].peer = &peer;
    ++peer.handles;
}

void Circle::send(std::uint32_t member, std::uint64_t kind, const Bytespan& bytes,
                  std::uint64_t immediate, Addressee* addressee) {
    if (addressee != nullptr) {
        hold((kind & tag::data) != 0);
    }
    workshop.courier.send(*peer(member), work_space, key | kind, bytes, immediate, addressee);
}

void Circle::receive(std::uint32_t member, std::uint64_t kind, const Bytespan& bytes,
                     Addressee& addressee) {
    hold((kind & tag::data) != 0);
    const Member& from = members_[member];
    workshop.courier.receive(from.peer->id, work_space, key | kind, WEFT_EXACT_TAG, bytes,
                             addressee);
    if (from.last_word) [[unlikely]] {
        workshop.courier.cancel(from.peer->id, key, key_mask);
    }
}

bool Circle::account(std::uint32_t member, std::uint64_t kind, const weft_completion& entry) {
    release((kind & tag::data) != 0);
    if (entry.status == WEFT_OK || has_ended()) [[likely]] {
        return !has_ended();
    }
    if (const std::optional<Notice>& word = members_[member].last_word) {
        fail(explain(member, *word), word->member);
    } else {
        fail(Status::error(entry.status, name(member), " of the group: ", entry.error), member);
    }
    return false;
}

void Circle::fail(Status why, std::uint32_t culprit) {
    // To the others, whatever this member gives up is its loss.
    const weft_status code = why.code() == WEFT_ERR_CANCELED ? WEFT_ERR_PEER_LOST : why.code();
    if (!has_ended()) {
        workshop.engine.log.write(WEFT_LOG_INFO, "a group has failed: ", why.message());
    }
    finish(std::move(why), {culprit, 0, static_cast<std::uint8_t>(-code), Notice::Kind::failed});
}

void Circle::leave(std::uint32_t first_to_leave) {
    finish(Status::error(WEFT_ERR_CANCELED, "the group has been destroyed"),
           {first_to_leave, 0, 0, Notice::Kind::left});
}

void Circle::finish(Status why, const Notice& last_word) {
    if (has_ended()) {
        return;
    }
    end_ = std::move(why);
    workshop.courier.cancel(WEFT_ANY_PEER, key, key_mask | tag::data);
    workshop.courier.discard(key);
    for (const Member& member : members_) {
        if (member.is_owed_word) {
            hold(true); // The user may stop polling once it has heard of the failure.
            workshop.courier.send(*member.peer, notice_space, key, {}, last_word.packed(),
                                  &for_words_);
        }
    }
    ask_attention();
    // One that leaves has been connected to all who could wait for it, so they would see a loss.
    for (const Member& member : members_) {
        if (member.is_owed_word && !member.last_word && last_word.kind == Notice::Kind::failed) {
            workshop.reminders.keep(*member.peer, key, last_word);
        }
    }
}

void Circle::word_has_left(const weft_completion& entry) {
    workshop.courier.insist(entry);
    release(true);
}

std::optional<std::uint32_t> Circle::find(weft_peer_id id) const {
    for (std::uint32_t member = 0; member < members_.size(); ++member) {
        if (peer(member) != nullptr && peer(member)->id == id) {
            return member;
        }
    }
    return std::nullopt;
}

void Circle::hear(weft_peer_id from, const Notice& notice) {
    const std::optional<std::uint32_t> member = find(from);
    if (!member) {
        return;
    }
    members_[*member].last_word = notice;
    workshop.courier.cancel(from, key, key_mask);
    if (has_ended()) {
        // Its step of an agreement may wait for a receive here, as this member's does there.
        workshop.courier.discard(key);
    } else if (notice.kind == Notice::Kind::failed) {
        fail(explain(*member, notice), notice.member);
    }
}

Status Circle::explain(std::uint32_t member, const Notice& notice) const {
    const std::string culprit = name(notice.member);
    const std::string witness =
        member == notice.member ? "" : concat(", as ", name(member), " reports");
    if (notice.kind == Notice::Kind::left) {
        return Status::error(WEFT_ERR_PEER_LOST, culprit, " has left the group", witness);
    }
    const weft_status code = failure_from_peer(-notice.detail);
    if (code == WEFT_ERR_PEER_LOST) {
        return Status::error(code, culprit, " has been lost to the group", witness);
    }
    if (code == WEFT_ERR_MISMATCH) {
        return Status::error(code, culprit,
                             " has found that the members differ in their lists, "
                             "aggregators or settings",
                             witness);
    }
    return Status::error(code, "the group has failed at ", culprit, witness,
                         " (WEFT_LOG=info shows the cause there)");
}

std::string Circle::name(std::uint32_t member) const {
    return member < ranks ? concat("rank ", member) : concat("aggregator ", member - ranks);
}

void Circle::ask_attention() {
    if (!List<Circle, Circle>::is_linked(*this)) {
        workshop.attention.push_back(*this);
    }
}

void Circle::disband() {
    workshop.courier.discard(key);
    for (Member& member : members_) {
        if (member.peer != nullptr) {
            workshop.worker.connections().drop_handle(*std::exchange(member.peer, nullptr));
        }
    }
}

} // namespace weft::collective
