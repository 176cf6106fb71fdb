#include "common/arguments.hpp"

#include <weft/weft.h>

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <utility>

namespace weft::tool {
namespace {

/// A number with its unit, as in "1.5 MiB".
struct Quantity {
    long double number; ///< It holds every 64-bit integer exactly.
    std::string unit;
};

std::optional<Quantity> read_quantity(std::string_view text) {
    const std::string word = normalised(text);
    const std::string digits = word.substr(0, word.find_first_not_of("0123456789."));
    char* end = nullptr;
    const long double number = std::strtold(digits.c_str(), &end);
    if (digits.empty() || *end != '\0') {
        return std::nullopt;
    }
    return Quantity{number, normalised(word.substr(digits.size()))};
}

/// The power of two that a suffix such as "k", "kb" or "kib" stands for.
std::optional<int> suffix_exponent(std::string_view suffix) {
    if (suffix.empty() || suffix == "b") {
        return 0;
    }
    const std::size_t step = std::string_view("kmgt").find(suffix.front());
    suffix.remove_prefix(1);
    if (step == std::string_view::npos || !(suffix.empty() || suffix == "b" || suffix == "ib")) {
        return std::nullopt;
    }
    return 10 * (static_cast<int>(step) + 1);
}

/// In the spellings that the settings take.
std::optional<long double> nanoseconds_in(std::string_view unit) {
    constexpr std::array<std::pair<const char*, long double>, 6> units{{
        {"ns", 1},
        {"us,usec", 1e3},
        {"ms,msec", 1e6},
        {"s,sec,second,seconds", 1e9},
        {"m,min,minute,minutes", 60e9},
        {"h,hour,hours", 3600e9},
    }};
    for (const auto& [spellings, nanoseconds] : units) {
        if (lists(spellings, ',', unit)) {
            return nanoseconds;
        }
    }
    return std::nullopt;
}

weft_memory_kind parse_memory_kind(std::string_view text) {
    return parse_name(text, "a kind of memory", weft_memory_kind_name);
}

} // namespace

std::uint64_t parse_size(std::string_view text) {
    const std::optional<Quantity> size = read_quantity(text);
    const std::optional<int> exponent = size ? suffix_exponent(size->unit) : std::nullopt;
    if (!size || !exponent) {
        throw UsageError(quoted(text) + " is not a size (try 8, 4K, 64KiB or 1.5M)");
    }
    const long double bytes = std::ldexp(size->number, *exponent);
    if (bytes >= std::ldexp(1.0L, 64)) {
        throw UsageError("the size " + quoted(text) + " does not fit in 64 bits");
    }
    if (*exponent == 0 && bytes != std::floor(bytes)) {
        throw UsageError("the size " + quoted(text) + " is not a whole number of bytes");
    }
    return static_cast<std::uint64_t>(std::round(bytes));
}

std::chrono::duration<double> parse_time(std::string_view text) {
    const std::optional<Quantity> time = read_quantity(text);
    const std::optional<long double> unit = time ? nanoseconds_in(time->unit) : std::nullopt;
    if (!time || !unit) {
        throw UsageError("--time takes a number with a unit, such as 100ms or 40s, not " +
                         quoted(text));
    }
    const long double nanoseconds = std::round(time->number * *unit);
    if (nanoseconds < 1e6 || nanoseconds > 3600e9) {
        throw UsageError("--time takes from 1ms to 1h, not " + quoted(text));
    }
    return std::chrono::duration<double>(static_cast<double>(nanoseconds) / 1e9);
}

std::uint64_t parse_number(std::string_view text, const std::string& what, std::uint64_t least,
                           std::uint64_t most) {
    const std::string word = normalised(text);
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc{} || end != word.data() + word.size() || number < least ||
        number > most) {
        throw UsageError(what + " is a whole number from " + std::to_string(least) + " to " +
                         std::to_string(most) + ", not " + quoted(text));
    }
    return number;
}

MemoryPair parse_memory_pair(std::string_view text) {
    const std::size_t comma = text.find(',');
    const weft_memory_kind local = parse_memory_kind(text.substr(0, comma));
    if (comma == std::string_view::npos) {
        return {local, local};
    }
    return {local, parse_memory_kind(text.substr(comma + 1))};
}

} // namespace weft::tool
