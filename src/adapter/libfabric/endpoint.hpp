// An endpoint is one worker of Weft's. endpoint_setup.cpp opens, binds and closes it; endpoint.cpp
// turns the worker's completion entries into libfabric's.
#pragma once

#include "address_vector.hpp"
#include "queues.hpp"
#include "requests.hpp"

#include <map>

namespace weft::fi {

/// An endpoint's way to one entry of its address vector. It is made on first use.
struct Link {
    weft_ep* ep = nullptr;
    weft_peer_id peer = 0;
    /// Transmits that have a record and have not ended.
    std::uint32_t pending = 0;
    /// A message that was injected here, and so has no record, could not leave at once.
    bool has_backlog = false;
    enum class State : std::uint8_t { unused, connecting, tried } state = State::unused;
};

/// The transmitting or the receiving half of an endpoint.
struct Side {
    std::uint64_t caps = 0;
    std::uint64_t op_flags = 0;
    CompletionQueue* cq = nullptr;
    /// FI_COMPLETION, unless completion is selective.
    std::uint64_t implied_flags = 0;

    [[nodiscard]] bool reports(std::uint64_t flags) const {
        return ((flags | implied_flags) & FI_COMPLETION) != 0;
    }
};

/// Marks the flags of fi_inject and its kin, which give no entry however the queue is bound.
constexpr std::uint64_t never_reports = std::uint64_t{1} << 60;
constexpr std::uint64_t inject_call = FI_INJECT | never_reports;

/// The flags of the calls that take them.
constexpr std::uint64_t transmit_flags = transmit_op_flags | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE;

class Endpoint : public fid_ep, public DomainObject {
public:
    using Handle = fid_ep;

    static int open(Domain& domain, fi_info* info, fid_ep** opened, void* context);
    ~Endpoint();

    [[nodiscard]] weft_worker* worker() const { return worker_.get(); }
    [[nodiscard]] int descriptor() const { return descriptor_; }

    // ---- Progress ----

    /// Returns whether any operation has ended.
    [[gnu::always_inline]] bool progress() {
        std::array<weft_completion, batch> entries;
        const int count = weft_cq_poll(queue_, entries.data(), batch, sizeof entries[0]);
        return (count != 0 || requests.is_held_up()) && take(entries, count);
    }

    /// The same, but any work counts.
    bool progress_and_tell();
    /// Whether the descriptor will tell of work.
    bool arm();
    /// Whether a poll has found that its worker can do no more.
    [[nodiscard]] bool is_defunct() const { return is_defunct_; }

    /// Calls `post` until Weft has had room for it, or would need a peer's progress to make some.
    template <typename Post>
    [[gnu::always_inline]] weft_status with_room(const Post& post) {
        for (bool again = false;; again = true) {
            const weft_status status = post();
            if (status != WEFT_AGAIN || again) [[likely]] {
                return status;
            }
            make_room();
        }
    }

    /// What Weft has accepted and nobody waits for: injected data, requests and answers.
    struct {
        std::uint64_t begun = 0;
        std::uint64_t ended = 0;
    } backlog;

    [[nodiscard]] bool has_backlog() const {
        return (backlog.begun != backlog.ended || requests.is_held_up()) && !is_defunct_;
    }

    // ---- Peers ----

    /// Null if the address vector has no such entry.
    Link* find_link(fi_addr_t address) {
        if (address < links_.size() && links_[address].ep != nullptr) [[likely]] {
            return &links_[address];
        }
        return make_link(address);
    }

    /// Whether the link has been connected, or has failed to be. If not, it is now on its way.
    bool has_tried(Link& link) { return link.state == Link::State::tried || connect(link); }

    /// Whether all earlier transmits on the link have ended, as FI_FENCE needs.
    bool is_drained(Link& link);

    /// The vector tells of its changes. Links move only then, so never during a transfer's call.
    void follow(const AddressVector& vector);
    void forget_address(const AddressVector& vector, fi_addr_t address);

    // ---- Operations ----

