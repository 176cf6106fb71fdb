// Every collective begins here: the members compare what they have posted, by recursive doubling.
// The steps are the same whatever they have posted, so those that differ still meet, and all learn
// of it. A short collective's data rides along, and then this is all there is to it.
//
//   idle ──► loading from a GPU ──► step ──► ... ──► step ──► storing to a GPU ──► idle
#pragma once

#include "collective/pipeline.hpp"

namespace weft::collective {

/// One step of one member. Positions count in the order in which the members are lined up.
struct Exchange {
    std::uint32_t member = 0;
    bool sends = true;
    bool receives = true;
    /// The positions whose data comes. If that is all of them, it replaces what this member has.
    std::uint32_t first = 0;
    std::uint32_t end = 0;
    bool from_below = false;
};

/// `line` has the members, in order. Where they are not a power of two, the first pair up, and one
/// of each pair speaks for both.
std::vector<Exchange> plan_exchanges(std::span<const std::uint32_t> line, std::uint32_t own);

class Agreement final : Completion, Immovable {
public:
    class Owner {
    public:
        /// Success, or WEFT_ERR_MISMATCH. It is not called once the circle has ended.
        virtual void agreed(Passage& passage, Status verdict, bool any_on_gpu) = 0;

    protected:
        ~Owner() = default;
    };

    Agreement(Circle& circle, Owner& owner);

    [[nodiscard]] bool is_idle() const { return passage_ == nullptr; }
    /// Both last until the owner has been told, which may be within this call if there are no
    /// steps.
    void start(Passage& passage, std::span<const Exchange> steps);

private:
    struct Message {
        Signature signature;
        std::array<std::byte, longest_ride> data;
    };

    /// What comes in one step. All steps' receives wait from the start, so that a partner's death
    /// shows even while another partner is late.
    struct Inbox final : Addressee {
        explicit Inbox(Agreement& its_owner);
        void ended(const weft_completion& entry) override;

        Agreement& owner;
        std::unique_ptr<Message> message;
        std::uint32_t member = 0;
        bool is_pending = false;
        std::uint64_t length = 0;
        std::uint64_t heard = 0;
    };

    void expect_all(std::span<const Exchange> steps);
    void exchange();
    void send_ended(const weft_completion& entry);
    void advance();
    bool merge(const Exchange& step, Inbox& other);
    void dispute(const Dispute& found);
    void store();
    void conclude(Status verdict);
    void through_pinned(const Bytespan& gpu, bool loads);
    void complete(Status status) override;

    Circle& circle_;
    Owner& owner_;
    Passage* passage_ = nullptr;
    std::span<const Exchange> steps_;
    bool rides_ = false;
    std::uint64_t heard_ = 0;
    std::size_t step_ = 0;
    /// A copy from the GPU, or this step's send.
    bool is_waiting_ = false;

    /// What this member has so far.
    std::unique_ptr<Message> own_;
    std::uint64_t own_length_ = 0;
    std::vector<std::unique_ptr<Inbox>> inboxes_;

    Workshop::Taken pinned_;
    Segment segment_;
    bool loads_ = false;
    Pigeonhole<Agreement, &Agreement::send_ended> for_sends_{*this};
};

} // namespace weft::collective
