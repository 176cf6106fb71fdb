// Host memory that a GPU can reach: pinning it, allocating it, and keeping it for reuse.
#pragma once

#include "transport/cuda_common/handles.hpp"

#include <weft/transport/memory.hpp>

#include <memory>
#include <mutex>
#include <vector>

namespace weft::cuda {

class Gpu;

/// Pins a range for all GPUs, until the result is destroyed.
Result<Owned<void*>> pin_range(Gpu& gpu, std::byte* address, std::size_t length);

/// Zeroed, pinned pages on the GPU's NUMA node.
class PinnedMemory final : public MemoryHold {
public:
    /// Weft's own buffers are shared mappings: after a fork, copy-on-write must never give the CPU
    /// other pages than those which the GPU reads.
    enum class Owner { user, weft };

    static Result<std::unique_ptr<PinnedMemory>> allocate(Gpu& gpu, std::size_t length,
                                                          Owner owner);

    PinnedMemory(std::byte* address, std::size_t length) : address_(address), length_(length) {}
    ~PinnedMemory() override;

    [[nodiscard]] std::byte* address() const override { return address_; }
    [[nodiscard]] std::size_t length() const { return length_; }

private:
    std::byte* address_;
    std::size_t length_;
    Owned<void*> pin_;
};

/// Lends one GPU's buffers and counters to copiers, and keeps them until the Weft context ends.
/// Other threads go on reading counters, and unpinning would wait for the user's running kernels.
/// Thread-safe.
class PinnedStore : Immovable {
public:
    struct GiveBack {
        PinnedStore* store;
        void operator()(PinnedMemory* buffer) const;
        void operator()(ProgressCounter* counter) const;
    };
    using Buffer = std::unique_ptr<PinnedMemory, GiveBack>;
    using Counter = std::unique_ptr<ProgressCounter, GiveBack>;

    explicit PinnedStore(Gpu& gpu) : gpu_(gpu) {}

    Result<Buffer> take_buffer(std::size_t length);

    /// It has the value that its last user left.
    Result<Counter> take_counter();

private:
    Result<PinnedMemory*> add(std::size_t length);

    Gpu& gpu_;
    std::mutex mutex_;
    std::vector<std::unique_ptr<PinnedMemory>> all_;
    std::vector<PinnedMemory*> free_buffers_;
    std::vector<ProgressCounter*> free_counters_;
};

} // namespace weft::cuda
