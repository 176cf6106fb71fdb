#include "common/units.hpp"

#include <array>
#include <cstdio>
#include <initializer_list>

namespace weft::tool {
namespace {

std::string with_unit(double value, int decimals, const char* unit) {
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), "%.*f %s", decimals, value, unit);
    return text.data();
}

/// The bounds are where rounding would add a fourth digit.
std::string three_digits(double value, const char* unit) {
    const int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return with_unit(value, decimals, unit);
}

/// Each unit is a thousand times the one before.
std::string scaled(double value, std::initializer_list<const char*> units) {
    const char* const* unit = units.begin();
    while (value >= 999.5 && unit + 1 != units.end()) {
        value /= 1000;
        ++unit;
    }
    return three_digits(value, *unit);
}

} // namespace

std::string format_size(std::uint64_t bytes) {
    constexpr std::array units = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    std::size_t unit = 0;
    std::uint64_t scale = 1;
    while (bytes / scale >= 1024) {
        scale *= 1024;
        ++unit;
    }
    return with_unit(static_cast<double>(bytes) / static_cast<double>(scale),
                     bytes % scale == 0 ? 0 : 1, units[unit]);
}

std::string format_microseconds(double microseconds) {
    return scaled(microseconds * 1000, {"ns", "us", "ms", "s"});
}

std::string format_bandwidth(double gb_per_second) {
    return gb_per_second < 0.9995 ? with_unit(gb_per_second, 3, "GB/s")
                                  : three_digits(gb_per_second, "GB/s");
}

std::string format_rate(double per_second) {
    return scaled(per_second, {"/s", "k/s", "M/s", "G/s"});
}

} // namespace weft::tool
