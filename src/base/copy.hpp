// Copying bytes on the hot path, where a call to memcpy costs more than a short copy does.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

namespace weft {

/// Copies up to 64 bytes without a call.
[[gnu::always_inline]] inline void copy_short(std::byte* to, const std::byte* from,
                                              std::size_t length) {
    const auto both_ends = [&]<std::size_t Size>() {
        std::memcpy(to, from, Size);
        std::memcpy(to + length - Size, from + length - Size, Size);
    };
    if (length >= 32) {
        both_ends.operator()<32>();
    } else if (length >= 16) {
        both_ends.operator()<16>();
    } else if (length >= 8) {
        both_ends.operator()<8>();
    } else if (length >= 4) {
        both_ends.operator()<4>();
    } else if (length >= 2) {
        both_ends.operator()<2>();
    } else if (length == 1) {
        *to = *from;
    }
}

/// Has the cache line fetched, and taken from other cores.
inline void prefetch_for_writing(const void* address) {
#ifdef __x86_64__
    // The builtin gives this instruction only with -mprfchw. Processors without it ignore it.
    asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
    __builtin_prefetch(address, 1);
#endif
}

/// The pointers may be null if there are no bytes.
inline void copy_bytes(std::byte* to, std::span<const std::byte> bytes) {
    if (bytes.size() <= 64) {
        copy_short(to, bytes.data(), bytes.size());
    } else {
        std::memcpy(to, bytes.data(), bytes.size());
    }
}

} // namespace weft
