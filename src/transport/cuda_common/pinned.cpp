#include "transport/cuda_common/pinned.hpp"

#include "transport/cuda_common/gpu.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace weft::cuda {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t cache_line = 64;
constexpr std::size_t counters_per_page = page / cache_line;

} // namespace

Result<Owned<void*>> pin_range(Gpu& gpu, std::byte* address, std::size_t length) {
    WEFT_TRY(gpu.open());
    const ContextScope scope(gpu.context());
    WEFT_TRY(scope.status());
    const CUresult result = driver.cuMemHostRegister(
        address, length, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
        // Relying on that would be unsafe: whoever pinned it may unpin it at any time.
        return Status::error(WEFT_ERR_BUSY, "cuda: cannot pin ", length,
                             " bytes of host memory: some of them are pinned already");
    }
    WEFT_TRY(check(result, "pin ", length,
                   " bytes of host memory, which must be writable and not yet pinned"));
    return Owned<void*>(gpu.context(), address, driver.cuMemHostUnregister);
}

Result<std::unique_ptr<PinnedMemory>> PinnedMemory::allocate(Gpu& gpu, std::size_t length,
                                                             Owner owner) {
    auto memory = std::make_unique<PinnedMemory>(nullptr, length);
    void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                       MAP_ANONYMOUS | (owner == Owner::weft ? MAP_SHARED : MAP_PRIVATE), -1, 0);
    if (pages == MAP_FAILED) {
        return Status::error(WEFT_ERR_NO_MEMORY, "cuda: cannot allocate ", length,
                             " bytes of host memory: ", std::generic_category().message(errno));
    }
    memory->address_ = static_cast<std::byte*>(pages);
    madvise(pages, length, MADV_HUGEPAGE); // Only a hint.
    gpu.machine().place_memory_near(gpu.bus_id(), pages, length);
    auto pin = pin_range(gpu, memory->address_, length);
    WEFT_TRY(pin.status());
    memory->pin_ = std::move(*pin);
    return memory;
}

PinnedMemory::~PinnedMemory() {
    pin_ = {};
    if (address_ != nullptr) {
        munmap(address_, length_);
    }
}

void PinnedStore::GiveBack::operator()(PinnedMemory* buffer) const {
    const std::lock_guard lock(store->mutex_);
    store->free_buffers_.push_back(buffer);
}

void PinnedStore::GiveBack::operator()(ProgressCounter* counter) const {
    const std::lock_guard lock(store->mutex_);
    store->free_counters_.push_back(counter);
}

Result<PinnedStore::Buffer> PinnedStore::take_buffer(std::size_t length) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(free_buffers_.begin(), free_buffers_.end(),
                                    [&](PinnedMemory* free) { return free->length() == length; });
    if (found != free_buffers_.end()) {
        PinnedMemory* buffer = *found;
        free_buffers_.erase(found);
        return Buffer(buffer, {this});
    }
    const auto added = add(length);
    WEFT_TRY(added.status());
    return Buffer(*added, {this});
}

Result<PinnedStore::Counter> PinnedStore::take_counter() {
    const std::lock_guard lock(mutex_);
    if (free_counters_.empty()) {
        const auto added = add(page);
        WEFT_TRY(added.status());
        for (std::size_t offset = 0; offset < page; offset += cache_line) {
            free_counters_.push_back(new ((*added)->address() + offset) ProgressCounter(0));
        }
    }
    ProgressCounter* counter = free_counters_.back();
    free_counters_.pop_back();
    return Counter(counter, {this});
}

Result<PinnedMemory*> PinnedStore::add(std::size_t length) {
    // Destructors give back, so there has to be room for all that could ever come.
    free_buffers_.reserve(all_.size() + 1);
    free_counters_.reserve((all_.size() + 1) * counters_per_page);
    auto memory = PinnedMemory::allocate(gpu_, length, PinnedMemory::Owner::weft);
    WEFT_TRY(memory.status());
    all_.push_back(std::move(*memory));
    return all_.back().get();
}

} // namespace weft::cuda
