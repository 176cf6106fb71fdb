// What the comms of both tables have alike: listeners, registered memory and requests.
#pragma once

#include "station.hpp"

#include <list>

namespace weft::nccl {

/// What NCCL carries from a listener to those that connect to it.
struct Handle {
    /// "WeftNCL", and the version of the plug-in's protocol.
    static constexpr std::uint64_t current = 0x57656674'4e434c'01;

    static Handle read(void* bytes);

    std::uint64_t format = current;
    std::uint64_t number = 0;
    Address address{};

    bool operator==(const Handle&) const = default;
};
static_assert(sizeof(Handle) == 80 && sizeof(Handle) <= handle_size);

struct ListenComm {
    std::shared_ptr<Station> station;
    std::uint64_t number;
};

struct Registered {
    [[nodiscard]] bool holds(const void* buffer, std::size_t size) const;

    Region region;
    const void* address;
    std::size_t length;
    bool is_on_gpu;
};

/// One of NCCL's buffers. `memory` is what `register_memory` gave for it, or null.
struct Buffer {
    void* address = nullptr;
    std::size_t size = 0;
    void* memory = nullptr;
};

class Comm;

struct Request : Outcome {
    Comm* comm = nullptr;
    /// From its posting until `test` has reported it.
    bool is_taken = false;
    std::array<const Registered*, 2> memories{};
    /// For a window in scattered parts: its bytes in a row, and where they go in the end.
    std::vector<std::byte> window;
    std::vector<Part> scatter_to;
};

class Comm {
public:
    Comm(std::shared_ptr<Station> station, std::size_t most_requests);
    virtual ~Comm() = default;
    Comm(const Comm&) = delete;
    Comm& operator=(const Comm&) = delete;

    Registered& add_memory(void* address, std::size_t length, bool is_on_gpu);
    void remove_memory(const void* memory);

    /// Makes what an adapter has written there visible to the kernel that is running.
    void flush(const Buffer& buffer);

    /// True once, when the request has succeeded.
    bool test(Request& request);

protected:
    /// `start(request, options)` posts the operation, and returns whether that was accepted. Null
    /// means "call again".
    template <typename Start>
    Request* post(const Buffer& longer, const Buffer& shorter, const Start& start) {
        const auto held = station_->lock();
        Request* request = prepare(longer, shorter);
        if (request == nullptr || !start(*request, options_for(*request, longer))) {
            station_->poll();
            return nullptr;
        }
        request->is_taken = request->is_pending = true;
        return request;
    }

    /// With the lock: ends the operations on this memory, or all for null. NCCL leaves some behind
    /// when it aborts, and frees their buffers next.
    void settle(const Registered* memory) noexcept;

    const std::shared_ptr<Station> station_;

private:
    /// Asks Weft to end a pending operation, if there is a way.
    virtual void call_off(Request& request) = 0;

    Request* prepare(const Buffer& longer, const Buffer& shorter);
    static Options options_for(Request& request, const Buffer& buffer);

    std::vector<Request> requests_;
    std::list<Registered> memories_;
};

/// Entries of both tables. A comm crosses to NCCL as a `Comm*`.
void listen(int device, void* handle, void** listener);
void close_listen(void* listener);
void register_memory(void* comm, void* data, std::size_t size, int type, void** memory);
void deregister_memory(void* comm, void* memory);
void test(void* request, int* done, int* size);
void close_comm(void* comm);

} // namespace weft::nccl
