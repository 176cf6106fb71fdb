// fi_atomic. The target's provider does every operation, in the order in which they were posted.
//
// weft_atomic would save nothing: for memory that the program allocated, it asks the owner too. And
// it has neither arrays nor floating point, so the two ways would have to be kept in order.
#include "arithmetic.hpp"
#include "endpoint.hpp"
#include "region.hpp"
#include "transfers.hpp"

#include <cstring>

namespace weft::fi {
namespace {

/// Which of libfabric's three sets of calls.
enum class Form { plain, fetching, comparing };

using List = std::span<const fi_ioc>;

/// The most elements of one operation; zero if there is no such operation.
std::size_t most_elements(Form form, unsigned datatype, unsigned op) {
    const std::size_t size = element_size(datatype, op);
    if (size == 0 || compares(op) != (form == Form::comparing) ||
        (op == FI_ATOMIC_READ && form != Form::fetching)) {
        return 0;
    }
    return max_atomic_size / size / (form == Form::comparing ? 2 : 1);
}

/// The sum of the counts, or more than any operation may have.
template <typename Entry>
std::size_t count_of_all(std::span<const Entry> list) {
    if (list.size() > iov_limit || (!list.empty() && list.data() == nullptr)) {
        return SIZE_MAX;
    }
    std::size_t sum = 0;
    for (const Entry& entry : list) {
        sum += std::min<std::size_t>(entry.count, max_atomic_size + 1);
    }
    return sum;
}

// ---- The initiator ------------------------------------------------------------------------------

/// Appends the elements, which may lie on a GPU.
weft_status gather(weft_context* context, List list, std::size_t size, std::byte*& place) {
    for (const fi_ioc& entry : list) {
        if (const weft_status status =
                weft_mem_copy(context, place, entry.addr, entry.count * size);
            status != WEFT_OK) {
            return status;
        }
        place += entry.count * size;
    }
    return WEFT_OK;
}

int check(Form form, const fi_msg_atomic& message, List compared, List results) {
    const std::size_t most = most_elements(form, message.datatype, message.op);
    if (most == 0) {
        return -FI_EOPNOTSUPP;
    }
    const std::size_t count = count_of_all(std::span(message.rma_iov, message.rma_iov_count));
    if (count == SIZE_MAX ||
        (message.op != FI_ATOMIC_READ &&
         count_of_all(List(message.msg_iov, message.iov_count)) != count) ||
        (form == Form::comparing && count_of_all(compared) != count) ||
        (form != Form::plain && count_of_all(results) != count)) {
        return -FI_EINVAL;
    }
    for (const fi_ioc& entry : results) {
        if (entry.addr == nullptr && entry.count > 0) {
            return -FI_EINVAL;
        }
    }
    return count > most ? -FI_EMSGSIZE : 0;
}

ssize_t post(Endpoint& endpoint, Form form, const fi_msg_atomic& message, List compared,
             List results, std::uint64_t flags) {
    Link* link = endpoint.find_link(message.addr);
    if (const int result = link == nullptr ? -FI_EINVAL : check(form, message, compared, results);
        result != 0) {
        return result;
    }
    if (endpoint.requests.is_held_up()) {
        endpoint.progress();
    }
    if (endpoint.requests.is_held_up() ||
        ((flags & FI_FENCE) != 0 && !endpoint.is_drained(*link))) {
        return -FI_EAGAIN;
    }
    const std::size_t size = element_size(message.datatype, message.op);
    std::array<std::byte, max_atomic_size> payload;
    std::byte* end = payload.data();
    const List operands(message.msg_iov, message.op == FI_ATOMIC_READ ? 0 : message.iov_count);
    for (const List list : {operands, compared}) {
        if (const weft_status status = gather(endpoint.domain().context(), list, size, end);
            status != WEFT_OK) {
            return endpoint.domain().result_of(status);
        }
    }

    wire::Atomic header{};
    header.data = message.data;
    header.datatype = static_cast<std::uint8_t>(message.datatype);
    header.op = static_cast<std::uint8_t>(message.op);
    header.fetches = form != Form::plain ? 1 : 0;
    header.has_data = (flags & FI_REMOTE_CQ_DATA) != 0 ? 1 : 0;
    for (const fi_rma_ioc& span : std::span(message.rma_iov, message.rma_iov_count)) {
        header.spans[header.span_count++] = {span.addr, span.count, span.key};
    }
    Operation& operation = endpoint.begin_transmit(
        *link, FI_ATOMIC | (form == Form::plain ? FI_WRITE : FI_READ), flags, message.context);
    operation.details().results.clear();
    for (const fi_ioc& entry : results) {
        operation.one_sided->results.push_back({entry.addr, entry.count * size});
    }
    endpoint.requests.ask(operation, wire::Kind::atomic,
                          {reinterpret_cast<std::byte*>(&header),
                           offsetof(wire::Atomic, spans) + header.span_count * sizeof(wire::Span)},
                          {payload.data(), end});
    return 0;
}

/// The calls that name one place at the target.
ssize_t post_lists(Endpoint& endpoint, Form form, List operands, List compared, List results,
                   fi_addr_t address, std::uint64_t offset, std::uint64_t key, fi_datatype datatype,
                   fi_op op, std::uint64_t flags, void* context) {
    const fi_rma_ioc remote{offset, count_of_all(op == FI_ATOMIC_READ ? results : operands), key};
    if (remote.count == SIZE_MAX) {
        return -FI_EINVAL;
    }
    return post(
        endpoint, form,
        {operands.data(), nullptr, operands.size(), address, &remote, 1, datatype, op, context, 0},
        compared, results, flags);
}

ssize_t post_message(Endpoint& endpoint, Form form, const fi_msg_atomic& message, List compared,
                     List results, std::uint64_t flags) {
    return (flags & ~transmit_flags) != 0 ? -FI_EBADFLAGS
                                          : post(endpoint, form, message, compared, results, flags);
}

ssize_t plain_vector(Endpoint& endpoint, const fi_ioc* operands, void** /*descriptors*/,
                     std::size_t count, fi_addr_t address, std::uint64_t offset, std::uint64_t key,
                     fi_datatype datatype, fi_op op, void* context) {
    return post_lists(endpoint, Form::plain, {operands, count}, {}, {}, address, offset, key,
                      datatype, op, endpoint.transmit.op_flags, context);
}

ssize_t plain_buffer(Endpoint& endpoint, const void* buffer, std::size_t count,
                     void* /*descriptor*/, fi_addr_t address, std::uint64_t offset,
                     std::uint64_t key, fi_datatype datatype, fi_op op, void* context) {
    const fi_ioc operands{const_cast<void*>(buffer), count};
    return plain_vector(endpoint, &operands, nullptr, 1, address, offset, key, datatype, op,
                        context);
}

ssize_t plain_inject(Endpoint& endpoint, const void* buffer, std::size_t count, fi_addr_t address,
                     std::uint64_t offset, std::uint64_t key, fi_datatype datatype, fi_op op) {
    const fi_ioc operands{const_cast<void*>(buffer), count};
    return post_lists(endpoint, Form::plain, {&operands, 1}, {}, {}, address, offset, key, datatype,
                      op, inject_call, nullptr);
}

ssize_t plain_message(Endpoint& endpoint, const fi_msg_atomic* message, std::uint64_t flags) {
    return post_message(endpoint, Form::plain, *message, {}, {}, flags);
}

ssize_t fetching_vector(Endpoint& endpoint, const fi_ioc* operands, void** /*descriptors*/,
                        std::size_t count, const fi_ioc* results, void** /*result_descriptors*/,
                        std::size_t result_count, fi_addr_t address, std::uint64_t offset,
                        std::uint64_t key, fi_datatype datatype, fi_op op, void* context) {
    return post_lists(endpoint, Form::fetching, {operands, count}, {}, {results, result_count},
                      address, offset, key, datatype, op, endpoint.transmit.op_flags, context);
}

ssize_t fetching_buffer(Endpoint& endpoint, const void* buffer, std::size_t count,
                        void* /*descriptor*/, void* result, void* /*result_descriptor*/,
                        fi_addr_t address, std::uint64_t offset, std::uint64_t key,
                        fi_datatype datatype, fi_op op, void* context) {
    const fi_ioc operands{const_cast<void*>(buffer), count};
    const fi_ioc results{result, count};
    return fetching_vector(endpoint, &operands, nullptr, 1, &results, nullptr, 1, address, offset,
                           key, datatype, op, context);
}

ssize_t fetching_message(Endpoint& endpoint, const fi_msg_atomic* message, const fi_ioc* results,
                         void** /*result_descriptors*/, std::size_t result_count,
                         std::uint64_t flags) {
    return post_message(endpoint, Form::fetching, *message, {}, {results, result_count}, flags);
}

ssize_t comparing_vector(Endpoint& endpoint, const fi_ioc* operands, void** /*descriptors*/,
                         std::size_t count, const fi_ioc* compared, void** /*compared_descriptors*/,
                         std::size_t compared_count, const fi_ioc* results,
                         void** /*result_descriptors*/, std::size_t result_count, fi_addr_t address,
                         std::uint64_t offset, std::uint64_t key, fi_datatype datatype, fi_op op,
                         void* context) {
    return post_lists(endpoint, Form::comparing, {operands, count}, {compared, compared_count},
                      {results, result_count}, address, offset, key, datatype, op,
                      endpoint.transmit.op_flags, context);
}

ssize_t comparing_buffer(Endpoint& endpoint, const void* buffer, std::size_t count,
                         void* /*descriptor*/, const void* compare, void* /*compared_descriptor*/,
                         void* result, void* /*result_descriptor*/, fi_addr_t address,
                         std::uint64_t offset, std::uint64_t key, fi_datatype datatype, fi_op op,
                         void* context) {
    const fi_ioc operands{const_cast<void*>(buffer), count};
    const fi_ioc compared{const_cast<void*>(compare), count};
    const fi_ioc results{result, count};
    return comparing_vector(endpoint, &operands, nullptr, 1, &compared, nullptr, 1, &results,
                            nullptr, 1, address, offset, key, datatype, op, context);
}

ssize_t comparing_message(Endpoint& endpoint, const fi_msg_atomic* message, const fi_ioc* compared,
                          void** /*compared_descriptors*/, std::size_t compared_count,
                          const fi_ioc* results, void** /*result_descriptors*/,
                          std::size_t result_count, std::uint64_t flags) {
    return post_message(endpoint, Form::comparing, *message, {compared, compared_count},
                        {results, result_count}, flags);
}

template <Form TheForm>
int is_valid(fid_ep* /*endpoint*/, fi_datatype datatype, fi_op op, std::size_t* count) {
    const std::size_t most = most_elements(TheForm, datatype, op);
    if (most > 0 && count != nullptr) {
        *count = most;
    }
    return most > 0 ? 0 : -FI_EOPNOTSUPP;
}

// ---- The target ---------------------------------------------------------------------------------

/// The number of elements, if the request makes sense.
std::optional<std::size_t> read_request(Bytes header, Bytes payload, wire::Atomic& request) {
    if (header.size() < offsetof(wire::Atomic, spans) || header.size() > sizeof request) {
        return {};
    }
    std::memcpy(&request, header.data(), header.size());
    if (header.size() != offsetof(wire::Atomic, spans) + request.span_count * sizeof(wire::Span)) {
        return {};
    }
    const Form form = compares(request.op)   ? Form::comparing
                      : request.fetches != 0 ? Form::fetching
                                             : Form::plain;
    const std::size_t most = most_elements(form, request.datatype, request.op);
    const std::size_t count =
        count_of_all(std::span<const wire::Span>(request.spans.data(), request.span_count));
    const std::size_t arrays = request.op == FI_ATOMIC_READ ? 0 : form == Form::comparing ? 2 : 1;
    if (most == 0 || count > most ||
        payload.size() != arrays * count * element_size(request.datatype, request.op)) {
        return {};
    }
    return count;
}

/// The domain's turn makes this atomic with its other atomics, though not with those of a kernel.
weft_status apply_on_gpu(weft_context* context, const wire::Atomic& request, Elements elements) {
    const std::size_t length = elements.count * element_size(request.datatype, request.op);
    alignas(std::max_align_t) std::array<std::byte, max_atomic_size> copy;
    std::byte* target = std::exchange(elements.target, copy.data());
    if (const weft_status status = weft_mem_copy(context, copy.data(), target, length);
        status != WEFT_OK) {
        return status;
    }
    apply(request.datatype, request.op, elements);
    return request.op == FI_ATOMIC_READ ? WEFT_OK
                                        : weft_mem_copy(context, target, copy.data(), length);
}

} // namespace

weft_status serve_atomic(Endpoint& endpoint, weft_peer_id peer, Bytes header, Bytes payload,
                         std::vector<std::byte>& reply) {
    wire::Atomic request{};
    const std::optional<std::size_t> count = read_request(header, payload, request);
    if (!count) {
        return WEFT_ERR_PROTOCOL;
    }
    const std::size_t size = element_size(request.datatype, request.op);
    const bool writes = request.op != FI_ATOMIC_READ;
    const std::uint64_t rights =
        (writes ? FI_REMOTE_WRITE : 0) | (request.fetches != 0 ? FI_REMOTE_READ : 0);

    // Nothing changes unless all of it can.
    std::array<std::pair<const Region*, std::byte*>, iov_limit> places{};
    for (std::size_t index = 0; index < request.span_count; ++index) {
        const wire::Span& span = request.spans[index];
        const auto found = endpoint.domain().regions.find(span.key);
        if (found == endpoint.domain().regions.end()) {
            return WEFT_ERR_INVALID_KEY;
        }
        places[index] = {found->second,
                         found->second->find(span.address, span.count * size, rights)};
        if (places[index].second == nullptr) {
            return WEFT_ERR_ACCESS_DENIED;
        }
    }
    reply.resize(request.fetches != 0 ? *count * size : 0);
    for (std::size_t index = 0, offset = 0; index < request.span_count; ++index) {
        const Elements elements{
            places[index].second, writes ? payload.data() + offset : nullptr,
            compares(request.op) ? payload.data() + *count * size + offset : nullptr,
            reply.empty() ? nullptr : reply.data() + offset, request.spans[index].count};
        if (!places[index].first->is_on_gpu()) {
            apply(request.datatype, request.op, elements);
        } else if (const weft_status status =
                       apply_on_gpu(endpoint.domain().context(), request, elements);
                   status != WEFT_OK) {
            return status;
        }
        offset += elements.count * size;
    }
    if (request.has_data != 0) {
        endpoint.announce(
            {nullptr, FI_ATOMIC | FI_REMOTE_CQ_DATA | (writes ? FI_REMOTE_WRITE : FI_REMOTE_READ),
             *count * size, nullptr, request.data, 0},
            peer);
    }
    return WEFT_OK;
}

void take_atomic_results(Endpoint& endpoint, Operation& operation, Bytes results) {
    for (const iovec& piece : operation.one_sided->results) {
        if (piece.iov_len > results.size()) {
            endpoint.fail(operation, WEFT_ERR_PROTOCOL, "the peer has sent a malformed answer");
            return;
        }
        if (const weft_status status = weft_mem_copy(endpoint.domain().context(), piece.iov_base,
                                                     results.data(), piece.iov_len);
            status != WEFT_OK) {
            endpoint.fail(operation, status, weft_last_error());
            return;
        }
        results = results.subspan(piece.iov_len);
    }
    endpoint.succeed(operation);
}

int query_atomic(Domain& /*domain*/, fi_datatype datatype, fi_op op, fi_atomic_attr* attributes,
                 std::uint64_t flags) {
    if (flags == FI_TAGGED) {
        return -FI_EOPNOTSUPP;
    }
    if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) {
        return -FI_EBADFLAGS;
    }
    const Form form = flags == 0                 ? Form::plain
                      : flags == FI_FETCH_ATOMIC ? Form::fetching
                                                 : Form::comparing;
    const std::size_t most = most_elements(form, datatype, op);
    if (most > 0 && attributes != nullptr) {
        *attributes = {most, element_size(datatype, op)};
    }
    return most > 0 ? 0 : -FI_EOPNOTSUPP;
}

