#include "perf/pattern.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <span>
#include <vector>

namespace weft::perf {
namespace {

using Bytes = std::span<std::byte>;
using Word = std::uint64_t;

/// Every kind of memory is read and written through a host buffer of this size.
constexpr std::uint64_t chunk_size = 2 << 20;

/// The pattern from `position` on, which is a multiple of a word.
void draw_pattern(Bytes bytes, std::uint64_t position, std::uint64_t seed) {
    const auto word_at = [&](std::size_t index) {
        return scramble(seed + position + index) | 0x0101010101010101;
    };
    std::size_t index = 0;
    for (; index + sizeof(Word) <= bytes.size(); index += sizeof(Word)) {
        const Word word = word_at(index);
        std::memcpy(bytes.data() + index, &word, sizeof(word));
    }
    const Word last = word_at(index);
    std::memcpy(bytes.data() + index, &last, bytes.size() - index);
}

/// The slot at or before a position; the first one for the margin before it.
std::uint64_t slot_near(const Layout& layout, std::uint64_t position) {
    const std::uint64_t past_margin = std::max(position, Layout::margin) - Layout::margin;
    return std::min(past_margin / layout.stride(), layout.slots() - 1);
}

/// What the destination should hold from `position` on.
void draw_destination(Bytes bytes, std::uint64_t position, const Layout& layout,
                      const Pattern& pattern) {
    std::fill(bytes.begin(), bytes.end(), poison);
    const std::uint64_t end = position + bytes.size();
    for (std::uint64_t slot = slot_near(layout, position); slot <= slot_near(layout, end); ++slot) {
        const std::uint64_t start = layout.offset(slot);
        const std::uint64_t from = std::max(start, position);
        const std::uint64_t to = std::min(start + layout.size(), end);
        if (from < to) {
            pattern(bytes.subspan(from - position, to - from),
                    layout.offset(layout.source_of(slot)) + (from - start));
        }
    }
}

std::string hexadecimal(std::byte value) {
    std::array<char, 8> text{};
    std::snprintf(text.data(), text.size(), "0x%02x", std::to_integer<unsigned>(value));
    return text.data();
}

std::string describe(const Layout& layout, std::uint64_t position, std::byte found,
                     std::byte expected) {
    const std::uint64_t slot = slot_near(layout, position);
    const auto offset = static_cast<std::int64_t>(position - layout.offset(slot));
    const std::string place =
        "offset " + std::to_string(offset) + " of slot " + std::to_string(slot);
    if (offset < 0 || static_cast<std::uint64_t>(offset) >= layout.size()) {
        return "the guard byte at " + place + " was overwritten with " + hexadecimal(found);
    }
    if (found == poison) {
        return "the byte at " + place + " never arrived";
    }
    return "the byte at " + place + " is " + hexadecimal(found) + ", not " + hexadecimal(expected);
}

} // namespace

std::uint64_t pattern_seed(std::uint64_t size, std::uint64_t round, Side source) {
    return scramble(scramble(size) + 2 * round + source);
}

Pattern odd_bytes(std::uint64_t seed) {
    return [seed](Bytes bytes, std::uint64_t position) { draw_pattern(bytes, position, seed); };
}

void write_pattern(const Context& context, const Buffer& source, std::uint64_t length,
                   const Pattern& pattern) {
    std::vector<std::byte> chunk(std::min(chunk_size, length));
    for (std::uint64_t position = 0; position < length; position += chunk_size) {
        chunk.resize(std::min(chunk_size, length - position));
        pattern(chunk, position);
        context.copy(source.data() + position, chunk.data(), chunk.size());
    }
}

void write_poison(const Context& context, const Buffer& destination, std::uint64_t length) {
    const std::vector<std::byte> chunk(std::min(chunk_size, length), poison);
    for (std::uint64_t position = 0; position < length; position += chunk_size) {
        context.copy(destination.data() + position, chunk.data(),
                     std::min(chunk_size, length - position));
    }
}

std::optional<std::string> first_mismatch(const Context& context, const Buffer& destination,
                                          const Layout& layout, const Pattern& pattern) {
    std::vector<std::byte> found;
    std::vector<std::byte> expected;
    for (std::uint64_t position = 0; position < layout.extent(); position += chunk_size) {
        const std::uint64_t length = std::min(chunk_size, layout.extent() - position);
        found.resize(length);
        expected.resize(length);
        context.copy(found.data(), destination.data() + position, length);
        draw_destination(expected, position, layout, pattern);
        if (std::memcmp(found.data(), expected.data(), length) != 0) {
            const auto [wrong, right] = std::mismatch(found.begin(), found.end(), expected.begin());
            const auto index = static_cast<std::uint64_t>(wrong - found.begin());
            return describe(layout, position + index, *wrong, *right);
        }
    }
    return std::nullopt;
}

} // namespace weft::perf
