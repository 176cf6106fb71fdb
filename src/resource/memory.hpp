// One context's view of memory: what kind a pointer is, and the allocations that it has made.
#pragma once

#include "base/system.hpp"
#include "transport/transports.hpp"

#include <map>
#include <memory>
#include <mutex>

namespace weft {

struct Allocation {
    std::byte* address = nullptr;
    std::size_t length = 0;
    /// For shared memory.
    Descriptor file;
    Mapping mapping;
    /// For the other kinds.
    std::unique_ptr<MemoryHold> hold;
};

/// Thread-safe.
class Memory : Immovable {
public:
    explicit Memory(const Transports& transports)
        : transports_(transports), gpu_(transports.gpu()) {}

    /// Null if there can be no GPU memory in this process.
    [[nodiscard]] MemoryProvider* gpu() const { return gpu_; }

    [[nodiscard]] const Transports& transports() const { return transports_; }

    /// Why memory of this kind cannot exist in this process, or success.
    [[nodiscard]] Status check_possible(weft_memory_kind kind) const;

    /// On the hot path, so shared memory counts as host memory here.
    Status identify(const void* address, std::size_t length, Identified& result) const {
        if (gpu_ == nullptr) {
            result = {.memory = {}, .begin = 0, .end = UINTPTR_MAX};
            return {};
        }
        return gpu_->identify(address, length, result);
    }

    /// A range with all that is known of it. It keeps the allocation that it lies in from being
    /// freed.
    struct Described {
        MemoryRange range;
        std::shared_ptr<const Allocation> allocation;
    };
    Result<Described> describe(const void* address, std::size_t length);

    Result<void*> allocate(MemoryInfo memory, std::size_t length);
    Status free(void* address);

    Status copy(void* to, const void* from, std::size_t length) const;

private:
    Status fill(Allocation& allocation, MemoryInfo memory) const;

    const Transports& transports_;
    MemoryProvider* gpu_;
    std::mutex mutex_;
    std::map<std::uintptr_t, std::shared_ptr<const Allocation>> allocations_;
};

} // namespace weft
