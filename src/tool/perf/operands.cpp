#include "perf/operands.hpp"

#include "common/arguments.hpp"

#include <bit>
#include <cstring>

namespace weft::perf {
namespace {

/// A floating-point type holds every whole number up to 2 to this power. 0 for an integer type.
constexpr unsigned precision(weft_datatype type) {
    switch (type) {
    case WEFT_TYPE_BFLOAT16:
        return 8;
    case WEFT_TYPE_HALF:
        return 11;
    case WEFT_TYPE_FLOAT:
        return 24;
    case WEFT_TYPE_DOUBLE:
        return 53;
    default:
        return 0;
    }
}

static_assert(tool::most_ranks < 1U << precision(WEFT_TYPE_BFLOAT16), "a sum's operands need room");

/// In a floating-point product so many ranks bring up to 3, and the others 1 or -1. Even bfloat16
/// holds 3^5.
constexpr std::size_t large_factors = 5;

unsigned operand_bits(const Plan& plan) {
    if (precision(plan.type) == 0) {
        return static_cast<unsigned>(8 * weft_datatype_size(plan.type));
    }
    const auto carries = static_cast<unsigned>(std::bit_width(plan.ranks - 1));
    return 1 + precision(plan.type) - (plan.reduction == WEFT_REDUCE_SUM ? carries : 0);
}

bool is_unsigned(weft_datatype type) {
    return type == WEFT_TYPE_UINT8 || type == WEFT_TYPE_UINT32 || type == WEFT_TYPE_UINT64;
}

std::uint32_t float_bits(std::int64_t number) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(number));
}

/// For a number that it holds exactly: a float with a shorter exponent and fraction.
std::uint32_t half_bits(std::int64_t number) {
    const std::uint32_t bits = float_bits(number);
    const std::uint32_t magnitude = ((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10);
    return number == 0 ? 0 : (bits >> 16 & 0x8000) | magnitude;
}

template <typename Element, typename Number>
void store_as(std::byte* place, Number number) {
    const auto element = static_cast<Element>(number);
    std::memcpy(place, &element, sizeof(element));
}

} // namespace

Operands::Operands(const Plan& plan, std::uint64_t seed)
    : type_(plan.type), reduction_(plan.reduction), ranks_(plan.ranks), seed_(seed),
      element_size_(weft_datatype_size(plan.type)), floating_(precision(plan.type) != 0),
      bits_(operand_bits(plan)) {}

Pattern Operands::of_rank(std::size_t rank) const {
    return [this, rank](std::span<std::byte> bytes, std::uint64_t position) {
        draw(bytes, position, rank, rank + 1);
    };
}

Pattern Operands::reduced() const {
    return [this](std::span<std::byte> bytes, std::uint64_t position) {
        draw(bytes, position, 0, ranks_);
    };
}

void Operands::draw(std::span<std::byte> bytes, std::uint64_t position, std::size_t first,
                    std::size_t end) const {
    for (std::size_t offset = 0; offset < bytes.size(); offset += element_size_) {
        const std::uint64_t key = scramble(seed_ + position + offset);
        std::int64_t result = operand(key, first);
        for (std::size_t rank = first + 1; rank < end; ++rank) {
            result = combine(result, operand(key, rank));
        }
        store(&bytes[offset], result);
    }
}

std::int64_t Operands::operand(std::uint64_t key, std::size_t rank) const {
    const std::uint64_t random = scramble(key + rank);
    const std::int64_t number = is_unsigned(type_)
                                    ? static_cast<std::int64_t>(random >> (64 - bits_))
                                    : static_cast<std::int64_t>(random) >> (64 - bits_);
    if (reduction_ != WEFT_REDUCE_PRODUCT) {
        return number;
    }
    if (!floating_) {
        return number | 1; // Even factors would soon wrap every product to 0.
    }
    const bool large = (key / 2 + rank) % ranks_ < large_factors;
    const auto factor = static_cast<std::int64_t>(large ? 1 + random % 3 : 1);
    return number < 0 ? -factor : factor;
}

std::int64_t Operands::combine(std::int64_t left, std::int64_t right) const {
    const auto one = static_cast<std::uint64_t>(left);
    const auto other = static_cast<std::uint64_t>(right);
    if (reduction_ == WEFT_REDUCE_SUM || reduction_ == WEFT_REDUCE_PRODUCT) {
        return static_cast<std::int64_t>(reduction_ == WEFT_REDUCE_SUM ? one + other : one * other);
    }
    const bool less = is_unsigned(type_) ? one < other : left < right;
    return less == (reduction_ == WEFT_REDUCE_MIN) ? left : right;
}

void Operands::store(std::byte* element, std::int64_t number) const {
    switch (type_) {
    case WEFT_TYPE_INT8:
    case WEFT_TYPE_UINT8:
        return store_as<std::uint8_t>(element, number);
    case WEFT_TYPE_INT32:
    case WEFT_TYPE_UINT32:
        return store_as<std::uint32_t>(element, number);
    case WEFT_TYPE_INT64:
    case WEFT_TYPE_UINT64:
        return store_as<std::uint64_t>(element, number);
    case WEFT_TYPE_HALF:
        return store_as<std::uint16_t>(element, half_bits(number));
    case WEFT_TYPE_BFLOAT16:
        return store_as<std::uint16_t>(element, float_bits(number) >> 16);
    case WEFT_TYPE_FLOAT:
        return store_as<float>(element, number);
    case WEFT_TYPE_DOUBLE:
        return store_as<double>(element, number);
    }
}

} // namespace weft::perf
