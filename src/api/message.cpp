// The C entry points for tagged and active messages.
#include "api/options.hpp"
#include "protocol/message/messages.hpp"

using namespace weft;
using namespace weft::api;
using message::Pattern;
using message::PieceArray;

namespace {

constexpr std::uint32_t marker_flags = WEFT_AFTER_STREAM | WEFT_AFTER_EVENT;
constexpr std::uint32_t active_flags =
    WEFT_SILENT | WEFT_MORE | WEFT_INJECT | WEFT_SYNCHRONOUS | WEFT_DELIVERED | marker_flags;
constexpr std::uint32_t send_flags = active_flags | WEFT_IMMEDIATE;
constexpr std::uint32_t receive_flags = WEFT_SILENT | marker_flags;

Status check_space(std::uint32_t space) {
    return space < WEFT_TAG_SPACES
               ? Status()
               : invalid("tag space ", space, " is not below WEFT_TAG_SPACES, ", WEFT_TAG_SPACES);
}

Status check_handler_id(std::uint32_t id) {
    return id < WEFT_AM_IDS ? Status()
                            : invalid("handler ", id, " is not below WEFT_AM_IDS, ", WEFT_AM_IDS);
}

Status check_pieces(const PieceArray& pieces) {
    return check_array(pieces.data, pieces.count, pieces.stride, sizeof(weft_piece));
}

PieceArray piece_array(const weft_piece* pieces, std::size_t count, std::size_t piece_size) {
    return {reinterpret_cast<const std::byte*>(pieces), count, piece_size};
}

message::Label tagged(std::uint64_t tag, const weft_op_params& params) {
    return message::label_for(static_cast<std::uint8_t>(params.tag_space), tag, params);
}

weft_status receive_claimed(const char* call, weft_worker* handle, weft_claim claim,
                            PieceArray pieces, const weft_op_params* params) {
    return post(call, handle, params, receive_flags, [&](Worker& worker, const Options& options) {
        WEFT_TRY(check_pieces(pieces));
        return worker.messages().receiver.receive_claimed(claim, pieces, options.params(),
                                                          options.cq());
    });
}

} // namespace

weft_status weft_send(weft_ep* ep, const void* buffer, size_t length, uint64_t tag,
                      const weft_op_params* params) {
    return post(
        __func__, ep, params, send_flags,
        [&](PeerHandle & endpoint, const Options& options) __attribute__((always_inline)) {
            WEFT_TRY(check_space(options.params().tag_space));
            return endpoint.worker.messages().sender.send(
                endpoint.peer, tagged(tag, options.params()), {const_cast<void*>(buffer), length},
                options.params(), options.cq());
        });
}

weft_status weft_send_list(weft_ep* ep, const weft_piece* pieces, size_t count, size_t piece_size,
                           uint64_t tag, const weft_op_params* params) {
    return post(__func__, ep, params, send_flags,
                [&](PeerHandle& endpoint, const Options& options) {
                    const PieceArray array = piece_array(pieces, count, piece_size);
                    WEFT_TRY(check_space(options.params().tag_space));
                    WEFT_TRY(check_pieces(array));
                    return endpoint.worker.messages().sender.send_in_general(
                        endpoint.peer, tagged(tag, options.params()), {}, array, options.params(),
                        options.cq());
                });
}

weft_status weft_recv(weft_worker* handle, void* buffer, size_t length, weft_peer_id source,
                      uint64_t tag, uint64_t mask, const weft_op_params* params) {
    return post(
        __func__, handle, params, receive_flags | WEFT_MULTI_RECV,
        [&](Worker & worker, const Options& options) __attribute__((always_inline)) {
            WEFT_TRY(check_space(options.params().tag_space));
            return worker.messages().receiver.receive({source, tag, mask}, {buffer, length},
                                                      options.params(), options.cq());
        });
}

