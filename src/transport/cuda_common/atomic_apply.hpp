// What the atomic kernel does for one step. The driver's test double runs the same logic, after
// defining CUDA's atomic functions for the CPU.
#pragma once

#include "transport/cuda_common/atomic_step.hpp"

#ifdef __CUDACC__
#define WEFT_DEVICE __device__
#else
#define WEFT_DEVICE
#endif

namespace weft {
namespace cuda {

template <typename Unsigned, typename Signed>
WEFT_DEVICE Unsigned apply_sized(Unsigned* word, const AtomicStep& step, bool is_signed) {
    const auto operand = static_cast<Unsigned>(step.value);
    auto* signed_word = reinterpret_cast<Signed*>(word);
    const auto signed_operand = static_cast<Signed>(operand);
    switch (step.op) {
    case WEFT_ATOMIC_ADD:
        return atomicAdd_system(word, operand);
    case WEFT_ATOMIC_SWAP:
        return atomicExch_system(word, operand);
    case WEFT_ATOMIC_COMPARE_SWAP:
        return atomicCAS_system(word, static_cast<Unsigned>(step.compare), operand);
    case WEFT_ATOMIC_AND:
        return atomicAnd_system(word, operand);
    case WEFT_ATOMIC_OR:
        return atomicOr_system(word, operand);
    case WEFT_ATOMIC_XOR:
        return atomicXor_system(word, operand);
    case WEFT_ATOMIC_MIN:
        return is_signed ? static_cast<Unsigned>(atomicMin_system(signed_word, signed_operand))
                         : atomicMin_system(word, operand);
    default:
        return is_signed ? static_cast<Unsigned>(atomicMax_system(signed_word, signed_operand))
                         : atomicMax_system(word, operand);
    }
}

/// Returns the old value, zero-extended.
WEFT_DEVICE inline uint64_t apply_step(void* word, const AtomicStep& step) {
    if (step.type == WEFT_TYPE_UINT32 || step.type == WEFT_TYPE_INT32) {
        return apply_sized<unsigned, int>(static_cast<unsigned*>(word), step,
                                          step.type == WEFT_TYPE_INT32);
    }
    return apply_sized<unsigned long long, long long>(static_cast<unsigned long long*>(word), step,
                                                      step.type == WEFT_TYPE_INT64);
}

} // namespace cuda
} // namespace weft
