// Reads the values of the flags that the tools share. A bad one throws UsageError.
#pragma once

#include <weft/types.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::tool {

/// "8", "4K", "4KiB", "64kb", "1.5M", "2 GiB". Every suffix is a power of 1,024.
std::uint64_t parse_size(std::string_view text);

/// A whole number from `least` to `most`. `what` names it in the error.
std::uint64_t parse_number(std::string_view text, const std::string& what, std::uint64_t least,
                           std::uint64_t most);

struct MemoryPair {
    weft_memory_kind local = WEFT_MEMORY_HOST;
    weft_memory_kind remote = WEFT_MEMORY_HOST;
};

/// "LOCAL,REMOTE", or one kind for both sides.
MemoryPair parse_memory_pair(std::string_view text);

/// "host, shared, pinned, ..." for help texts.
std::string memory_kind_names();

/// The most members of a group that a tool starts.
inline constexpr std::uint32_t most_ranks = 128;

/// Pinned and GPU memory.
constexpr bool needs_gpu(weft_memory_kind kind) {
    return kind != WEFT_MEMORY_HOST && kind != WEFT_MEMORY_SHARED;
}

/// In lower case, without surrounding spaces.
std::string normalised(std::string_view text);

} // namespace weft::tool
