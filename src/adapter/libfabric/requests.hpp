// An endpoint's requests to other providers, and its answers to theirs; see wire.hpp.
#pragma once

#include "operation.hpp"
#include "wire.hpp"

#include <span>

namespace weft::fi {

class Endpoint;

using Bytes = std::span<const std::byte>;

template <typename Struct>
Bytes bytes_of(const Struct& value) {
    return {reinterpret_cast<const std::byte*>(&value), sizeof value};
}

class Requests : Immovable {
public:
    explicit Requests(Endpoint& endpoint) : endpoint_(endpoint) {}

    /// From now on peers are answered.
    weft_status serve();

    /// The header begins with room for the token. From here on the operation is the request's: its
    /// answer, or its failure, goes on with it. Neither call polls, so handlers may use them.
    void ask(Operation& operation, wire::Kind kind, std::span<std::byte> header, Bytes payload);
    void ask(Operation& operation, wire::Kind kind, Bytes payload = {});

    /// Fails all that wait for this peer's answer.
    void give_up_on(weft_peer_id peer, weft_status status, const char* why);

    /// Whether some are waiting for room in Weft, and `flush` has work.
    [[nodiscard]] bool is_held_up() const { return !held_.empty(); }
    void flush();

    /// Whether a handler has run since the last call.
    bool has_served() { return std::exchange(has_served_, false); }

private:
    struct Held {
        weft_peer_id peer;
        wire::Kind kind;
        std::vector<std::byte> header;
        std::vector<std::byte> payload;
    };

    static void handle(void* self, const weft_am* message) noexcept;
    void take_answer(const weft_am& message);
    void answer(const weft_am& request);
    void send(weft_peer_id peer, weft_ep* ep, wire::Kind kind, Bytes header, Bytes payload);
    bool try_send(weft_peer_id peer, weft_ep* ep, wire::Kind kind, Bytes header, Bytes payload);

    Endpoint& endpoint_;
    std::deque<Held> held_;
    std::vector<std::byte> reply_;
    bool has_served_ = false;
};

} // namespace weft::fi
