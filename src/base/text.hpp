// Small helpers for reading what people type and writing what they read.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

/// The trimmed parts between separators, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator);

/// "512 B", "4 KiB", "1.5 MiB".
std::string format_bytes(std::uint64_t bytes);
/// "85 ns", "12.3 us", "4.10 ms".
std::string format_time(double nanoseconds);
/// "0x00c0ffee00c0ffee".
std::string format_hex(std::uint64_t value);

/// " (did you mean X?)" for the known word nearest to a misspelt one; empty if none is near.
std::string suggestion(std::string_view word, std::span<const std::string> known);

} // namespace weft
