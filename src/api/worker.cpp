// The C entry points for workers, their completion queues and their endpoints.
#include "api/options.hpp"
#include "core/context.hpp"
#include "wireup/address.hpp"

using namespace weft;
using namespace weft::api;

namespace {

/// Runs `body(Worker&)` for a call whose first argument is a worker.
template <typename Body>
weft_status on_worker(const char* call, weft_worker* worker, const Body& body) {
    return enter(call, [&]() -> Status {
        WEFT_TRY(check(worker));
        return body(*static_cast<Worker*>(worker));
    });
}

/// The same, in the worker's turn.
template <typename Body>
weft_status in_worker(const char* call, weft_worker* handle, const Body& body) {
    return on_worker(call, handle,
                     [&](Worker& worker) { return in_turn(worker, [&] { return body(worker); }); });
}

/// Reads a queue after `advance(Worker&, CompletionQueue&)`.
template <typename Advance>
[[gnu::always_inline]] inline int read_cq(const char* call, weft_cq* handle,
                                          weft_completion* entries, std::size_t capacity,
                                          std::size_t entry_size, const Advance& advance) {
    return enter_counting(call, [&](std::size_t& count) -> Status {
        WEFT_TRY(check(handle));
        if (entries == nullptr || entry_size != sizeof(weft_completion)) [[unlikely]] {
            WEFT_TRY(check_array(entries, capacity, entry_size, offsetof(weft_completion, length)));
        }
        auto& cq = *static_cast<CompletionQueue*>(handle);
        auto& worker = static_cast<Worker&>(cq.worker());
        return driving(
            worker, [&]() __attribute__((always_inline)) {
                advance(worker, cq);
                count = cq.read(entries, std::min<std::size_t>(capacity, INT_MAX), entry_size);
                return Status();
            });
    });
}

/// `find_peer` is called once all else has been checked.
template <typename FindPeer>
Status create_endpoint(Worker& worker, const weft_ep_params* given, weft_ep** ep,
                       const FindPeer& find_peer) {
    WEFT_TRY(require(ep, "ep"));
    *ep = nullptr;
    weft_ep_params params{};
    WEFT_TRY(read_params(given, WEFT_EP_ORDERED_ATOMICS, params));
    const Result<CompletionQueue*> cq = choose_cq(params.cq, worker, worker.own_cq());
    WEFT_TRY(cq.status());
    const Result<Peer*> peer = find_peer();
    WEFT_TRY(peer.status());
    PeerHandle& made = worker.create_endpoint(**peer, **cq);
    made.orders_atomics = (params.flags & WEFT_EP_ORDERED_ATOMICS) != 0;
    *ep = &made;
    return {};
}

} // namespace

weft_status weft_worker_create(weft_context* context, const weft_worker_params* given,
                               weft_worker** worker) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(require(worker, "worker"));
        *worker = nullptr;
        WEFT_TRY(check(context));
        weft_worker_params params{};
        WEFT_TRY(read_params(
            given, WEFT_WORKER_PEER_EVENTS | WEFT_WORKER_THREAD_SAFE | WEFT_WORKER_PROGRESS_THREAD,
            params));
        const Result<Worker*> made = static_cast<Context*>(context)->create_worker(params);
        WEFT_TRY(made.status());
        *worker = *made;
        return {};
    });
}

weft_status weft_worker_destroy(weft_worker* handle) {
    return on_worker(__func__, handle,
                     [](Worker& worker) { return worker.context().destroy_worker(worker); });
}

weft_status weft_worker_address(const weft_worker* handle, void* address, size_t* length) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(handle));
        WEFT_TRY(require(length, "length"));
        const PackedAddress own = static_cast<const Worker*>(handle)->address();
        if (const std::size_t room = std::exchange(*length, sizeof own); room < sizeof own) {
            return invalid("the address needs ", sizeof own, " bytes, and there is room for ",
                           room);
        }
        WEFT_TRY(require(address, "address"));
        std::memcpy(address, &own, sizeof own);
        return {};
    });
}

weft_cq* weft_worker_cq(weft_worker* handle) {
    weft_cq* cq = nullptr;
    on_worker(__func__, handle, [&](Worker& worker) {
        cq = &worker.own_cq();
        return Status();
    });
    return cq;
}

