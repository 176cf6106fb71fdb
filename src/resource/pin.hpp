// Host memory that Weft pins when a GPU first copies to or from it.
#pragma once

#include <weft/transport/memory.hpp>

#include <memory>

namespace weft {

class Pin : Immovable {
public:
    /// Below this a staged copy costs little more than a direct one.
    static constexpr std::size_t least_worthwhile = std::size_t{64} << 10;

    Pin() = default;
    ~Pin() { release(); }

    /// Tries once, however often it is called. Returns whether the memory is pinned.
    bool acquire(MemoryProvider& gpu, std::byte* address, std::size_t length, int device);

    /// May wait for the program's running kernels.
    void release();
    /// The same without waiting: call it until it returns true.
    bool try_release();

    /// Whether any context of this process has pinned a part of the range.
    static bool overlaps_any(const std::byte* address, std::size_t length);

private:
    std::unique_ptr<MemoryHold> hold_;
    const std::byte* address_ = nullptr;
    std::size_t length_ = 0;
    bool tried_ = false;
};

} // namespace weft
