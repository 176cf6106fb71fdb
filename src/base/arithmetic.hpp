// How two elements of each type are combined. Processors and GPUs run this same code, so that both
// give the same bits. It has no branches that a compiler cannot turn into vector selects.
#pragma once

#include <weft/types.h>

#include <stdint.h>
#include <string.h>

#include <type_traits>

#ifdef __CUDACC__
#define WEFT_ARITHMETIC __host__ __device__ __forceinline__
#else
#define WEFT_ARITHMETIC [[gnu::always_inline]] inline
#endif

namespace weft::arithmetic {

template <typename To, typename From>
WEFT_ARITHMETIC To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// A format says how a `Stored` element is read as a number, and how a result is written. Hardware
// differs in which NaN it makes, so each format writes one of its own.

template <typename Number>
struct Integer {
    using Stored = Number;
    WEFT_ARITHMETIC static Number read(Stored stored) { return stored; }
    WEFT_ARITHMETIC static Stored write(Number number) { return number; }
};

struct Single {
    using Stored = float;
    WEFT_ARITHMETIC static float read(Stored stored) { return stored; }
    WEFT_ARITHMETIC static Stored write(float number) {
        return number != number ? same_bits<float>(0x7fc00000U) : number;
    }
};

struct Double {
    using Stored = double;
    WEFT_ARITHMETIC static double read(Stored stored) { return stored; }
    WEFT_ARITHMETIC static Stored write(double number) {
        return number != number ? same_bits<double>(uint64_t{0x7ff8} << 48U) : number;
    }
};

/// The upper half of a float, rounded to the nearest even.
struct BrainFloat {
    using Stored = uint16_t;
    WEFT_ARITHMETIC static float read(Stored stored) {
        return same_bits<float>(uint32_t{stored} << 16U);
    }
    WEFT_ARITHMETIC static Stored write(float number) {
        const auto bits = same_bits<uint32_t>(Single::write(number));
        return static_cast<Stored>((bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U);
    }
};

/// IEEE binary16, rounded to the nearest even. Its subnormals are multiples of 2^-24, which is the
/// last place of a float between 0.5 and 1: so adding 0.5 rounds them, and subtracting it reads
/// them.
struct Half {
    using Stored = uint16_t;
    static constexpr uint32_t half_bits = 0x3f000000;
    static constexpr uint32_t rebias = (127U - 15U) << 23U;

    WEFT_ARITHMETIC static float read(Stored stored) {
        const uint32_t size = stored & 0x7fffU;
        const auto subnormal = same_bits<uint32_t>(same_bits<float>(half_bits + size) - 0.5F);
        const uint32_t normal = (size << 13U) + (size >= 0x7c00U ? 2 * rebias : rebias);
        return same_bits<float>((size < 0x400U ? subnormal : normal) | (stored & 0x8000U) << 16U);
    }
    WEFT_ARITHMETIC static Stored write(float number) {
        const auto bits = same_bits<uint32_t>(Single::write(number));
        const uint32_t size = bits & 0x7fffffffU;
        const uint32_t subnormal = same_bits<uint32_t>(same_bits<float>(size) + 0.5F) - half_bits;
        const uint32_t normal = (size - rebias + 0xfffU + (size >> 13U & 1U)) >> 13U;
        const uint32_t beyond = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
        const uint32_t finite = size < rebias + (1U << 23U) ? subnormal : normal;
        return static_cast<Stored>((size >= 0x47800000U ? beyond : finite) |
                                   (bits >> 16U & 0x8000U));
    }
};

/// Integers wrap. A NaN on either side gives NaN. Of two that are equal, min and max keep the left.
template <weft_reduction Op, typename Number>
WEFT_ARITHMETIC Number apply(Number left, Number right) {
    constexpr bool is_integer = std::is_integral_v<Number>;
    if constexpr (Op == WEFT_REDUCE_MIN || Op == WEFT_REDUCE_MAX) {
        const Number best = (Op == WEFT_REDUCE_MIN ? right < left : right > left) ? right : left;
        if constexpr (is_integer) {
            return best;
        } else {
            // NOLINTNEXTLINE(misc-redundant-expression): a test for NaN that kernels have too
            return right != right ? right : best;
        }
    } else if constexpr (is_integer) {
        const auto one = static_cast<std::make_unsigned_t<Number>>(left);
        const auto other = static_cast<std::make_unsigned_t<Number>>(right);
        return static_cast<Number>(Op == WEFT_REDUCE_SUM ? one + other : one * other);
    } else {
        return Op == WEFT_REDUCE_SUM ? left + right : left * right;
    }
}

template <typename Format, weft_reduction Op>
struct Combine {
    // NOLINTNEXTLINE(readability-redundant-typename): nvcc reads this as C++17
    using Stored = typename Format::Stored;
    WEFT_ARITHMETIC static Stored of(Stored left, Stored right) {
        return Format::write(apply<Op>(Format::read(left), Format::read(right)));
    }
};

template <typename Format, typename Visit>
WEFT_ARITHMETIC void with_reduction(weft_reduction op, const Visit& visit) {
    switch (op) {
    case WEFT_REDUCE_SUM:
        return visit(Combine<Format, WEFT_REDUCE_SUM>());
    case WEFT_REDUCE_PRODUCT:
        return visit(Combine<Format, WEFT_REDUCE_PRODUCT>());
    case WEFT_REDUCE_MIN:
        return visit(Combine<Format, WEFT_REDUCE_MIN>());
    case WEFT_REDUCE_MAX:
        return visit(Combine<Format, WEFT_REDUCE_MAX>());
    }
}

/// Calls `visit` with the `Combine` for this type and reduction; not at all for an unknown one.
template <typename Visit>
WEFT_ARITHMETIC void with_combine(weft_datatype type, weft_reduction op, const Visit& visit) {
    switch (type) {
    case WEFT_TYPE_INT8:
        return with_reduction<Integer<int8_t>>(op, visit);
    case WEFT_TYPE_UINT8:
        return with_reduction<Integer<uint8_t>>(op, visit);
    case WEFT_TYPE_INT32:
        return with_reduction<Integer<int32_t>>(op, visit);
    case WEFT_TYPE_UINT32:
        return with_reduction<Integer<uint32_t>>(op, visit);
    case WEFT_TYPE_INT64:
        return with_reduction<Integer<int64_t>>(op, visit);
    case WEFT_TYPE_UINT64:
        return with_reduction<Integer<uint64_t>>(op, visit);
    case WEFT_TYPE_HALF:
        return with_reduction<Half>(op, visit);
    case WEFT_TYPE_BFLOAT16:
        return with_reduction<BrainFloat>(op, visit);
    case WEFT_TYPE_FLOAT:
        return with_reduction<Single>(op, visit);
    case WEFT_TYPE_DOUBLE:
        return with_reduction<Double>(op, visit);
    }
}

} // namespace weft::arithmetic