void add_atomic_queries(fi_ops_atomic& table) {
    table.writevalid = is_valid<Form::plain>;
    table.readwritevalid = is_valid<Form::fetching>;
    table.compwritevalid = is_valid<Form::comparing>;
}

fi_ops_atomic atomic_table(std::uint64_t transmit_caps) {
    auto table = refusing<fi_ops_atomic, FI_EOPNOTSUPP>();
    add_atomic_queries(table);
    if (has_all(transmit_caps, FI_ATOMIC | FI_WRITE)) {
        table.write = in_turn<Endpoint, plain_buffer>;
        table.writev = in_turn<Endpoint, plain_vector>;
        table.writemsg = in_turn<Endpoint, plain_message>;
        table.inject = in_turn<Endpoint, plain_inject>;
    }
    if (has_all(transmit_caps, FI_ATOMIC | FI_READ)) {
        table.readwrite = in_turn<Endpoint, fetching_buffer>;
        table.readwritev = in_turn<Endpoint, fetching_vector>;
        table.readwritemsg = in_turn<Endpoint, fetching_message>;
        table.compwrite = in_turn<Endpoint, comparing_buffer>;
        table.compwritev = in_turn<Endpoint, comparing_vector>;
        table.compwritemsg = in_turn<Endpoint, comparing_message>;
    }
    return table;
}

} // namespace weft::fi
