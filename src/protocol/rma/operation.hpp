// One put, get, batch or atomic of the user's, from its acceptance to its completion entry.
//
//   gathered ──► waiting ──► checked ──► running ──► epilogue ──► reported
//   waiting: for its keys, for a fence to lift, for the user's stream; often for nothing
//   checked: all of it, before any of it starts
#pragma once

#include "protocol/operation_order.hpp"
#include "protocol/rma/convoy.hpp"
#include "protocol/rma/emulated_initiator.hpp"
#include "protocol/rma/epilogue.hpp"
#include "protocol/rma/lone_transfer.hpp"
#include "protocol/rma/put_stream.hpp"
#include "protocol/rma/remote_keys.hpp"
#include "protocol/rma/staged.hpp"
#include "protocol/rma/striped.hpp"

#include <vector>

namespace weft {

class RmaOperation;

/// What the operations of one worker run on.
struct RmaProtocols : Immovable {
    RmaProtocols(Engine& engine, Inbound& inbound);
    ~RmaProtocols();

    /// Counts a run of `bytes`, and adds it to `whole` as a part, unless it ends at once.
    void start(const Run& run, RemoteKey& key, Path& path, std::uint64_t bytes, Joint& whole);

    /// The convoy that a transfer is to join, or null if it starts by itself.
    Convoy* convoy_for(const Run& run, RemoteKey& key, Path& path, std::size_t length) {
        // The end of a chain of WEFT_MORE has to reach the transport, to start the others.
        if (!run.local.on_gpu() || length > Convoy::longest_segment || run.more || expects_more) {
            return nullptr;
        }
        return open_convoy != nullptr && open_convoy->takes(key, path, run.direction, run.local)
                   ? open_convoy
                   : begin_convoy(run, key, path);
    }
    Convoy* begin_convoy(const Run& run, RemoteKey& key, Path& path);

    EmulatedInitiator emulated;
    DirectTransfers direct{&emulated};
    StagedTransfers staged;
    StripedTransfers striped{direct};
    Pool<RmaOperation> operations;
    Pool<LoneTransfer> lone_transfers;
    Pool<PutStream> put_streams;
    PutStream* open_put_stream = nullptr;
    Pool<Convoy> convoys;
    Convoy* open_convoy = nullptr;
    /// How many of the user's operations they hold.
    std::size_t in_convoys = 0;
    std::size_t lone_on_gpu = 0;
    /// The last run that was started had `more`.
    bool expects_more = false;
    BusyAllocation busy_allocation;
};

class RmaOperation final : public Joint, public Ordered {
public:
    explicit RmaOperation(RmaProtocols& protocols) : protocols_(protocols) {}

    void open(Connection& connection, Direction direction, const weft_op_params& params);

    /// Adds a segment, and begins the look-up of its key if need be.
    Status gather(const weft_segment& segment, const weft_op_params& params);

    /// Makes it an atomic, in place of any segment.
    Status gather(const AtomicCall& call, const weft_op_params& params);

    /// Adds what the options ask for, and checks all of it unless a key has yet to be looked up.
    Status finish_gathering(const weft_op_params& params);

    /// For the caller, after an error or exception in any of the above.
    void recycle();

    /// The queue has a reservation. After an error it has none, nothing has happened, and the
    /// object has been recycled.
    Status post(const weft_op_params& params, CompletionQueue& cq);

private:
    /// Neighbouring segments with one key and one kind of local memory.
    struct Group {
        std::size_t end;
        RemoteKey* key;
        MemoryInfo local;
        Route* route;
    };

    /// Counts what the operation waits for.
    struct Waits final : Joint {
        explicit Waits(RmaOperation& its_operation) : operation(its_operation) {}
        void finished(Status status) override { operation.stop_waiting(std::move(status)); }
        RmaOperation& operation;
    };

    /// The wait for the user's stream, which the worker counts.
    struct Marker final : Completion {
        explicit Marker(RmaOperation& its_operation) : operation(its_operation) {}
        void complete(Status status) override;
        RmaOperation& operation;
    };

    Status keep_copy();
    Status check();
    Status check(Group& group, std::span<Segment> segments);
    void accept(const Report& report);
    void take_turn(Status /*earlier*/) override { waits_.complete({}); }
    void stop_waiting(Status status);
    void run();
    void finished(Status status) override;

    RmaProtocols& protocols_;
    Connection* connection_ = nullptr;
    Direction direction_ = Direction::put;
    weft_op op_ = WEFT_OP_PUT;
    bool more_ = false;
    bool checked_ = false;
    /// Of the region that the user has named for the local buffers.
    Registrations* registrations_ = nullptr;
    Report report_;
    std::uint64_t length_ = 0;
    std::vector<Segment> segments_;
    std::vector<Group> groups_;
    Identified last_buffer_;
    std::vector<std::byte> injected_;
    Waits waits_{*this};
    Marker marker_{*this};
    Epilogue epilogue_;
};

/// For a GPU's sake, pins a long pageable buffer that lies in a region.
inline void pin_for_gpu(Connection& connection, const RemoteRegion& region, const Segment& segment,
                        MemoryInfo& local) {
    if (region.memory.on_gpu() && segment.length >= Pin::least_worthwhile &&
        connection.info.neighbour &&
        (local.kind == WEFT_MEMORY_HOST || local.kind == WEFT_MEMORY_SHARED)) [[unlikely]] {
        // Another process's ordinal means nothing here.
        connection.engine.pin_if_registered(
            segment.local, segment.length, connection.info.same_process ? region.memory.device : -1,
            local);
    }
}

} // namespace weft
