#include "transport/cuda_common/flagged_stream.hpp"

namespace weft::cuda {

Result<std::unique_ptr<FlaggedStream>> FlaggedStream::open(Gpu& gpu) {
    auto stream = make_stream(gpu.context());
    WEFT_TRY(stream.status());
    auto flag = gpu.pinned().take_counter();
    WEFT_TRY(flag.status());
    return std::make_unique<FlaggedStream>(gpu, std::move(*stream), std::move(*flag));
}

FlaggedStream::FlaggedStream(Gpu& gpu, Owned<CUstream> stream, PinnedStore::Counter flag)
    : gpu_(gpu), stream_(std::move(stream)), flag_(std::move(flag)), closed_(flag_->load()),
      writes_values_(gpu.has(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) &&
                     gpu.has(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)) {}

Status FlaggedStream::close_group() {
    ++closed_;
    if (writes_values_) {
        const CUresult result = driver.cuStreamWriteValue64(handle(), device_address(flag_.get()),
                                                            closed_, CU_STREAM_WRITE_VALUE_DEFAULT);
        if (result != CUDA_ERROR_NOT_SUPPORTED) {
            return check(result, "copy on ", gpu_.label());
        }
        writes_values_ = false;
    }
    // Slower, but unlike an event it moves the flag while the worker sleeps, as gates need.
    const CUhostFn raise = [](void* flag) {
        static_cast<ProgressCounter*>(flag)->fetch_add(1, std::memory_order_release);
    };
    return check(driver.cuLaunchHostFunc(handle(), raise, flag_.get()), "copy on ", gpu_.label());
}

Status FlaggedStream::health() const {
    const ContextScope scope(gpu_.context());
    WEFT_TRY(scope.status());
    const CUresult result = driver.cuStreamQuery(handle());
    return check(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "finish a copy on ",
                 gpu_.label());
}

void FlaggedStream::settle() {
    if (groups_in_flight() == 0) {
        return;
    }
    if (const ContextScope scope(gpu_.context()); scope.entered()) {
        driver.cuStreamSynchronize(handle()); // If it fails, the context runs nothing any more.
    }
    flag_->store(closed_, std::memory_order_release);
}

} // namespace weft::cuda
