// Entering a CUDA context, and owning what was made in one.
#pragma once

#include "transport/cuda_common/driver.hpp"

#include <utility>

namespace weft::cuda {

/// One life of a context: after cudaDeviceReset the handle is the same, and the id is not.
struct Context {
    CUcontext handle = nullptr;
    unsigned long long id = 0;

    bool operator==(const Context&) const = default;
};

/// Makes a context current, and restores the thread's own afterwards. It also relaxes the thread's
/// capture mode, since otherwise a query or an allocation of ours would spoil a graph that the user
/// is capturing, even on another thread.
class ContextScope : Immovable {
public:
    explicit ContextScope(const Context& context) {
        unsigned long long id = 0;
        result_ = driver.cuCtxGetId(context.handle, &id);
        if (result_ == CUDA_SUCCESS) {
            result_ = id == context.id ? driver.cuCtxPushCurrent(context.handle)
                                       : CUDA_ERROR_CONTEXT_IS_DESTROYED;
        }
        if (entered()) {
            driver.cuThreadExchangeStreamCaptureMode(&capture_mode_);
        }
    }

    ~ContextScope() {
        if (entered()) {
            driver.cuThreadExchangeStreamCaptureMode(&capture_mode_);
            CUcontext popped = nullptr;
            driver.cuCtxPopCurrent(&popped);
        }
    }

    /// If not, the handles that were made in the context must not reach the driver again.
    [[nodiscard]] bool entered() const { return result_ == CUDA_SUCCESS; }

    Status status() const {
        if (result_ == CUDA_ERROR_CONTEXT_IS_DESTROYED) [[unlikely]] {
            return Status::error(WEFT_ERR_DEVICE, "cuda: the GPU was reset after Weft began to use "
                                                  "it (create a new Weft context)");
        }
        return check(result_, "enter the GPU's context");
    }

private:
    CUresult result_;
    CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Owns a driver's handle, and releases it in its context from whichever thread.
template <typename Handle>
class Owned {
public:
    using Release = CUresult (*)(Handle);

    Owned() = default;
    Owned(const Context& context, Handle handle, Release release)
        : context_(context), handle_(handle), release_(release) {}
    Owned(Owned&& other) noexcept
        : context_(other.context_), handle_(other.handle_),
          release_(std::exchange(other.release_, nullptr)) {}
    Owned& operator=(Owned&& other) noexcept {
        std::swap(context_, other.context_);
        std::swap(handle_, other.handle_);
        std::swap(release_, other.release_);
        return *this;
    }
    ~Owned() {
        if (valid()) {
            if (const ContextScope scope(context_); scope.entered()) {
                release_(handle_);
            }
        }
    }

    [[nodiscard]] bool valid() const { return release_ != nullptr; }
    [[nodiscard]] Handle get() const { return handle_; }

private:
    Context context_;
    Handle handle_{};
    Release release_ = nullptr;
};

/// A stream that never waits for the default stream. It has the highest priority, so that a copy
/// kernel gets the next free multiprocessor.
inline Result<Owned<CUstream>> make_stream(const Context& context) {
    const ContextScope scope(context);
    WEFT_TRY(scope.status());
    int lowest = 0;
    int highest = 0;
    WEFT_TRY(check(driver.cuCtxGetStreamPriorityRange(&lowest, &highest), "create a stream"));
    CUstream stream = nullptr;
    WEFT_TRY(check(driver.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, highest),
                   "create a stream"));
    return Owned<CUstream>(context, stream, driver.cuStreamDestroy);
}

} // namespace weft::cuda
