// A port, opened by one worker: its links, and the polling of the completion queue they share.
#pragma once

#include "base/pool.hpp"
#include "transport/verbs/link.hpp"

#include <unordered_map>

namespace weft::verbs {

/// Points `remote` at what a peer's key describes.
Status read_key(const Port& port, Bytes key, const RemoteRange& range, VerbsRemote& remote);

class VerbsIface final : public Iface {
public:
    static Result<std::unique_ptr<Iface>> open(const Port& port, Attendant& attendant,
                                               const Capabilities& capabilities);
    /// Waits, briefly, for the peers' adapters to acknowledge the last messages.
    ~VerbsIface() override;

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer, Parcel& offer) override;
    Estimate estimate(const PathQuery& query) override;

    [[nodiscard]] bool needs_progress() const override { return true; }
    unsigned progress() override;
    [[nodiscard]] bool gathers() const override { return true; }
    void push() override;
    [[nodiscard]] int descriptor() const override { return epoll_.get(); }
    Duration arm() override;

private:
    friend class VerbsEndpoint;

    VerbsIface(const Port& port, Attendant& attendant, const Capabilities& capabilities)
        : port_(port), attendant_(attendant), capabilities_(capabilities) {}

    /// For any thread: the endpoint of a link that was never activated has gone.
    void abandon(Link& link);
    void read_news();
    Link* find(std::uint32_t qp);
    void fetch();
    unsigned harvest();
    unsigned tend();

    const Port& port_;
    Attendant& attendant_;
    const Capabilities& capabilities_;
    CompletionChannel channel_;
    Alarm alarm_;
    Descriptor epoll_;

    /// Shared with the service thread. The queues are made for the first peer, since they are
    /// large, and most workers of a host use few of its ports.
    std::mutex mutex_;
    std::unique_ptr<Queues> made_queues_;
    Agenda agenda_;
    std::vector<std::unique_ptr<Link>> arrivals_;
    List<Link, Abandoned> abandoned_;

    Queues* queues_ = nullptr;
    std::unordered_map<const Link*, std::unique_ptr<Link>> links_;
    std::unordered_map<std::uint32_t, Link*> by_qp_;
    std::uint32_t last_qp_ = 0;
    Link* last_link_ = nullptr;

    /// Completions that have been fetched and not yet handled.
    std::array<ibv_wc, Queues::batch> fetched_{};
    unsigned fetched_count_ = 0;
    bool found_empty_ = true;
    Pool<VerbsRemote> borrowed_;
};

} // namespace weft::verbs
