// fi_msg and fi_tagged. Both are Weft's tagged messages, each in a tag space of its own.
#include "endpoint.hpp"
#include "transfers.hpp"

#include <cstring>

namespace weft::fi {
namespace {

constexpr std::uint64_t receive_flags = FI_COMPLETION | FI_MORE;

/// Weft's WEFT_DELIVERED also waits for a receive, which FI_DELIVERY_COMPLETE need not. Programs
/// count on sends of moderate size not to, so those get a receipt from the peer's provider instead.
constexpr std::size_t longest_with_receipt = 64 * 1024;

static_assert(sizeof(iovec) == sizeof(weft_piece) &&
              offsetof(iovec, iov_len) == offsetof(weft_piece, length));

/// The buffer of one call.
struct Pieces {
    const iovec* list;
    std::size_t count;

    [[nodiscard]] bool is_valid() const {
        return count <= iov_limit && (list != nullptr || count == 0);
    }
    [[nodiscard]] const weft_piece* for_weft() const {
        return reinterpret_cast<const weft_piece*>(list);
    }
    [[nodiscard]] std::size_t length() const {
        std::size_t sum = 0;
        for (const iovec& piece : std::span(list, count)) {
            sum = __builtin_add_overflow(sum, piece.iov_len, &sum) ? SIZE_MAX : sum;
        }
        return sum;
    }
};

/// What a peek that claims leaves in the program's fi_context.
struct Claim {
    weft_claim claim;
    std::uint64_t tag;
    weft_peer_id peer;
};
static_assert(sizeof(Claim) <= sizeof(fi_context));

constexpr std::uint32_t space_of(std::uint64_t kind) {
    return kind == FI_TAGGED ? 0 : 1;
}

// ---- Sending ------------------------------------------------------------------------------------

/// Weft injects only host memory, and an MPI that knows nothing of GPUs injects whatever is short.
[[gnu::noinline]] weft_status inject_through_host(Endpoint& endpoint, const Link& link,
                                                  Pieces pieces, std::uint64_t tag,
                                                  const weft_op_params& params) {
    std::array<std::byte, inject_size> copy;
    std::size_t length = 0;
    for (const iovec& piece : std::span(pieces.list, pieces.count)) {
        const weft_status status = weft_mem_copy(endpoint.domain().context(), copy.data() + length,
                                                 piece.iov_base, piece.iov_len);
        if (status != WEFT_OK) {
            return status;
        }
        length += piece.iov_len;
    }
    return endpoint.with_room(
        [&] { return weft_send(link.ep, copy.data(), length, tag, &params); });
}

[[gnu::always_inline]] inline weft_status post_send(Endpoint& endpoint, const Link& link,
                                                    Pieces pieces, std::uint64_t tag,
                                                    const weft_op_params& params) {
    const weft_status status = endpoint.with_room([&]() __attribute__((always_inline)) {
        return pieces.count == 1
                   ? weft_send(link.ep, pieces.list->iov_base, pieces.list->iov_len, tag, &params)
                   : weft_send_list(link.ep, pieces.for_weft(), pieces.count, sizeof(iovec), tag,
                                    &params);
    });
    if (status == WEFT_ERR_INVALID_ARGUMENT && (params.flags & WEFT_INJECT) != 0) [[unlikely]] {
        return inject_through_host(endpoint, link, pieces, tag, params);
    }
    return status;
}

/// The program will not wait for an injected message, so it has to leave without further calls.
[[gnu::always_inline]] inline void see_off(Endpoint& endpoint, Link& link) {
    if (endpoint.backlog.begun == endpoint.backlog.ended) [[likely]] {
        return;
    }
    endpoint.progress();
    if (endpoint.backlog.begun != endpoint.backlog.ended) {
        link.has_backlog = true;
        endpoint.turns().see_backlog_out();
    }
}

[[gnu::always_inline]] inline ssize_t send_recorded(Endpoint& endpoint, Link& link,
                                                    std::uint64_t kind, Pieces pieces,
                                                    std::uint64_t tag, weft_op_params& params,
                                                    std::uint64_t flags, void* context) {
    Operation& operation = endpoint.begin_transmit(link, kind | FI_SEND, flags, context);
    params.context = &operation;
    params.counter = nullptr;
    if ((flags & FI_MATCH_COMPLETE) != 0) {
        params.flags |= WEFT_SYNCHRONOUS;
    } else if ((flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)) != 0) {
        operation.needs_receipt = pieces.length() <= longest_with_receipt;
        params.flags |= flag_if(!operation.needs_receipt, WEFT_DELIVERED);
    }
    const bool is_injected = operation.is_injected;
    if (const weft_status status = post_send(endpoint, link, pieces, tag, params);
        status != WEFT_OK) [[unlikely]] {
        endpoint.withdraw(operation);
        return endpoint.domain().result_of(status);
    }
    if (is_injected) {
        see_off(endpoint, link);
    }
    return 0;
}

[[gnu::always_inline]] inline ssize_t send(Endpoint& endpoint, std::uint64_t kind, Pieces pieces,
                                           fi_addr_t address, std::uint64_t tag, std::uint64_t data,
                                           std::uint64_t flags, void* context) {
    Link* link = endpoint.find_link(address);
    if (link == nullptr || !pieces.is_valid()) [[unlikely]] {
        return -FI_EINVAL;
    }
    if ((flags & FI_INJECT) != 0 && pieces.length() > inject_size) [[unlikely]] {
        return -FI_EMSGSIZE;
    }
    // Injection waits for the connection, so that its caller learns of a peer that is not there.
    if (((flags & never_reports) != 0 && !endpoint.has_tried(*link)) ||
        ((flags & FI_FENCE) != 0 && !endpoint.is_drained(*link))) [[unlikely]] {
        return -FI_EAGAIN;
    }
    weft_op_params& params = endpoint.send_params;
    params.flags = flag_if((flags & FI_INJECT) != 0, WEFT_INJECT) |
                   flag_if((flags & FI_MORE) != 0, WEFT_MORE) |
                   flag_if((flags & FI_REMOTE_CQ_DATA) != 0, WEFT_IMMEDIATE);
    params.immediate = data;
    params.tag_space = space_of(kind);
    if ((flags & never_reports) == 0 || endpoint.send_counter != nullptr) {
        return send_recorded(endpoint, *link, kind, pieces, tag, params, flags, context);
    }
    params.flags |= WEFT_SILENT;
    params.context = nullptr;
    params.counter = &endpoint.backlog.ended;
    if (const weft_status status = post_send(endpoint, *link, pieces, tag, params);
        status != WEFT_OK) [[unlikely]] {
        return endpoint.domain().result_of(status);
    }
    ++endpoint.backlog.begun;
    see_off(endpoint, *link);
    return 0;
}

/// One copy of `send` for all the calls that MPI's short messages do not take.
[[gnu::noinline]] ssize_t send_in_general(Endpoint& endpoint, std::uint64_t kind, Pieces pieces,
                                          fi_addr_t address, std::uint64_t tag, std::uint64_t data,
                                          std::uint64_t flags, void* context) {
    return send(endpoint, kind, pieces, address, tag, data, flags, context);
}

ssize_t send_one(Endpoint& endpoint, std::uint64_t kind, const void* buffer, std::size_t length,
                 fi_addr_t address, std::uint64_t tag, std::uint64_t data, std::uint64_t flags,
                 void* context) {
    const iovec piece{const_cast<void*>(buffer), length};
    return send_in_general(endpoint, kind, {&piece, 1}, address, tag, data, flags, context);
}

// ---- Receiving ----------------------------------------------------------------------------------

/// False for an address that the vector lacks.
[[gnu::always_inline]] inline bool find_source(Endpoint& endpoint, fi_addr_t address,
                                               weft_peer_id& source) {
    source = WEFT_ANY_PEER;
    if (address == FI_ADDR_UNSPEC || (endpoint.receive.caps & FI_DIRECTED_RECV) == 0) {
        return true;
    }
    const Link* link = endpoint.find_link(address);
    source = link != nullptr ? link->peer : source;
    return link != nullptr;
}

[[gnu::always_inline]] inline ssize_t receive(Endpoint& endpoint, std::uint64_t kind, Pieces pieces,
                                              fi_addr_t address, std::uint64_t tag,
                                              std::uint64_t ignore, std::uint64_t flags,
                                              void* context) {
    const std::uint64_t multi = kind == FI_MSG ? flags & FI_MULTI_RECV : 0;
    weft_peer_id source = WEFT_ANY_PEER;
    if (!pieces.is_valid() || (multi != 0 && pieces.count != 1) ||
        !find_source(endpoint, address, source)) [[unlikely]] {
        return -FI_EINVAL;
    }
    Operation& operation = endpoint.begin_receive(kind | FI_RECV | multi, flags, context);
    weft_op_params& params = endpoint.receive_params;
    params.context = &operation;
    params.tag_space = space_of(kind);
    params.flags = flag_if(multi != 0, WEFT_MULTI_RECV);
    if (multi != 0) {
        params.min_free = endpoint.min_multi_receive;
    }
    const weft_status status = endpoint.with_room([&]() __attribute__((always_inline)) {
        return pieces.count == 1
                   ? weft_recv(endpoint.worker(), pieces.list->iov_base, pieces.list->iov_len,
                               source, tag, ~ignore, &params)
                   : weft_recv_list(endpoint.worker(), pieces.for_weft(), pieces.count,
                                    sizeof(iovec), source, tag, ~ignore, &params);
    });
    if (status != WEFT_OK) [[unlikely]] {
        endpoint.operations.give_back(operation);
    }
    return endpoint.domain().result_of(status);
}

[[gnu::noinline]] ssize_t receive_in_general(Endpoint& endpoint, std::uint64_t kind, Pieces pieces,
                                             fi_addr_t address, std::uint64_t tag,
                                             std::uint64_t ignore, std::uint64_t flags,
                                             void* context) {
    return receive(endpoint, kind, pieces, address, tag, ignore, flags, context);
}

ssize_t peek(Endpoint& endpoint, const fi_msg_tagged& message, std::uint64_t flags) {
    weft_peer_id source = WEFT_ANY_PEER;
    if (!find_source(endpoint, message.addr, source)) {
        return -FI_EINVAL;
    }
    auto params = defaults<weft_peek_params>();
    params.flags = flag_if((flags & (FI_CLAIM | FI_DISCARD)) != 0, WEFT_PEEK_CLAIM);
    params.tag_space = space_of(FI_TAGGED);
    weft_message_info found{};
    const int count = weft_peek(endpoint.worker(), source, message.tag, ~message.ignore, &params,
                                &found, sizeof found);
    if (count < 0) {
        return endpoint.domain().result_of(static_cast<weft_status>(count));
    }
    fi_cq_tagged_entry entry{message.context, FI_TAGGED | FI_RECV, 0, nullptr, 0, message.tag};
    if (count == 0) {
        endpoint.receive.cq->add_failure(entry, FI_ENOMSG, WEFT_ERR_NOT_FOUND, "no message");
        return 0;
    }
    if ((flags & FI_DISCARD) != 0) {
        weft_discard(endpoint.worker(), found.claim);
    } else if ((flags & FI_CLAIM) != 0) {
        const Claim claim{found.claim, found.tag, found.peer};
        std::memcpy(message.context, &claim, sizeof claim);
    }
    entry.flags |= (found.flags & WEFT_ENTRY_IMMEDIATE) != 0 ? FI_REMOTE_CQ_DATA : 0;
    entry.len = found.length;
    entry.data = found.immediate;
    entry.tag = found.tag;
    endpoint.announce(entry, found.peer);
    return 0;
}

ssize_t take_claimed(Endpoint& endpoint, const fi_msg_tagged& message, std::uint64_t flags) {
    Claim claim{};
    std::memcpy(&claim, message.context, sizeof claim);
    if ((flags & FI_DISCARD) != 0) {
        if (weft_discard(endpoint.worker(), claim.claim) != WEFT_OK) {
            return -FI_EINVAL;
        }
        if (endpoint.receive.reports(flags)) {
            endpoint.announce({message.context, FI_TAGGED | FI_RECV, 0, nullptr, 0, claim.tag},
                              claim.peer);
        }
        return 0;
    }
    const Pieces pieces{message.msg_iov, message.iov_count};
    if (!pieces.is_valid()) {
        return -FI_EINVAL;
    }
    Operation& operation = endpoint.begin_receive(FI_TAGGED | FI_RECV, flags, message.context);
    auto params = defaults<weft_op_params>();
    params.context = &operation;
    const weft_status status = endpoint.with_room([&] {
        return weft_recv_claimed_list(endpoint.worker(), claim.claim, pieces.for_weft(),
                                      pieces.count, sizeof(iovec), &params);
    });
    if (status != WEFT_OK) {
        endpoint.operations.give_back(operation);
    }
    return status == WEFT_ERR_NOT_FOUND ? -FI_EINVAL : endpoint.domain().result_of(status);
}

// ---- The calls of fi_msg. Descriptors are not needed: Weft asks the driver what memory is. ------

ssize_t msg_recvv(Endpoint& endpoint, const iovec* list, void** /*descriptors*/, std::size_t count,
                  fi_addr_t address, void* context) {
    return receive_in_general(endpoint, FI_MSG, {list, count}, address, 0, 0,
                              endpoint.receive.op_flags, context);
}

ssize_t msg_recv(Endpoint& endpoint, void* buffer, std::size_t length, void* /*descriptor*/,
                 fi_addr_t address, void* context) {
    const iovec piece{buffer, length};
    return msg_recvv(endpoint, &piece, nullptr, 1, address, context);
}

ssize_t msg_recvmsg(Endpoint& endpoint, const fi_msg* message, std::uint64_t flags) {
    if ((flags & ~(receive_flags | FI_MULTI_RECV)) != 0) {
        return -FI_EBADFLAGS;
    }
    return receive_in_general(endpoint, FI_MSG, {message->msg_iov, message->iov_count},
                              message->addr, 0, 0, flags, message->context);
}

ssize_t msg_send(Endpoint& endpoint, const void* buffer, std::size_t length, void* /*descriptor*/,
                 fi_addr_t address, void* context) {
    return send_one(endpoint, FI_MSG, buffer, length, address, 0, 0, endpoint.transmit.op_flags,
                    context);
}

ssize_t msg_sendv(Endpoint& endpoint, const iovec* list, void** /*descriptors*/, std::size_t count,
                  fi_addr_t address, void* context) {
    return send_in_general(endpoint, FI_MSG, {list, count}, address, 0, 0,
                           endpoint.transmit.op_flags, context);
}

ssize_t msg_sendmsg(Endpoint& endpoint, const fi_msg* message, std::uint64_t flags) {
    if ((flags & ~transmit_flags) != 0) {
        return -FI_EBADFLAGS;
    }
    return send_in_general(endpoint, FI_MSG, {message->msg_iov, message->iov_count}, message->addr,
                           0, message->data, flags, message->context);
}

ssize_t msg_senddata(Endpoint& endpoint, const void* buffer, std::size_t length,
                     void* /*descriptor*/, std::uint64_t data, fi_addr_t address, void* context) {
    return send_one(endpoint, FI_MSG, buffer, length, address, 0, data,
                    endpoint.transmit.op_flags | FI_REMOTE_CQ_DATA, context);
}

ssize_t msg_inject(Endpoint& endpoint, const void* buffer, std::size_t length, fi_addr_t address) {
    return send_one(endpoint, FI_MSG, buffer, length, address, 0, 0, inject_call, nullptr);
}

ssize_t msg_injectdata(Endpoint& endpoint, const void* buffer, std::size_t length,
                       std::uint64_t data, fi_addr_t address) {
    return send_one(endpoint, FI_MSG, buffer, length, address, 0, data,
                    inject_call | FI_REMOTE_CQ_DATA, nullptr);
}

// ---- The calls of fi_tagged ---------------------------------------------------------------------

[[gnu::always_inline]] inline ssize_t tagged_recv(Endpoint& endpoint, void* buffer,
                                                  std::size_t length, void* /*descriptor*/,
                                                  fi_addr_t address, std::uint64_t tag,
                                                  std::uint64_t ignore, void* context) {
    const iovec piece{buffer, length};
    return receive(endpoint, FI_TAGGED, {&piece, 1}, address, tag, ignore,
                   endpoint.receive.op_flags, context);
}

ssize_t tagged_recvv(Endpoint& endpoint, const iovec* list, void** /*descriptors*/,
                     std::size_t count, fi_addr_t address, std::uint64_t tag, std::uint64_t ignore,
                     void* context) {
    return receive_in_general(endpoint, FI_TAGGED, {list, count}, address, tag, ignore,
                              endpoint.receive.op_flags, context);
}

ssize_t tagged_recvmsg(Endpoint& endpoint, const fi_msg_tagged* message, std::uint64_t flags) {
    const std::uint64_t special = flags & (FI_PEEK | FI_CLAIM | FI_DISCARD);
    // MPICH names FI_REMOTE_CQ_DATA here too, where it means nothing.
    if ((flags & ~(receive_flags | special | FI_REMOTE_CQ_DATA)) != 0 || special == FI_DISCARD ||
        special == (FI_PEEK | FI_CLAIM | FI_DISCARD)) {
        return -FI_EBADFLAGS;
    }
    if ((flags & FI_CLAIM) != 0 && message->context == nullptr) {
        return -FI_EINVAL;
    }
    if (special != 0) {
        return (flags & FI_PEEK) != 0 ? peek(endpoint, *message, flags)
                                      : take_claimed(endpoint, *message, flags);
    }
    return receive_in_general(endpoint, FI_TAGGED, {message->msg_iov, message->iov_count},
                              message->addr, message->tag, message->ignore, flags,
                              message->context);
}

ssize_t tagged_send(Endpoint& endpoint, const void* buffer, std::size_t length,
                    void* /*descriptor*/, fi_addr_t address, std::uint64_t tag, void* context) {
    return send_one(endpoint, FI_TAGGED, buffer, length, address, tag, 0,
                    endpoint.transmit.op_flags, context);
}

ssize_t tagged_sendv(Endpoint& endpoint, const iovec* list, void** /*descriptors*/,
                     std::size_t count, fi_addr_t address, std::uint64_t tag, void* context) {
    return send_in_general(endpoint, FI_TAGGED, {list, count}, address, tag, 0,
                           endpoint.transmit.op_flags, context);
}

ssize_t tagged_sendmsg(Endpoint& endpoint, const fi_msg_tagged* message, std::uint64_t flags) {
    if ((flags & ~transmit_flags) != 0) {
        return -FI_EBADFLAGS;
    }
    return send_in_general(endpoint, FI_TAGGED, {message->msg_iov, message->iov_count},
                           message->addr, message->tag, message->data, flags, message->context);
}

ssize_t tagged_senddata(Endpoint& endpoint, const void* buffer, std::size_t length,
                        void* /*descriptor*/, std::uint64_t data, fi_addr_t address,
                        std::uint64_t tag, void* context) {
    return send_one(endpoint, FI_TAGGED, buffer, length, address, tag, data,
                    endpoint.transmit.op_flags | FI_REMOTE_CQ_DATA, context);
}

ssize_t tagged_inject(Endpoint& endpoint, const void* buffer, std::size_t length, fi_addr_t address,
                      std::uint64_t tag) {
    return send_one(endpoint, FI_TAGGED, buffer, length, address, tag, 0, inject_call, nullptr);
}

[[gnu::always_inline]] inline ssize_t tagged_injectdata(Endpoint& endpoint, const void* buffer,
                                                        std::size_t length, std::uint64_t data,
                                                        fi_addr_t address, std::uint64_t tag) {
    const iovec piece{const_cast<void*>(buffer), length};
    return send(endpoint, FI_TAGGED, {&piece, 1}, address, tag, data,
                inject_call | FI_REMOTE_CQ_DATA, nullptr);
}

} // namespace

