#include "base/topology/bus_id.hpp"

#include "base/text.hpp"

#include <array>
#include <charconv>
#include <cstdio>
#include <optional>

namespace weft {
namespace {

/// Takes the hexadecimal field after the last separator, or all of the text, off its end.
std::optional<unsigned> take_last(std::string_view& text, char separator, unsigned most) {
    const std::size_t cut = text.rfind(separator);
    const bool whole = cut == std::string_view::npos;
    const std::string_view field = whole ? text : text.substr(cut + 1);
    text = text.substr(0, whole ? 0 : cut);

    unsigned value = 0;
    const char* end = field.data() + field.size();
    const auto [stop, error] = std::from_chars(field.data(), end, value, 16);
    if (error != std::errc() || stop != end || value > most) {
        return std::nullopt;
    }
    return value;
}

} // namespace

std::string format_bus_id(unsigned domain, unsigned bus, unsigned device, unsigned function) {
    std::array<char, 40> text{};
    std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", domain, bus, device, function);
    return text.data();
}

std::string canonical_bus_id(std::string_view text) {
    text = trim(text);
    const auto function = take_last(text, '.', 0x7);
    const auto device = take_last(text, ':', 0x1f);
    const auto bus = take_last(text, ':', 0xff);
    const std::optional<unsigned> domain = text.empty() ? 0U : take_last(text, ':', 0xffffffff);
    if (!function || !device || !bus || !domain || !text.empty()) {
        return {};
    }
    return format_bus_id(*domain, *bus, *device, *function);
}

} // namespace weft
