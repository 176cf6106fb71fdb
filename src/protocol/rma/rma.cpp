#include "protocol/rma/rma.hpp"

namespace weft {

Rma::Rma(Engine& engine, Connections& connections, Inbound& inbound, CompletionQueue& own_cq)
    : engine_(engine), connections_(connections), protocols_(engine, inbound),
      own_regions_(engine.regions), target_(engine, inbound, own_regions_),
      atomic_target_(engine, connections, own_regions_), atomic_replies_(engine),
      notifications_(engine, own_cq) {}

/// `gather(operation)` says what it is to do.
template <typename Gather>
Status Rma::post(Peer& peer, Direction direction, const weft_op_params& params, CompletionQueue& cq,
                 const Gather& gather) {
    Connection& connection = connections_.use(peer);
    WEFT_TRY(connection.loss());
    if (!has_room(cq)) {
        return Status::again();
    }
    RmaOperation& operation = protocols_.operations.take(protocols_);
    operation.open(connection, direction, params);
    Status status;
    try {
        status = gather(operation);
        if (status.ok()) [[likely]] {
            status = operation.finish_gathering(params);
        }
        if (status.ok()) [[likely]] {
            cq.reserve();
        }
    } catch (const std::bad_alloc&) {
        operation.recycle();
        return Status::error(WEFT_ERR_NO_MEMORY, "there is no memory for the operation");
    }
    if (!status.ok()) [[unlikely]] {
        operation.recycle();
        return status;
    }
    return operation.post(params, cq);
}

Status Rma::transfer_batch(Peer& peer, Direction direction, SegmentArray segments,
                           const weft_op_params& params, CompletionQueue& cq) {
    return post(peer, direction, params, cq, [&](RmaOperation& operation) -> Status {
        for (std::size_t index = 0; index < segments.count; ++index) {
            weft_segment segment;
            std::memcpy(&segment, segments.data + index * segments.stride, sizeof segment);
            if (Status gathered = operation.gather(segment, params); !gathered.ok()) [[unlikely]] {
                return segments.count == 1 ? std::move(gathered)
                                           : Status::error(gathered.code(), "segment ", index, ": ",
                                                           gathered.message());
            }
        }
        return {};
    });
}

Status Rma::atomic_in_general(Peer& peer, const AtomicCall& call, const weft_op_params& params,
                              CompletionQueue& cq) {
    return post(peer, Direction::put, params, cq,
                [&](RmaOperation& operation) { return operation.gather(call, params); });
}

bool Rma::begin_put_stream(Connection& connection, RemoteKey& key, Route& route,
                           const weft_segment& first, const weft_op_params& params,
                           CompletionQueue& cq) {
    // The transport's queue bounds a stream, so it must not be far above the worker's limit.
    constexpr std::size_t least_limit = 1024;
    Path& path = route.pick(1);
    return path.protocol_id == static_cast<std::uint8_t>(RmaProtocol::zero_copy) &&
           !path.troubled && path.rails.empty() && PutStream::suits(params) && has_room(cq) &&
           engine_.max_operations >= least_limit &&
           protocols_.put_streams.take(protocols_).open(connection, key, path, first, params, cq);
}

Status Rma::fence(Peer& peer) {
    protocols_.open_put_stream = nullptr;
    // For the copies that this thread has made itself, on processors that reorder stores.
    std::atomic_thread_fence(std::memory_order_acq_rel);
    Connection* connection = Connection::of(peer);
    if (connection != nullptr) {
        WEFT_TRY(connection->loss());
        connection->order.fence();
    }
    return {};
}

Status Rma::flush(Peer* peer, const weft_op_params& params, CompletionQueue& cq) {
    Connection* only = peer == nullptr ? nullptr : Connection::of(*peer);
    if (only != nullptr) {
        WEFT_TRY(only->loss());
    }
    if (!has_room(cq)) {
        return Status::again();
    }
    protocols_.open_put_stream = nullptr;
    Waiter& flush =
        accept_waiter(report_for(WEFT_OP_FLUSH, params, cq, peer == nullptr ? 0 : peer->id, 0));
    if (peer == nullptr) {
        connections_.for_each([&](Connection& connection) { add_flush(connection, flush); });
    } else if (only != nullptr) {
        add_flush(*only, flush);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst); // Those copies must have left this core.
    flush.complete({});
    return {};
}

void Rma::add_flush(Connection& connection, Waiter& flush) {
    if (!connection.order.is_empty()) {
        FlushMark& mark = marks_.take();
        mark.flush = &flush;
        flush.add_part();
        connection.order.add_flush(mark);
    }
}

Status Rma::prepare(Peer& peer, std::span<const weft_key> keys, const weft_op_params& params,
                    CompletionQueue& cq) {
    Connection& connection = connections_.use(peer);
    WEFT_TRY(connection.loss());
    if (!has_room(cq)) {
        return Status::again();
    }
    RemoteKeys& cache = connection.part<RemoteKeys>();
    Waiter& waiter = accept_waiter(report_for(WEFT_OP_PREPARE, params, cq, peer.id, 0));
    if (!connection.is_ready()) {
        waiter.add_part();
        cache.wait_for_connection(waiter);
    }
    for (const weft_key key : keys) {
        const Result<RemoteKey*> found = cache.look_up(key);
        if (!found.ok()) {
            waiter.note(found.status());
        } else if ((*found)->region == nullptr) {
            waiter.add_part();
            RemoteKeys::wait_for(**found, waiter);
        } else if (!(*found)->region->gate.is_open()) {
            waiter.note(closed_gate(connection, *(*found)->region));
        }
    }
    waiter.complete({});
    return {};
}

Result<std::unique_ptr<Explanation>> Rma::explain(Peer& peer, MemoryInfo local,
                                                  const weft_explain_params& params) {
    Connection& connection = connections_.use(peer);
    WEFT_TRY(connection.loss());
    RmaQuestion question{params.op == WEFT_OP_GET ? Direction::get : Direction::put, local, {}};
    if (params.remote_memory != WEFT_MEMORY_DEFAULT) {
        question.remote.kind = params.remote_memory;
        question.remote.device =
            question.remote.on_gpu() ? std::max<std::int16_t>(local.device, 0) : -1;
    }
    std::optional<Inside> inside;
    if (params.key != 0) {
        const Result<RemoteKey*> key = connection.part<RemoteKeys>().look_up(params.key);
        WEFT_TRY(key.status());
        question.region = (*key)->region.get();
        if (question.region == nullptr) {
            return Status::again();
        }
        question.remote = question.region->memory;
        question.read_refusal = (*key)->read_refusal(local);
        if (!inside.emplace(question.region->gate)) {
            return closed_gate(connection, *question.region);
        }
    }
    if (!connection.is_ready()) {
        return Status::again();
    }
    if (params.op == WEFT_OP_ATOMIC) {
        return std::make_unique<Explanation>(
            atomic_subject(question.remote),
            rank_atomics(connection, question.remote, question.region), sizeof(std::uint64_t));
    }
    return std::make_unique<Explanation>(question.subject(), rank_rma(connection, question),
                                         params.length);
}

Rma::Waiter& Rma::accept_waiter(const Report& report) {
    Waiter& waiter = take_with_entry(waiters_, *this, *report.cq);
    waiter.report = report;
    waiter.begin();
    return waiter;
}

void Rma::Waiter::finished(Status status) {
    report.deliver(std::move(status));
    owner.waiters_.give_back(*this);
}

void Rma::FlushMark::take_turn(Status earlier) {
    flush->owner.marks_.give_back(*this);
    flush->complete(std::move(earlier));
}

} // namespace weft
