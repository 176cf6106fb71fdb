// One life's hold on Weft: its context, endpoints and buffers, and the account of its operations.
// Each must end exactly once, and may fail only if a fault explains that.
#pragma once

#include "chaos/board.hpp"
#include "support/buffer.hpp"

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>

namespace weft::test::chaos {

/// A local buffer, lent for one operation. Outside that it holds a pattern of its own, so a write
/// that comes late shows here, and a read that comes late at its destination.
class Loan {
public:
    struct Slot {
        Buffer buffer;
        weft_region* region = nullptr;
        std::size_t used = 0;
        bool lent = false;
    };

    Loan(Slot& slot, Totals& totals, std::size_t offset, std::size_t length);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    [[nodiscard]] std::byte* data() const { return slot_.buffer.data() + offset_; }
    [[nodiscard]] std::size_t size() const { return length_; }
    [[nodiscard]] weft_memory_kind kind() const { return slot_.buffer.kind(); }
    [[nodiscard]] weft_region* region() const { return slot_.region; }

    void fill(std::uint64_t seed) const { slot_.buffer.fill({offset_, length_, seed}); }
    void read(void* bytes) const { slot_.buffer.read(offset_, bytes, length_); }
    void check(const Patch& patch, Where where = {}) const;
    void check(std::span<const std::byte> expected, Where where = {}) const;
    void check_untouched(std::size_t from, Where where = {}) const;

    static void check_idle(const Slot& slot);

private:
    Slot& slot_;
    Totals& totals_;
    std::size_t offset_;
    std::size_t length_;
};

struct Operation {
    weft_op kind;
    std::string text;
    /// Null if it may concern any.
    const Life* peer = nullptr;
    /// What a success must report.
    std::optional<std::uint64_t> length = {};
    std::vector<const Window*> windows = {};
    Parcel* parcel = nullptr;
    weft_op_params params = {};
    /// Runs at its end, or with the status of a refusal. What it has captured goes then.
    std::function<void(const weft_completion&)> ended = {};
    std::function<void(const weft_completion&)> part_arrived = {};

    std::size_t number = 0;
    std::uint64_t counter = 0;
    std::uint64_t counted = 0;
    bool canceled = false;
    bool refused = false;
    bool over = false;
    bool past_withdrawal = false;
};

struct Contact {
    const Life* life = nullptr;
    weft_ep* ep = nullptr;
    bool failed = false;
};

/// What `Actor::poll` and `Actor::insist` throw once the worker has broken down.
struct BrokenDown {};

class Actor {
public:
    using Call = std::function<weft_status(const weft_op_params*)>;

    Actor(Board& its_board, const Plan& its_plan, std::size_t its_rank, std::uint64_t generation);
    Actor(const Actor&) = delete;
    Actor& operator=(const Actor&) = delete;

    /// Makes the context and the worker.
    void open();
    /// Lets peers find it.
    void appear();
    /// Destroys the worker, with whatever is pending.
    void end_worker();
    void end_context();
    /// With nothing pending: takes down endpoints, queue and buffers, of which none may be busy.
    void tidy_up();

    /// Returns the operation if it was accepted.
    Operation* post(Operation operation, const Call& call);
    /// For a silent put without a counter, whose success nothing reports but a later flush.
    void presume_success(Operation& operation);
    /// The same where there is no flush. An error may still come.
    void stop_awaiting(Operation& operation) { pending_.erase(&operation); }
    /// Takes the entries that are there. With `patient`, it first waits a moment for some.
    void poll(bool patient);
    [[nodiscard]] const std::set<Operation*>& pending() const { return pending_; }
    [[nodiscard]] std::size_t pending(weft_op kind) const;
    [[nodiscard]] std::string describe_pending() const;

    /// For a call that has no entry: whether it succeeded. A failure needs a fault to explain it.
    bool succeeds(int status, const char* call, Where where = {});
    /// Repeats such a call until it does.
    void insist(const char* name, const std::function<int()>& call, Where where = {});
    [[nodiscard]] bool is_troubled(const Life& peer) const;
    /// Marks a parcel as seen here.
    void receive(Parcel& parcel, Where where = {});

    /// Null if there is none just now. It may lead to a life that has ended.
    Contact* contact(std::size_t peer);
    void drop_contact(std::size_t peer);

    weft_memory_kind any_kind();
    /// Falls back to host memory if shared memory is refused.
    Buffer allocate(weft_memory_kind kind, std::size_t size);
    std::shared_ptr<Loan> borrow(std::size_t length, std::size_t alignment = 1);
    /// Sometimes tells Weft what the buffer is, which is only a hint.
    void hint(weft_op_params& params, const Loan& loan);

    Board& board;
    const Plan& plan;
    const std::size_t rank;
    Life& life;
    Dice dice;
    weft_context* context = nullptr;
    weft_worker* worker = nullptr;
    std::function<void(const weft_completion&)> notified;

private:
    void take(const weft_completion& entry);
    void take_event(const weft_completion& entry);
    void end(Operation& operation, const weft_completion& entry);
    [[nodiscard]] bool is_excused(const Operation& operation, weft_status status) const;

    weft_cq* cq_ = nullptr;
    std::array<Contact, ranks> contacts_;
    std::deque<Loan::Slot> slots_;
    /// All are kept, so that a second entry finds its operation.
    std::deque<Operation> operations_;
    std::set<Operation*> pending_;
    std::set<weft_peer_id> lost_;
};

/// What a fault may turn into. The other errors say that the caller, the peer or Weft is wrong.
bool is_misfortune(weft_status status);

/// Whether WEFT_TRANSPORTS asks for it.
bool runs_over(std::string_view transport);

} // namespace weft::test::chaos
