// What the host hands to the atomic kernel.
#pragma once

#include <weft/types.h>

#include <stdint.h>

namespace weft {
namespace cuda {

/// The kernel takes a pointer to an array of steps and their number, and is launched as one block.
constexpr char atomic_kernel_name[] = "weft_apply_atomics";
constexpr unsigned atomic_kernel_threads = 256;
/// A launch has at most a step for each thread. That keeps it short, since steps run one by one.
constexpr unsigned max_atomic_steps = atomic_kernel_threads;

struct alignas(32) AtomicStep {
    uint64_t word;
    uint64_t value; ///< The operand; the kernel replaces it by the word's old value.
    uint64_t compare;
    weft_atomic_op op;
    weft_datatype type;
};

} // namespace cuda
} // namespace weft
