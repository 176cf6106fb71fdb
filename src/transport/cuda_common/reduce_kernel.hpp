// What one thread of the reduction kernel does. The driver's test double runs the same logic.
#pragma once

#include "base/arithmetic.hpp"

namespace weft::cuda {

/// The kernel takes a `ReduceStep`, and is launched with any number of blocks.
constexpr char reduce_kernel_name[] = "weft_reduce";
constexpr unsigned reduce_kernel_threads = 256;
/// What a thread loads at once, where the three addresses allow it.
constexpr unsigned reduce_width = 16;

struct ReduceStep {
    void* to;
    const void* left;
    const void* right;
    uint64_t count;
    weft_datatype type;
    weft_reduction op;
};

struct ReduceShare {
    ReduceStep step;
    uint64_t thread;
    uint64_t threads;

    template <typename Combine>
    WEFT_ARITHMETIC void operator()(Combine /*how*/) const {
        // NOLINTNEXTLINE(readability-redundant-typename): nvcc reads this as C++17
        using Stored = typename Combine::Stored;
        constexpr unsigned lanes = reduce_width / sizeof(Stored);
        struct alignas(reduce_width) Pack {
            Stored elements[lanes];
        };
        const uintptr_t addresses = reinterpret_cast<uintptr_t>(step.to) |
                                    reinterpret_cast<uintptr_t>(step.left) |
                                    reinterpret_cast<uintptr_t>(step.right);
        const uint64_t packs = addresses % reduce_width == 0 ? step.count / lanes : 0;
        for (uint64_t index = thread; index < packs; index += threads) {
            Pack left = static_cast<const Pack*>(step.left)[index];
            const Pack right = static_cast<const Pack*>(step.right)[index];
            for (unsigned lane = 0; lane < lanes; ++lane) {
                left.elements[lane] = Combine::of(left.elements[lane], right.elements[lane]);
            }
            static_cast<Pack*>(step.to)[index] = left;
        }
        for (uint64_t index = packs * lanes + thread; index < step.count; index += threads) {
            static_cast<Stored*>(step.to)[index] =
                Combine::of(static_cast<const Stored*>(step.left)[index],
                            static_cast<const Stored*>(step.right)[index]);
        }
    }
};

WEFT_ARITHMETIC void reduce_share(const ReduceStep& step, uint64_t thread, uint64_t threads) {
    arithmetic::with_combine(step.type, step.op, ReduceShare{step, thread, threads});
}

} // namespace weft::cuda
