// A worker: one thread's ifaces, peers, queues and protocols, and the loop that drives them.
#pragma once

#include "core/breakdown.hpp"
#include "core/endpoint.hpp"
#include "core/sharing.hpp"
#include "core/sleeper.hpp"
#include "protocol/rma/rma.hpp"

#include <list>

namespace weft {

class Context;
class Messages;

/// What a higher layer keeps for a worker. It is destroyed once nothing is pending any more.
class WorkerAttachment : Immovable {
public:
    virtual ~WorkerAttachment() = default;
    /// The worker is going: start nothing more, and give up its endpoints. Outside its turn.
    virtual void close() = 0;
    /// The worker has broken down: end the waits that are not its own. In its turn.
    virtual void abandon(const Status& /*why*/) {}
};

/// One that has work to do in each poll.
class PolledAttachment : public WorkerAttachment {
public:
    /// Returns how much was done. It leaves nothing that would keep the worker from sleeping.
    virtual unsigned progress() = 0;
};

class Worker : public weft_worker {
public:
    static Result<std::unique_ptr<Worker>> create(Context& context, const Commons& commons,
                                                  std::uint32_t index,
                                                  const weft_worker_params& params);
    ~Worker();

    /// Leaves its peers and ends its work; nothing but destruction may follow. Outside its turn. If
    /// it throws, for lack of memory, it may be called again.
    void close();

    [[nodiscard]] Context& context() const { return context_; }
    [[nodiscard]] Engine& engine() { return engine_; }
    [[nodiscard]] Rma& rma() { return rma_; }
    [[nodiscard]] Messages& messages() { return *messages_; }
    [[nodiscard]] Connections& connections() { return connections_; }
    [[nodiscard]] PeerTable& peers() { return connections_.peers(); }
    [[nodiscard]] CompletionQueue& own_cq() { return cqs_.front(); }
    [[nodiscard]] PackedAddress address() const;
    /// Null unless it is thread-safe. Then all else that changes is used only in a `Sharing::Turn`.
    [[nodiscard]] Sharing* sharing() const { return sharing_.get(); }
    /// It is neither thread-safe nor broken down, so a call may go straight in.
    [[nodiscard]] bool is_plain() const { return is_plain_; }
    [[nodiscard]] const std::shared_ptr<Mailbox>& mailbox() const { return mailbox_; }

    CompletionQueue& create_cq(std::size_t capacity) { return cqs_.emplace_back(*this, capacity); }
    Status destroy_cq(CompletionQueue& cq);

    PeerHandle& create_endpoint(Peer& peer, CompletionQueue& cq);
    void destroy_endpoint(PeerHandle& endpoint);

    /// Reports the end of it to `report.cq`.
    void deregister(Region& region, const Report& report);

    /// Returns how much was done.
    unsigned progress() {
        try {
            return poll();
        } catch (...) {
            break_down();
        }
    }

    /// Runs `body()`, which an exception would leave half done.
    template <typename Body>
    auto or_break_down(const Body& body) {
        try {
            return body();
        } catch (...) {
            break_down();
        }
    }

    /// For a catch block, in the worker's turn. It throws a `Breakdown`.
    [[noreturn]] void break_down();
    /// Both in its turn. The second throws if it has broken down.
    [[nodiscard]] bool is_sound() const { return breakdown_ == Breakdown::Cause::none; }
    void check_sound() const;

    /// Both count from the worker's start.
    [[nodiscard]] std::uint64_t work_done() const { return work_done_; }
    [[nodiscard]] std::uint64_t polls() const { return polls_; }
    [[nodiscard]] bool has_entries() const;

    /// Why it must not be destroyed just now, or success. It takes its own turn.
    Status check_unused();

    /// Makes progress until `cq` has an entry or, without one, until there has been work or any
    /// queue has an entry. Returns whether that is why it stopped.
    bool wait(const CompletionQueue* cq, int timeout_ms);

    [[nodiscard]] int fd() const { return sharing_ != nullptr ? sharing_->fd() : sleeper_.fd(); }
    Status arm();
    /// Has the sleeper become readable when there is work. False if there may be some already.
    bool arm_sources();
    /// For any thread.
    void wake();

    std::unique_ptr<WorkerAttachment> proxy;
    std::unique_ptr<PolledAttachment> collectives;

private:
    Worker(Context& context, const Commons& commons, std::uint32_t index,
           const weft_worker_params& params, Wakeup wakeup, Sleeper sleeper);
    Status open(std::uint32_t flags);
    void note_breakdown() noexcept;
    void detach();
    void settle();

    [[gnu::always_inline]] unsigned poll() {
        unsigned work = 0;
        for (Iface* iface : polled_) {
            work += iface->is_dormant ? 0 : iface->progress();
        }
        if (engine_.copier != nullptr) {
            work += engine_.copier->progress();
        }
        if (mailbox_->has_mail()) [[unlikely]] {
            work += read_mail();
        }
        if (!engine_.attention.empty()) {
            work += connections_.attend();
        }
        if (!engine_.chores.is_idle()) [[unlikely]] {
            work += engine_.chores.advance();
        }
        if (collectives != nullptr) {
            work += collectives->progress();
        }
        for (Iface* iface : gathering_) {
            if (!iface->is_dormant) {
                iface->push();
            }
        }
        work_done_ += work;
        ++polls_;
        return work;
    }

    unsigned read_mail();
    Duration prepare_to_sleep();

    Context& context_;
    std::unique_ptr<Sharing> sharing_;
    bool is_plain_ = true;
    Breakdown::Cause breakdown_ = Breakdown::Cause::none;
    std::uint64_t work_done_ = 0;
    std::uint64_t polls_ = 0;
    std::shared_ptr<Mailbox> mailbox_;
    Sleeper sleeper_;
    std::atomic<bool> woken_{false};
    Duration spin_time_;
    bool attached_ = false;
    bool closed_ = false;
    std::vector<Iface*> polled_;
    std::vector<Iface*> gathering_;
    /// The first is the worker's own.
    std::list<CompletionQueue> cqs_;
    Engine engine_;
    Inbound inbound_;
    Connections connections_;
    Rma rma_;
    std::unique_ptr<Messages> messages_;
    List<PeerHandle, PeerHandle> endpoints_; ///< It owns them.
};

} // namespace weft
