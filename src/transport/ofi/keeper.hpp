// The thread that makes progress for workers that do not.
//
// Most providers move nothing, not even a connection request, unless somebody reads their queue.
// But a path must be proved, an accepted message must leave, a closing peer must be answered and a
// gate must drain, whatever the worker is doing. The keeper looks in on each iface, and reads its
// queue if the worker has not. It runs no callback.
#pragma once

#include <weft/transport/status.hpp>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace weft::ofi {

class OfiDomain;
class OfiIface;

class Keeper : Immovable {
public:
    Keeper() = default;
    ~Keeper();

    /// Starts the thread if need be, and has it look soon. No call here may hold an iface's lock.
    Status watch(OfiIface& iface);
    void forget(OfiIface& iface);
    /// Reads every queue now, on the caller's thread.
    void visit_all();
    /// Fails the paths of all that domain's ifaces.
    void lose_link(const OfiDomain& domain, const Status& why);

private:
    void run();

    std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<OfiIface*> ifaces_;
    Duration pause_{};
    bool stopping_ = false;
    std::thread thread_;
};

} // namespace weft::ofi
