// One atomic on a peer's word, be it the user's own or a signal, from its key's look-up to its
// result. It is a step of an operation, which reports it.
//
//   open ──► checked ──► started ──► in line ──► applied here ────────────► result stored
//                                            └─► asked of the owner ──► replied ──┘
//   in line: only an ordered one, behind the ordered ones that were accepted before it
#pragma once

#include "base/slot_table.hpp"
#include "protocol/atomic/native.hpp"
#include "protocol/atomic/selection.hpp"

namespace weft {

struct AtomicCall {
    Atomic atomic;
    weft_key key = 0;
    std::uint64_t location = 0;
    /// Null unless it fetches.
    void* result = nullptr;
    bool ordered = false;
};

class RemoteAtomic;
struct InAtomicOrder;

/// One worker's atomics on one peer.
class PeerAtomics final : public ProtocolState {
public:
    static constexpr Slot slot = atomic_initiator;
    explicit PeerAtomics(Connection& /*connection*/) {}

    /// Whether an ordered atomic has nothing to wait for.
    [[nodiscard]] bool is_in_order() const { return line_.empty() && ordered_at_owner_ == 0; }

    void lost(const Status& why) override;

private:
    friend class AtomicReplies;
    friend class RemoteAtomic;

    void move_line();

    SlotTable<RemoteAtomic> asking_;
    std::uint32_t unanswered_ = 0;
    List<RemoteAtomic, InAtomicOrder> line_;
    /// The ordered ones that have been left to the owner, all for one device; see `move_line`.
    std::size_t ordered_at_owner_ = 0;
    int owners_device_ = -1;
    bool line_is_moving_ = false;
};

class RemoteAtomic final : public Task, public ListNode<InAtomicOrder> {
public:
    /// Begins the look-up of the key, if need be. After a success, `close` must follow.
    Status open(Connection& connection, const AtomicCall& call, MemoryInfo result_memory,
                bool more);
    void close();

    [[nodiscard]] bool is_open() const { return key_ != nullptr; }
    [[nodiscard]] RemoteKey& key() const { return *key_; }

    /// Once the key has its region.
    Status check();
    /// The operation has been accepted, which fixes its place among the ordered ones.
    void accept();
    /// Adds itself to `whole` as a part.
    void start(Joint& whole);

private:
    friend class AtomicReplies;
    friend class PeerAtomics;

    [[nodiscard]] bool asks_owner() const {
        return path_->protocol_id == static_cast<std::uint8_t>(AtomicProtocol::emulated);
    }

    [[nodiscard]] bool is_native() const {
        return path_->protocol_id == static_cast<std::uint8_t>(AtomicProtocol::native);
    }

    struct Native final : NativeAtomic {
        explicit Native(RemoteAtomic& its_owner) : owner(its_owner) {}
        void native_ended(Status status, std::uint64_t old_value) override {
            owner.finish(std::move(status), old_value);
        }
        RemoteAtomic& owner;
    };

    void launch();
    bool advance() override;
    void abandon(const Status& why) override { stop_asking(why, 0); }
    void stop_asking(Status status, std::uint64_t old_value);
    void finish(Status status, std::uint64_t old_value);

    Connection* connection_ = nullptr;
    PeerAtomics* peer_ = nullptr;
    RemoteKey* key_ = nullptr;
    AtomicCall call_;
    MemoryInfo result_memory_;
    Path* path_ = nullptr;
    /// Null until it has started.
    Joint* whole_ = nullptr;
    std::uint64_t id_ = 0;
    bool more_ = false;
    bool awaits_reply_ = false;
    bool holds_line_ = false;
    /// For a result on its way to a GPU.
    std::uint64_t old_value_ = 0;
    Segment result_;
    Native native_{*this};
};

/// Takes the owners' replies, for one worker.
class AtomicReplies : Immovable {
public:
    explicit AtomicReplies(Engine& engine);

private:
    bool reply_arrived(Connection& connection, Bytes header, Bytes payload);
};

} // namespace weft
