// GPU buffers and streams for tests, made directly with the driver (or its double), so that they do
// not depend on the code under test. A failure ends the test. No call changes the thread's current
// context. Without CUDA all of this still builds, and `gpu_missing` says so.
#pragma once

#include <weft/types.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace weft::test {

/// Why this process can use no GPU; empty if it can. These two do not start the driver here, so the
/// test may still fork processes that use it.
std::string gpu_missing();
int gpu_count();

/// Skips the test, with the reason, unless there are this many GPUs.
void need_gpus(int count = 1);

/// Whether the driver is the test double, which double/control.hpp can steer.
bool gpu_is_double();

/// Whether this process has a primary context on any GPU. It starts nothing.
bool gpu_context_exists();

std::size_t gpu_free_bytes(int device = 0);

class GpuBuffer {
public:
    /// Any kind but shared. `exportable` matters for virtual and pool memory. A buffer of virtual
    /// memory has its middle on the border between two chunks.
    GpuBuffer(weft_memory_kind kind, std::size_t size, int device = 0, bool exportable = true);
    GpuBuffer(const GpuBuffer&) = delete;
    GpuBuffer& operator=(const GpuBuffer&) = delete;
    ~GpuBuffer();

    [[nodiscard]] std::byte* data() const { return data_; }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] weft_memory_kind kind() const { return kind_; }
    [[nodiscard]] int device() const { return device_; }

    /// Both have ended on return.
    void write(std::size_t offset, const void* bytes, std::size_t length);
    void read(std::size_t offset, void* bytes, std::size_t length) const;

private:
    void allocate_virtual(bool exportable);
    void allocate_from_pool(bool exportable);
    void copy(void* to, const void* from, std::size_t length) const;

    weft_memory_kind kind_;
    std::size_t size_;
    int device_;
    std::byte* data_ = nullptr;
    /// Run from the last to the first.
    std::vector<std::function<void()>> clean_up_;
};

/// A non-blocking stream of the user's. Destroying it waits for its work.
class GpuStream {
public:
    explicit GpuStream(int device = 0);
    GpuStream(const GpuStream&) = delete;
    GpuStream& operator=(const GpuStream&) = delete;
    ~GpuStream();

    [[nodiscard]] void* handle() const { return stream_; }

    /// Records the stream's one event after the work queued so far, and returns it.
    void* record_event();

    /// Queues a pause, and then a fill of the whole buffer, which is not plain host memory.
    void fill_later(GpuBuffer& buffer, unsigned char value,
                    std::chrono::milliseconds pause = std::chrono::milliseconds(100));

    void synchronize();

private:
    int device_;
    void* stream_ = nullptr;
    void* event_ = nullptr;
};

/// While it lives, a kernel of the program runs on GPU 0. On the double nothing else runs there.
class RunningKernel {
public:
    RunningKernel();
    RunningKernel(const RunningKernel&) = delete;
    RunningKernel& operator=(const RunningKernel&) = delete;
    ~RunningKernel();

private:
    GpuBuffer stop_{WEFT_MEMORY_PINNED, 4};
    GpuStream stream_;
};

} // namespace weft::test
