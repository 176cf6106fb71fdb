// Brings one matched message into its buffer. Its bytes come from up to three places at once:
//
//   0 ── stored ── arrived ── still being pushed ── pushed ── read, written or streamed ── wanted
//
//   filling ──► answering ──► delivered
//   answering: the sender is told that nothing more is needed, if it waits for that
#pragma once

#include "protocol/message/landing.hpp"
#include "protocol/message/store.hpp"

namespace weft::message {

class Recipient {
public:
    /// The arrival is the recipient's to release. `length` bytes lie at `buffer`.
    virtual void delivered(Arrival& arrival, std::byte* buffer, std::uint64_t length,
                           Status status) = 0;

protected:
    ~Recipient() = default;
};

/// What the deliveries of one worker share.
class Deliveries final : Immovable, Recipient {
public:
    Deliveries(Toolkit& its_tools, Store& its_store);
    ~Deliveries();

    /// The caller sets its target, and starts it.
    Delivery& open(Arrival& arrival, Recipient& recipient);

    /// Drops a message. Its sender is told `why`, if it waits.
    void discard(Arrival& arrival, Status why = {});

    Toolkit& tools;
    Store& store;

private:
    friend class Delivery;

    void delivered(Arrival& arrival, std::byte* buffer, std::uint64_t length,
                   Status status) override;

    Landing::Chunks chunks_;
    Pool<Delivery> pool_;
};

class Delivery final : public Joint, public ListNode<Delivery> {
public:
    explicit Delivery(Deliveries& owner) : owner_(owner), landing_(owner.chunks_, target, *this) {}

    /// It may end within the call. With a failure, nothing is written.
    void start(Status failure = {});

    /// Whether these bytes have been asked for.
    [[nodiscard]] bool expects(std::uint64_t position, std::uint64_t length) const {
        return length <= asked_ && position >= arrival_->pushed &&
               within(position, length, wanted_);
    }
    [[nodiscard]] std::uint64_t asked() const { return asked_; }

    /// Reads what it can of a fragment; false if it stopped for want of room.
    bool take(std::uint64_t position, Payload& payload, bool pushed);

    /// So many of the bytes that are pushed, or that were asked for, need no more waiting for.
    void pushed_bytes_ended(std::uint64_t length, Status status);
    void asked_bytes_ended(std::uint64_t length, Status status);

    Buffer target;

private:
    friend class Deliveries;

    struct Read final : Joint {
        explicit Read(Delivery& its_delivery) : delivery(its_delivery) {}
        void finished(Status status) override { delivery.read_ended(status); }

        Delivery& delivery;
        std::uint64_t position = 0;
        std::uint64_t length = 0;
        Tally tally = Tally::read;
        bool on_gpu = false;
    };

    void copy_stored(std::uint64_t length);
    void fetch(std::uint64_t position, std::uint64_t length);
    void fetch_as_ranked(Question question, std::uint64_t position, std::uint64_t length);
    void read(std::uint64_t position, std::uint64_t length, Tally tally);
    void read_ended(const Status& status);
    void ask(std::uint64_t position, std::uint64_t length, Bytes loan, bool half);
    void finished(Status status) override;

    Deliveries& owner_;
    Arrival* arrival_ = nullptr;
    Recipient* recipient_ = nullptr;
    /// Null if the sender had gone before it began.
    Connection* connection_ = nullptr;
    std::uint64_t wanted_ = 0;
    std::uint64_t asked_ = 0;
    std::uint64_t id_ = 0;
    bool answering_ = false;
    Landing landing_;
    Read read_{*this};
    Lent lent_;
    std::vector<Segment> stored_pieces_;
    std::vector<Segment> read_pieces_;
};

} // namespace weft::message