    /// `kind` is the flags of its entry, and `flags` those of the call.
    Operation& begin_transmit(Link& link, std::uint64_t kind, std::uint64_t flags, void* context) {
        Operation& operation = operations.take();
        operation.context = context;
        operation.flags = kind;
        operation.counter = (kind & FI_SEND) != 0   ? send_counter
                            : (kind & FI_READ) != 0 ? read_counter_
                                                    : write_counter_;
        operation.destination = static_cast<fi_addr_t>(&link - links_.data());
        operation.reports = (flags & never_reports) == 0 && transmit.reports(flags);
        // Nobody waits for these either, as for Open MPI's answer to a synchronous send.
        operation.is_injected =
            (flags & never_reports) != 0 ||
            ((kind & FI_SEND) != 0 && !operation.reports && operation.counter == nullptr);
        operation.needs_receipt = false;
        backlog.begun += operation.is_injected ? 1 : 0;
        ++link.pending;
        return operation;
    }

    Operation& begin_receive(std::uint64_t kind, std::uint64_t flags, void* context) {
        Operation& operation = operations.take();
        operation.context = context;
        operation.flags = kind;
        operation.counter = receive_counter_;
        operation.reports = receive.reports(flags);
        return operation;
    }

    /// These end a transmit: one that Weft has refused, one that has worked, and one that has not.
    void withdraw(Operation& operation) {
        --links_[operation.destination].pending;
        backlog.ended += operation.is_injected ? 1 : 0;
        operations.give_back(operation);
    }
    void succeed(Operation& operation);
    void fail(Operation& operation, weft_status status, const char* why);

    /// Adds an entry about a peer's operation or message to the receiving side's queue, if any.
    void announce(const fi_cq_tagged_entry& entry, weft_peer_id peer);

    Side transmit;
    Side receive;
    Counter* send_counter = nullptr;
    std::size_t min_multi_receive = 64;
    /// Kept between calls, each of which sets the few fields that it uses.
    weft_op_params send_params = defaults<weft_op_params>();
    weft_op_params receive_params = defaults<weft_op_params>();
    OperationPool operations;
    Requests requests{*this};
    /// Weft's keys for those that peers' programs chose.
    std::map<std::pair<weft_peer_id, std::uint64_t>, weft_key> known_keys;

private:
    static constexpr std::size_t batch = 32;
    static fi_ops base_ops;
    static fi_ops_ep endpoint_ops;
    static fi_ops_cm name_ops;

    Endpoint(Domain& domain, const fi_info& info, OwnedWorker worker, void* context);
    int bind(fid_t other, std::uint64_t flags);
    int bind_queue(CompletionQueue& cq, std::uint64_t flags);
    int bind_counter(Counter& counter, std::uint64_t flags);
    int control(int command, void* argument);
    int enable();
    int get_name(void* address, std::size_t* length) const;
    int get_option(int level, int name, void* value, std::size_t* length) const;
    int set_option(int level, int name, const void* value, std::size_t length);
    int cancel(const void* context);
    [[nodiscard]] std::array<Waitable*, 6> bindings() const;
    void linger();

    bool take(std::array<weft_completion, batch>& entries, int count);
    void take_receive(const weft_completion& entry);
    void take_unusual_receive(const weft_completion& entry, fi_cq_tagged_entry& report);
    void take_other(const weft_completion& entry);
    void take_fault(weft_status status);
    void make_room();
    Link* make_link(fi_addr_t address);
    bool connect(Link& link);
    fi_addr_t address_of(weft_peer_id peer);

    weft_cq* queue_;
    int descriptor_ = -1;
    bool is_enabled_ = false;
    bool is_defunct_ = false;
    std::vector<Link> links_;
    /// For FI_SOURCE, as of so many changes of the address vector.
    std::unordered_map<weft_peer_id, fi_addr_t> sources_;
    std::uint64_t sources_as_of_ = 0;

    std::optional<Use<AddressVector>> addresses_;
    std::optional<Use<EventQueue>> events_;
    Counter* receive_counter_ = nullptr;
    Counter* read_counter_ = nullptr;
    Counter* write_counter_ = nullptr;

    fi_ops_msg message_table_;
    fi_ops_tagged tagged_table_;
    fi_ops_rma rma_table_;
    fi_ops_atomic atomic_table_;

    /// Last, so that it goes first: it writes to the records and to the backlog's count.
    OwnedWorker worker_;
};

} // namespace weft::fi
