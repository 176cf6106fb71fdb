// The types of elements, and their reduction by the host's vector units.
#pragma once

#include <weft/transport/memory.hpp>

#include <array>

namespace weft::collective {

struct Datatype {
    const char* name;
    std::uint32_t size;
};

inline constexpr Datatype datatypes[] = {{"int8", 1},  {"uint8", 1},  {"int32", 4}, {"uint32", 4},
                                         {"int64", 8}, {"uint64", 8}, {"half", 2},  {"bfloat16", 2},
                                         {"float", 4}, {"double", 8}};
inline constexpr const char* reduction_names[] = {"sum", "product", "min", "max"};

/// {null, 0} for an unknown one.
constexpr Datatype describe(weft_datatype type) {
    return type >= WEFT_TYPE_INT8 && type <= WEFT_TYPE_DOUBLE ? datatypes[type - WEFT_TYPE_INT8]
                                                              : Datatype{nullptr, 0};
}

constexpr const char* name_of(weft_reduction op) {
    return op >= WEFT_REDUCE_SUM && op <= WEFT_REDUCE_MAX ? reduction_names[op - WEFT_REDUCE_SUM]
                                                          : nullptr;
}

/// The loops for one instruction set. All sets give the same bits.
struct InstructionSet {
    const char* name;
    void (*loops)(const Reduction&);

    /// Whatever rounding and flushing the calling thread has asked of the processor.
    void reduce(const Reduction& reduction) const;
};

/// Those that this processor has, the best first.
std::span<const InstructionSet> instruction_sets();

} // namespace weft::collective
