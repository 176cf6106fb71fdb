// A worker's channels, and the thread that drives the pumps of those that have one.
//
// While triggers come, the thread also polls the worker, and the progress thread stands back. A GPU
// cannot wake a thread, so an idle proxy naps and looks at the FIFOs, without the worker's lock.
#pragma once

#include "proxy/channel.hpp"

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

namespace weft::proxy {

/// Its calls are made outside the worker's turn, but for `abandon`.
class Proxy final : public WorkerAttachment {
public:
    static Result<Channel*> create_channel(PeerHandle& endpoint, const weft_channel_params& params);
    static Status destroy_channel(Channel& channel);

    explicit Proxy(Worker& worker);
    void close() override;
    void abandon(const Status& why) override;

private:
    void adopt(std::unique_ptr<Channel> channel);
    void remove(Channel& channel);
    void keep_gpu_free();

    void run(const std::string& bus_id);
    unsigned take_turn();
    unsigned poll();
    void nap();

    Worker& worker_;
    Store store_;
    /// The worker does not know of it, so its entries end no wait of the user's.
    CompletionQueue cq_;
    std::list<std::unique_ptr<Channel>> channels_;

    /// Whoever changes `pumped_` has this as well as the worker's turn.
    std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<Channel*> pumped_;
    std::atomic<bool> stopping_{false};
    std::thread thread_;
};

} // namespace weft::proxy
