// A collective as the user has posted it, and its checks.
#pragma once

#include "collective/pipeline.hpp"

namespace weft::collective {

/// `counts` is null where all blocks have `count` elements.
struct Order {
    weft_op op = WEFT_OP_BARRIER;
    const void* source = nullptr;
    void* result = nullptr;
    std::size_t count = 0;
    const std::size_t* counts = nullptr;
    weft_datatype type = WEFT_TYPE_UINT8;
    weft_reduction reduction = WEFT_REDUCE_SUM;
    int root = 0;
};

/// Checks an order, and fills in the shape and the buffers. `plan.ranks` and `plan.own` are set.
Status read_order(const Order& order, const weft_op_params& params, const Engine& engine,
                  Passage& passage);

} // namespace weft::collective
