// The host's side of a channel: its memory, its hold on the peer's regions, and its end.
//
//   made ──► open ──► ending ──► ended ──► closed
//   ending: a key has been withdrawn, the peer lost or an operation has failed; nothing more starts
//   ended:  no operation is on its way, and the callers have been told why
//   closed: it has let go of the endpoint and the regions
#pragma once

#include "core/worker.hpp"
#include "proxy/pump.hpp"
#include "proxy/selection.hpp"
#include "proxy/store.hpp"

#include <optional>

namespace weft::proxy {

/// Its calls are made in the worker's turn, unless they say otherwise.
class Channel final : public weft_channel, KeyWatcher {
public:
    /// The regions in `params` are this context's. Outside the turn, as is `ready_own_side`.
    Channel(Worker& worker, const weft_channel_params& params);
    ~Channel();

    /// Finds the GPU, loads the kernels and pins what they must reach.
    Status ready_own_side();

    /// Returns again until the peer has answered. The proxy's operations go to `cq`.
    Status open(Peer& peer, Store& store, CompletionQueue& cq);

    void close();
    /// Tells the callers at once, whatever is on its way.
    void abandon(Status why);

    /// For a channel with a pump. Returns how much it did.
    unsigned advance();

    // The rest is for any thread, at any time after `open`.

    [[nodiscard]] Worker& worker() const { return worker_; }
    /// Negative for the host's threads.
    [[nodiscard]] int device() const { return callers_.device; }
    [[nodiscard]] const weft_device_channel& handle() const { return handle_; }
    [[nodiscard]] const Choice& choice() const { return choice_; }
    /// Null if it needs no proxy.
    [[nodiscard]] const Pump* pump() const { return pump_ ? &*pump_ : nullptr; }

    Status status() const;
    [[nodiscard]] std::uint64_t counter() const;
    void request_stop(bool stop) const;

    /// Checks the operation, of which it fills in the channel's parts, and queues it.
    Status enqueue(StreamOperation operation, void* stream) const;

private:
    /// One of the peer's two regions.
    struct Far {
        void leave();

        std::shared_ptr<RemoteRegion> region;
        /// The callers reach it themselves, so the channel stays inside its gate for them.
        bool is_inside = false;
    };

    void* reach_own(Region* region, bool may_pin) const;
    Status choose_paths(Connection& connection, const std::shared_ptr<RemoteRegion>& data,
                        const std::shared_ptr<RemoteRegion>& signals);
    static Result<Choice> hold(Connection& connection, const std::shared_ptr<RemoteRegion>& region,
                               const Question& question, Far& far);
    Status make_memory(Connection& connection, Store& store, CompletionQueue& cq);

    void withdrawn(weft_key key) override;
    void lost(const Status& why) override { end(why); }
    /// Only the first reason counts.
    void end(Status why);
    void tell_callers();
    [[nodiscard]] bool shut_out_callers() const;

    [[nodiscard]] wire::Shared& shared() const {
        return *static_cast<wire::Shared*>(handle_.shared);
    }

    Worker& worker_;
    const weft_channel_params params_;
    Region* local_;
    Region* signals_;
    MemoryInfo callers_;
    weft_device_channel handle_{};
    Choice choice_;
    bool crosses_bus_ = false;

    /// Of its own, which keeps the keys looked up.
    PeerHandle* endpoint_ = nullptr;
    Far data_;
    Far far_signals_;
    Store::Taken near_memory_;
    Store::Taken shared_memory_;
    std::optional<Pump> pump_;
    /// It never changes once the callers have been told.
    Status failure_;
    /// Made ahead, since the destructor must not need memory.
    Status closing_ = Status::error(WEFT_ERR_CANCELED, "the channel is closing");
};

} // namespace weft::proxy
