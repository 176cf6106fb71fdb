// The double's streams and events, and the work that runs on them. Each stream has a thread, so
// work really happens later; a bad access then faults the context, as on a GPU.
#include "cuda/double/atomics.hpp"
#include "cuda/double/control.hpp"
#include "cuda/double/state.hpp"
#include "transport/cuda_common/copy_piece.hpp"
#include "transport/cuda_common/reduce_kernel.hpp"
#include "transport/cuda_common/stream_kernel.hpp"
#include "transport/module_thread.hpp"

#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <span>

namespace cuda_double {

/// Returns false for a bad access.
using Work = std::function<bool()>;

struct Queue {
    std::deque<Work> work;
    std::uint64_t given = 0;
    std::uint64_t ended = 0;
    bool closed = false;
    std::condition_variable changed;
};

/// A point in a queue.
struct Mark {
    std::shared_ptr<Queue> queue;
    std::uint64_t count = 0;
};

} // namespace cuda_double

struct CUstream_st {
    CUcontext context;
    unsigned long long context_id;
    std::shared_ptr<cuda_double::Queue> queue;
    std::atomic<bool> capturing{false};
};

struct CUevent_st {
    CUcontext context;
    cuda_double::Mark mark{};
    bool captured = false;
};

namespace cuda_double {
namespace {

struct Scheduler {
    std::mutex mutex; ///< Guards every queue, mark and capture.
    std::condition_variable advanced;
    bool held = false;
    std::atomic<long> switches{0};
    std::atomic<long> computations{0};
};

Scheduler& scheduler() {
    static auto* one = new Scheduler;
    return *one;
}

void serve(Queue& queue, CUcontext context) {
    std::unique_lock lock(scheduler().mutex);
    for (;;) {
        queue.changed.wait(lock, [&] { return queue.closed || !queue.work.empty(); });
        if (queue.work.empty()) {
            return;
        }
        scheduler().advanced.wait(lock, [] { return !scheduler().held; });
        const Work work = std::move(queue.work.front());
        queue.work.pop_front();
        lock.unlock();
        if (context->fault == CUDA_SUCCESS && !work()) {
            context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
        }
        lock.lock();
        ++queue.ended;
        scheduler().advanced.notify_all();
    }
}

CUstream new_stream(CUcontext context) {
    auto queue = std::make_shared<Queue>();
    weft::modules::try_start_thread("cuda-double", [queue, context] {
        serve(*queue, context);
    }).detach();
    return new CUstream_st{context, context->id, queue};
}

/// Replaces a default stream's name by the stream.
CUresult look_up(CUstream& stream) {
    if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
        CUcontext context = current_context();
        if (context == nullptr) {
            return CUDA_ERROR_INVALID_CONTEXT;
        }
        const std::lock_guard lock(state().mutex);
        if (context->default_stream == nullptr) {
            context->default_stream = new_stream(context);
        }
        stream = context->default_stream;
    }
    if (stream->context_id != stream->context->id) {
        std::fputs("cuda double: a stream was used after the end of its context\n", stderr);
        std::abort();
    }
    return CUDA_SUCCESS;
}

/// Work needs its stream's context to be current, and captured work never runs.
CUresult enqueue(CUstream stream, Work work) {
    DOUBLE_TRY(look_up(stream));
    if (stream->context != current_context()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (!stream->capturing) {
        const std::lock_guard lock(scheduler().mutex);
        stream->queue->work.push_back(std::move(work));
        ++stream->queue->given;
        stream->queue->changed.notify_one();
    }
    return CUDA_SUCCESS;
}

Mark end_of(CUstream stream) {
    const std::lock_guard lock(scheduler().mutex);
    return {stream->queue, stream->queue->given};
}

Mark mark_of(CUevent event) {
    const std::lock_guard lock(scheduler().mutex);
    return event->mark;
}

CUresult reach(const Mark& mark, CUcontext context, bool wait) {
    std::unique_lock lock(scheduler().mutex);
    const auto reached = [&] { return !mark.queue || mark.queue->ended >= mark.count; };
    if (wait) {
        scheduler().advanced.wait(lock, reached);
    }
    if (context->fault != CUDA_SUCCESS) {
        return context->fault;
    }
    return reached() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

bool on_gpu(CUdeviceptr address) {
    const Block* block = block_at(address);
    return block != nullptr && block->kind != Kind::pinned && block->kind != Kind::registered;
}

CUresult copy(CUdeviceptr to, CUdeviceptr from, std::size_t length, CUstream stream, Access access,
              bool plain = true) {
    constexpr std::size_t least_engine_copy = std::size_t{32} << 10;
    DOUBLE_TRY(look_up(stream));
    CUcontext context = current_context();
    bool pageable = false;
    {
        const std::shared_lock lock(state().mutex);
        DOUBLE_REQUIRE(resolve(to, length, context, access) != nullptr &&
                       resolve(from, length, context, access) != nullptr);
        pageable = block_at(to) == nullptr || block_at(from) == nullptr;
        if (on_gpu(to) && (on_gpu(from) || (plain && length < least_engine_copy))) {
            ++scheduler().switches;
        }
        if (on_gpu(to) && on_gpu(from) && block_at(to)->device == block_at(from)->device) {
            ++scheduler().computations;
        }
    }
    DOUBLE_TRY(enqueue(stream, [=] {
        const std::shared_lock lock(state().mutex);
        unsigned char* target = resolve(to, length, context, access);
        const unsigned char* source = resolve(from, length, context, access);
        if (target == nullptr || source == nullptr ||
            (!pageable && (block_at(to) == nullptr || block_at(from) == nullptr))) {
            return false;
        }
        std::memmove(target, source, length);
        return true;
    }));
    return pageable ? reach(end_of(stream), context, true) : CUDA_SUCCESS;
}

/// Runs `touch` on a range when the stream comes to it.
CUresult enqueue_access(CUstream stream, CUdeviceptr address, std::size_t length,
                        const std::function<void(unsigned char*)>& touch) {
    return enqueue(stream, [=, context = current_context()] {
        const std::shared_lock lock(state().mutex);
        unsigned char* bytes = resolve(address, length, context, Access::kernel);
        if (bytes != nullptr) {
            touch(bytes);
        }
        return bytes != nullptr;
    });
}

bool run_copy_kernel(CUdeviceptr list, unsigned blocks, CUcontext context) {
    using weft::cuda::Piece;
    const std::shared_lock lock(state().mutex);
    const auto* pieces = reinterpret_cast<const Piece*>(
        resolve(list, blocks * sizeof(Piece), context, Access::kernel));
    if (pieces == nullptr) {
        return false;
    }
    // Backwards, since blocks run in no order.
    for (unsigned block = blocks; block-- > 0;) {
        const Piece& piece = pieces[block];
        unsigned char* to = resolve(piece.to, piece.length, context, Access::kernel);
        const unsigned char* from = resolve(piece.from, piece.length, context, Access::kernel);
        if (to == nullptr || from == nullptr) {
            return false;
        }
        for (unsigned thread = 0; thread < weft::cuda::copy_kernel_threads; ++thread) {
            weft::cuda::copy_share(to, from, static_cast<std::uint32_t>(piece.length), thread);
        }
    }
    return true;
}

bool run_atomic_kernel(CUdeviceptr list, unsigned count, CUcontext context) {
    using weft::cuda::AtomicStep;
    const std::shared_lock lock(state().mutex);
    auto* steps = reinterpret_cast<AtomicStep*>(
        resolve(list, count * sizeof(AtomicStep), context, Access::kernel));
    if (steps == nullptr) {
        return false;
    }
    for (AtomicStep& step : std::span(steps, count)) {
        const std::size_t width =
            step.type == WEFT_TYPE_UINT32 || step.type == WEFT_TYPE_INT32 ? 4 : 8;
        unsigned char* word = resolve(step.word, width, context, Access::kernel);
        if (word == nullptr || step.word % width != 0) {
            return false;
        }
        step.value = weft::cuda::apply_step(word, step);
    }
    return true;
}

/// One thread stands for each block. It holds no lock while it runs, since it may wait for long.
bool run_stream_kernel(weft::StreamOperation operation, unsigned blocks, CUcontext context) {
    weft_device_channel& handle = operation.channel;
    for (void** address : {&handle.near, &handle.shared, &handle.fifo, &handle.local,
                           &handle.remote, &handle.signals, &handle.remote_signals}) {
        const std::shared_lock lock(state().mutex);
        if (*address != nullptr) {
            *address = resolve(reinterpret_cast<CUdeviceptr>(*address), 1, context, Access::kernel);
            if (*address == nullptr) {
                return false;
            }
        }
    }
    for (unsigned block = blocks; block-- > 0;) {
        weft::cuda::run_stream_operation(operation, weft::device::Thread(), block, blocks);
    }
    return true;
}

/// Three threads stand for the grid.
bool run_reduce_kernel(weft::cuda::ReduceStep step, CUcontext context) {
    std::size_t length = 0;
    weft::arithmetic::with_combine(step.type, step.op, [&]<typename Combine>(Combine) {
        length = step.count * sizeof(typename Combine::Stored);
    });
    const std::shared_lock lock(state().mutex);
    const auto reach = [&](const void* address) {
        return resolve(reinterpret_cast<CUdeviceptr>(address), length, context, Access::kernel);
    };
    step = {reach(step.to), reach(step.left), reach(step.right), step.count, step.type, step.op};
    if (step.to == nullptr || step.left == nullptr || step.right == nullptr) {
        return false;
    }
    for (unsigned thread = 3; thread-- > 0;) {
        weft::cuda::reduce_share(step, thread, 3);
    }
    return true;
}

CUfunction reduce_kernel_in(CUcontext context) {
    return reinterpret_cast<CUfunction>(&context->fault);
}

CUfunction stream_kernel_in(CUcontext context) {
    return reinterpret_cast<CUfunction>(&context->peers);
}

CUfunction copy_kernel_in(CUcontext context) {
    return reinterpret_cast<CUfunction>(context);
}

CUfunction atomic_kernel_in(CUcontext context) {
    return reinterpret_cast<CUfunction>(&context->id);
}

} // namespace

void wait_while_held() {
    std::unique_lock lock(scheduler().mutex);
    scheduler().advanced.wait(lock, [] { return !scheduler().held; });
}

} // namespace cuda_double

using namespace cuda_double;

void cuda_double_hold(bool held) {
    const std::lock_guard lock(scheduler().mutex);
    scheduler().held = held;
    scheduler().advanced.notify_all();
}

long cuda_double_switches() {
    return scheduler().switches;
}

long cuda_double_computations() {
    return scheduler().computations;
}

CUresult cuCtxGetStreamPriorityRange(int* lowest, int* highest) {
    DOUBLE_ENTER(needs_context);
    *lowest = 0;
    *highest = -5;
    return CUDA_SUCCESS;
}

/// It refuses blocking streams, which would synchronise with the default stream.
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int /*priority*/) {
    DOUBLE_ENTER(needs_context);
    DOUBLE_REQUIRE(flags == CU_STREAM_NON_BLOCKING);
    *stream = new_stream(current_context());
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
    DOUBLE_ENTER(needs_context);
    *stream = new_stream(current_context());
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(look_up(stream));
    const std::lock_guard lock(scheduler().mutex);
    stream->queue->closed = true;
    stream->queue->changed.notify_one();
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(look_up(stream));
    *context = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
    DOUBLE_ENTER(needs_no_capture);
    DOUBLE_TRY(look_up(stream));
    return reach(end_of(stream), stream->context, false);
}

