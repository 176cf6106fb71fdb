#include "resource/memory.hpp"

#include "base/text.hpp"
#include "resource/pin.hpp"

#include <cstring>

namespace weft {

Status Memory::check_possible(weft_memory_kind kind) const {
    if (gpu_ == nullptr && kind != WEFT_MEMORY_HOST && kind != WEFT_MEMORY_SHARED) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "there is no ", kind_name(kind),
                             " memory in this process: ", transports_.no_gpu().message());
    }
    return {};
}

Result<Memory::Described> Memory::describe(const void* address, std::size_t length) {
    Described described;
    MemoryRange& range = described.range;
    range.address = static_cast<std::byte*>(const_cast<void*>(address));
    range.length = length;
    if (length == 0) {
        return described;
    }
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    std::uintptr_t offset = 0;
    {
        const std::lock_guard lock(mutex_);
        if (const auto after = allocations_.upper_bound(start); after != allocations_.begin()) {
            const auto& [base, allocation] = *std::prev(after);
            offset = start - base;
            described.allocation = offset < allocation->length ? allocation : nullptr;
        }
    }
    if (const Allocation* allocation = described.allocation.get()) {
        if (!within(offset, length, allocation->length)) {
            return Status::error(WEFT_ERR_OUT_OF_RANGE, length, " bytes at offset ", offset,
                                 " run past the end of an allocation of ", allocation->length,
                                 " bytes");
        }
        // Without asking the driver, which may be held up by a kernel that waits for this worker.
        if (allocation->file.valid()) {
            range.memory = {.kind = WEFT_MEMORY_SHARED};
            range.file = allocation->file.get();
            range.file_offset = offset;
            return described;
        }
    }
    Identified identified;
    WEFT_TRY(identify(address, length, identified));
    // A pin that Weft made for another region may go before this one does.
    if (!Pin::overlaps_any(range.address, length)) {
        range.memory = identified.memory;
    }
    return described;
}

Status Memory::fill(Allocation& allocation, MemoryInfo memory) const {
    if (memory.kind == WEFT_MEMORY_HOST) {
        return Status::error(
            WEFT_ERR_INVALID_ARGUMENT,
            "plain host memory comes from malloc; Weft's own is WEFT_MEMORY_SHARED");
    }
    if (memory.kind != WEFT_MEMORY_SHARED) {
        WEFT_TRY(check_possible(memory.kind));
        Result<std::unique_ptr<MemoryHold>> hold = gpu_->allocate(memory, allocation.length);
        WEFT_TRY(hold.status());
        allocation.hold = std::move(*hold);
        allocation.address = allocation.hold->address();
        return {};
    }
    Result<Descriptor> file = create_shared_file("weft-memory", allocation.length);
    WEFT_TRY(file.status());
    Result<Mapping> mapping =
        Mapping::map(*file, 0, allocation.length, Mapping::Use::user_writable);
    WEFT_TRY(mapping.status());
    allocation.file = std::move(*file);
    allocation.mapping = std::move(*mapping);
    allocation.address = allocation.mapping.data();
    return {};
}

Result<void*> Memory::allocate(MemoryInfo memory, std::size_t length) {
    auto allocation = std::make_shared<Allocation>();
    allocation->length = std::max<std::size_t>(length, 1);
    WEFT_TRY(fill(*allocation, memory));
    const std::lock_guard lock(mutex_);
    allocations_[reinterpret_cast<std::uintptr_t>(allocation->address)] = allocation;
    return allocation->address;
}

Status Memory::free(void* address) {
    std::shared_ptr<const Allocation> last; // Freed after the lock, since a driver may take long.
    const std::lock_guard lock(mutex_);
    const auto found = allocations_.find(reinterpret_cast<std::uintptr_t>(address));
    if (found == allocations_.end()) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                             format_hex(reinterpret_cast<std::uintptr_t>(address)),
                             " is not the start of an allocation of this context");
    }
    if (found->second.use_count() > 1) {
        return Status::error(WEFT_ERR_BUSY,
                             "a region lies in this allocation: deregister it first, and wait for "
                             "that to complete");
    }
    last = std::move(found->second);
    allocations_.erase(found);
    return {};
}

Status Memory::copy(void* to, const void* from, std::size_t length) const {
    Identified destination;
    Identified source;
    WEFT_TRY(identify(to, length, destination));
    WEFT_TRY(identify(from, length, source));
    if (destination.memory.on_gpu() || source.memory.on_gpu()) {
        return gpu_->copy_now(to, destination.memory, from, source.memory, length);
    }
    std::memmove(to, from, length);
    return {};
}

} // namespace weft
