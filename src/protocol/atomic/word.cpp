#include "protocol/atomic/word.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <type_traits>

namespace weft {
namespace {

template <typename Word>
Word apply_to(Word& place, weft_atomic_op op, Word operand, Word compare) {
    // Sequentially consistent, so a signal releases the copies that this thread made before it.
    const std::atomic_ref<Word> word(place);
    switch (op) {
    case WEFT_ATOMIC_ADD:
        return word.fetch_add(operand);
    case WEFT_ATOMIC_SWAP:
        return word.exchange(operand);
    case WEFT_ATOMIC_COMPARE_SWAP:
        word.compare_exchange_strong(compare, operand);
        return compare;
    case WEFT_ATOMIC_AND:
        return word.fetch_and(operand);
    case WEFT_ATOMIC_OR:
        return word.fetch_or(operand);
    case WEFT_ATOMIC_XOR:
        return word.fetch_xor(operand);
    case WEFT_ATOMIC_MIN:
    case WEFT_ATOMIC_MAX:
        break;
    }
    Word old = word.load(std::memory_order_relaxed);
    while (!word.compare_exchange_weak(old, op == WEFT_ATOMIC_MIN ? std::min(old, operand)
                                                                  : std::max(old, operand))) {
    }
    return old;
}

template <typename Word>
std::uint64_t apply_as(std::byte* word, const Atomic& atomic) {
    return static_cast<std::make_unsigned_t<Word>>(
        apply_to(*reinterpret_cast<Word*>(word), atomic.op, static_cast<Word>(atomic.operand),
                 static_cast<Word>(atomic.compare)));
}

} // namespace

std::uint64_t apply_in_general(std::byte* word, const Atomic& atomic) {
    switch (atomic.type) {
    case WEFT_TYPE_INT64:
        return apply_as<std::int64_t>(word, atomic);
    case WEFT_TYPE_UINT32:
        return apply_as<std::uint32_t>(word, atomic);
    case WEFT_TYPE_INT32:
        return apply_as<std::int32_t>(word, atomic);
    default:
        return apply_as<std::uint64_t>(word, atomic);
    }
}

Status atomic_refusal(const RegionBounds& bounds, weft_key key, std::uint64_t location,
                      std::size_t width, bool fetches) {
    if (!bounds.allows(Direction::put, location, width)) {
        return bounds.refusal(key, Direction::put, location, width);
    }
    if (fetches && !bounds.allows(Direction::get, location, width)) {
        return bounds.refusal(key, Direction::get, location, width);
    }
    return Status::error(WEFT_ERR_INVALID_ARGUMENT, "the word at offset ", location - bounds.base,
                         " of region ", format_hex(key), " is not aligned to its ", width,
                         " bytes in the owner's memory");
}

} // namespace weft
