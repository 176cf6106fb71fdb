// One receive of the user's, from its acceptance to its completion entry.
//
//   posted ──► matched ──► reported        A multi-receive stays posted until it is used up, and
//      └───────────────────────┘           reports each message as that is delivered.
#pragma once

#include "base/copy.hpp"
#include "protocol/message/delivery.hpp"

namespace weft::message {

/// The entry for a message that lies whole, or truncated to `length`, at `buffer`.
/// In place: an entry that is built and then copied is read in wider pieces than it was written,
/// which stalls the processor.
[[gnu::always_inline]] inline void fill_entry(weft_completion& entry, const Report& report,
                                              weft_peer_id source, const Label& label,
                                              std::uint64_t sent_length, void* buffer,
                                              std::uint64_t length) {
    entry.context = report.context;
    entry.op = report.op;
    entry.status = WEFT_OK;
    entry.length = length;
    entry.peer = source;
    entry.error = nullptr;
    entry.tag = label.tag;
    entry.immediate = label.immediate;
    entry.sent_length = sent_length;
    entry.buffer = buffer;
    entry.flags = (label.flags & has_immediate) != 0 ? WEFT_ENTRY_IMMEDIATE : 0;
    entry.reserved = 0;
}

inline weft_completion entry_for(const Report& report, weft_peer_id source, const Label& label,
                                 std::uint64_t sent_length, void* buffer, std::uint64_t length) {
    weft_completion entry;
    fill_entry(entry, report, source, label, sent_length, buffer, length);
    return entry;
}

class Receive final : public Posted<Receive>, Joint, Recipient {
public:
    Receive(Deliveries& deliveries, Pool<Receive>& pool) : deliveries_(deliveries), pool_(pool) {}

    /// After an error from this or `accept`, the caller gives it back to its pool.
    Status open(const Pattern& pattern, PieceArray pieces, const weft_op_params& params);
    Status accept(const weft_op_params& params, CompletionQueue& cq);

    /// Both at once, for one piece of host memory and no flag but WEFT_SILENT.
    void accept_plain(const Pattern& pattern, const weft_piece& piece, const weft_op_params& params,
                      CompletionQueue& cq) {
        cq.reserve();
        static_cast<Pattern&>(*this) = pattern;
        buffer_.assign(static_cast<std::byte*>(piece.buffer), piece.length);
        report_ = report_for(WEFT_OP_RECV, params, cq, pattern.source, 0);
        multi_ = following_ = false;
        plain_room_ = piece.length + 1;
        begin();
    }

    /// Whether `take_at_once` will do for such a message.
    [[nodiscard]] bool is_plain_for(std::uint64_t length) const { return length < plain_room_; }

    /// It is in no queue, and ends.
    void take_at_once(weft_peer_id from, const Label& label, Bytes payload) {
        copy_bytes(buffer_.start, payload);
        if (report_.silent) {
            report_.succeed();
        } else {
            report_.count();
            fill_entry(report_.cq->add(), report_, from, label, payload.size(), buffer_.start,
                       payload.size());
        }
        pool_.give_back(*this);
    }

    /// False if a multi-receive has to be closed, and leave the message to the next.
    [[nodiscard]] bool fits(std::uint64_t length) const {
        return !multi_ || ((!has_taken_ || length <= buffer_.length - used_) && can_report_part());
    }
    /// Whether it will take no other after such a message.
    [[nodiscard]] bool ends_with(std::uint64_t length) const {
        const std::uint64_t free = buffer_.length - used_;
        return !multi_ || length >= free || free - length < min_free_;
    }
    /// Whether it has to wait for the user's stream before it writes.
    [[nodiscard]] bool is_following() const { return following_; }

    /// The message is in no queue.
    void take(Arrival& arrival);
    /// It is in no queue, and takes no more.
    void close(Status why = {}) { complete(std::move(why)); }

    [[nodiscard]] void* context() const { return report_.context; }

private:
    [[nodiscard]] bool can_report_part() const;

    struct Marker final : Completion {
        explicit Marker(Receive& its_receive) : receive(its_receive) {}
        void complete(Status status) override;
        Receive& receive;
    };

    void delivered(Arrival& arrival, std::byte* buffer, std::uint64_t length,
                   Status status) override;
    void finished(Status status) override;

    /// One more than the longest message that a memcpy delivers; 0 if none.
    std::uint64_t plain_room_ = 0;
    Report report_;
    Buffer buffer_;
    Deliveries& deliveries_;
    Pool<Receive>& pool_;
    bool multi_ = false;
    bool following_ = false;
    /// These three are for a multi-receive.
    bool has_taken_ = false;
    std::uint64_t used_ = 0;
    std::uint64_t min_free_ = 0;
    /// Once its one message has been delivered.
    std::optional<weft_completion> entry_;
    List<Delivery, Delivery> deferred_;
    Marker marker_{*this};
};

} // namespace weft::message
