#include "arithmetic.hpp"

#include <array>
#include <complex>
#include <cstring>
#include <mutex>

namespace weft::fi {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

enum class Family { integer, real, complex };

template <typename Value>
constexpr Family family_of = std::is_floating_point_v<Value> ? Family::real
                             : std::is_class_v<Value>        ? Family::complex
                                                             : Family::integer;

/// Integers wrap around, which C++ promises only for unsigned ones that are not promoted.
template <typename Value>
Value combine_integers(unsigned op, Value target, Value operand, Value compared) {
    using Wide = std::conditional_t<(sizeof(Value) > 8), Uint128, std::uint64_t>;
    // NOLINTBEGIN(bugprone-signed-char-misuse): the type is a number, whose sign is meant.
    const auto left = static_cast<Wide>(target);
    const auto right = static_cast<Wide>(operand);
    const auto mask = static_cast<Wide>(compared);
    // NOLINTEND(bugprone-signed-char-misuse)
    switch (op) {
    case FI_SUM:
        return static_cast<Value>(left + right);
    case FI_PROD:
        return static_cast<Value>(left * right);
    case FI_BOR:
        return static_cast<Value>(left | right);
    case FI_BAND:
        return static_cast<Value>(left & right);
    case FI_BXOR:
        return static_cast<Value>(left ^ right);
    default:
        return static_cast<Value>((right & mask) | (left & ~mask));
    }
}

template <typename Value>
Value combine(unsigned op, Value target, Value operand, Value compared) {
    const auto truth = [](bool is_true) { return is_true ? Value(1) : Value(0); };
    switch (op) {
    case FI_ATOMIC_READ:
        return target;
    case FI_ATOMIC_WRITE:
        return operand;
    case FI_LOR:
        return truth(target != Value() || operand != Value());
    case FI_LAND:
        return truth(target != Value() && operand != Value());
    case FI_LXOR:
        return truth((target != Value()) != (operand != Value()));
    case FI_CSWAP:
        return compared == target ? operand : target;
    case FI_CSWAP_NE:
        return compared != target ? operand : target;
    default:
        break;
    }
    if constexpr (family_of<Value> != Family::complex) {
        switch (op) {
        case FI_MIN:
            return operand < target ? operand : target;
        case FI_MAX:
            return operand > target ? operand : target;
        case FI_CSWAP_LE:
            return compared <= target ? operand : target;
        case FI_CSWAP_LT:
            return compared < target ? operand : target;
        case FI_CSWAP_GE:
            return compared >= target ? operand : target;
        case FI_CSWAP_GT:
            return compared > target ? operand : target;
        default:
            break;
        }
    }
    if constexpr (family_of<Value> == Family::integer) {
        return combine_integers(op, target, operand, compared);
    } else {
        return op == FI_SUM ? target + operand : target * operand;
    }
}

/// Changes one element in place, which nobody else can see.
using Step = void (*)(unsigned op, void* target, const void* operand, const void* compared);

template <typename Value>
void step(unsigned op, void* target, const void* operand, const void* compared) {
    const auto load = [](const void* from) {
        Value value{};
        if (from != nullptr) {
            std::memcpy(&value, from, sizeof value);
        }
        return value;
    };
    const Value result = combine(op, load(target), load(operand), load(compared));
    std::memcpy(target, &result, sizeof result);
}

struct Type {
    std::size_t size;
    Family family;
    Step step;
};

template <typename... Values>
constexpr std::array<Type, sizeof...(Values)> describe() {
    return {Type{sizeof(Values), family_of<Values>, step<Values>}...};
}

/// In the order of fi_datatype.
constexpr auto types =
    describe<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
             std::int64_t, std::uint64_t, float, double, std::complex<float>, std::complex<double>,
             long double, std::complex<long double>, Int128, Uint128>();
static_assert(FI_FLOAT == 8 && FI_LONG_DOUBLE == 12 && FI_UINT128 == types.size() - 1);

const std::byte* at(const std::byte* array, std::size_t offset) {
    return array == nullptr ? nullptr : array + offset;
}

template <typename Word>
void apply_to_words(const Type& type, unsigned op, const Elements& elements) {
    for (std::size_t offset = 0; offset < elements.count * sizeof(Word); offset += sizeof(Word)) {
        auto* word = reinterpret_cast<Word*>(elements.target + offset);
        // Sequentially consistent, since programs build locks from these.
        Word earlier = __atomic_load_n(word, __ATOMIC_SEQ_CST);
        Word later = 0;
        do {
            later = earlier;
            type.step(op, &later, at(elements.operands, offset), at(elements.compared, offset));
        } while (op != FI_ATOMIC_READ &&
                 !__atomic_compare_exchange_n(word, &earlier, later, true, __ATOMIC_SEQ_CST,
                                              __ATOMIC_SEQ_CST));
        if (elements.earlier != nullptr) {
            std::memcpy(elements.earlier + offset, &earlier, sizeof earlier);
        }
    }
}

void apply_under_lock(const Type& type, unsigned op, const Elements& elements) {
    static std::mutex mutex; // Two domains may have registered the same memory.
    const std::lock_guard lock(mutex);
    const std::size_t length = elements.count * type.size;
    if (elements.earlier != nullptr) {
        std::memcpy(elements.earlier, elements.target, length);
    }
    for (std::size_t offset = 0; offset < length && op != FI_ATOMIC_READ; offset += type.size) {
        type.step(op, elements.target + offset, at(elements.operands, offset),
                  at(elements.compared, offset));
    }
}

} // namespace

std::size_t element_size(unsigned datatype, unsigned op) {
    if (datatype >= types.size() || op > FI_MSWAP) {
        return 0;
    }
    const Type& type = types[datatype];
    const bool on_bits = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
    const bool on_order = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);
    if ((on_bits && type.family != Family::integer) ||
        (on_order && type.family == Family::complex)) {
        return 0;
    }
    return type.size;
}

void apply(unsigned datatype, unsigned op, const Elements& elements) {
    const Type& type = types[datatype];
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(elements.target) % type.size == 0;
    switch (is_aligned ? type.size : 0) {
    case 1:
        apply_to_words<std::uint8_t>(type, op, elements);
        break;
    case 2:
        apply_to_words<std::uint16_t>(type, op, elements);
        break;
    case 4:
        apply_to_words<std::uint32_t>(type, op, elements);
        break;
    case 8:
        apply_to_words<std::uint64_t>(type, op, elements);
        break;
    default:
        apply_under_lock(type, op, elements);
        break;
    }
}

} // namespace weft::fi
