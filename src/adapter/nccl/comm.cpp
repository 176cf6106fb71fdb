#include "comm.hpp"

#include "devices.hpp"

#include <algorithm>
#include <cstring>

namespace weft::nccl {
namespace {

/// How long operations that have been left behind may take to end by themselves.
constexpr std::chrono::milliseconds settling_time(100);

/// NCCL registers a shared buffer once for each channel, and frees it after the first of those has
/// gone. So it is the range that counts.
bool uses(const Request& request, const Registered& memory) {
    return std::ranges::any_of(request.memories, [&](const Registered* used) {
        return used != nullptr && used->address == memory.address && used->length == memory.length;
    });
}

} // namespace

Handle Handle::read(void* bytes) {
    Handle handle;
    std::memcpy(&handle, &given<std::byte>(bytes), sizeof handle);
    if (handle.format != current) {
        throw Error(WEFT_ERR_INVALID_ADDRESS, "a peer's handle is not from this version of the "
                                              "plug-in (all ranks must load the same one)");
    }
    return handle;
}

bool Registered::holds(const void* buffer, std::size_t size) const {
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(buffer) - reinterpret_cast<std::uintptr_t>(address);
    return offset <= length && size <= length - offset;
}

Comm::Comm(std::shared_ptr<Station> station, std::size_t most_requests)
    : station_(std::move(station)), requests_(most_requests) {
    for (Request& request : requests_) {
        request.comm = this;
    }
}

Registered& Comm::add_memory(void* address, std::size_t length, bool is_on_gpu) {
    Region region(station_->context(), address, length);
    const auto held = station_->lock();
    memories_.push_back({std::move(region), address, length, is_on_gpu});
    return memories_.back();
}

void Comm::remove_memory(const void* memory) {
    std::list<Registered> removed; // Deregistered after the lock, since that may wait for a peer.
    const auto held = station_->lock();
    const auto found =
        std::ranges::find_if(memories_, [&](const Registered& one) { return &one == memory; });
    require(found != memories_.end(), "the memory is not registered with this comm");
    settle(&*found);
    removed.splice(removed.end(), memories_, found);
}

/// A read through the GPU's driver comes after all writes that have reached the GPU.
void Comm::flush(const Buffer& buffer) {
    const auto* memory = static_cast<const Registered*>(buffer.memory);
    if (buffer.size > 0 && memory != nullptr && memory->is_on_gpu) {
        std::byte first{};
        station_->context().copy(&first, buffer.address, 1);
    }
}

Request* Comm::prepare(const Buffer& longer, const Buffer& shorter) {
    require(longer.size <= longest_transfer, "a transfer is longer than the 1 GiB that is offered");
    static_cast<void>(station_->worker()); // Its endpoints and groups may have gone with it.
    const auto found = std::ranges::find(requests_, false, &Request::is_taken);
    if (found == requests_.end()) {
        return nullptr;
    }
    found->memories = {static_cast<const Registered*>(longer.memory),
                       static_cast<const Registered*>(shorter.memory)};
    found->scatter_to.clear();
    return &*found;
}

Options Comm::options_for(Request& request, const Buffer& buffer) {
    Options options;
    options.context(static_cast<Outcome*>(&request));
    if (const Registered* memory = request.memories[0];
        memory != nullptr && memory->holds(buffer.address, buffer.size)) {
        options.region(memory->region);
    }
    return options;
}

bool Comm::test(Request& request) {
    const auto held = station_->lock();
    require(request.is_taken, "the request has been reported already");
    if (request.is_pending) {
        station_->poll();
    }
    if (request.is_pending) {
        return false;
    }
    if (request.status != WEFT_OK) {
        throw Error(request.status, request.failure);
    }
    const std::byte* next = request.window.data();
    for (const Part& part : request.scatter_to) {
        station_->context().copy(part.address, next, part.size);
        next += part.size;
    }
    request.is_taken = false;
    return true;
}

void Comm::settle(const Registered* memory) noexcept {
    const auto is_in_the_way = [&](const Request& request) {
        return station_->is_open() && request.is_pending &&
               (memory == nullptr || uses(request, *memory));
    };
    try {
        for (Request& request : requests_) {
            if (is_in_the_way(request)) {
                call_off(request);
            }
        }
        const auto deadline = std::chrono::steady_clock::now() + settling_time;
        while (std::ranges::any_of(requests_, is_in_the_way) &&
               std::chrono::steady_clock::now() < deadline) {
            station_->poll();
            std::this_thread::yield();
        }
    } catch (...) {
        report_exception();
    }
    if (std::ranges::any_of(requests_, is_in_the_way)) {
        log(WEFT_LOG_INFO, "the communicator closes in the middle of a transfer");
        station_->shut_down();
    }
}

void listen(int device, void* handle, void** listener) {
    void*& made = output(listener);
    auto* bytes = &given<std::byte>(handle);
    check_device(device);
    std::shared_ptr<Station> station = Station::of_this_thread();
    const Handle own{.number = station->take_number(), .address = station->address()};
    std::memset(bytes, 0, handle_size);
    std::memcpy(bytes, &own, sizeof own);
    made = new ListenComm{std::move(station), own.number};
}

void close_listen(void* listener) {
    delete static_cast<ListenComm*>(listener);
}

void register_memory(void* comm, void* data, std::size_t size, int type, void** memory) {
    void*& made = output(memory);
    require(type == host_pointer || type == cuda_pointer, "the type of pointer is unknown");
    made = &given<Comm>(comm).add_memory(data, size, type == cuda_pointer);
}

void deregister_memory(void* comm, void* memory) {
    if (memory != nullptr) {
        given<Comm>(comm).remove_memory(memory);
    }
}

void test(void* request, int* done, int* size) {
    int& is_done = output(done);
    auto& tested = given<Request>(request);
    is_done = tested.comm->test(tested) ? 1 : 0;
    if (is_done != 0 && size != nullptr) {
        *size = static_cast<int>(tested.length);
    }
}

void close_comm(void* comm) {
    delete static_cast<Comm*>(comm);
}

} // namespace weft::nccl