fi_ops_msg message_table(std::uint64_t transmit_caps, std::uint64_t receive_caps) {
    auto table = refusing<fi_ops_msg, FI_EOPNOTSUPP>();
    if (has_all(receive_caps, FI_MSG | FI_RECV)) {
        table.recv = in_turn<Endpoint, msg_recv>;
        table.recvv = in_turn<Endpoint, msg_recvv>;
        table.recvmsg = in_turn<Endpoint, msg_recvmsg>;
    }
    if (has_all(transmit_caps, FI_MSG | FI_SEND)) {
        table.send = in_turn<Endpoint, msg_send>;
        table.sendv = in_turn<Endpoint, msg_sendv>;
        table.sendmsg = in_turn<Endpoint, msg_sendmsg>;
        table.senddata = in_turn<Endpoint, msg_senddata>;
        table.inject = in_turn<Endpoint, msg_inject>;
        table.injectdata = in_turn<Endpoint, msg_injectdata>;
    }
    return table;
}

fi_ops_tagged tagged_table(std::uint64_t transmit_caps, std::uint64_t receive_caps) {
    auto table = refusing<fi_ops_tagged, FI_EOPNOTSUPP>();
    if (has_all(receive_caps, FI_TAGGED | FI_RECV)) {
        table.recv = in_turn<Endpoint, tagged_recv>;
        table.recvv = in_turn<Endpoint, tagged_recvv>;
        table.recvmsg = in_turn<Endpoint, tagged_recvmsg>;
    }
    if (has_all(transmit_caps, FI_TAGGED | FI_SEND)) {
        table.send = in_turn<Endpoint, tagged_send>;
        table.sendv = in_turn<Endpoint, tagged_sendv>;
        table.sendmsg = in_turn<Endpoint, tagged_sendmsg>;
        table.senddata = in_turn<Endpoint, tagged_senddata>;
        table.inject = in_turn<Endpoint, tagged_inject>;
        table.injectdata = in_turn<Endpoint, tagged_injectdata>;
    }
    return table;
}

} // namespace weft::fi
