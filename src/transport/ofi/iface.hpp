// A device, opened by one worker: one port for all its peers, opened when the first comes.
//
// The worker, the service thread and the keeper all read the port's queue, under one lock that is
// almost never contended. Reading only sorts events into the paths; the worker alone runs
// callbacks.
#pragma once

#include "base/pool.hpp"
#include "transport/ofi/path.hpp"

namespace weft::ofi {

class OfiEndpoint;

class OfiIface final : public Iface {
public:
    explicit OfiIface(OfiDomain& its_domain) : domain(its_domain), buffers(its_domain) {}
    /// Waits, briefly, until its peers have what was sent to them.
    ~OfiIface() override;
    Status open();

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer, Parcel& offer) override;
    Estimate estimate(const PathQuery& query) override;
    [[nodiscard]] bool needs_progress() const override { return true; }
    unsigned progress() override;
    [[nodiscard]] int descriptor() const override { return epoll_.get(); }
    Duration arm() override;

    /// For the keeper. The second says whether it found anything to do.
    void visit();
    bool visit_if_neglected();
    /// For the keeper too: fails every path.
    void lose_link(const Status& why);

    // All that follows is for its paths and endpoints, and needs the lock.

    /// Reads the queue and tends the paths, and wakes the worker if that did anything.
    unsigned pump_for_worker();
    void watch(Path& path) {
        if (!List<Path, Watched>::is_linked(path)) {
            watched_.push_back(path);
        }
    }
    void tell_worker(Path& path) {
        if (!List<Path, Ready>::is_linked(path)) {
            ready_.push_back(path);
        }
    }
    /// Again, for a cause whose end no event tells.
    Status try_again_soon() {
        must_retry_ = true;
        return Status::again();
    }

    OfiDomain& domain;
    std::mutex mutex;
    Buffers buffers;
    Pool<Access> accesses;
    std::unique_ptr<Port> port;

private:
    Status open_port();
    void close_port(const Status& why) noexcept;
    /// With a new path.
    Result<std::unique_ptr<OfiEndpoint>> make_endpoint();
    [[nodiscard]] Path* path_at(std::uint32_t index) const {
        return index < paths_.size() ? paths_[index].get() : nullptr;
    }
    unsigned pump() noexcept;
    unsigned read_port();
    void dispatch(const Event& event);
    unsigned tend_paths();
    void free_stuck_accesses(Instant now);

    /// Holds the bell, and the port's descriptor.
    Descriptor epoll_;
    Descriptor bell_;
    std::atomic<bool> has_peers_{false};

    std::vector<std::unique_ptr<Path>> paths_;
    std::vector<std::uint32_t> free_indices_;
    List<Path, Watched> watched_;
    List<Path, Ready> ready_;

    /// Set by the worker's polls, and cleared by the keeper.
    std::atomic<bool> polled_{false};
    /// Another thread has read events, which may have made the room that the worker waits for.
    bool has_news_ = false;
    bool armed_ = false;
    bool rung_ = false;
    bool must_retry_ = false;
    bool lacks_receives_ = false;
    Duration nap_{};
};

} // namespace weft::ofi
