// NCCL's net table. A pair of comms is a one-way stream of tagged messages, whose tag is the
// listener's number. The first, in a space of its own, tells the listener who the sender is.
//
//   connect ── greeting ──► accept        isend ── data ──► irecv
#include "comm.hpp"
#include "devices.hpp"

#include <algorithm>

namespace weft::nccl {
namespace {

constexpr std::uint32_t greeting_space = 1;

class Link final : public Comm {
public:
    Link(std::shared_ptr<Station> station, std::uint64_t tag)
        : Comm(std::move(station), most_net_requests), tag_(tag) {}

    ~Link() override {
        const auto held = station_->lock();
        settle(nullptr);
        station_->dispose(ep_);
    }

    /// Returns whether the greeting has left, which proves a path but needs no `accept`.
    bool greet(const Address& listener) {
        if (greeting_ == nullptr) {
            greeting_ = post({}, {}, [&](Request&, Options options) {
                ep_ = Ep(station_->worker(), listener);
                return ep_.send(nullptr, 0, tag_, options.tag_space(greeting_space));
            });
        }
        return greeting_ != nullptr && test(*greeting_);
    }

    /// Takes a greeting that has come.
    void answer(const weft_message_info& greeting) {
        const auto held = station_->lock();
        ep_ = Ep(station_->worker(), greeting.peer);
        station_->worker().discard(greeting.claim);
    }

    Request* send(const Buffer& buffer) {
        return post(buffer, {}, [&](Request&, const Options& options) {
            return ep_.send(buffer.address, buffer.size, tag_, options);
        });
    }

    Request* receive(const Buffer& buffer) {
        return post(buffer, {}, [&](Request&, const Options& options) {
            return station_->worker().recv(buffer.address, buffer.size,
                                           {tag_, WEFT_EXACT_TAG, ep_.peer()}, options);
        });
    }

private:
    void call_off(Request& request) override {
        static_cast<void>(station_->worker().cancel(static_cast<Outcome*>(&request)));
    }

    const std::uint64_t tag_;
    Ep ep_;
    Request* greeting_ = nullptr;
};

Link& link_of(void* comm) {
    return static_cast<Link&>(given<Comm>(comm));
}

void init(Logger logger, void* /*profiler*/) {
    initialise(logger);
}

void connect(int device, void* /*config*/, void* handle, void** comm, void** /*device_comm*/) {
    // NCCL has no call to give up connecting, so what is left here ends with its service thread.
    thread_local std::list<std::pair<Handle, std::unique_ptr<Link>>> connecting;

    void*& made = output(comm);
    check_device(device);
    const Handle listener = Handle::read(handle);
    decltype(connecting) attempt; // Not put back after a failure.
    const auto found =
        std::ranges::find_if(connecting, [&](const auto& one) { return one.first == listener; });
    if (found != connecting.end()) {
        attempt.splice(attempt.end(), connecting, found);
    } else {
        attempt.emplace_back(listener,
                             std::make_unique<Link>(Station::of_this_thread(), listener.number));
    }
    if (std::unique_ptr<Link>& link = attempt.front().second; link->greet(listener.address)) {
        made = static_cast<Comm*>(link.release());
    } else {
        connecting.splice(connecting.end(), attempt);
    }
}

void accept(void* listener, void** comm, void** /*device_comm*/) {
    void*& made = output(comm);
    const auto& [station, number] = given<ListenComm>(listener);
    auto held = station->lock();
    const auto greeting = station->worker().peek({number}, WEFT_PEEK_CLAIM, greeting_space);
    held.unlock();
    if (greeting) {
        auto link = std::make_unique<Link>(station, number);
        link->answer(*greeting);
        made = static_cast<Comm*>(link.release());
    }
}

/// NCCL's tag tells the buffers of a grouped receive apart, and none is offered.
void isend(void* comm, void* data, std::size_t size, int /*tag*/, void* memory, void* /*profiled*/,
           void** request) {
    void*& made = output(request);
    made = link_of(comm).send({data, size, memory});
}

template <typename Size>
Buffer only_buffer(int count, void** data, Size* sizes, void** memories) {
    require(count == 1, "a receive has one buffer");
    return {given<void*>(data), static_cast<std::size_t>(given<Size>(sizes)),
            memories != nullptr ? *memories : nullptr};
}

void irecv(void* comm, int count, void** data, std::size_t* sizes, int* /*tags*/, void** memories,
           void** /*profiled*/, void** request) {
    void*& made = output(request);
    made = link_of(comm).receive(only_buffer(count, data, sizes, memories));
}

/// Here a null request means that it is done.
void iflush(void* comm, int count, void** data, int* sizes, void** memories, void** request) {
    output(request);
    link_of(comm).flush(only_buffer(count, data, sizes, memories));
}

} // namespace

extern "C" WEFT_API constinit const NetTable ncclNetPlugin_v10 = {
    .name = "Weft",
    .init = entry<init>,
    .devices = entry<count_devices>,
    .get_properties = entry<describe_device>,
    .listen = entry<listen>,
    .connect = entry<connect>,
    .accept = entry<accept>,
    .register_memory = entry<register_memory>,
    .register_dmabuf = nullptr,
    .deregister_memory = entry<deregister_memory>,
    .isend = entry<isend>,
    .irecv = entry<irecv>,
    .iflush = entry<iflush>,
    .test = entry<test>,
    .close_send = entry<close_comm>,
    .close_receive = entry<close_comm>,
    .close_listen = entry<close_listen>,
    .get_device_memory = nullptr,
    .irecv_consumed = nullptr,
    .make_virtual_device = nullptr,
};

} // namespace weft::nccl
