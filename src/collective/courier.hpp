// The collectives' way to the worker's tagged messages. Every outcome comes later, from `deliver`.
#pragma once

#include "collective/wire.hpp"
#include "core/worker.hpp"

namespace weft::collective {

struct Bytespan {
    std::byte* address = nullptr;
    std::uint64_t length = 0;
    MemoryInfo memory;
    /// One that holds it, if there is any.
    Region* region = nullptr;

    [[nodiscard]] Bytespan part(std::uint64_t offset, std::uint64_t size) const {
        return {address + offset, size, memory, region};
    }
};

template <typename Plain>
Bytespan span_of(Plain& plain) {
    return {reinterpret_cast<std::byte*>(&plain), sizeof plain, {}, nullptr};
}

class Addressee {
public:
    virtual void ended(const weft_completion& entry) = 0;

protected:
    ~Addressee() = default;
};

/// An addressee that is a part of the object which it calls.
template <typename Owner, void (Owner::*Member)(const weft_completion&)>
class Pigeonhole final : public Addressee {
public:
    explicit Pigeonhole(Owner& owner) : owner_(owner) {}
    void ended(const weft_completion& entry) override { (owner_.*Member)(entry); }

private:
    Owner& owner_;
};

class Courier : Immovable {
public:
    /// The worker does not know of the queue, so its entries end no wait of the user's.
    explicit Courier(Worker& worker) : worker_(worker), cq_(worker, SIZE_MAX) {}

    /// Without an addressee the bytes are copied, and the outcome goes to `insist`.
    void send(Peer& peer, std::uint8_t space, std::uint64_t tag, const Bytespan& bytes,
              std::uint64_t immediate, Addressee* addressee);
    void receive(weft_peer_id peer, std::uint8_t space, std::uint64_t tag, std::uint64_t mask,
                 const Bytespan& bytes, Addressee& addressee);

    /// Ends such receives in the work space with WEFT_ERR_CANCELED, unless they have been matched.
    void cancel(weft_peer_id peer, std::uint64_t tag, std::uint64_t mask);
    /// Drops what has come for a group and has not been received.
    void discard(std::uint64_t key);

    /// The outcome is a WEFT_OP_CONNECT entry.
    void visit(const PlaceName& place, const Secret& secret, Addressee& addressee);

    /// Takes the outcome of a send whose failure no other message would tell. A failure ends the
    /// connection, since the peer would wait for ever.
    void insist(const weft_completion& sent);

    /// Returns how many outcomes there were.
    unsigned deliver();

private:
    void address(const Bytespan& bytes, Addressee* addressee);
    void refuse(Addressee* addressee, weft_op op, weft_peer_id peer, Status why);

    Worker& worker_;
    CompletionQueue cq_;
    /// Kept between calls, since clearing it takes as long as a short send.
    weft_op_params params_{};
};

} // namespace weft::collective
