// The memory of one worker's channels. What they give back is kept for later ones, since freeing
// pinned or GPU memory would wait for the program's running kernels.
#pragma once

#include "resource/memory.hpp"

#include <list>

namespace weft::proxy {

class Store : Immovable {
public:
    struct Block {
        MemoryInfo memory;
        std::size_t length;
        std::unique_ptr<MemoryHold> hold;
        bool is_taken;
    };
    struct GiveBack {
        void operator()(Block* block) const { block->is_taken = false; }
    };
    using Taken = std::unique_ptr<Block, GiveBack>;

    explicit Store(const Memory& memory) : memory_(memory) {}

    /// Zeroes of host, pinned or GPU memory, aligned to at least 256 bytes.
    Result<Taken> take(MemoryInfo memory, std::size_t length);

private:
    Result<std::unique_ptr<MemoryHold>> allocate(MemoryInfo memory, std::size_t length) const;

    const Memory& memory_;
    std::list<Block> blocks_;
};

} // namespace weft::proxy
