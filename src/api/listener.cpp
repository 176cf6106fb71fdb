// The C entry points for connecting by host and port.
#include "api/options.hpp"
#include "collective/collectives.hpp"
#include "core/context.hpp"

using namespace weft;
using namespace weft::api;

namespace {

Result<PlaceName> read_place(const char* place) {
    WEFT_TRY(require(place, "place"));
    return PlaceName::parse(place);
}

/// The outcome goes to `cq`.
Status begin_connecting(Worker& worker, const char* text, const weft_connect_params& params,
                        CompletionQueue& cq) {
    const Engine& engine = worker.engine();
    const Result<PlaceName> place = read_place(text);
    WEFT_TRY(place.status());
    if (place->host.empty() || place->port == 0) {
        return invalid("'", text, "' lacks the listener's ", place->host.empty() ? "host" : "port");
    }
    const Result<Secret> secret = choose_secret(params.secret, engine.settings);
    WEFT_TRY(secret.status());
    if (cq.is_full()) {
        return Status::again();
    }
    Duration timeout = engine.settings.duration("WEFT_PEER_TIMEOUT");
    if (params.timeout_ms < 0 || params.timeout_ms > forever / std::chrono::milliseconds(1)) {
        timeout = forever;
    } else if (params.timeout_ms > 0) {
        timeout = std::chrono::milliseconds(params.timeout_ms);
    }
    cq.reserve();
    engine.service.visit({.worker = engine.worker_index,
                          .mailbox = worker.mailbox(),
                          .report = {.cq = &cq, .context = params.context, .op = WEFT_OP_CONNECT},
                          .place = *place,
                          .secret = *secret,
                          .waits = (params.flags & WEFT_CONNECT_WAIT) != 0,
                          .deadline = after(Clock::now(), timeout)});
    return {};
}

/// Drives the worker until the outcome is in `own`, a queue that nothing else uses.
Result<weft_peer_id> connect_and_wait(Worker& worker, const char* place,
                                      const weft_connect_params& params, CompletionQueue& own) {
    WEFT_TRY(begin_connecting(worker, place, params, own));
    bool woken = false;
    while (!worker.wait(&own, -1)) {
        woken = true;
    }
    if (woken) {
        worker.wake(); // It was meant for one of the program's own waits.
    }
    weft_completion entry{};
    own.read(&entry, 1, sizeof entry);
    if (entry.status != WEFT_OK) {
        return Status::error(entry.status, entry.error);
    }
    return entry.peer;
}

} // namespace

weft_status weft_listener_create(weft_worker* handle, const char* text,
                                 const weft_listener_params* given, weft_listener** listener) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(require(listener, "listener"));
        *listener = nullptr;
        WEFT_TRY(check(handle));
        auto& worker = *static_cast<Worker*>(handle);
        const Engine& engine = worker.engine();
        weft_listener_params params{};
        WEFT_TRY(read_params(given, WEFT_LISTENER_AGGREGATOR, params));
        const Result<PlaceName> place = read_place(text);
        WEFT_TRY(place.status());
        const Result<Secret> secret = choose_secret(params.secret, engine.settings);
        WEFT_TRY(secret.status());
        const bool aggregates = (params.flags & WEFT_LISTENER_AGGREGATOR) != 0;
        return in_turn(worker, [&]() -> Status {
            const Result<Listener*> made = engine.service.listen(
                *handle, engine.worker_index, *place,
                aggregates ? collective::aggregators_secret(*secret) : *secret);
            WEFT_TRY(made.status());
            *listener = *made;
            if (aggregates) {
                collective::Collectives::of(worker).aggregate();
            }
            return {};
        });
    });
}

uint16_t weft_listener_port(const weft_listener* listener) {
    const bool valid = enter(__func__, [&] { return check(listener); }) == WEFT_OK;
    return valid ? static_cast<const Listener*>(listener)->port : 0;
}

weft_status weft_listener_destroy(weft_listener* handle) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(handle));
        const auto& listener = *static_cast<Listener*>(handle);
        static_cast<Worker&>(listener.worker).engine().service.stop_listening(listener);
        return {};
    });
}

weft_status weft_worker_connect(weft_worker* handle, const char* place,
                                const weft_connect_params* given) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(handle));
        auto& worker = *static_cast<Worker*>(handle);
        weft_connect_params params{};
        WEFT_TRY(read_params(given, WEFT_CONNECT_WAIT, params));
        const Result<CompletionQueue*> cq = choose_cq(params.cq, worker, worker.own_cq());
        WEFT_TRY(cq.status());
        return accepting(worker, **cq,
                         [&] { return begin_connecting(worker, place, params, **cq); });
    });
}

weft_status weft_ep_connect(weft_worker* handle, const char* place,
                            const weft_connect_params* given, weft_ep** ep) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(require(ep, "ep"));
        *ep = nullptr;
        WEFT_TRY(check(handle));
        auto& worker = *static_cast<Worker*>(handle);
        weft_connect_params params{};
        WEFT_TRY(read_params(given, WEFT_CONNECT_WAIT, params));
        const Result<CompletionQueue*> cq = choose_cq(params.cq, worker, worker.own_cq());
        WEFT_TRY(cq.status());
        return driving(worker, [&]() -> Status {
            CompletionQueue& own = worker.create_cq(1);
            const Result<weft_peer_id> server = connect_and_wait(worker, place, params, own);
            WEFT_TRY(worker.destroy_cq(own));
            WEFT_TRY(server.status());
            Peer* peer = worker.peers().find(*server);
            if (peer == nullptr) {
                return Status::error(WEFT_ERR_PEER_LOST, "the server at ", place,
                                     " went as soon as it was connected");
            }
            *ep = &worker.create_endpoint(*peer, **cq);
            return {};
        });
    });
}