weft_status weft_recv_list(weft_worker* handle, const weft_piece* pieces, size_t count,
                           size_t piece_size, weft_peer_id source, uint64_t tag, uint64_t mask,
                           const weft_op_params* params) {
    return post(__func__, handle, params, receive_flags,
                [&](Worker& worker, const Options& options) {
                    const PieceArray array = piece_array(pieces, count, piece_size);
                    WEFT_TRY(check_space(options.params().tag_space));
                    WEFT_TRY(check_pieces(array));
                    return worker.messages().receiver.receive_in_general(
                        {source, tag, mask}, array, options.params(), options.cq());
                });
}

weft_status weft_cancel(weft_worker* handle, void* context) {
    return change(__func__, handle,
                  [&](Worker& worker) { return worker.messages().receiver.cancel(context); });
}

int weft_peek(weft_worker* handle, weft_peer_id source, uint64_t tag, uint64_t mask,
              const weft_peek_params* given, weft_message_info* info, size_t info_size) {
    bool found = false;
    const weft_status status = change(__func__, handle, [&](Worker& worker) -> Status {
        weft_peek_params params{};
        WEFT_TRY(read_params(given, WEFT_PEEK_CLAIM, params));
        WEFT_TRY(check_space(params.tag_space));
        const bool claim = (params.flags & WEFT_PEEK_CLAIM) != 0;
        const std::size_t wanted = info != nullptr || claim ? 1 : 0;
        WEFT_TRY(check_array(info, wanted, info_size, sizeof *info));

        message::Receiver& receiver = worker.messages().receiver;
        const Pattern pattern{source, tag, mask};
        weft_message_info described{};
        found = receiver.peek(params.tag_space, pattern, claim, described);
        if (!found && !worker.engine().in_handler) {
            worker.progress();
            found = receiver.peek(params.tag_space, pattern, claim, described);
        }
        if (!found) {
            return source == WEFT_ANY_PEER ? Status() : receiver.watch(source);
        }
        std::size_t count = 0;
        return list<weft_message_info>({&described, 1}, info, wanted, info_size, count);
    });
    return status == WEFT_OK ? static_cast<int>(found) : status;
}

weft_status weft_recv_claimed(weft_worker* worker, weft_claim claim, void* buffer, size_t length,
                              const weft_op_params* params) {
    const weft_piece piece{buffer, length};
    return receive_claimed(__func__, worker, claim, PieceArray::of(piece), params);
}

weft_status weft_recv_claimed_list(weft_worker* worker, weft_claim claim, const weft_piece* pieces,
                                   size_t count, size_t piece_size, const weft_op_params* params) {
    return receive_claimed(__func__, worker, claim, piece_array(pieces, count, piece_size), params);
}

weft_status weft_discard(weft_worker* handle, weft_claim claim) {
    return change(__func__, handle,
                  [&](Worker& worker) { return worker.messages().receiver.discard(claim); });
}

weft_status weft_am_set_handler(weft_worker* handle, uint32_t id, weft_am_handler handler,
                                void* argument, const weft_am_params* given) {
    return change(__func__, handle, [&](Worker& worker) -> Status {
        weft_am_params params{};
        WEFT_TRY(read_params(given, WEFT_AM_CLAIM, params));
        WEFT_TRY(check_handler_id(id));
        worker.messages().receiver.active().set_handler(
            id, {handler, argument, (params.flags & WEFT_AM_CLAIM) != 0});
        return {};
    });
}

weft_status weft_am_send(weft_ep* ep, uint32_t id, const void* header, size_t header_length,
                         const void* payload, size_t length, const weft_op_params* params) {
    return post(
        __func__, ep, params, active_flags, [&](PeerHandle& endpoint, const Options& options) {
            WEFT_TRY(check_handler_id(id));
            if (header_length > WEFT_AM_HEADER_MAX) {
                return invalid("a header of ", header_length,
                               " bytes is longer than WEFT_AM_HEADER_MAX, ", WEFT_AM_HEADER_MAX);
            }
            WEFT_TRY(header_length == 0 ? Status() : require(header, "header"));
            message::Label label = message::label_for(message::active_space, id, options.params());
            label.header_length = static_cast<std::uint16_t>(header_length);
            return endpoint.worker.messages().sender.send(
                endpoint.peer, label, {static_cast<const std::byte*>(header), header_length},
                {const_cast<void*>(payload), length}, options.params(), options.cq());
        });
}
