// Reads the values of the flags that the tools share. A bad one throws UsageError.
#pragma once

#include "common/errors.hpp"
#include "common/text.hpp"

#include <weft/types.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft::tool {

/// "8", "4K", "4KiB", "64kb", "1.5M", "2 GiB". Every suffix is a power of 1,024.
std::uint64_t parse_size(std::string_view text);

/// The value of --time, from 1 ms to an hour: "100ms", "1.5s", "2 min". It needs its unit.
std::chrono::duration<double> parse_time(std::string_view text);

/// A whole number from `least` to `most`. `what` names it in the error.
std::uint64_t parse_number(std::string_view text, const std::string& what, std::uint64_t least,
                           std::uint64_t most);

/// "host, shared, pinned, ..." for one of Weft's enumerations, whose values count from 1 and have
/// no name past the last.
template <typename Value>
std::string names_of(const char* (*name_of)(Value)) {
    std::vector<std::string> names;
    for (int value = 1; const char* name = name_of(static_cast<Value>(value)); ++value) {
        names.emplace_back(name);
    }
    return joined(names);
}

/// The value of such an enumeration that has this name. `what` is its noun, as in "a type". The
/// error ends with the advice, or else with all the names.
template <typename Value>
Value parse_name(std::string_view text, const char* what, const char* (*name_of)(Value),
                 const char* advice = nullptr) {
    for (int value = 1; const char* name = name_of(static_cast<Value>(value)); ++value) {
        if (normalised(text) == name) {
            return static_cast<Value>(value);
        }
    }
    throw UsageError(quoted(text) + " is not " + what + " (" +
                     (advice != nullptr ? advice : "choose from " + names_of(name_of)) + ")");
}

struct MemoryPair {
    weft_memory_kind local = WEFT_MEMORY_HOST;
    weft_memory_kind remote = WEFT_MEMORY_HOST;
};

/// "LOCAL,REMOTE", or one kind for both sides.
MemoryPair parse_memory_pair(std::string_view text);

/// The most members of a group that a tool starts.
inline constexpr std::uint32_t most_ranks = 128;

/// Pinned and GPU memory.
constexpr bool needs_gpu(weft_memory_kind kind) {
    return kind != WEFT_MEMORY_HOST && kind != WEFT_MEMORY_SHARED;
}

} // namespace weft::tool
