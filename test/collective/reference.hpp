// The arithmetic that reductions are checked against. It shares nothing with Weft's: an element is
// the low bits of a word, and floating-point numbers go through double and the C library.
#pragma once

#include <weft/types.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace weft::test {

struct Format {
    weft_datatype type;
    const char* name;
    std::size_t size;
    bool is_signed;
    /// 0 for an integer.
    int fraction_bits;

    [[nodiscard]] int bits() const { return static_cast<int>(8 * size); }
    [[nodiscard]] bool is_float() const { return fraction_bits != 0; }
    [[nodiscard]] std::uint64_t cut(std::uint64_t word) const {
        return word & ~std::uint64_t{0} >> (64 - bits());
    }

    [[nodiscard]] double decode(std::uint64_t word) const {
        if (type == WEFT_TYPE_DOUBLE) {
            return std::bit_cast<double>(word);
        }
        const auto exponent = static_cast<int>(word >> fraction_bits) & top_exponent();
        const auto fraction = static_cast<double>(word & (one() - 1));
        const double sign = word >> (bits() - 1) != 0 ? -1 : 1;
        if (exponent == top_exponent()) {
            return fraction == 0 ? sign * INFINITY : NAN;
        }
        return sign * std::ldexp(fraction + (exponent == 0 ? 0 : static_cast<double>(one())),
                                 std::max(exponent, 1) - bias() - fraction_bits);
    }

    /// Rounds to the nearest even. Every NaN becomes the quiet one without sign or payload.
    [[nodiscard]] std::uint64_t encode(double number) const {
        const std::uint64_t infinity = static_cast<std::uint64_t>(top_exponent()) << fraction_bits;
        if (std::isnan(number)) {
            return infinity | one() / 2;
        }
        if (type == WEFT_TYPE_DOUBLE) {
            return std::bit_cast<std::uint64_t>(number);
        }
        const std::uint64_t sign = std::uint64_t{std::signbit(number)} << (bits() - 1);
        if (number == 0 || std::isinf(number)) {
            return sign | (number == 0 ? 0 : infinity);
        }
        const int exponent = std::max(std::ilogb(number), 1 - bias());
        const auto steps = static_cast<std::uint64_t>(
            std::nearbyint(std::ldexp(std::fabs(number), fraction_bits - exponent)));
        const auto below = static_cast<std::uint64_t>(exponent + bias() - 1) << fraction_bits;
        return sign | std::min(below + steps, infinity);
    }

    [[nodiscard]] std::uint64_t combine(weft_reduction op, std::uint64_t left,
                                        std::uint64_t right) const {
        if (!is_float()) {
            const std::uint64_t flip = std::uint64_t{is_signed} << (bits() - 1);
            return cut(op == WEFT_REDUCE_SUM       ? left + right
                       : op == WEFT_REDUCE_PRODUCT ? left * right
                       : op == WEFT_REDUCE_MIN     ? std::min(left ^ flip, right ^ flip) ^ flip
                                                   : std::max(left ^ flip, right ^ flip) ^ flip);
        }
        const double first = decode(left);
        const double second = decode(right);
        return encode(op == WEFT_REDUCE_SUM       ? first + second
                      : op == WEFT_REDUCE_PRODUCT ? first * second
                      : std::isnan(second)        ? second
                      : op == WEFT_REDUCE_MIN     ? std::min(first, second)
                                                  : std::max(first, second));
    }

private:
    [[nodiscard]] std::uint64_t one() const { return std::uint64_t{1} << fraction_bits; }
    [[nodiscard]] int top_exponent() const { return (1 << (bits() - 1 - fraction_bits)) - 1; }
    [[nodiscard]] int bias() const { return top_exponent() / 2; }
};

inline constexpr std::array formats = std::to_array<Format>({
    {WEFT_TYPE_INT8, "int8", 1, true, 0},
    {WEFT_TYPE_UINT8, "uint8", 1, false, 0},
    {WEFT_TYPE_INT32, "int32", 4, true, 0},
    {WEFT_TYPE_UINT32, "uint32", 4, false, 0},
    {WEFT_TYPE_INT64, "int64", 8, true, 0},
    {WEFT_TYPE_UINT64, "uint64", 8, false, 0},
    {WEFT_TYPE_HALF, "half", 2, true, 10},
    {WEFT_TYPE_BFLOAT16, "bfloat16", 2, true, 7},
    {WEFT_TYPE_FLOAT, "float", 4, true, 23},
    {WEFT_TYPE_DOUBLE, "double", 8, true, 52},
});

inline constexpr std::array reductions = {WEFT_REDUCE_SUM, WEFT_REDUCE_PRODUCT, WEFT_REDUCE_MIN,
                                          WEFT_REDUCE_MAX};

constexpr const Format& format_of(weft_datatype type) {
    return formats.at(static_cast<std::size_t>(type - WEFT_TYPE_INT8));
}

} // namespace weft::test
