// gpu.hpp for a build without CUDA: there is never a GPU, and only host buffers can be made.
#include "cuda/gpu.hpp"

#include "support/harness.hpp"

#include <cstdlib>
#include <cstring>

namespace weft::test {

std::string gpu_missing() {
    return "built without CUDA";
}

int gpu_count() {
    return 0;
}

void need_gpus(int /*count*/) {
    skip(gpu_missing());
}

bool gpu_is_double() {
    return false;
}

bool gpu_context_exists() {
    return false;
}

std::size_t gpu_free_bytes(int /*device*/) {
    FAIL(gpu_missing());
}

GpuBuffer::GpuBuffer(weft_memory_kind kind, std::size_t size, int device, bool /*exportable*/)
    : kind_(kind), size_(size), device_(device) {
    if (kind != WEFT_MEMORY_HOST) {
        FAIL(gpu_missing());
    }
    data_ = static_cast<std::byte*>(std::malloc(size + 1));
    CHECK(data_ != nullptr);
}

GpuBuffer::~GpuBuffer() {
    std::free(data_);
}

void GpuBuffer::write(std::size_t offset, const void* bytes, std::size_t length) {
    CHECK(offset <= size_ && length <= size_ - offset);
    if (length != 0) {
        std::memcpy(data_ + offset, bytes, length);
    }
}

void GpuBuffer::read(std::size_t offset, void* bytes, std::size_t length) const {
    CHECK(offset <= size_ && length <= size_ - offset);
    if (length != 0) {
        std::memcpy(bytes, data_ + offset, length);
    }
}

GpuStream::GpuStream(int device) : device_(device) {
    FAIL(gpu_missing());
}

GpuStream::~GpuStream() = default;

void* GpuStream::record_event() {
    return event_;
}

void GpuStream::fill_later(GpuBuffer& /*buffer*/, unsigned char /*value*/,
                           std::chrono::milliseconds /*pause*/) {}

void GpuStream::synchronize() {}

RunningKernel::RunningKernel() = default;
RunningKernel::~RunningKernel() = default;

} // namespace weft::test
