// Domains, ifaces and endpoints: the part of a transport that moves bytes.
//
// Two workers meet in three steps, the same on both sides, whoever began:
//   1. `Iface::accept_peer` makes this side's endpoint and writes an offer.   (service thread)
//   2. `Endpoint::connect` reads the other side's offer and proves the path.  (service thread)
//      `Endpoint::take_stream` follows, for a transport that needs one.
//   3. `Endpoint::activate` hands the endpoint to the worker.                 (worker)
// An endpoint that was never activated may be destroyed on the service thread.
#pragma once

#include <weft/transport/cost.hpp>
#include <weft/transport/gate.hpp>
#include <weft/transport/memory.hpp>
#include <weft/transport/parcel.hpp>
#include <weft/transport/status.hpp>

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace weft {

/// A set of the things that a transport does natively.
using Operations = std::uint32_t;
inline constexpr Operations can_put = 1U << 0;
inline constexpr Operations can_get = 1U << 1;
/// Short messages, reliable and in order.
inline constexpr Operations can_message = 1U << 2;
/// `RemoteMemory::mapped` points to the peer's host memory.
inline constexpr Operations can_map = 1U << 3;
/// `Endpoint::lend` and `Endpoint::borrow`.
inline constexpr Operations can_lend = 1U << 4;
/// `Endpoint::send_bulk`.
inline constexpr Operations can_bulk = 1U << 5;
/// `Endpoint::atomic`.
inline constexpr Operations can_atomic = 1U << 6;
/// `Transfer::immediate`.
inline constexpr Operations can_notify = 1U << 7;

inline constexpr std::size_t max_message_header = 56;

struct Capabilities {
    Operations operations = 0;
    /// For put and get. Messages carry host memory.
    MemoryKinds local_kinds = 0;
    MemoryKinds remote_kinds = 0;
    /// Limits of one put or get call.
    std::size_t max_segment_length = std::numeric_limits<std::size_t>::max();
    std::size_t max_segments = std::numeric_limits<std::size_t>::max();
    /// Put and get end only while the target's worker polls.
    bool target_polls = false;
    /// Its endpoints talk over a `Stream`, which wire-up makes only for a peer that no other
    /// transport's messages reach.
    bool needs_stream = false;
    /// A network adapter. Its local buffers move faster if they are registered, large transfers are
    /// striped over the adapters of one transport, and it reaches a GPU within WEFT_GDR_LEVEL only.
    bool is_adapter = false;
    /// Of an adapter on the PCI bus.
    std::string bus_id;
    /// With `can_atomic`: its atomics are atomic with the processor's and with other adapters'.
    bool atomics_are_global = false;
    /// Of one message; at least 1 KiB.
    std::size_t max_payload = 0;
    /// Typical costs. `Iface::estimate` may know better for a given pair of buffers.
    Cost transfer_cost;
    Cost message_cost;
};

/// Memory of this process that peers are to reach.
struct MemoryRange {
    std::byte* address = nullptr;
    std::size_t length = 0;
    MemoryInfo memory;
    bool writable = true;
    /// For shared memory: the file behind it, and where in that file `address` lies.
    int file = -1;
    std::uint64_t file_offset = 0;
    /// False for a range that only this process's transfers use, as their local buffer.
    bool readable = true;
};

/// What is known of a peer that has proved its identity.
struct PeerInfo {
    /// Random, and different for every context there has ever been.
    std::array<std::uint8_t, 16> context{};
    /// It answered on a Unix socket, so parcels can carry descriptors.
    bool neighbour = false;
    bool same_process = false;
    bool same_worker = false;
    /// As the kernel numbers it for this process; 0 if it has no number here. It proves nothing.
    pid_t process = 0;
};

/// A range that a domain has opened to peers. It is destroyed when no peer can reach it any more.
class Registration : Immovable {
public:
    virtual ~Registration() = default;
    /// Writes what one peer needs for `Domain::import_memory`.
    virtual Status export_to(const PeerInfo& peer, Parcel& parcel) = 0;
    /// Peers should drop their imports before the memory is freed, so Weft waits briefly for that.
    [[nodiscard]] virtual bool importers_close_first() const { return false; }
};

/// A peer's range, as one worker reaches it. The worker uses it only inside the range's gate. It is
/// destroyed on any thread, once that gate is closed and drained: so work that waits for its turn
/// must keep the gate and plain addresses, never this object.
class RemoteMemory : Immovable {
public:
    virtual ~RemoteMemory() = default;
    /// After `Endpoint::prepare` for a GPU's memory: the range's first byte as that GPU's kernels
    /// see it, or null if they do not.
    [[nodiscard]] virtual std::byte* seen_from(MemoryInfo /*local*/) const { return nullptr; }
    /// The GPU of this host that holds the range; null if there is none, or it is not known.
    [[nodiscard]] virtual const GpuUuid* gpu() const { return nullptr; }
    /// With `can_map`: the range's first byte.
    std::byte* mapped = nullptr;
};

/// What the owner says of a range.
struct RemoteRange {
    std::uint64_t length = 0;
    MemoryInfo memory;
    bool writable = true;
};

/// A put or get. Ranges and rights have been checked, and the caller is inside the gate.
struct Transfer {
    std::span<const Segment> segments; ///< None is empty. Valid until completion.
    MemoryInfo local;
    RemoteMemory* remote = nullptr;
    /// Valid until completion. An access that outlasts the call needs `Gate::launch`, and one that
    /// begins after it must enter again.
    Gate* gate = nullptr;
    /// More transfers follow at once, so this one may wait for the next call or `progress`.
    bool more = false;
    /// For an adapter: this domain's registration around all the local buffers, which it can read
    /// and write. Without one, it copies short ones and registers the others for this transfer.
    Registration* registration = nullptr;
    /// With `can_notify`, for a put of one segment: the peer's sink hears it once the data is
    /// there.
    std::optional<std::uint32_t> immediate{};
};

/// Describes a buffer to the peer for one operation, within a message.
struct Loan {
    std::uint32_t length = 0;
    std::array<std::byte, 156> bytes;
    /// Given to `lend`, if this domain has a registration around the buffer that peers may use.
    Registration* registration = nullptr;
    /// Set by `lend` to what it has registered, which is destroyed when the loan ends.
    std::unique_ptr<Registration> hold;

    [[nodiscard]] Bytes view() const { return {bytes.data(), length}; }
};

/// The fastest way to make many puts from host memory into one region: their bytes are copied at
/// once, and no gate is entered. So the target has to refuse a key that has been withdrawn.
struct ShortPuts {
    /// The transport's part. `post` starts the next put: true if that is pending; false if nothing
    /// has happened, and `Endpoint::transfer` may say why.
    bool (*post)(const ShortPuts&) noexcept = nullptr;
    std::size_t longest = 0;
    void* self = nullptr;
    std::uint64_t address = 0;
    std::uint64_t key = 0;

    /// It is told of the end of each.
    Completion* completion = nullptr;
    const Gate* gate = nullptr;
    Segment next{};
};

/// How long a message may wait for others with which to share a write.
enum class Urgency : std::uint8_t {
    /// It must leave even if the worker is never called again.
    now,
    /// At once on an idle path. Behind others it may wait for the next `progress` or `push`.
    soon,
    /// It may wait for the next message that is more urgent, or for `progress` or `push`.
    later,
};

struct Message {
    std::uint8_t type = 0;
    Urgency urgency = Urgency::soon;
    /// At most `max_message_header` bytes.
    Bytes header;
    Bytes payload;
};

/// The payload of a bulk message, which its receiver reads straight into place as it arrives.
class Payload {
public:
    /// Moves up to `most` of the bytes that have arrived, and `position` with them. Returns how
    /// many. With a null `to` they are dropped.
    virtual std::size_t read(std::byte* to, std::size_t most) = 0;

    [[nodiscard]] std::size_t left() const { return length - position; }

    std::size_t length = 0;
    std::size_t position = 0;

protected:
    ~Payload() = default;
};

/// Takes the messages of one endpoint.
class MessageSink {
public:
    /// The bytes are valid during the call, and the peer may still be able to change them. False
    /// means "not now": the same message comes again on a later `progress`. It may send.
    virtual bool receive(std::uint8_t type, Bytes header, Bytes payload) = 0;
    /// Called again and again, with the same header, until the payload has been read to its end.
    /// It reads what it can; false means that it has stopped for want of room. It may send.
    virtual bool receive_bulk(std::uint8_t type, Bytes header, Payload& payload) = 0;
    /// A put with `Transfer::immediate` has landed. It is in no order with messages.
    virtual void notified(std::uint32_t /*immediate*/, std::uint64_t /*length*/) {}
    /// The path has broken, or the peer sent nonsense. Nothing more comes.
    virtual void broken(Status why) = 0;

protected:
    ~MessageSink() = default;
};

/// A non-blocking TCP connection to the peer's endpoint, on which both have proved who they are.
/// Once the peer has gone, writing to it fails, and what the peer had sent can still be read.
/// Destroying it never waits, and what has been written still arrives.
class Stream : Immovable {
public:
    virtual ~Stream() = default;
    [[nodiscard]] virtual int descriptor() const = 0;
    /// Bytes that did not fit in the socket, to be written in the background after destruction.
    virtual void leave_behind(Bytes unsent) = 0;
};

/// Leads from an iface to one peer's. Calls return success (done), pending, again or an error.
/// It is destroyed with nothing pending, unless the whole worker is going.
class Endpoint : Immovable {
public:
    virtual ~Endpoint() = default;

    /// WEFT_ERR_UNSUPPORTED means that this transport is not for such a peer. Any other error is an
    /// obstruction, of which the user may be warned.
    virtual Status connect(Parcel& offer) = 0;

    virtual void take_stream(std::unique_ptr<Stream> /*stream*/) {}

    virtual void activate(MessageSink& /*sink*/) {}

    /// The iface's operations that do not work with this peer.
    [[nodiscard]] virtual Operations lacks() const { return 0; }

    /// Called, inside the gate, before the first transfer between this kind of local buffer and the
    /// range. An error rules out this path for that pair, and the selector takes the next.
    virtual Status prepare(RemoteMemory& /*remote*/, MemoryInfo /*local*/) { return {}; }

    /// A put is complete when its data is visible at the target.
    virtual Status transfer(Direction /*direction*/, const Transfer& /*transfer*/,
                            Completion& /*completion*/) {
        return unsupported();
    }

    /// From inside the gate. Fills in the transport's part, if it has short puts for this memory.
    virtual void describe_short_puts(const RemoteMemory& /*remote*/, ShortPuts& /*puts*/) {}

    /// A 64-bit add or compare-swap on an aligned word of host memory, from inside the gate.
    /// `old_value` is plain host memory, and is filled before completion.
    virtual Status atomic(RemoteMemory& /*remote*/, std::uint64_t /*offset*/,
                          const Atomic& /*atomic*/, std::uint64_t& /*old_value*/,
                          Completion& /*completion*/) {
        return unsupported();
    }

    /// Copies a message out; never pending. After again, the iface wakes its worker once there is
    /// room.
    virtual Status send(const Message& /*message*/) { return unsupported(); }

    /// Sends a payload of any length but zero without copying it, in order with other messages. The
    /// header is copied. With a gate, which the caller is inside, the payload is read later only
    /// through it; if it has closed by then, zeroes go instead and the send fails with its refusal.
    virtual Status send_bulk(const Message& /*message*/, Gate* /*gate*/,
                             Completion& /*completion*/) {
        return unsupported();
    }

    /// Describes an unregistered buffer, without allocating once warm. An error means that this
    /// buffer cannot be lent.
    virtual Status lend(const MemoryRange& /*range*/, Loan& /*loan*/) { return unsupported(); }

    /// Opens the peer's loan, ready for transfers with `local`, until `give_back`.
    virtual Result<RemoteMemory*> borrow(Bytes /*loan*/, const RemoteRange& /*range*/,
                                         MemoryInfo /*local*/) {
        return unsupported();
    }
    virtual void give_back(RemoteMemory& /*borrowed*/) {}

    /// The peer has gone: delivers the messages that it sent before. False if the sink refused one,
    /// or more may yet come; then it is called again.
    virtual bool drain() { return true; }

    /// On the service thread, for an endpoint that was never activated and whose peer has gone:
    /// whether it is certain that no message waits in it, so that it may be dropped unseen.
    [[nodiscard]] virtual bool has_heard_nothing() { return false; }

    /// Ends all pending work soon, with this status unless it has succeeded.
    virtual void abort(const Status& /*why*/) {}

private:
    static Status unsupported() {
        return Status::error(WEFT_ERR_UNSUPPORTED, "the transport does not have this operation");
    }
};

/// A question for `Iface::estimate`. The kinds are among those in the capabilities.
struct PathQuery {
    Direction direction = Direction::put;
    MemoryInfo local;
    MemoryInfo remote;
    /// The very range, if the question is about one and it could be imported.
    const RemoteMemory* imported = nullptr;
};

/// A device, opened by one worker. Only `accept_peer` is called from another thread.
class Iface : Immovable {
public:
    virtual ~Iface() = default;

    /// Errors mean what they mean for `Endpoint::connect`.
    virtual Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer, Parcel& offer) = 0;

    /// The cost of a put or get, or why it cannot be done.
    virtual Estimate estimate(const PathQuery& query) = 0;

    /// Whether `progress`, `descriptor` and `arm` do anything.
    [[nodiscard]] virtual bool needs_progress() const { return false; }

    /// Returns how many things it did. When idle, its cost must not grow with the peers.
    virtual unsigned progress() { return 0; }

    /// Whether messages wait for `push`, which the worker then calls at the end of each poll.
    [[nodiscard]] virtual bool gathers() const { return false; }
    virtual void push() {}

    /// Becomes readable after `arm`, when there is work; or -1.
    [[nodiscard]] virtual int descriptor() const { return -1; }

    /// The worker is about to sleep. Returns for how long it may; zero if there is work.
    virtual Duration arm() { return forever; }

    /// While it is set, the worker spares itself `progress` and `push`. For the worker's thread.
    bool is_dormant = false;
};

/// A device, opened by one context. Thread-safe; it outlives all that it has made.
class Domain : Immovable {
public:
    virtual ~Domain() = default;

    [[nodiscard]] virtual const Capabilities& capabilities() const = 0;

    /// `copier` is the worker's, which outlives the iface; null if there is no GPU driver.
    virtual Result<std::unique_ptr<Iface>> open_iface(Copier* copier) = 0;

    /// Called when a peer first looks up a range of one of the `remote_kinds`, or an adapter first
    /// uses it as a local buffer. An error here, in `export_to` or in `import_memory` is an
    /// obstruction: its text should name the remedy. Once the result has been destroyed, no peer's
    /// access lands.
    virtual Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) = 0;

    /// On the service thread. What is slow, or depends on the local buffer, waits for `prepare`.
    virtual Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& peer, const RemoteRange& range, Parcel& parcel) = 0;

    /// Called about once a second on the service thread, to drop what has been idle.
    virtual void sweep() {}
};

} // namespace weft
