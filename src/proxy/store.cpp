#include "proxy/store.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace weft::proxy {
namespace {

class HeapMemory final : public MemoryHold {
public:
    explicit HeapMemory(std::size_t length) : lines_((length + sizeof(Line) - 1) / sizeof(Line)) {}

    [[nodiscard]] std::byte* address() const override { return lines_.front().bytes; }

private:
    struct alignas(256) Line {
        mutable std::byte bytes[256];
    };
    std::vector<Line> lines_;
};

} // namespace

Result<Store::Taken> Store::take(MemoryInfo memory, std::size_t length) {
    auto block = std::find_if(blocks_.begin(), blocks_.end(), [&](const Block& kept) {
        return !kept.is_taken && kept.memory == memory && kept.length >= length;
    });
    if (block == blocks_.end()) {
        // Few sizes, so that what is kept stays within twice the most that was ever in use.
        const std::size_t rounded = std::bit_ceil(length);
        Result<std::unique_ptr<MemoryHold>> hold = allocate(memory, rounded);
        WEFT_TRY(hold.status());
        block = blocks_.insert(block, {memory, rounded, std::move(*hold), false});
    }
    if (memory.on_gpu()) {
        const std::vector<std::byte> zeroes(length);
        WEFT_TRY(
            memory_.gpu()->copy_now(block->hold->address(), memory, zeroes.data(), {}, length));
    } else {
        std::memset(block->hold->address(), 0, length);
    }
    block->is_taken = true;
    return Taken(&*block);
}

Result<std::unique_ptr<MemoryHold>> Store::allocate(MemoryInfo memory, std::size_t length) const {
    if (memory.kind == WEFT_MEMORY_HOST) {
        return std::make_unique<HeapMemory>(length);
    }
    Result<std::unique_ptr<MemoryHold>> hold = memory_.gpu()->allocate(memory, length);
    if (hold.ok() && memory.kind == WEFT_MEMORY_PINNED) {
        // After a fork, copy-on-write must never give the proxy other pages than the GPU has.
        madvise((*hold)->address(), length, MADV_DONTFORK);
    }
    return hold;
}

} // namespace weft::proxy
