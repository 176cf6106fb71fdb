// One worker's view of the members and aggregators of a group, and how their work together ends.
//
//   working ──► ended ──► quiet ──► spent
//   ended: it has failed or left, and sends nothing more but its last word
//   quiet: nothing can touch the user's buffers any more, so failures are reported
//   spent: nothing points here any more
//
// A send cannot be taken back. So data is sent only to a receive that waits, and that receive is
// kept until the data or the sender's last word has come. A member that fails has its last word
// with all who may be waiting for it, and they fail in turn: so the news of a death reaches
// everybody.
#pragma once

#include "collective/workshop.hpp"

#include <optional>

namespace weft::collective {

class Circle : public ListNode<Circle> {
public:
    /// A member is a rank, or the number of ranks plus an aggregator's index.
    Circle(Workshop& its_workshop, std::uint64_t its_key, std::uint32_t its_ranks,
           std::uint32_t its_own)
        : workshop(its_workshop), key(its_key), ranks(its_ranks), own(its_own), members_(ranks) {}
    virtual ~Circle() = default;

    void admit(std::uint32_t member, Peer& peer);
    /// Null for one that has not been admitted.
    [[nodiscard]] Peer* peer(std::uint32_t member) const { return members_[member].peer; }
    [[nodiscard]] std::optional<std::uint32_t> find(weft_peer_id id) const;
    /// From now on it may wait for this worker, and so is owed the last word.
    void involve(std::uint32_t member) { members_[member].is_owed_word = member != own; }

    /// The addressee hands each entry to `account`.
    void send(std::uint32_t member, std::uint64_t kind, const Bytespan& bytes,
              std::uint64_t immediate, Addressee* addressee);
    void receive(std::uint32_t member, std::uint64_t kind, const Bytespan& bytes,
                 Addressee& addressee);
    /// Returns whether work goes on. It does not if this message, or anything else, has failed.
    [[nodiscard]] bool account(std::uint32_t member, std::uint64_t kind,
                               const weft_completion& entry);

    /// For other work that will call back. `touches`: it may touch the user's buffers meanwhile.
    void hold(bool touches) {
        ++holds_;
        touching_ += touches ? 1 : 0;
    }
    void release(bool touches) {
        --holds_;
        touching_ -= touches ? 1 : 0;
        if (has_ended()) [[unlikely]] {
            ask_attention();
        }
    }

    [[nodiscard]] bool has_ended() const { return !end_.ok(); }
    [[nodiscard]] const Status& end() const { return end_; }
    /// `culprit` is the member with which it began.
    void fail(Status why, std::uint32_t culprit);
    void leave(std::uint32_t first_to_leave);
    /// A member's last word.
    void hear(weft_peer_id from, const Notice& notice);

    [[nodiscard]] virtual std::string name(std::uint32_t member) const;

    void ask_attention();
    /// Its turn. Returns how much was done.
    virtual unsigned attend() = 0;
    /// Whether it may be destroyed, after `disband`.
    [[nodiscard]] virtual bool is_spent() const { return has_ended() && holds_ == 0; }
    void disband();

    Workshop& workshop;
    const std::uint64_t key;
    const std::uint32_t ranks;
    const std::uint32_t own;

protected:
    [[nodiscard]] bool is_quiet() const { return has_ended() && touching_ == 0; }

private:
    struct Member {
        Peer* peer = nullptr;
        std::optional<Notice> last_word;
        bool is_owed_word = false;
    };

    void finish(Status why, const Notice& last_word);
    void word_has_left(const weft_completion& entry);
    [[nodiscard]] Status explain(std::uint32_t member, const Notice& notice) const;

    std::vector<Member> members_;
    Status end_;
    std::size_t holds_ = 0;
    std::size_t touching_ = 0;
    Pigeonhole<Circle, &Circle::word_has_left> for_words_{*this};
};

} // namespace weft::collective
