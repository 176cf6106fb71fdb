#include "common/arguments.hpp"

#include "common/errors.hpp"

#include <weft/weft.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>

namespace weft::tool {
namespace {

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

const char* kind_name(int kind) {
    return weft_memory_kind_name(static_cast<weft_memory_kind>(kind));
}

weft_memory_kind parse_memory_kind(std::string_view text) {
    const std::string name = normalised(text);
    for (int kind = WEFT_MEMORY_HOST; kind_name(kind) != nullptr; ++kind) {
        if (name == kind_name(kind)) {
            return static_cast<weft_memory_kind>(kind);
        }
    }
    throw UsageError("'" + std::string(text) + "' is not a kind of memory (choose from " +
                     memory_kind_names() + ")");
}

} // namespace

std::string normalised(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    std::string word(text.substr(0, text.find_last_not_of(" \t") + 1));
    for (char& letter : word) {
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
    return word;
}

std::uint64_t parse_size(std::string_view text) {
    const std::string word = normalised(text);
    const std::string number = word.substr(0, word.find_first_not_of("0123456789."));
    const std::optional<int> exponent = suffix_exponent(normalised(word.substr(number.size())));
    char* end = nullptr;
    // A long double holds every 64-bit integer exactly.
    const long double value = std::strtold(number.c_str(), &end);
    if (number.empty() || *end != '\0' || !exponent) {
        throw UsageError("'" + std::string(text) + "' is not a size (try 8, 4K, 64KiB or 1.5M)");
    }
    const long double bytes = std::ldexp(value, *exponent);
    if (bytes >= std::ldexp(1.0L, 64)) {
        throw UsageError("the size '" + std::string(text) + "' does not fit in 64 bits");
    }
    if (*exponent == 0 && bytes != std::floor(bytes)) {
        throw UsageError("the size '" + std::string(text) + "' is not a whole number of bytes");
    }
    return static_cast<std::uint64_t>(std::round(bytes));
}

std::uint64_t parse_number(std::string_view text, const std::string& what, std::uint64_t least,
                           std::uint64_t most) {
    const std::string word = normalised(text);
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc{} || end != word.data() + word.size() || number < least ||
        number > most) {
        throw UsageError(what + " is a whole number from " + std::to_string(least) + " to " +
                         std::to_string(most) + ", not '" + std::string(text) + "'");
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

std::string memory_kind_names() {
    std::string names;
    for (int kind = WEFT_MEMORY_HOST; kind_name(kind) != nullptr; ++kind) {
        names += names.empty() ? "" : ", ";
        names += kind_name(kind);
    }
    return names;
}

} // namespace weft::tool
