// The C entry points for put, get, atomics, and what orders and prepares them.
#include "api/options.hpp"

using namespace weft;
using namespace weft::api;

namespace {

constexpr std::uint32_t atomic_flags = WEFT_SILENT | WEFT_MORE | WEFT_DELIVERED | WEFT_IMMEDIATE |
                                       WEFT_AFTER_STREAM | WEFT_AFTER_EVENT;
constexpr std::uint32_t transfer_flags = atomic_flags | WEFT_INJECT | signal_flags;

template <Direction TheDirection>
[[gnu::always_inline]] inline weft_status
transfer(const char* call, weft_ep* ep, const weft_segment& segment, const weft_op_params* params) {
    return post(
        call, ep, params, transfer_flags,
        [&](PeerHandle & endpoint, const Options& options) __attribute__((always_inline)) {
            return endpoint.worker.rma().transfer<TheDirection>(endpoint.peer, segment,
                                                                options.params(), options.cq());
        });
}

[[gnu::noinline]] weft_status put(weft_ep* ep, const void* buffer, size_t length, weft_key key,
                                  uint64_t offset, const weft_op_params* params) {
    return transfer<Direction::put>("weft_put", ep,
                                    {const_cast<void*>(buffer), key, offset, length}, params);
}

[[gnu::noinline, gnu::cold]] weft_status put_next(weft_ep* ep, const PutStream& stream) {
    const weft_segment next = stream.next();
    const weft_op_params params = stream.params();
    return put(ep, next.buffer, next.length, next.key, next.offset, &params);
}

/// Apart, so that `weft_put` saves no registers.
[[gnu::noinline]] weft_status put_in_stream(weft_ep* ep, PutStream& stream) {
    return stream.post_next() ? WEFT_OK : put_next(ep, stream);
}

Status check_segments(SegmentArray segments) {
    WEFT_TRY(check_array(segments.data, segments.count, segments.stride, sizeof(weft_segment)));
    // A later release's segments may ask for what this one cannot do.
    for (std::size_t index = 0; segments.stride > sizeof(weft_segment) && index < segments.count;
         ++index) {
        weft_segment known;
        WEFT_TRY(read_struct(segments.data + index * segments.stride, segments.stride, &known,
                             sizeof known));
    }
    return {};
}

weft_status transfer_batch(const char* call, Direction direction, weft_ep* ep,
                           SegmentArray segments, const weft_op_params* params) {
    return post(call, ep, params, transfer_flags,
                [&](PeerHandle& endpoint, const Options& options) {
                    WEFT_TRY(check_segments(segments));
                    return endpoint.worker.rma().transfer_batch(endpoint.peer, direction, segments,
                                                                options.params(), options.cq());
                });
}

} // namespace

weft_status weft_put(weft_ep* ep, const void* buffer, size_t length, weft_key key, uint64_t offset,
                     const weft_op_params* params) {
    if (ep != nullptr && ep->stamp.is_live(HandleType::ep)) [[likely]] {
        const auto& endpoint = *static_cast<PeerHandle*>(ep);
        PutStream* stream =
            endpoint.worker.is_plain() ? endpoint.worker.rma().open_put_stream() : nullptr;
        if (stream != nullptr &&
            stream->admits(endpoint.peer, endpoint.cq,
                           {const_cast<void*>(buffer), key, offset, length}, params)) {
            return put_in_stream(ep, *stream);
        }
    }
    return put(ep, buffer, length, key, offset, params);
}

weft_status weft_get(weft_ep* ep, void* buffer, size_t length, weft_key key, uint64_t offset,
                     const weft_op_params* params) {
    return transfer<Direction::get>(__func__, ep, {buffer, key, offset, length}, params);
}

weft_status weft_put_batch(weft_ep* ep, const weft_segment* segments, size_t count,
                           size_t segment_size, const weft_op_params* params) {
    return transfer_batch(__func__, Direction::put, ep,
                          {reinterpret_cast<const std::byte*>(segments), count, segment_size},
                          params);
}

weft_status weft_get_batch(weft_ep* ep, const weft_segment* segments, size_t count,
                           size_t segment_size, const weft_op_params* params) {
    return transfer_batch(__func__, Direction::get, ep,
                          {reinterpret_cast<const std::byte*>(segments), count, segment_size},
                          params);
}

weft_status weft_atomic(weft_ep* ep, weft_atomic_op op, weft_datatype type, uint64_t operand,
                        uint64_t compare, void* result, weft_key key, uint64_t offset,
                        const weft_op_params* params) {
    return post(
        __func__, ep, params, atomic_flags,
        [&](PeerHandle & endpoint, const Options& options) __attribute__((always_inline)) {
            const AtomicCall call{
                {op, type, operand, compare}, key, offset, result, endpoint.orders_atomics};
            if (!is_well_formed(call.atomic)) [[unlikely]] {
                return invalid("there is no atomic operation ", static_cast<int>(op), " on type ",
                               static_cast<int>(type), " (atomics take integers of 32 or 64 bits)");
            }
            return endpoint.worker.rma().atomic(endpoint.peer, call, options.params(),
                                                options.cq());
        });
}

weft_status weft_ep_fence(weft_ep* ep) {
    return post(__func__, ep, nullptr, 0, [](PeerHandle& endpoint, const Options& /*options*/) {
        return endpoint.worker.rma().fence(endpoint.peer);
    });
}

weft_status weft_ep_flush(weft_ep* ep, const weft_op_params* params) {
    return post(
        __func__, ep, params, WEFT_SILENT, [](PeerHandle& endpoint, const Options& options) {
            return endpoint.worker.rma().flush(&endpoint.peer, options.params(), options.cq());
        });
}

weft_status weft_worker_flush(weft_worker* handle, const weft_op_params* params) {
    return post(__func__, handle, params, WEFT_SILENT, [](Worker& worker, const Options& options) {
        return worker.rma().flush(nullptr, options.params(), options.cq());
    });
}

weft_status weft_ep_prepare(weft_ep* ep, const weft_key* keys, size_t count,
                            const weft_op_params* params) {
    return post(__func__, ep, params, WEFT_SILENT,
                [&](PeerHandle& endpoint, const Options& options) {
                    WEFT_TRY(check_array(keys, count, sizeof *keys, sizeof *keys));
                    return endpoint.worker.rma().prepare(endpoint.peer, {keys, count},
                                                         options.params(), options.cq());
                });
}