CUresult cuStreamSynchronize(CUstream stream) {
    DOUBLE_ENTER(needs_no_capture);
    DOUBLE_TRY(look_up(stream));
    return reach(end_of(stream), stream->context, true);
}

/// Always in global mode.
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
    DOUBLE_ENTER(needs_context);
    stream->capturing = true;
    ++state().global_captures;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    DOUBLE_ENTER(needs_context);
    stream->capturing = false;
    --state().global_captures;
    *graph = nullptr;
    return state().capture_spoiled.exchange(false) ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                                   : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(look_up(stream));
    *status = stream->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
    DOUBLE_ENTER(needs_context);
    *event = new CUevent_st{current_context()};
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    DOUBLE_ENTER(needs_start);
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_TRY(look_up(stream));
    if (event->context != stream->context) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    const std::lock_guard lock(scheduler().mutex);
    event->mark = {stream->queue, stream->queue->given};
    event->captured = stream->capturing;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    DOUBLE_ENTER(needs_no_capture);
    return event->captured ? CUDA_ERROR_CAPTURED_EVENT
                           : reach(mark_of(event), event->context, false);
}

CUresult cuEventSynchronize(CUevent event) {
    DOUBLE_ENTER(needs_no_capture);
    return reach(mark_of(event), event->context, true);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
    DOUBLE_ENTER(needs_context);
    return enqueue(stream, [mark = mark_of(event), context = event->context] {
        return reach(mark, context, true) == CUDA_SUCCESS;
    });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
    DOUBLE_ENTER(needs_context);
    return enqueue(stream, [=] {
        function(argument);
        return true;
    });
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr address, cuuint64_t value,
                              unsigned /*flags*/) {
    DOUBLE_ENTER(needs_context);
    return enqueue_access(stream, address, sizeof value, [value](unsigned char* bytes) {
        std::atomic_ref(*reinterpret_cast<cuuint64_t*>(bytes)).store(value);
    });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, std::size_t length,
                         CUstream stream) {
    DOUBLE_ENTER(needs_context);
    return enqueue_access(stream, address, length,
                          [=](unsigned char* bytes) { std::memset(bytes, value, length); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t length, CUstream stream) {
    DOUBLE_ENTER(needs_context);
    return copy(to, from, length, stream, Access::driver_copy);
}

/// Only for rows that adjoin, and with unified addresses.
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* rows, CUstream stream) {
    DOUBLE_ENTER(needs_context);
    DOUBLE_REQUIRE(rows->srcMemoryType == CU_MEMORYTYPE_UNIFIED &&
                   rows->dstMemoryType == CU_MEMORYTYPE_UNIFIED);
    DOUBLE_REQUIRE(rows->srcPitch == rows->WidthInBytes && rows->dstPitch == rows->WidthInBytes);
    return copy(rows->dstDevice, rows->srcDevice, rows->WidthInBytes * rows->Height, stream,
                Access::driver_copy, rows->Height == 1);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, std::size_t length, CUstream stream) {
    DOUBLE_ENTER(needs_context);
    {
        const std::shared_lock lock(state().mutex);
        DOUBLE_REQUIRE(block_at(to) != nullptr && block_at(to)->device == to_context->device);
        DOUBLE_REQUIRE(block_at(from) != nullptr && block_at(from)->device == from_context->device);
    }
    return copy(to, from, length, stream, Access::peer_copy);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t length) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    DOUBLE_TRY(copy(to, from, length, nullptr, Access::driver_copy));
    return cuStreamSynchronize(nullptr);
}

