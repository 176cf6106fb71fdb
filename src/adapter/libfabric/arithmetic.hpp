// libfabric's atomic operations, on host memory.
#pragma once

#include "entry.hpp"

namespace weft::fi {

/// Zero unless the operation exists for the type. These take numbers, which may come from a peer.
std::size_t element_size(unsigned datatype, unsigned op);

inline bool compares(unsigned op) {
    return op >= FI_CSWAP && op <= FI_MSWAP;
}

/// Each of these is an array of the operation's type, at any alignment.
struct Elements {
    std::byte* target;
    const std::byte* operands; ///< Null for FI_ATOMIC_READ.
    const std::byte* compared; ///< Null unless it compares.
    std::byte* earlier;        ///< Null unless it fetches.
    std::size_t count;
};

/// Each element changes atomically with respect to this process's other calls; one of up to 8 bytes
/// that is aligned, also with respect to the processor's atomics.
void apply(unsigned datatype, unsigned op, const Elements& elements);

} // namespace weft::fi
