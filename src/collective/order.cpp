#include "collective/order.hpp"

#include "base/text.hpp"

namespace weft::collective {
namespace {

template <typename... Parts>
Status invalid(const Parts&... parts) {
    return Status::error(WEFT_ERR_INVALID_ARGUMENT, parts...);
}

Status too_long() {
    return invalid("the collective is longer than any memory");
}

Status read_blocks(const std::size_t* counts, std::uint32_t ranks, std::uint64_t unit,
                   Shape& shape) {
    shape.bounds.push_back(shape.length = 0);
    for (const std::size_t count : std::span(counts, ranks)) {
        if (count > (INT64_MAX - shape.length) / unit) {
            return too_long();
        }
        shape.bounds.push_back(shape.length += count * unit);
    }
    if (std::equal(counts + 1, counts + ranks, counts)) {
        shape.bounds.clear();
    }
    return {};
}

Status read_shape(const Order& order, std::uint32_t ranks, Shape& shape) {
    const std::uint64_t unit = describe(order.type).size;
    if (unit == 0 || name_of(order.reduction) == nullptr) [[unlikely]] {
        return unit == 0 ? invalid(static_cast<int>(order.type), " is no weft_datatype")
                         : invalid(static_cast<int>(order.reduction), " is no weft_reduction");
    }
    if (order.root < 0 || static_cast<std::uint32_t>(order.root) >= ranks) [[unlikely]] {
        return invalid("the root is ", order.root, ", and the ranks go from 0 to ", ranks - 1);
    }
    shape.op = order.op;
    shape.type = order.type;
    shape.reduction = order.reduction;
    shape.root = static_cast<std::uint32_t>(order.root);
    shape.bounds.clear();
    if (order.counts != nullptr) {
        return read_blocks(order.counts, ranks, unit, shape);
    }
    const bool has_blocks = order.op == WEFT_OP_ALLGATHER || order.op == WEFT_OP_REDUCE_SCATTER;
    return __builtin_mul_overflow(order.count, unit * (has_blocks ? ranks : 1), &shape.length) ||
                   shape.length > INT64_MAX
               ? too_long()
               : Status();
}

[[gnu::always_inline]] inline Status read_buffer(const char* name, const void* address,
                                                 std::uint64_t length, std::uint64_t unit,
                                                 const weft_op_params& params, const Engine& engine,
                                                 Bytespan& bytes) {
    bytes = {static_cast<std::byte*>(const_cast<void*>(address)), length, {}, nullptr};
    if (length == 0) {
        return {};
    }
    const auto begin = reinterpret_cast<std::uintptr_t>(address);
    if (address == nullptr || (begin & (unit - 1)) != 0) [[unlikely]] {
        return address == nullptr ? invalid(name, " is null")
                                  : invalid(name, " is not aligned to its type's ", unit, " bytes");
    }
    Identified found;
    if (auto* region = static_cast<Region*>(params.region); region == nullptr) [[likely]] {
        WEFT_TRY(engine.locate(params, address, length, found));
    } else if (within(begin - reinterpret_cast<std::uintptr_t>(region->range.address), length,
                      region->range.length)) {
        bytes.region = region;
        found.memory = region->range.memory;
    } else {
        WEFT_TRY(engine.memory.identify(address, length, found));
    }
    bytes.memory = found.memory;
    return found.memory.on_gpu() ? engine.memory.check_possible(found.memory.kind) : Status();
}

} // namespace

Status read_order(const Order& order, const weft_op_params& params, const Engine& engine,
                  Passage& passage) {
    Plan& plan = passage.plan;
    WEFT_TRY(read_shape(order, plan.ranks, plan.shape));
    // Where each buffer lies within the longer one, if the operation is in place.
    Range source{0, plan.shape.length};
    Range result = source;
    if (order.op == WEFT_OP_ALLGATHER || order.op == WEFT_OP_BROADCAST) {
        source = plan.shape.block(plan.own, plan.ranks);
    } else if (order.op == WEFT_OP_REDUCE_SCATTER) {
        result = plan.shape.block(plan.own, plan.ranks);
    }
    const std::uint64_t unit = describe(order.type).size;
    WEFT_TRY(read_buffer(order.op == WEFT_OP_BROADCAST ? "buffer" : "source", order.source,
                         source.length, unit, params, engine, passage.source));
    WEFT_TRY(read_buffer(order.op == WEFT_OP_BROADCAST ? "buffer" : "result", order.result,
                         result.length, unit, params, engine, passage.result));
    if (params.region != nullptr && plan.shape.length > 0 && passage.source.region == nullptr &&
        passage.result.region == nullptr) {
        return Status::error(WEFT_ERR_OUT_OF_RANGE,
                             "neither buffer lies in the region that was named");
    }
    const auto from = reinterpret_cast<std::uintptr_t>(order.source);
    const auto to = reinterpret_cast<std::uintptr_t>(order.result);
    if (source.length > 0 && result.length > 0 && from < to + result.length &&
        to < from + source.length && from - source.offset != to - result.offset) [[unlikely]] {
        return invalid("source and result overlap, but not as they do in place");
    }
    return {};
}

} // namespace weft::collective
