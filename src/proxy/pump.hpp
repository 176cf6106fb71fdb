// Turns the triggers of one channel's FIFO into ordinary operations, and reports their ends.
//
//   tickets:   ... released_ ...... moved_ ...... taken_ ...
//                      │ signals go   │ data is on  │ not read
//                      │ out in a     │ its way, in │ yet
//                      │ round        │ batches     │
//
// A signal follows all the data of lower tickets, and one round goes at a time, which keeps each
// word's signals in order.
#pragma once

#include "protocol/rma/rma.hpp"
#include "proxy/fifo.hpp"

#include <array>
#include <vector>

namespace weft::proxy {

/// The words that one round of signals can change.
inline constexpr std::size_t most_round_words = 256;

/// Where a pump's operations come from and go to.
struct Plumbing {
    Rma& rma;
    Peer& peer;
    /// The context of each entry is a `Completion`, for whoever reads the queue to call.
    CompletionQueue& cq;
    Region* local;
    weft_key key;
    /// Null without signals.
    const RemoteRegion* signals;
    /// Of the FIFO, and of `round_values`, which has room for `most_round_words`.
    weft_memory_kind own_kind;
    std::uint64_t* round_values;
    /// What the peer surely gets in one piece.
    std::size_t longest_packet;
};

/// The proxy's thread calls it in the worker's turn.
class Pump : Immovable {
public:
    Pump(const Plumbing& plumbing, Fifo fifo);

    /// Returns how much it did.
    unsigned advance();

    /// Starts nothing more. For any thread in its turn.
    void halt() { halted_ = true; }

    /// The first operation that failed, which halts it.
    [[nodiscard]] const Status& failure() const { return failure_; }

    /// Whether no operation is on its way.
    [[nodiscard]] bool is_quiet() const { return in_flight_ == 0; }

    /// Whether it has work, now or later. The proxy's thread may ask outside its turn.
    [[nodiscard]] bool is_busy() const;

private:
    /// The data of a run of tickets, as up to three operations.
    struct Batch final : Completion {
        void complete(Status status) override;

        Pump* pump = nullptr;
        std::uint64_t end = 0;
        unsigned signals = 0;
        unsigned operations = 0;
        bool failed = false;
    };

    /// All that a round does to one word.
    struct Change {
        std::uint32_t word;
        bool sets;
        std::uint64_t value;
    };

    /// A word in GPU memory is read and written back, since its atomics would need a kernel at
    /// the target. That is why it may have only one writer.
    struct Round final : Completion {
        enum class Step { none, read, write, apply, end };

        void complete(Status status) override;

        Pump* pump = nullptr;
        /// The next, which begins once no operation is left.
        Step step = Step::none;
        std::uint64_t end = 0;
        unsigned operations = 0;
        std::vector<Change> changes;
        std::size_t applied = 0;
    };

    void gather();
    void add(const wire::Trigger& trigger, std::vector<weft_segment>& segments);
    void add_inline(const wire::Trigger& trigger);
    void post_data();
    bool post(Direction direction, std::vector<weft_segment>& segments, Region* region,
              Completion& completion, unsigned& operations);
    bool count(Status posted, unsigned& operations);
    void retire_batches();

    bool advance_signals();
    void begin_round();
    bool transfer_words(Direction direction);
    bool apply_atomics();

    void end_operation(Status status);
    void fail(Status why);
    [[nodiscard]] weft_op_params options(Region* region, Completion& completion) const;

    Plumbing to_;
    Fifo fifo_;
    std::uint64_t released_ = 0;
    std::uint64_t moved_ = 0;
    std::uint64_t taken_ = 0;
    std::size_t in_flight_ = 0;
    std::atomic<bool> halted_{false};
    Status failure_;

    /// What the newest batch has yet to post.
    std::vector<weft_segment> puts_;
    std::vector<weft_segment> gets_;
    std::vector<weft_segment> inline_puts_;
    wire::Kind last_inline_kind_{};
    std::array<Batch, 32> batches_;
    std::uint64_t oldest_batch_ = 0;
    std::uint64_t next_batch_ = 0;

    /// Below `moved_`, and in no round yet.
    std::uint64_t ready_signals_ = 0;
    Round round_;
    /// By word: one more than its index in the round's changes, or 0.
    std::vector<std::uint16_t> change_of_;
    std::vector<weft_segment> words_;
};

} // namespace weft::proxy
