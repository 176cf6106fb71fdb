// How a group of threads copies bytes. Include <weft/device.cuh>.
#pragma once

#include <weft/device/machine.cuh>

namespace weft {
namespace device {
inline namespace WEFT_PROCESSOR {
namespace detail {

/// What one load or store moves.
template <typename Word, unsigned Count>
struct __attribute__((may_alias, aligned(sizeof(Word) * Count))) Unit {
    Word words[Count];
};

/// Both addresses are equally far from a multiple of the unit. The ends go byte by byte.
template <typename Wide>
WEFT_CALLER void copy_by(unsigned char* to, const unsigned char* from, std::uint64_t length,
                         unsigned rank, unsigned step) {
    const std::uint64_t to_border = (0 - reinterpret_cast<std::uintptr_t>(to)) % sizeof(Wide);
    const std::uint64_t head = to_border < length ? to_border : length;
    const std::uint64_t count = (length - head) / sizeof(Wide);
    auto* target = reinterpret_cast<Wide*>(to + head);
    const auto* source = reinterpret_cast<const Wide*>(from + head);
    std::uint64_t index = rank;
    // Four loads before the first store, to have enough of them in flight. More unrolling would
    // cost the user's kernel registers.
    WEFT_KEEP_ROLLED
    for (; index + 3 * step < count; index += 4 * step) {
        const Wide first = source[index];
        const Wide second = source[index + step];
        const Wide third = source[index + 2 * step];
        const Wide fourth = source[index + 3 * step];
        target[index] = first;
        target[index + step] = second;
        target[index + 2 * step] = third;
        target[index + 3 * step] = fourth;
    }
    WEFT_KEEP_ROLLED
    for (; index < count; index += step) {
        target[index] = source[index];
    }
    const std::uint64_t body = count * sizeof(Wide);
    WEFT_KEEP_ROLLED
    for (index = rank; index < length - body; index += step) {
        const std::uint64_t place = index < head ? index : index + body;
        to[place] = from[place];
    }
}

/// This thread's share, in the widest unit that the two addresses allow.
template <typename Group>
WEFT_CALLER void copy(void* to, const void* from, std::uint64_t length, Group group) {
    auto* target = static_cast<unsigned char*>(to);
    const auto* source = static_cast<const unsigned char*>(from);
    const auto skew = reinterpret_cast<std::uintptr_t>(to) ^ reinterpret_cast<std::uintptr_t>(from);
    if (skew % 16 == 0 && length >= 16) {
        copy_by<Unit<std::uint32_t, 4>>(target, source, length, group.rank(), group.size());
    } else if (skew % 8 == 0) {
        copy_by<Unit<std::uint64_t, 1>>(target, source, length, group.rank(), group.size());
    } else if (skew % 4 == 0) {
        copy_by<Unit<std::uint32_t, 1>>(target, source, length, group.rank(), group.size());
    } else {
        copy_by<unsigned char>(target, source, length, group.rank(), group.size());
    }
}

/// The first `length` bytes, or the first eight, as a little-endian number.
WEFT_CALLER std::uint64_t read_word(const unsigned char* from, std::uint64_t length) {
    if (length >= 8 && reinterpret_cast<std::uintptr_t>(from) % 8 == 0) {
        return reinterpret_cast<const Unit<std::uint64_t, 1>*>(from)->words[0];
    }
    std::uint64_t word = 0;
    WEFT_KEEP_ROLLED
    for (unsigned index = 0; index < 8 && index < length; ++index) {
        word |= std::uint64_t{from[index]} << 8 * index;
    }
    return word;
}

WEFT_CALLER void write_word(unsigned char* to, std::uint64_t length, std::uint64_t word) {
    if (length >= 8 && reinterpret_cast<std::uintptr_t>(to) % 8 == 0) {
        reinterpret_cast<Unit<std::uint64_t, 1>*>(to)->words[0] = word;
        return;
    }
    WEFT_KEEP_ROLLED
    for (unsigned index = 0; index < 8 && index < length; ++index) {
        to[index] = static_cast<unsigned char>(word >> 8 * index);
    }
}

} // namespace detail
} // namespace WEFT_PROCESSOR
} // namespace device
} // namespace weft
