#include "transport/cuda_common/follower.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

/// A query takes 0.3 us, so this keeps a poll near 1 us however many watches there are.
constexpr std::size_t misses_per_poll = 4;

Status being_captured(const char* what) {
    return Status::error(WEFT_ERR_UNSUPPORTED, "cuda: cannot follow ", what,
                         " that is being captured in a graph, since its work does not run now");
}

Status query(const Context& context, CUevent event) {
    const ContextScope scope(context);
    WEFT_TRY(scope.status());
    const CUresult result = driver.cuEventQuery(event);
    return result == CUDA_ERROR_NOT_READY ? Status::pending()
                                          : check(result, "wait for the GPU's earlier work");
}

} // namespace

Status Follower::follow_stream(CUstream stream, Completion& completion) {
    // A default stream is the one of the caller's current context.
    CUcontext context = nullptr;
    if (const CUresult result = driver.cuStreamGetCtx(stream, &context); result != CUDA_SUCCESS) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                             "cuda: cannot follow the stream (a default stream needs a current "
                             "context on the calling thread): ",
                             error_text(result));
    }
    const auto watch = spare_watch(context);
    WEFT_TRY(watch.status());
    return begin(*watch, record_stream(**watch, stream), completion);
}

Status Follower::follow_event(CUevent event, Completion& completion) {
    if (event == nullptr) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT, "cuda: the event to follow is null");
    }
    // A stream of any context can wait for the event.
    CUcontext context = nullptr;
    driver.cuCtxGetCurrent(&context);
    if (context == nullptr) {
        Gpu* gpu = platform_.first_in_use();
        if (gpu == nullptr) {
            return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                                 "cuda: cannot follow the event: no GPU context is in use (make "
                                 "the event's context current)");
        }
        WEFT_TRY(gpu->open());
        context = gpu->context().handle;
    }
    const auto watch = spare_watch(context);
    WEFT_TRY(watch.status());
    return begin(*watch, record_event(**watch, event), completion);
}

Result<Follower::Watches::iterator> Follower::spare_watch(CUcontext handle) {
    Context context{handle};
    WEFT_TRY(check(driver.cuCtxGetId(handle, &context.id), "follow the GPU's earlier work"));
    const auto found = std::find_if(spare_.begin(), spare_.end(),
                                    [&](const Watch& watch) { return watch.context == context; });
    if (found != spare_.end()) {
        return found;
    }
    const ContextScope scope(context);
    WEFT_TRY(scope.status());
    CUevent event = nullptr;
    WEFT_TRY(check(driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event"));
    const auto gpus = platform_.gpus();
    Watch& watch = spare_.emplace_front();
    watch.context = context;
    watch.event = {context, event, driver.cuEventDestroy};
    watch.reusable = std::any_of(gpus.begin(), gpus.end(),
                                 [&](const auto& gpu) { return gpu->is_primary(handle); });
    return spare_.begin();
}

Status Follower::record_stream(Watch& watch, CUstream stream) {
    const ContextScope scope(watch.context);
    WEFT_TRY(scope.status());
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    WEFT_TRY(check(driver.cuStreamIsCapturing(stream, &capture), "follow the stream"));
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
        return being_captured("a stream");
    }
    return check(driver.cuEventRecord(watch.event.get(), stream), "follow the stream");
}

Status Follower::record_event(Watch& watch, CUevent event) {
    const ContextScope scope(watch.context);
    WEFT_TRY(scope.status());
    const CUresult state = driver.cuEventQuery(event);
    if (state == CUDA_ERROR_CAPTURED_EVENT) {
        return being_captured("an event");
    }
    if (state != CUDA_ERROR_NOT_READY) {
        // It has happened; and our own event, which is new or has happened too, says the same.
        return check(state, "follow the event");
    }
    if (!watch.relay.valid()) {
        auto relay = make_stream(watch.context);
        WEFT_TRY(relay.status());
        watch.relay = std::move(*relay);
    }
    WEFT_TRY(check(driver.cuStreamWaitEvent(watch.relay.get(), event, 0), "follow the event"));
    return check(driver.cuEventRecord(watch.event.get(), watch.relay.get()), "follow the event");
}

Status Follower::begin(Watches::iterator watch, Status recorded, Completion& completion) {
    if (!recorded.ok()) {
        spare_.erase(watch);
        return recorded;
    }
    watch->completion = &completion;
    watching_.splice(watching_.end(), spare_, watch);
    return Status::pending();
}

unsigned Follower::progress(bool thorough) {
    unsigned done = 0;
    std::size_t misses = 0;
    for (std::size_t left = watching_.size(); left > 0 && (thorough || misses < misses_per_poll);
         --left) {
        const auto watch = watching_.begin();
        Status status = query(watch->context, watch->event.get());
        if (status.is_pending()) {
            watching_.splice(watching_.end(), watching_, watch);
            ++misses;
            continue;
        }
        Completion& completion = *watch->completion;
        if (watch->reusable && status.ok()) {
            spare_.splice(spare_.begin(), watching_, watch);
        } else {
            watching_.erase(watch);
        }
        completion.complete(std::move(status));
        ++done;
    }
    return done;
}

} // namespace weft::cuda
