// The word on which an atomic acts: who may change it, and how the processor does.
#pragma once

#include "resource/region.hpp"

#include <atomic>
#include <cstring>

namespace weft {

/// What carries out a region's atomics. Those of two domains are not atomic with each other, so a
/// region has one for life, and a peer that cannot act in it asks the owner.
enum class AtomicDomain : std::uint8_t { processor, gpu, adapter };

/// `flags` are those of the region's bounds.
inline AtomicDomain atomic_domain(MemoryInfo region, std::uint32_t flags) {
    if ((flags & WEFT_REGION_ADAPTER_ATOMICS) != 0) {
        return AtomicDomain::adapter;
    }
    return region.on_gpu() ? AtomicDomain::gpu : AtomicDomain::processor;
}

inline bool is_well_formed(const Atomic& atomic) {
    return static_cast<unsigned>(atomic.op) <= WEFT_ATOMIC_MAX && atomic.type >= WEFT_TYPE_INT32 &&
           atomic.type <= WEFT_TYPE_UINT64;
}

inline bool allows_atomic(const RegionBounds& bounds, std::uint64_t location, std::size_t width,
                          bool fetches) {
    return bounds.allows(Direction::put, location, width) && bounds.is_aligned(location, width) &&
           (!fetches || (bounds.flags & WEFT_REGION_READ) != 0);
}

/// Why `allows_atomic` said no.
Status atomic_refusal(const RegionBounds& bounds, weft_key key, std::uint64_t location,
                      std::size_t width, bool fetches);

/// Acts on an aligned word of host memory. Returns its earlier value, zero-extended.
std::uint64_t apply_in_general(std::byte* word, const Atomic& atomic);

inline std::uint64_t apply_atomic(std::byte* word, const Atomic& atomic) {
    if (atomic.op == WEFT_ATOMIC_ADD && atomic.width() == 8) [[likely]] {
        return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(word)).fetch_add(atomic.operand);
    }
    return apply_in_general(word, atomic);
}

/// Writes an earlier value to host memory, which need not be aligned.
inline void store_result(void* result, std::uint64_t value, std::size_t width) {
    if (width == sizeof value) {
        std::memcpy(result, &value, sizeof value);
    } else {
        const auto half = static_cast<std::uint32_t>(value);
        std::memcpy(result, &half, sizeof half);
    }
}

} // namespace weft