int weft_worker_progress(weft_worker* handle) {
    return enter_counting(__func__, [&](std::size_t& count) -> Status {
        WEFT_TRY(check(handle));
        auto& worker = *static_cast<Worker*>(handle);
        return driving(
            worker, [&]() __attribute__((always_inline)) {
                count = worker.progress();
                return Status();
            });
    });
}

int weft_worker_wait(weft_worker* handle, int timeout_ms) {
    return enter_counting(__func__, [&](std::size_t& count) -> Status {
        WEFT_TRY(check(handle));
        auto& worker = *static_cast<Worker*>(handle);
        return driving(worker, [&] {
            count = worker.wait(nullptr, timeout_ms) ? 1 : 0;
            return Status();
        });
    });
}

weft_status weft_worker_fd(const weft_worker* handle, int* fd) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(handle));
        WEFT_TRY(require(fd, "fd"));
        *fd = static_cast<const Worker*>(handle)->fd();
        return {};
    });
}

weft_status weft_worker_arm(weft_worker* handle) {
    return on_worker(__func__, handle,
                     [](Worker& worker) { return driving(worker, [&] { return worker.arm(); }); });
}

weft_status weft_worker_wake(weft_worker* handle) {
    return on_worker(__func__, handle, [](Worker& worker) {
        worker.wake();
        return Status();
    });
}

weft_status weft_cq_create(weft_worker* handle, const weft_cq_params* given, weft_cq** cq) {
    return in_worker(__func__, handle, [&](Worker& worker) -> Status {
        WEFT_TRY(require(cq, "cq"));
        *cq = nullptr;
        weft_cq_params params{};
        WEFT_TRY(read_params(given, 0, params));
        *cq = &worker.create_cq(params.capacity);
        return {};
    });
}

weft_status weft_cq_destroy(weft_cq* handle) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(handle));
        auto& cq = *static_cast<CompletionQueue*>(handle);
        auto& worker = static_cast<Worker&>(cq.worker());
        return in_turn(worker, [&] { return worker.destroy_cq(cq); });
    });
}

int weft_cq_poll(weft_cq* cq, weft_completion* entries, size_t capacity, size_t entry_size) {
    return read_cq(__func__, cq, entries, capacity, entry_size,
                   [](Worker& worker, CompletionQueue& /*queue*/) { worker.progress(); });
}

int weft_cq_wait(weft_cq* cq, weft_completion* entries, size_t capacity, size_t entry_size,
                 int timeout_ms) {
    return read_cq(
        __func__, cq, entries, capacity, entry_size,
        [&](Worker& worker, CompletionQueue& queue) { worker.wait(&queue, timeout_ms); });
}

weft_status weft_ep_create(weft_worker* handle, const void* address, size_t length,
                           const weft_ep_params* params, weft_ep** ep) {
    return in_worker(__func__, handle, [&](Worker& worker) {
        return create_endpoint(worker, params, ep, [&]() -> Result<Peer*> {
            WEFT_TRY(require(address, "address"));
            const Result<PackedAddress> parsed =
                parse_address({static_cast<const std::byte*>(address), length});
            WEFT_TRY(parsed.status());
            return &worker.peers().find_or_add(*parsed);
        });
    });
}

weft_status weft_ep_create_for_peer(weft_worker* handle, weft_peer_id id,
                                    const weft_ep_params* params, weft_ep** ep) {
    return in_worker(__func__, handle, [&](Worker& worker) {
        return create_endpoint(worker, params, ep, [&]() -> Result<Peer*> {
            if (Peer* peer = worker.peers().find(id)) {
                return peer;
            }
            return Status::error(WEFT_ERR_PEER_LOST, "peer ", id,
                                 " has gone, or was never this worker's");
        });
    });
}

weft_status weft_ep_destroy(weft_ep* ep) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(ep));
        auto& endpoint = *static_cast<PeerHandle*>(ep);
        return changing(endpoint.worker, [&] {
            endpoint.worker.destroy_endpoint(endpoint);
            return Status();
        });
    });
}

weft_peer_id weft_ep_peer(const weft_ep* ep) {
    const bool valid = enter(__func__, [&] { return check(ep); }) == WEFT_OK;
    return valid ? static_cast<const PeerHandle*>(ep)->peer.id : 0;
}
