// CUDA's atomic functions for the CPU, and the atomic kernel's own logic on top of them.
#pragma once

#include <algorithm>
#include <atomic>

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
namespace weft::cuda {

template <typename Word, typename Change>
Word change_atomically(Word* word, Change change) {
    const std::atomic_ref shared(*word);
    Word old = shared.load();
    while (!shared.compare_exchange_weak(old, change(old))) {
    }
    return old;
}

template <typename Word>
Word atomicAdd_system(Word* word, Word operand) {
    return std::atomic_ref(*word).fetch_add(operand);
}

template <typename Word>
Word atomicExch_system(Word* word, Word operand) {
    return std::atomic_ref(*word).exchange(operand);
}

template <typename Word>
Word atomicCAS_system(Word* word, Word compare, Word operand) {
    std::atomic_ref(*word).compare_exchange_strong(compare, operand);
    return compare;
}

template <typename Word>
Word atomicAnd_system(Word* word, Word operand) {
    return std::atomic_ref(*word).fetch_and(operand);
}

template <typename Word>
Word atomicOr_system(Word* word, Word operand) {
    return std::atomic_ref(*word).fetch_or(operand);
}

template <typename Word>
Word atomicXor_system(Word* word, Word operand) {
    return std::atomic_ref(*word).fetch_xor(operand);
}

template <typename Word>
Word atomicMin_system(Word* word, Word operand) {
    return change_atomically(word, [=](Word old) { return std::min(old, operand); });
}

template <typename Word>
Word atomicMax_system(Word* word, Word operand) {
    return change_atomically(word, [=](Word old) { return std::max(old, operand); });
}

} // namespace weft::cuda
// NOLINTEND(readability-identifier-naming)

#include "transport/cuda_common/atomic_apply.hpp"
