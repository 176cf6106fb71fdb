// Short puts or gets between GPU buffers that are posted behind a backlog. They would share a
// launch anyway, so they go to the transport as one batch, and each costs little more than its
// checks.
//
//   open ──► running ──► reported
//   open: until the next poll, or until it is full
#pragma once

#include "protocol/operation_order.hpp"
#include "protocol/rma/direct.hpp"
#include "protocol/rma/remote_keys.hpp"

namespace weft {

struct RmaProtocols;

class Convoy final : public Joint, Ordered, Task {
public:
    /// So many unfinished transfers between GPU buffers are a backlog.
    static constexpr std::size_t least_backlog = 64;
    /// A longer copy takes more time on the GPU than its posting does on the processor.
    static constexpr std::size_t longest_segment = std::size_t{128} << 10;

    explicit Convoy(RmaProtocols& protocols) : protocols_(protocols) {}

    /// No fence stands. `run` has no segments.
    void open(const Run& run, RemoteKey& key, Path& path);

    [[nodiscard]] bool takes(const RemoteKey& key, const Path& path, Direction direction,
                             MemoryInfo local) const {
        return key_ == &key && path_ == &path && run_.direction == direction && run_.local == local;
    }

    /// The report's queue has a reservation. The object may have been recycled on return.
    void add(const Segment& segment, const Report& report) {
        segments_.push_back(segment);
        reports_.push_back(report);
        bytes_ += segment.length;
        if (segments_.size() == capacity) [[unlikely]] {
            start();
        }
    }

private:
    /// As many as are worth a launch.
    static constexpr std::size_t capacity = 1024;

    void start();
    bool advance() override;
    void abandon(const Status& /*why*/) override { start(); }
    void take_turn(Status /*earlier*/) override {} // It is never held back.
    void finished(Status status) override;

    RmaProtocols& protocols_;
    Run run_;
    RemoteKey* key_ = nullptr;
    Path* path_ = nullptr;
    std::uint64_t bytes_ = 0;
    std::vector<Segment> segments_;
    std::vector<Report> reports_;
};

} // namespace weft
