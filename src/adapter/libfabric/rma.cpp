// fi_rma: Weft's put and get.
//
// With FI_MR_PROV_KEY a key is Weft's own. Otherwise the program chose it, and the owner's provider
// is asked for Weft's. The answer is kept, although the program may give the key to another region:
// Weft never reuses one, so a stale key fails without harm, and the operation asks again.
#include "endpoint.hpp"
#include "region.hpp"
#include "transfers.hpp"

#include <cstring>

namespace weft::fi {
namespace {

constexpr std::size_t most_known_keys = 65536;
constexpr std::size_t most_segments = 2 * iov_limit;

/// Cuts the two lists into segments that are whole on both sides. False if their lengths differ.
bool pair_up(std::span<const iovec> local, std::span<const fi_rma_iov> remote,
             std::vector<weft_segment>& segments) {
    segments.clear();
    std::size_t piece = 0;
    std::size_t used = 0;
    const auto skip_spent_pieces = [&] {
        for (; piece < local.size() && used == local[piece].iov_len; ++piece) {
            used = 0;
        }
    };
    for (const fi_rma_iov& span : remote) {
        for (std::size_t done = 0; done < span.len;) {
            skip_spent_pieces();
            if (piece == local.size()) {
                return false;
            }
            const std::size_t length = std::min(span.len - done, local[piece].iov_len - used);
            segments.push_back({static_cast<std::byte*>(local[piece].iov_base) + used, span.key,
                                span.addr + done, length});
            used += length;
            done += length;
        }
    }
    skip_spent_pieces();
    return piece == local.size();
}

/// From here on the segments lead to a copy, which lasts while keys are asked for.
weft_status copy_injected(weft_context* context, OneSided& details) {
    details.copy.resize(inject_size);
    std::byte* place = details.copy.data();
    for (weft_segment& segment : details.segments) {
        if (const weft_status status =
                weft_mem_copy(context, place, segment.buffer, segment.length);
            status != WEFT_OK) {
            return status;
        }
        segment.buffer = std::exchange(place, place + segment.length);
    }
    return WEFT_OK;
}

weft_status post(weft_ep* ep, Operation& operation, std::span<const weft_segment> segments) {
    auto params = defaults<weft_op_params>();
    params.context = &operation;
    params.flags = operation.one_sided->weft_flags;
    params.immediate = operation.one_sided->data;
    const bool writes = (operation.flags & FI_WRITE) != 0;
    if (segments.size() != 1) {
        return (writes ? weft_put_batch : weft_get_batch)(ep, segments.data(), segments.size(),
                                                          sizeof(weft_segment), &params);
    }
    const weft_segment& only = segments[0];
    return writes ? weft_put(ep, only.buffer, only.length, only.key, only.offset, &params)
                  : weft_get(ep, only.buffer, only.length, only.key, only.offset, &params);
}

/// WEFT_ERR_NOT_FOUND if a key is not known.
weft_status post_with_known_keys(const Endpoint& endpoint, const Link& link, Operation& operation) {
    std::array<weft_segment, most_segments> translated;
    std::size_t count = 0;
    for (const weft_segment& segment : operation.one_sided->segments) {
        const auto known = endpoint.known_keys.find({link.peer, segment.key});
        if (known == endpoint.known_keys.end()) {
            return WEFT_ERR_NOT_FOUND;
        }
        translated[count] = segment;
        translated[count++].key = known->second;
    }
    return post(link.ep, operation, {translated.data(), count});
}

void ask_for_keys(Endpoint& endpoint, Operation& operation) {
    std::array<std::uint64_t, most_segments> keys{};
    std::size_t count = 0;
    for (const weft_segment& segment : operation.one_sided->segments) {
        keys[count++] = segment.key;
    }
    operation.one_sided->used_cache = false;
    endpoint.requests.ask(operation, wire::Kind::keys,
                          std::as_bytes(std::span(keys.data(), count)));
}

/// Weft refuses these at posting once it knows the region. libfabric reports them in entries.
bool is_targets_refusal(weft_status status) {
    return status == WEFT_ERR_INVALID_KEY || status == WEFT_ERR_OUT_OF_RANGE ||
           status == WEFT_ERR_ACCESS_DENIED;
}

ssize_t start(Endpoint& endpoint, const Link& link, Operation& operation) {
    OneSided& details = *operation.one_sided;
    details.used_cache = !endpoint.domain().has_provider_keys;
    const weft_status status = endpoint.with_room([&] {
        return details.used_cache ? post_with_known_keys(endpoint, link, operation)
                                  : post(link.ep, operation, details.segments);
    });
    if (status == WEFT_ERR_NOT_FOUND && details.used_cache) {
        ask_for_keys(endpoint, operation);
    } else if (is_targets_refusal(status)) {
        retry_or_fail(endpoint, operation, status, weft_last_error());
    } else if (status != WEFT_OK) {
        endpoint.withdraw(operation);
        return endpoint.domain().result_of(status);
    }
    return 0;
}

/// `direction` is FI_READ or FI_WRITE.
ssize_t transfer(Endpoint& endpoint, std::uint64_t direction, const fi_msg_rma& message,
                 std::uint64_t flags) {
    Link* link = endpoint.find_link(message.addr);
    if (link == nullptr || message.iov_count > iov_limit || message.rma_iov_count > iov_limit ||
        (message.iov_count > 0 && message.msg_iov == nullptr) ||
        (message.rma_iov_count > 0 && message.rma_iov == nullptr)) {
        return -FI_EINVAL;
    }
    if ((flags & FI_FENCE) != 0 && !endpoint.is_drained(*link)) {
        return -FI_EAGAIN;
    }
    Operation& operation =
        endpoint.begin_transmit(*link, FI_RMA | direction, flags, message.context);
    const auto refuse = [&](int result) {
        endpoint.withdraw(operation);
        return result;
    };
    OneSided& details = operation.details();
    if (!pair_up({message.msg_iov, message.iov_count}, {message.rma_iov, message.rma_iov_count},
                 details.segments)) {
        return refuse(-FI_EINVAL);
    }
    details.data = message.data;
    details.weft_flags = flag_if((flags & FI_MORE) != 0, WEFT_MORE);
    if (direction == FI_READ) {
        return start(endpoint, *link, operation);
    }
    // Every level of completion gets the strongest, which costs Weft nothing more.
    details.weft_flags |=
        WEFT_DELIVERED | flag_if((flags & FI_REMOTE_CQ_DATA) != 0, WEFT_IMMEDIATE);
    if ((flags & FI_INJECT) != 0) {
        std::size_t room = inject_size;
        for (const weft_segment& segment : details.segments) {
            if (__builtin_sub_overflow(room, segment.length, &room)) {
                return refuse(-FI_EMSGSIZE);
            }
        }
        if (const weft_status status = copy_injected(endpoint.domain().context(), details);
            status != WEFT_OK) {
            return refuse(endpoint.domain().result_of(status));
        }
    }
    return start(endpoint, *link, operation);
}

ssize_t transfer_list(Endpoint& endpoint, std::uint64_t direction, const iovec* list,
                      std::size_t count, fi_addr_t address, fi_rma_iov remote, std::uint64_t data,
                      std::uint64_t flags, void* context) {
    for (std::size_t index = 0; list != nullptr && index < std::min(count, iov_limit); ++index) {
        remote.len += list[index].iov_len;
    }
    return transfer(endpoint, direction, {list, nullptr, count, address, &remote, 1, context, data},
                    flags);
}

ssize_t write_one(Endpoint& endpoint, const void* buffer, std::size_t length, fi_addr_t address,
                  std::uint64_t offset, std::uint64_t key, std::uint64_t data, std::uint64_t flags,
                  void* context) {
    const iovec piece{const_cast<void*>(buffer), length};
    return transfer_list(endpoint, FI_WRITE, &piece, 1, address, {offset, 0, key}, data, flags,
                         context);
}

template <std::uint64_t Direction>
ssize_t rma_vector(Endpoint& endpoint, const iovec* list, void** /*descriptors*/, std::size_t count,
                   fi_addr_t address, std::uint64_t offset, std::uint64_t key, void* context) {
    return transfer_list(endpoint, Direction, list, count, address, {offset, 0, key}, 0,
                         endpoint.transmit.op_flags, context);
}

template <std::uint64_t Direction>
ssize_t rma_buffer(Endpoint& endpoint, const void* buffer, std::size_t length, void* /*descriptor*/,
                   fi_addr_t address, std::uint64_t offset, std::uint64_t key, void* context) {
    const iovec piece{const_cast<void*>(buffer), length};
    return rma_vector<Direction>(endpoint, &piece, nullptr, 1, address, offset, key, context);
}

template <std::uint64_t Direction>
ssize_t rma_message(Endpoint& endpoint, const fi_msg_rma* message, std::uint64_t flags) {
    constexpr std::uint64_t known =
        transmit_flags & ~(Direction == FI_READ ? FI_REMOTE_CQ_DATA : 0);
    return (flags & ~known) != 0 ? -FI_EBADFLAGS : transfer(endpoint, Direction, *message, flags);
}

ssize_t rma_writedata(Endpoint& endpoint, const void* buffer, std::size_t length,
                      void* /*descriptor*/, std::uint64_t data, fi_addr_t address,
                      std::uint64_t offset, std::uint64_t key, void* context) {
    return write_one(endpoint, buffer, length, address, offset, key, data,
                     endpoint.transmit.op_flags | FI_REMOTE_CQ_DATA, context);
}

ssize_t rma_inject(Endpoint& endpoint, const void* buffer, std::size_t length, fi_addr_t address,
                   std::uint64_t offset, std::uint64_t key) {
    return write_one(endpoint, buffer, length, address, offset, key, 0, inject_call, nullptr);
}

ssize_t rma_injectdata(Endpoint& endpoint, const void* buffer, std::size_t length,
                       std::uint64_t data, fi_addr_t address, std::uint64_t offset,
                       std::uint64_t key) {
    return write_one(endpoint, buffer, length, address, offset, key, data,
                     inject_call | FI_REMOTE_CQ_DATA, nullptr);
}

} // namespace

weft_status serve_keys(const Domain& domain, Bytes keys, std::vector<std::byte>& reply) {
    if (keys.size() % sizeof(weft_key) != 0 || keys.size() > most_segments * sizeof(weft_key)) {
        return WEFT_ERR_PROTOCOL;
    }
    reply.resize(keys.size());
    for (std::size_t position = 0; position < keys.size(); position += sizeof(weft_key)) {
        std::uint64_t key = 0;
        std::memcpy(&key, &keys[position], sizeof key);
        const auto found = domain.regions.find(key);
        if (found == domain.regions.end()) {
            return WEFT_ERR_INVALID_KEY;
        }
        key = found->second->key_in_weft();
        std::memcpy(&reply[position], &key, sizeof key);
    }
    return WEFT_OK;
}

void take_keys(Endpoint& endpoint, Operation& operation, weft_peer_id peer, Bytes keys) {
    const std::vector<weft_segment>& segments = operation.one_sided->segments;
    const Link* link = endpoint.find_link(operation.destination);
    if (keys.size() != segments.size() * sizeof(weft_key)) {
        endpoint.fail(operation, WEFT_ERR_PROTOCOL, "the peer has sent a malformed answer");
        return;
    }
    if (link == nullptr || link->peer != peer) {
        endpoint.fail(operation, WEFT_ERR_CANCELED, "its address has been removed");
        return;
    }
    if (endpoint.known_keys.size() >= most_known_keys) {
        endpoint.known_keys.clear();
    }
    for (std::size_t index = 0; index < segments.size(); ++index) {
        std::memcpy(&endpoint.known_keys[{peer, segments[index].key}],
                    &keys[index * sizeof(weft_key)], sizeof(weft_key));
    }
    const weft_status status = post_with_known_keys(endpoint, *link, operation);
    if (status == WEFT_AGAIN) {
        ask_for_keys(endpoint, operation); // A handler cannot make room. The round trip does.
    } else if (status != WEFT_OK) {
        endpoint.fail(operation, status, weft_last_error());
    }
}

void retry_or_fail(Endpoint& endpoint, Operation& operation, weft_status status, const char* why) {
    if (operation.one_sided->used_cache && is_targets_refusal(status)) {
        ask_for_keys(endpoint, operation);
    } else {
        endpoint.fail(operation, status, why);
    }
}

fi_ops_rma rma_table(std::uint64_t transmit_caps) {
    auto table = refusing<fi_ops_rma, FI_EOPNOTSUPP>();
    if (has_all(transmit_caps, FI_RMA | FI_READ)) {
        table.read = in_turn<Endpoint, rma_buffer<FI_READ>>;
        table.readv = in_turn<Endpoint, rma_vector<FI_READ>>;
        table.readmsg = in_turn<Endpoint, rma_message<FI_READ>>;
    }
    if (has_all(transmit_caps, FI_RMA | FI_WRITE)) {
        table.write = in_turn<Endpoint, rma_buffer<FI_WRITE>>;
        table.writev = in_turn<Endpoint, rma_vector<FI_WRITE>>;
        table.writemsg = in_turn<Endpoint, rma_message<FI_WRITE>>;
        table.writedata = in_turn<Endpoint, rma_writedata>;
        table.inject = in_turn<Endpoint, rma_inject>;
        table.injectdata = in_turn<Endpoint, rma_injectdata>;
    }
    return table;
}

} // namespace weft::fi
