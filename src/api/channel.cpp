// The C entry points for channels, and for their operations in stream order.
#include "api/options.hpp"
#include "core/context.hpp"
#include "proxy/proxy.hpp"

using namespace weft;
using namespace weft::api;

namespace {

using Kind = StreamOperation::Kind;

template <typename Body>
weft_status on_channel(const char* call, const weft_channel* channel, const Body& body) {
    return enter(call, [&]() -> Status {
        WEFT_TRY(check(channel));
        return body(*static_cast<const proxy::Channel*>(channel));
    });
}

Status check_region(weft_region* region, const Worker& worker) {
    if (region == nullptr) {
        return {};
    }
    WEFT_TRY(check(region));
    return &static_cast<Region*>(region)->table.context() == &worker.context()
               ? Status()
               : Status::error(WEFT_ERR_INVALID_HANDLE, "the region belongs to another context");
}

weft_status transfer(const char* call, weft_channel* handle, Kind kind, std::uint64_t local_offset,
                     std::uint64_t remote_offset, std::uint64_t length, void* stream) {
    return on_channel(call, handle, [&](const proxy::Channel& channel) {
        return channel.enqueue({{}, kind, 0, local_offset, remote_offset, length, 0, false},
                               stream);
    });
}

weft_status request_stop(const char* call, weft_channel* handle, bool stop) {
    return on_channel(call, handle, [&](const proxy::Channel& channel) {
        channel.request_stop(stop);
        return Status();
    });
}

} // namespace

weft_status weft_channel_create(weft_ep* ep, const weft_channel_params* given,
                                weft_channel** channel) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(require(channel, "channel"));
        *channel = nullptr;
        WEFT_TRY(check(ep));
        auto& endpoint = *static_cast<PeerHandle*>(ep);
        weft_channel_params params{};
        WEFT_TRY(read_params(given, WEFT_CHANNEL_HOST, params));
        WEFT_TRY(check_region(params.local, endpoint.worker));
        WEFT_TRY(check_region(params.signals, endpoint.worker));
        WEFT_TRY(stated_memory(WEFT_MEMORY_CUDA, params.device, WEFT_MEMORY_CUDA).status());
        const Result<proxy::Channel*> made = proxy::Proxy::create_channel(endpoint, params);
        WEFT_TRY(made.status());
        *channel = *made;
        return {};
    });
}

weft_status weft_channel_destroy(weft_channel* channel) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(channel));
        return proxy::Proxy::destroy_channel(*static_cast<proxy::Channel*>(channel));
    });
}

weft_status weft_channel_handle(const weft_channel* given, weft_device_channel* handle,
                                size_t size) {
    return on_channel(__func__, given, [&](const proxy::Channel& channel) -> Status {
        WEFT_TRY(require(handle, "handle"));
        if (size != sizeof *handle) {
            return invalid("a handle has ", sizeof *handle, " bytes, not ", size,
                           ": build the kernels with this Weft's headers");
        }
        *handle = channel.handle();
        return {};
    });
}

weft_status weft_channel_explain(const weft_channel* handle, weft_explanation** explanation) {
    return on_channel(__func__, handle, [&](const proxy::Channel& channel) -> Status {
        WEFT_TRY(require(explanation, "explanation"));
        const proxy::Choice& choice = channel.choice();
        *explanation = new Explanation(choice.subject, choice.ranking, proxy::Choice::size);
        return {};
    });
}

weft_status weft_channel_status(const weft_channel* handle) {
    return on_channel(__func__, handle,
                      [](const proxy::Channel& channel) { return channel.status(); });
}

weft_status weft_channel_counter(const weft_channel* handle, uint64_t* counter) {
    return on_channel(__func__, handle, [&](const proxy::Channel& channel) -> Status {
        WEFT_TRY(require(counter, "counter"));
        *counter = channel.counter();
        return {};
    });
}

weft_status weft_channel_stop(weft_channel* channel) {
    return request_stop(__func__, channel, true);
}

weft_status weft_channel_resume(weft_channel* channel) {
    return request_stop(__func__, channel, false);
}

weft_status weft_stream_put(weft_channel* channel, uint64_t local_offset, uint64_t remote_offset,
                            uint64_t length, void* stream) {
    return transfer(__func__, channel, Kind::put, local_offset, remote_offset, length, stream);
}

weft_status weft_stream_get(weft_channel* channel, uint64_t local_offset, uint64_t remote_offset,
                            uint64_t length, void* stream) {
    return transfer(__func__, channel, Kind::get, local_offset, remote_offset, length, stream);
}

weft_status weft_stream_signal(weft_channel* handle, uint32_t word, uint64_t value, uint32_t flags,
                               void* stream) {
    return on_channel(__func__, handle, [&](const proxy::Channel& channel) -> Status {
        if (flags != 0 && flags != WEFT_SIGNAL_SET && flags != WEFT_SIGNAL_ADD) {
            return unknown_flags(flags);
        }
        const Kind kind = flags == WEFT_SIGNAL_SET ? Kind::signal_set : Kind::signal_add;
        return channel.enqueue({{}, kind, word, 0, 0, value, 0, false}, stream);
    });
}

weft_status weft_stream_wait(weft_channel* handle, uint32_t word, uint64_t value, uint32_t flags,
                             uint64_t timeout_ns, void* stream) {
    return on_channel(__func__, handle, [&](const proxy::Channel& channel) -> Status {
        if (flags != 0 && flags != WEFT_STREAM_WAIT_NEXT) {
            return unknown_flags(flags);
        }
        const Kind kind = flags == WEFT_STREAM_WAIT_NEXT ? Kind::wait_next : Kind::wait;
        return channel.enqueue({{}, kind, word, 0, 0, value, timeout_ns, false}, stream);
    });
}