// A module is just the context that it was loaded in, and its kernels are addresses within that.

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    constexpr std::uint32_t fatbin_magic = 0xba55ed50;
    if (std::memcmp(image, &fatbin_magic, sizeof fatbin_magic) != 0) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    if (std::getenv("CUDA_DOUBLE_PREDATES_TOOLKIT") != nullptr) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    *module = reinterpret_cast<CUmodule>(current_context());
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule /*module*/) {
    return admit(__func__, needs_context);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    DOUBLE_ENTER(needs_context);
    auto* context = reinterpret_cast<CUcontext>(module);
    if (std::strcmp(name, weft::cuda::copy_kernel_name) == 0) {
        *function = copy_kernel_in(context);
    } else if (std::strcmp(name, weft::cuda::atomic_kernel_name) == 0) {
        *function = atomic_kernel_in(context);
    } else if (std::strcmp(name, weft::cuda::stream_kernel_name) == 0) {
        *function = stream_kernel_in(context);
    } else if (std::strcmp(name, weft::cuda::reduce_kernel_name) == 0) {
        *function = reduce_kernel_in(context);
    } else {
        return CUDA_ERROR_NOT_FOUND;
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute /*attribute*/, CUfunction /*kernel*/) {
    *value = 0;
    return admit(__func__, needs_context);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned /*grid_y*/,
                        unsigned /*grid_z*/, unsigned threads, unsigned /*block_y*/,
                        unsigned /*block_z*/, unsigned /*shared_bytes*/, CUstream stream,
                        void** arguments, void** /*extra*/) {
    DOUBLE_ENTER(needs_context);
    CUcontext context = current_context();
    ++scheduler().switches;
    ++scheduler().computations;
    if (function == stream_kernel_in(context)) {
        const auto operation = *static_cast<const weft::StreamOperation*>(arguments[0]);
        DOUBLE_REQUIRE(blocks != 0 && threads <= weft::cuda::stream_kernel_threads);
        return enqueue(stream, [=] { return run_stream_kernel(operation, blocks, context); });
    }
    if (function == reduce_kernel_in(context)) {
        const auto step = *static_cast<const weft::cuda::ReduceStep*>(arguments[0]);
        DOUBLE_REQUIRE(blocks != 0 && threads == weft::cuda::reduce_kernel_threads);
        return enqueue(stream, [=] { return run_reduce_kernel(step, context); });
    }
    CUdeviceptr list = 0;
    std::memcpy(&list, arguments[0], sizeof list);
    if (function == atomic_kernel_in(context)) {
        unsigned count = 0;
        std::memcpy(&count, arguments[1], sizeof count);
        DOUBLE_REQUIRE(blocks == 1 && threads == weft::cuda::atomic_kernel_threads &&
                       count <= weft::cuda::max_atomic_steps);
        return enqueue(stream, [=] { return run_atomic_kernel(list, count, context); });
    }
    DOUBLE_REQUIRE(function == copy_kernel_in(context));
    DOUBLE_REQUIRE(blocks != 0 && threads == weft::cuda::copy_kernel_threads);
    return enqueue(stream, [=] { return run_copy_kernel(list, blocks, context); });
}
