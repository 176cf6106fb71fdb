// A put or get of one segment that has been checked and may start at once. It does the least that
// an RmaOperation can, in a third of the memory.
#pragma once

#include "protocol/operation_order.hpp"
#include "protocol/rma/direct.hpp"
#include "protocol/rma/remote_keys.hpp"

namespace weft {

struct RmaProtocols;

class LoneTransfer final : public Joint, public Ordered {
public:
    explicit LoneTransfer(RmaProtocols& protocols) : protocols_(protocols) {}

    /// No fence stands. The caller has reserved the entry, and filled in `segment`, `report` and
    /// all of `run` but its segments. The object may have been recycled on return.
    void start(Run& run, RemoteKey& key, Path& path);

    Segment segment;
    Report report;

private:
    void take_turn(Status /*earlier*/) override {} // It is never held back.
    void finished(Status status) override;

    RmaProtocols& protocols_;
    Connection* connection_ = nullptr;
    RemoteKey* key_ = nullptr;
    bool on_gpu_ = false;
};

/// The allocation in which the local buffer of an unfinished transfer lies. The program may not
/// free it yet, so the driver need not be asked again: that would take a third of a put's time.
struct BusyAllocation {
    [[nodiscard]] bool holds(const Segment& segment) const {
        return user != nullptr && segment.local != nullptr &&
               within(reinterpret_cast<std::uintptr_t>(segment.local) - identified.begin,
                      segment.length, identified.end - identified.begin);
    }

    const Joint* user = nullptr; ///< The transfer, or null once it has ended.
    Identified identified;
};

} // namespace weft
