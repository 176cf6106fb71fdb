// Blocks of bytes of any size, of which some are kept for reuse, so that steady traffic does not
// allocate.
#pragma once

#include <weft/transport/status.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <new>
#include <vector>

namespace weft {

class BlockPool : Immovable {
public:
    struct Block {
        std::unique_ptr<std::byte[]> bytes;
        std::size_t capacity = 0;
    };

    /// The block has no bytes if there is no memory. They are aligned as malloc's are.
    Block take(std::size_t size) {
        if (size <= most_kept) {
            size = std::bit_ceil(std::max(size, smallest));
            if (std::vector<Block>& free = list_for(size); !free.empty()) {
                Block block = std::move(free.back());
                free.pop_back();
                kept_ -= size;
                return block;
            }
        }
        std::unique_ptr<std::byte[]> bytes(new (std::nothrow) std::byte[size]);
        const std::size_t capacity = bytes == nullptr ? 0 : size;
        return {std::move(bytes), capacity};
    }

    /// Leaves the block empty, as it may be already.
    void give_back(Block& block) noexcept {
        if (block.capacity == 0) {
            return;
        }
        if (Block taken = std::exchange(block, {}); taken.capacity <= most_kept - kept_) {
            try {
                kept_ += list_for(taken.capacity).emplace_back(std::move(taken)).capacity;
            } catch (const std::bad_alloc&) {
                return; // It is freed instead.
            }
        }
    }

private:
    static constexpr std::size_t smallest = 64;
    static constexpr std::size_t most_kept = std::size_t{16} << 20;

    std::vector<Block>& list_for(std::size_t capacity) {
        return free_[static_cast<std::size_t>(std::countr_zero(capacity))];
    }

    std::array<std::vector<Block>, std::countr_zero(most_kept) + 1> free_;
    std::size_t kept_ = 0;
};

} // namespace weft
