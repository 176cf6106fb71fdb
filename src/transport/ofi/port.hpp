// One libfabric endpoint with its completion queue and address vector, and the buffers it uses.
//
// No provider need keep its queue from overrunning, and EFA does not. So the queue has a place for
// every receive that is posted and every request that may be in flight, and `Port` never has more.
#pragma once

#include "base/list.hpp"
#include "transport/ofi/domain.hpp"

#include <map>

namespace weft::ofi {

class Path;

/// What the provider gets as an operation's context.
struct Request {
    enum class Role : std::uint8_t { receive, numbered, control, access };

    /// The provider's own while the operation is pending.
    fi_context2 scratch{};
    Role role = Role::receive;
    Path* path = nullptr;
};

/// Registered room for one frame, or for a short access.
struct Buffer : Request, ListNode<> {
    [[nodiscard]] wire::Frame& frame() const { return *reinterpret_cast<wire::Frame*>(data); }

    std::byte* data = nullptr;
    void* descriptor = nullptr;
    std::size_t length = 0;
};

/// Grows on need: frames that wait for an earlier one must never leave that one without a receive.
/// The windows bound it.
class Buffers : Immovable {
public:
    explicit Buffers(OfiDomain& domain) : domain_(domain) {}

    /// Null if it cannot grow, for the reason in `shortage`.
    Buffer* take() {
        if (free_.empty()) [[unlikely]] {
            shortage = grow();
        }
        return free_.pop_front();
    }
    void give_back(Buffer& buffer) {
        buffer.unlink();
        free_.push_front(buffer);
    }

    Status shortage;

private:
    struct Unmap {
        void operator()(std::byte* memory) const;
        std::size_t length;
    };
    struct Slab {
        std::unique_ptr<std::byte, Unmap> memory;
        std::unique_ptr<Region> region;
        std::array<Buffer, 32> buffers;
    };

    Status grow();

    OfiDomain& domain_;
    List<Buffer> free_;
    std::vector<std::unique_ptr<Slab>> slabs_;
};

/// One entry of the queue.
struct Event {
    /// Null for a peer's write that took no receive, or an error of no operation.
    Request* request = nullptr;
    std::size_t length = 0;
    std::optional<wire::Mark> mark;
    /// Positive, or 0 for success.
    int error = 0;
};

/// A put or get, as the provider needs it.
struct Rma {
    Direction direction;
    iovec local;
    void* descriptor;
    fi_rma_iov remote;
    std::optional<wire::Mark> mark;
};

class Port : Immovable {
public:
    static constexpr std::size_t burst = 16;

    Port(OfiDomain& domain, Buffers& buffers) : domain_(domain), buffers_(buffers) {}
    /// Ends all its operations, without events. Their buffers go back to the pool.
    ~Port();
    Status open();

    [[nodiscard]] const wire::Address& address() const { return address_; }
    /// Counted, since providers disagree on what it means to insert an address twice.
    Result<fi_addr_t> insert(const wire::Address& address);
    void remove(const wire::Address& address);

    [[nodiscard]] bool has_room() const { return in_flight_ < most_in_flight_; }
    /// These return 0, -FI_EAGAIN or another of libfabric's errors.
    ssize_t send(fi_addr_t to, Buffer& buffer);
    ssize_t access(fi_addr_t to, Rma rma, Request& request);

    /// The events are valid until the next call. The buffers in them are the caller's.
    std::span<const Event> read();
    /// The provider's words for the last error that was read.
    [[nodiscard]] const std::string& error_text() const { return error_text_; }
    /// Posts receives in place of those that have been taken.
    ssize_t replenish();

    /// -1 if the provider has none.
    [[nodiscard]] int descriptor() const { return wait_descriptor_; }
    /// Returns 0 if `descriptor` will tell of the next event, or -FI_EAGAIN if one waits.
    int arm();

private:
    struct Known {
        fi_addr_t handle;
        unsigned users;
    };

    void drain();
    Status open_queue();
    int bind_events();
    Event settle(void* context, std::uint64_t flags, std::uint64_t data);
    std::span<const Event> read_error();

    OfiDomain& domain_;
    Buffers& buffers_;
    Fid<fid_cq> cq_;
    Fid<fid_eq> eq_;
    Fid<fid_av> av_;
    Fid<fid_ep> ep_;
    int wait_descriptor_ = -1;
    wire::Address address_;
    std::map<wire::Address, Known> known_;

    List<Buffer> lent_;
    std::size_t receives_ = 0;
    std::size_t wanted_receives_ = 0;
    std::size_t in_flight_ = 0;
    std::size_t most_in_flight_ = 0;
    std::array<Event, burst> events_;
    std::string error_text_;
};

} // namespace weft::ofi
