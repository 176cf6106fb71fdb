// Pinned memory that one peer maps, through which lone GPU messages pass.
//
// A copy between two processes' buffers on one GPU makes it switch between them, which takes longer
// than copying 2 MiB out to the host and in again.
#pragma once

#include "protocol/engine.hpp"

namespace weft::message {

class BounceArea : Immovable {
public:
    static constexpr std::size_t longest = std::size_t{2} << 20;

    explicit BounceArea(Engine& engine) : engine_(engine) {}
    ~BounceArea();

    /// Null if there is no room, or no pinned memory to be had. The area is made on first use.
    std::byte* take(std::size_t length, int device);
    /// After a `take`: whether there is an area at all.
    [[nodiscard]] bool is_usable() const { return usable_; }
    void give_back(const std::byte* bytes, std::size_t length);

    /// After `take` has succeeded.
    [[nodiscard]] const Region& region() const { return *region_; }

private:
    static constexpr std::size_t size = 2 * longest;
    static constexpr std::size_t block = size / 64;

    static std::uint64_t blocks_for(std::size_t length) {
        return (std::uint64_t{1} << (length + block - 1) / block) - 1;
    }

    Status open(int device);

    Engine& engine_;
    Region* region_ = nullptr;
    bool usable_ = false;
    bool tried_ = false;
    /// A bit for each block.
    std::uint64_t taken_ = 0;
};

} // namespace weft::message
