// Tagged and active messages, each of which names its parcel. The receiver checks the bytes, and
// that no message has overtaken an earlier one.
#pragma once

#include "chaos/actor.hpp"

#include <mutex>

namespace weft::test::chaos {

class Messages {
public:
    /// Sets the handlers.
    explicit Messages(Actor& actor) : actor_(actor) {}

    void set_handlers();

    /// Returns the parcel, which says how the send ends.
    const Parcel& send(const Contact& contact, std::uint32_t flags = 0);
    void send_active(const Contact& contact);
    void receive();
    void claim();
    /// Receives or discards what has been claimed.
    void redeem();
    void cancel_one();
    /// Keeps a wildcard receive posted in each space.
    void drain();
    /// Cancels all but the receives from dead peers, which must fail by themselves.
    void cancel_all();

private:
    static constexpr std::uint32_t spaces = 2;

    struct Pattern {
        std::uint32_t space;
        std::uint64_t tag = 0;
        std::uint64_t mask = 0;
        const Life* life = nullptr;
        weft_peer_id source = WEFT_ANY_PEER;
        /// Its place in the order of receives.
        std::size_t number = 0;
    };

    struct Match {
        Pattern pattern;
        const Parcel* parcel;
        weft_peer_id peer;
    };

    struct Claim {
        weft_claim claim;
        Parcel* parcel;
    };

    Parcel& address(const Contact& contact, Parcel::Kind kind);
    Operation describe(weft_op kind, Parcel& parcel, const std::shared_ptr<Loan>& loan,
                       std::uint32_t flags);
    std::vector<weft_piece> cut_up(const Loan& loan);
    Pattern any_pattern();
    Operation* post_receive(Pattern pattern, std::size_t length, bool multi);
    Parcel& matched(const Pattern& pattern, std::uint64_t tag, weft_peer_id peer);
    void check_arrival(Parcel& parcel, const Loan& loan, std::size_t offset,
                       const weft_completion& entry);
    void cancel(Operation& operation);
    void handle(const weft_am& message);

    Actor& actor_;
    std::size_t receives_ = 0;
    std::deque<Match> matches_;
    std::array<const Operation*, spaces> draining_{};
    /// Handlers may run on the progress thread.
    std::mutex mutex_;
    std::deque<Claim> claims_;
    std::map<weft_peer_id, std::size_t> last_handled_;
};

} // namespace weft::test::chaos
