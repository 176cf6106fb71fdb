#include "endpoint.hpp"

#include "transfers.hpp"

namespace weft::fi {

[[gnu::always_inline]] inline void Endpoint::take_receive(const weft_completion& entry) {
    auto& operation = *static_cast<Operation*>(entry.context);
    const std::uint64_t data_flag =
        (entry.flags & WEFT_ENTRY_IMMEDIATE) != 0 ? FI_REMOTE_CQ_DATA : 0;
    fi_cq_tagged_entry report{operation.context, operation.flags | data_flag,
                              entry.length,      entry.buffer,
                              entry.immediate,   entry.tag};
    if (entry.status != WEFT_OK || (operation.flags & FI_MULTI_RECV) != 0) [[unlikely]] {
        take_unusual_receive(entry, report);
        return;
    }
    if (operation.reports) {
        receive.cq->add(report, (receive.caps & FI_SOURCE) != 0 ? address_of(entry.peer)
                                                                : FI_ADDR_NOTAVAIL);
    }
    if (operation.counter != nullptr) {
        ++operation.counter->successes;
    }
    operations.give_back(operation);
}

/// A failure, one message of a multi-receive, or the return of its buffer.
void Endpoint::take_unusual_receive(const weft_completion& entry, fi_cq_tagged_entry& report) {
    auto& operation = *static_cast<Operation*>(entry.context);
    const bool is_part = entry.op == WEFT_OP_RECV_PART;
    if (is_part) {
        report.flags &= ~FI_MULTI_RECV;
    }
    if (entry.status != WEFT_OK) {
        domain().tell(entry.status, entry.error);
        receive.cq->add_failure(
            report, error_for(entry.status), entry.status, entry.error,
            entry.status == WEFT_ERR_TRUNCATED ? entry.sent_length - entry.length : 0);
    } else if (!is_part) {
        receive.cq->add({operation.context, FI_MULTI_RECV, 0, nullptr, 0, 0}, FI_ADDR_NOTAVAIL);
    } else if (operation.reports) {
        announce(report, entry.peer);
    }
    if (operation.counter != nullptr && (is_part || entry.status != WEFT_OK)) {
        ++(entry.status == WEFT_OK ? operation.counter->successes : operation.counter->failures);
    }
    if (!is_part) {
        operations.give_back(operation);
    }
}

void Endpoint::take_other(const weft_completion& entry) {
    auto* operation = static_cast<Operation*>(entry.context);
    switch (entry.op) {
    case WEFT_OP_SEND:
        if (operation == nullptr) { // It was injected, so only a failure comes here.
            ++backlog.ended;
            domain().tell(entry.status, entry.error);
        } else if (entry.status != WEFT_OK) {
            fail(*operation, entry.status, entry.error);
        } else if (operation->needs_receipt) {
            requests.ask(*operation, wire::Kind::receipt);
        } else {
            succeed(*operation);
        }
        break;
    case WEFT_OP_PUT:
    case WEFT_OP_GET:
        if (entry.status == WEFT_OK) {
            succeed(*operation);
        } else {
            retry_or_fail(*this, *operation, entry.status, entry.error);
        }
        break;
    case WEFT_OP_NOTIFICATION:
        announce({nullptr, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, entry.length, nullptr,
                  entry.immediate, 0},
                 entry.peer);
        break;
    case WEFT_OP_PREPARE:
        // Its context is the address. If it has failed, so will whatever waited for it.
        if (Link& link = links_[reinterpret_cast<std::uintptr_t>(entry.context)];
            link.peer == entry.peer) {
            link.state = Link::State::tried;
        }
        break;
    case WEFT_OP_AM: // Only failures come.
        ++backlog.ended;
        requests.give_up_on(entry.peer, entry.status, entry.error);
        break;
    case WEFT_OP_PEER_LOST:
        requests.give_up_on(entry.peer, WEFT_ERR_PEER_LOST,
                            entry.error != nullptr ? entry.error : "the peer has gone");
        break;
    default:
        break;
    }
}

void Endpoint::take_fault(weft_status status) {
    is_defunct_ = true;
    const int result = domain().result_of(status);
    for (Waitable* bound : bindings()) {
        if (bound != nullptr) {
            bound->fault = result;
        }
    }
}

bool Endpoint::take(std::array<weft_completion, batch>& entries, int count) {
    // Bounded, since peers can keep notifications coming. It is more than Weft's queue holds.
    constexpr int most_rounds = 256;
    const bool any = count > 0;
    for (int round = 1; count > 0; ++round) {
        for (const weft_completion& entry :
             std::span(entries.data(), static_cast<std::size_t>(count))) {
            if (entry.op == WEFT_OP_RECV || entry.op == WEFT_OP_RECV_PART) {
                take_receive(entry);
            } else {
                take_other(entry);
            }
        }
        if (count < static_cast<int>(batch) || round == most_rounds) [[likely]] {
            break;
        }
        count = weft_cq_poll(queue_, entries.data(), batch, sizeof entries[0]);
    }
    if (count == WEFT_ERR_BROKEN || count == WEFT_ERR_FORKED) [[unlikely]] {
        take_fault(static_cast<weft_status>(count));
    }
    if (requests.is_held_up()) [[unlikely]] {
        requests.flush();
    }
    return any;
}

bool Endpoint::progress_and_tell() {
    const bool worked = weft_worker_progress(worker()) > 0;
    const bool ended = progress();
    return requests.has_served() || worked || ended;
}

bool Endpoint::arm() {
    return !requests.is_held_up() && weft_worker_arm(worker()) == WEFT_OK;
}

void Endpoint::make_room() {
    progress();
}

void Endpoint::succeed(Operation& operation) {
    if (operation.reports) {
        transmit.cq->add({operation.context, operation.flags, 0, nullptr, 0, 0}, FI_ADDR_NOTAVAIL);
    }
    if (operation.counter != nullptr) {
        ++operation.counter->successes;
    }
    withdraw(operation);
}

void Endpoint::fail(Operation& operation, weft_status status, const char* why) {
    domain().tell(status, why);
    // Open MPI follows the context of every failed message, and crashes on a null one.
    if (operation.reports || operation.context != nullptr || (operation.flags & FI_SEND) == 0) {
        transmit.cq->add_failure({operation.context, operation.flags, 0, nullptr, 0, 0},
                                 error_for(status), status, why);
    }
    if (operation.counter != nullptr) {
        ++operation.counter->failures;
    }
    withdraw(operation);
}

void Endpoint::announce(const fi_cq_tagged_entry& entry, weft_peer_id peer) {
    if (receive.cq != nullptr) {
        receive.cq->add(entry,
                        (receive.caps & FI_SOURCE) != 0 ? address_of(peer) : FI_ADDR_NOTAVAIL);
    }
}

Link* Endpoint::make_link(fi_addr_t address) {
    const Address* found = (*addresses_)->find(address);
    if (found == nullptr || address >= links_.size()) {
        return nullptr;
    }
    Link& link = links_[address];
    if (domain().result_of(
            weft_ep_create(worker(), found->data(), found->size(), nullptr, &link.ep)) != 0) {
        return nullptr;
    }
    link.peer = weft_ep_peer(link.ep);
    return &link;
}

bool Endpoint::connect(Link& link) {
    if (link.state == Link::State::unused) {
        auto params = defaults<weft_op_params>();
        params.context = reinterpret_cast<void*>(&link - links_.data());
        if (const weft_status status = weft_ep_prepare(link.ep, nullptr, 0, &params);
            status != WEFT_AGAIN) {
            link.state = status == WEFT_OK ? Link::State::connecting : Link::State::tried;
        }
    }
    progress();
    if (link.state == Link::State::connecting) {
        std::this_thread::yield(); // Weft's service thread does the work, often on this very core.
    }
    return link.state == Link::State::tried;
}

bool Endpoint::is_drained(Link& link) {
    if (link.pending > 0 || link.has_backlog) {
        progress();
    }
    link.has_backlog = link.has_backlog && has_backlog();
    return link.pending == 0 && !link.has_backlog;
}

void Endpoint::follow(const AddressVector& vector) {
    if (&**addresses_ == &vector) {
        links_.resize(vector.size());
    }
}

void Endpoint::forget_address(const AddressVector& vector, fi_addr_t address) {
    if (&**addresses_ != &vector || links_[address].ep == nullptr) {
        return;
    }
    Link& link = links_[address];
    weft_ep_destroy(link.ep);
    sources_.erase(link.peer);
    link = {.pending = link.pending};
}

fi_addr_t Endpoint::address_of(weft_peer_id peer) {
    auto found = sources_.find(peer);
    if (found == sources_.end() && sources_as_of_ != (*addresses_)->changes()) {
        // Only a link tells a peer's id.
        for (fi_addr_t address = 0; address < (*addresses_)->size(); ++address) {
            if (const Link* link = find_link(address)) {
                sources_.emplace(link->peer, address);
            }
        }
        sources_as_of_ = (*addresses_)->changes();
        found = sources_.find(peer);
    }
    return found == sources_.end() ? FI_ADDR_NOTAVAIL : found->second;
}

} // namespace weft::fi
