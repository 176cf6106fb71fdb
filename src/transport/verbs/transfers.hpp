// A link's puts, gets and atomics, on its outbound queue pair.
//
// The owner of a region withdraws it by destroying its registration, and waits for nobody. An
// access that comes later is refused by the owner's adapter, which stops both ends of the queue
// pair. All before that access has been done and nothing after it, since the queue pair carries
// one side's requests alone. So the access fails, both ends restart, and the rest is posted again.
//
//     running --refused--> restarting --the peer's attendant answers--> running
//
// A short put cannot be posted again, since its bytes were only in the adapter. So it follows
// nothing but requests with its own key, with which it fails if one of them is refused.
#pragma once

#include "transport/verbs/send_ring.hpp"

namespace weft::verbs {

class Link;

class Transfers : Immovable {
public:
    static constexpr std::uint32_t depth = 128;
    static constexpr std::uint32_t max_segments = 32;

    Transfers(Link& link, Queues& queues) : link_(link), queues_(queues), ring_(queues) {}

    void open(ibv_qp* qp) { ring_.open(qp); }

    Status start(Direction direction, const Transfer& transfer, Completion& completion);
    /// Whether short puts with this key may be posted now. A request with another key ends that.
    bool allow_short_puts(std::uint32_t rkey);
    /// See `ShortPuts::post`.
    static bool post_short(const ShortPuts& puts) noexcept;
    Status start_atomic(const VerbsRemote& remote, std::uint64_t offset, const Atomic& atomic,
                        std::uint64_t& old_value, Completion& completion);
    /// Posts what has been gathered.
    void push();

    void completed(const ibv_wc& done);
    /// Goes on with a restart. Returns how many things it did.
    unsigned tend();
    [[nodiscard]] bool is_restarting() const { return restarting_; }

    /// The queue pair has been stopped for good.
    void suspend();
    /// Then this ends what was pending, and returns how much that was. It calls no completion if
    /// `why` is null.
    unsigned end_all(const Status* why);

    std::uint32_t inline_size = 0;

private:
    /// What only some requests need done when they complete.
    struct Chores {
        Buffer* buffer = nullptr;
        /// Where a get or an atomic wants the buffer's bytes.
        void* copy_to = nullptr;
        MemoryRegion region;
        /// The GPU that a get has written to, or -1.
        int gpu = -1;
        bool notifies = false;
        /// Becomes the outcome of its transfer.
        Status failure;
    };

    struct Slot {
        ibv_send_wr request;
        ibv_sge piece;
        /// On the last request of a transfer.
        Completion* completion;
        const Gate* gate;
        bool has_chores;
        Chores chores;

        Chores& add_chores() {
            has_chores = true;
            return chores;
        }
    };

    Status check_room(std::uint32_t count);
    void use_key(std::uint32_t rkey);
    Slot& add(ibv_wr_opcode opcode, const VerbsRemote& remote, std::uint64_t offset,
              const Gate* gate);
    Status add_segment(Direction direction, const Transfer& transfer, const Segment& segment);
    void add_epilogue(const Transfer& transfer, Buffer* scratch);
    Status finish(bool more, Completion& completion);

    void retire_oldest();
    void do_chores(Slot& slot);
    void refused(std::uint32_t index, const Status& why);
    void cancel(Slot& slot, const Status& why);

    Link& link_;
    Queues& queues_;
    SendRing<Slot, depth> ring_;
    /// Of the ring's newest run.
    std::uint32_t rkey_ = 0;
    /// Of the transfer whose requests are being retired.
    Status outcome_;
    std::uint32_t own_regions_ = 0;
    std::uint32_t notifications_ = 0;

    bool restarting_ = false;
    std::uint32_t epoch_ = 0;
    Instant ask_at_{};
    Duration patience_{};
};

} // namespace weft::verbs
