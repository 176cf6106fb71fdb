#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <numeric>

namespace weft {
namespace {

std::size_t edit_distance(std::string_view left, std::string_view right) {
    std::vector<std::size_t> row(right.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (const char letter : left) {
        std::size_t diagonal = row[0]++;
        for (std::size_t column = 1; column < row.size(); ++column) {
            const std::size_t replaced = diagonal + (letter == right[column - 1] ? 0 : 1);
            diagonal = row[column];
            row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
        }
    }
    return row.back();
}

// By hand, since the C library's answer depends on the program's locale.
std::string shift_letters(std::string_view text, char from, char to) {
    std::string shifted(text);
    for (char& letter : shifted) {
        if (letter >= from && letter < from + 26) {
            letter = static_cast<char>(letter - from + to);
        }
    }
    return shifted;
}

std::string format_number(double value, int decimals, const char* unit) {
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), "%.*f %s", decimals, value, unit);
    return text.data();
}

} // namespace

std::string_view trim(std::string_view text) {
    constexpr std::string_view spaces = " \t\r\n\f\v";
    const std::size_t first = text.find_first_not_of(spaces);
    if (first == std::string_view::npos) {
        return {};
    }
    return text.substr(first, text.find_last_not_of(spaces) - first + 1);
}

std::string lower_case(std::string_view text) {
    return shift_letters(text, 'A', 'a');
}

std::string upper_case(std::string_view text) {
    return shift_letters(text, 'a', 'A');
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts;
    while (!text.empty()) {
        const std::size_t end = std::min(text.find(separator), text.size());
        if (const std::string_view part = trim(text.substr(0, end)); !part.empty()) {
            parts.emplace_back(part);
        }
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return parts;
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
    std::string text;
    for (const std::string& part : parts) {
        if (&part != parts.data()) {
            text += separator;
        }
        text += part;
    }
    return text;
}

std::string format_bytes(std::uint64_t bytes) {
    constexpr std::array units = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    std::size_t unit = 0;
    std::uint64_t scale = 1;
    while (unit + 1 < units.size() && bytes / scale >= 1024) {
        scale *= 1024;
        ++unit;
    }
    return format_number(static_cast<double>(bytes) / static_cast<double>(scale),
                         bytes % scale == 0 ? 0 : 1, units[unit]);
}

std::string format_time(double nanoseconds) {
    constexpr std::array units = {"ns", "us", "ms", "s"};
    std::size_t unit = 0;
    double value = nanoseconds;
    while (unit + 1 < units.size() && value >= 1000) {
        value /= 1000;
        ++unit;
    }
    const bool whole = unit == 0 || value >= 100;
    return format_number(value, whole ? 0 : 1 + static_cast<int>(value < 10), units[unit]);
}

std::string format_hex(std::uint64_t value) {
    std::array<char, 19> text{};
    std::snprintf(text.data(), text.size(), "0x%016" PRIx64, value);
    return text.data();
}

std::string suggestion(std::string_view word, std::span<const std::string> known) {
    const std::string* nearest = nullptr;
    std::size_t least = std::max<std::size_t>(word.size() / 3, 1) + 2;
    for (const std::string& candidate : known) {
        if (const std::size_t distance = edit_distance(word, candidate); distance < least) {
            least = distance;
            nearest = &candidate;
        }
    }
    return nearest == nullptr ? "" : " (did you mean " + *nearest + "?)";
}

} // namespace weft
