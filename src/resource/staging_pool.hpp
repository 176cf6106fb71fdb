// Pinned host buffers through which GPU memory reaches transports that cannot reach it.
#pragma once

#include "resource/registrations.hpp"

#include <list>
#include <memory>
#include <vector>

namespace weft {

/// Buffers of one size, made on first use, near the GPU that they serve.
class StagingBuffers {
public:
    struct Buffer {
        std::byte* data = nullptr;
        std::size_t size = 0;
        int device = 0;
        Registrations* registrations = nullptr;
    };

    StagingBuffers(MemoryProvider* gpu, std::size_t size, std::size_t limit)
        : gpu_(gpu), size_(size), limit_(limit) {}

    /// Returns again when `limit` buffers are out, unless the caller insists.
    Status take(int device, bool insist, Buffer& buffer);
    void give_back(const Buffer& buffer);

private:
    struct Slab {
        std::unique_ptr<MemoryHold> hold;
        MemoryRange range;
        Registrations registrations{range};
    };

    MemoryProvider* gpu_;
    std::size_t size_;
    std::size_t limit_;
    std::size_t taken_ = 0;
    std::vector<std::vector<Buffer>> free_by_device_;
    std::list<Slab> slabs_;
};

/// Many small buffers, for streams of short operations, and a few large ones, for pipelines.
class StagingPool {
public:
    using Buffer = StagingBuffers::Buffer;

    static constexpr MemoryInfo memory{.kind = WEFT_MEMORY_PINNED};
    static constexpr std::size_t small_size = std::size_t{32} << 10;
    /// At 50 GB/s this takes twice the 5 us that starting a copy does.
    static constexpr std::size_t large_size = std::size_t{512} << 10;

    explicit StagingPool(MemoryProvider* gpu)
        : small_(gpu, small_size, 256), large_(gpu, large_size, 16) {}

    /// A buffer for as much of `wanted` as one can hold. See `StagingBuffers::take`.
    Status take(int device, std::uint64_t wanted, bool insist, Buffer& buffer) {
        return (wanted <= small_size ? small_ : large_).take(device, insist, buffer);
    }

    void give_back(const Buffer& buffer) {
        (buffer.size == small_size ? small_ : large_).give_back(buffer);
    }

private:
    StagingBuffers small_;
    StagingBuffers large_;
};

} // namespace weft
