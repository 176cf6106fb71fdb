#include "collective/reduce.hpp"

#include "base/arithmetic.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace weft::collective {
namespace {

/// In line, so that it is compiled anew for the instruction set of each caller.
struct Loop {
    const Reduction& reduction;

    template <typename Combine>
    [[gnu::always_inline]] void operator()(Combine /*how*/) const {
        // NOLINTNEXTLINE(readability-redundant-typename): Clang 14 needs it.
        using Stored = typename Combine::Stored;
        auto* to = static_cast<Stored*>(reduction.to);
        const auto* left = static_cast<const Stored*>(reduction.left);
        const auto* right = static_cast<const Stored*>(reduction.right);
        const std::uint64_t count = reduction.count;
#pragma omp simd
        for (std::uint64_t index = 0; index < count; ++index) {
            to[index] = Combine::of(left[index], right[index]);
        }
    }
};

void baseline(const Reduction& reduction) {
    arithmetic::with_combine(reduction.type, reduction.op, Loop{reduction});
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void avx2(const Reduction& reduction) {
    arithmetic::with_combine(reduction.type, reduction.op, Loop{reduction});
}

[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] void avx512(const Reduction& reduction) {
    arithmetic::with_combine(reduction.type, reduction.op, Loop{reduction});
}
#endif

} // namespace

void InstructionSet::reduce(const Reduction& reduction) const {
#ifdef __x86_64__
    // A program that was linked with -ffast-math flushes subnormals, and its peers may not.
    constexpr unsigned standard = 0x1f80;
    constexpr unsigned sticky_flags = 0x3f;
    if (const unsigned mode = _mm_getcsr(); (mode & ~sticky_flags) != standard) [[unlikely]] {
        _mm_setcsr(standard);
        loops(reduction);
        _mm_setcsr(mode);
        return;
    }
#endif
    loops(reduction);
}

std::span<const InstructionSet> instruction_sets() {
#ifdef __x86_64__
    static constexpr std::array all = {InstructionSet{"avx512", avx512},
                                       InstructionSet{"avx2", avx2},
                                       InstructionSet{"sse2", baseline}};
    const bool has_avx512 =
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return std::span(all).last(has_avx512 ? 3 : __builtin_cpu_supports("avx2") ? 2 : 1);
#else
    static constexpr std::array all = {InstructionSet{"baseline", baseline}};
    return all;
#endif
}

} // namespace weft::collective
