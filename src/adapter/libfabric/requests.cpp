#include "requests.hpp"

#include "endpoint.hpp"
#include "transfers.hpp"

#include <cstring>

namespace weft::fi {
namespace {

Bytes payload_of(const weft_am& message) {
    return {static_cast<const std::byte*>(message.payload), message.length};
}

} // namespace

weft_status Requests::serve() {
    for (const wire::Kind kind :
         {wire::Kind::answer, wire::Kind::receipt, wire::Kind::keys, wire::Kind::atomic}) {
        const weft_status status = weft_am_set_handler(
            endpoint_.worker(), static_cast<std::uint32_t>(kind), handle, this, nullptr);
        if (status != WEFT_OK) {
            return status;
        }
    }
    return WEFT_OK;
}

void Requests::ask(Operation& operation, wire::Kind kind, std::span<std::byte> header,
                   Bytes payload) {
    const Link* link = endpoint_.find_link(operation.destination);
    if (link == nullptr) {
        endpoint_.fail(operation, WEFT_ERR_CANCELED, "its address has been removed");
        return;
    }
    ++operation.requests;
    operation.awaits = link->peer;
    const std::uint64_t token = operation.token();
    std::memcpy(header.data(), &token, sizeof token);
    send(link->peer, link->ep, kind, header, payload);
}

void Requests::ask(Operation& operation, wire::Kind kind, Bytes payload) {
    std::array<std::byte, sizeof(wire::Request)> header{};
    ask(operation, kind, header, payload);
}

void Requests::send(weft_peer_id peer, weft_ep* ep, wire::Kind kind, Bytes header, Bytes payload) {
    if (!held_.empty() || !try_send(peer, ep, kind, header, payload)) {
        held_.push_back(
            {peer, kind, {header.begin(), header.end()}, {payload.begin(), payload.end()}});
    }
}

void Requests::flush() {
    while (!held_.empty()) {
        const Held& first = held_.front();
        if (!try_send(first.peer, nullptr, first.kind, first.header, first.payload)) {
            return;
        }
        held_.pop_front();
    }
}

/// False if there is no room. A peer that asks need not be in the address vector, so `ep` may be
/// null.
bool Requests::try_send(weft_peer_id peer, weft_ep* ep, wire::Kind kind, Bytes header,
                        Bytes payload) {
    weft_ep* borrowed = nullptr;
    weft_status status = WEFT_OK;
    if (ep == nullptr) {
        status = weft_ep_create_for_peer(endpoint_.worker(), peer, nullptr, &borrowed);
        ep = borrowed;
    }
    if (status == WEFT_OK) {
        auto params = defaults<weft_op_params>();
        params.flags = WEFT_INJECT | WEFT_SILENT;
        params.memory = WEFT_MEMORY_HOST;
        params.counter = &endpoint_.backlog.ended;
        status = weft_am_send(ep, static_cast<std::uint32_t>(kind), header.data(), header.size(),
                              payload.data(), payload.size(), &params);
    }
    if (status == WEFT_OK) {
        ++endpoint_.backlog.begun;
    } else if (status != WEFT_AGAIN && kind != wire::Kind::answer) {
        give_up_on(peer, status, weft_last_error());
    }
    if (borrowed != nullptr) {
        weft_ep_destroy(borrowed);
    }
    return status != WEFT_AGAIN;
}

void Requests::give_up_on(weft_peer_id peer, weft_status status, const char* why) {
    for (Operation& operation : endpoint_.operations.all()) {
        if (operation.awaits == peer) {
            operation.awaits = 0;
            endpoint_.fail(operation, status, why);
        }
    }
}

void Requests::handle(void* self, const weft_am* message) noexcept {
    auto& requests = *static_cast<Requests*>(self);
    requests.has_served_ = true;
    try {
        if (static_cast<wire::Kind>(message->id) == wire::Kind::answer) {
            requests.take_answer(*message);
        } else {
            requests.answer(*message);
        }
    } catch (const std::exception& error) {
        requests.endpoint_.domain().tell(WEFT_ERR_NO_MEMORY, error.what());
    }
}

void Requests::answer(const weft_am& request) {
    wire::Answer answer{};
    if (request.header_length < sizeof answer.token) {
        endpoint_.domain().tell(WEFT_ERR_PROTOCOL, "a peer has sent a request without a token");
        return;
    }
    std::memcpy(&answer.token, request.header, sizeof answer.token);
    reply_.clear();
    if (static_cast<wire::Kind>(request.id) == wire::Kind::keys) {
        answer.status = serve_keys(endpoint_.domain(), payload_of(request), reply_);
    } else if (static_cast<wire::Kind>(request.id) == wire::Kind::atomic) {
        const Bytes header(static_cast<const std::byte*>(request.header), request.header_length);
        answer.status = serve_atomic(endpoint_, request.peer, header, payload_of(request), reply_);
    }
    send(request.peer, nullptr, wire::Kind::answer, bytes_of(answer),
         answer.status == WEFT_OK ? reply_ : Bytes());
}

void Requests::take_answer(const weft_am& message) {
    wire::Answer answer{};
    if (message.header_length != sizeof answer) {
        give_up_on(message.peer, WEFT_ERR_PROTOCOL, "the peer has sent a malformed answer");
        return;
    }
    std::memcpy(&answer, message.header, sizeof answer);
    Operation* operation = endpoint_.operations.find(answer.token, message.peer);
    if (operation == nullptr) {
        return; // It has been given up.
    }
    operation->awaits = 0;
    if (answer.status != WEFT_OK) {
        const auto status = answer.status < WEFT_AGAIN ? static_cast<weft_status>(answer.status)
                                                       : WEFT_ERR_PROTOCOL;
        endpoint_.fail(*operation, status,
                       (std::string("at the peer: ") + weft_status_string(status)).c_str());
    } else if ((operation->flags & FI_RMA) != 0) {
        take_keys(endpoint_, *operation, message.peer, payload_of(message));
    } else if ((operation->flags & FI_ATOMIC) != 0) {
        take_atomic_results(endpoint_, *operation, payload_of(message));
    } else {
        endpoint_.succeed(*operation);
    }
}

} // namespace weft::fi
