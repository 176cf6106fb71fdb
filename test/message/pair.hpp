// Two connected workers that one thread polls, with a way to the insides of the first.
#pragma once

#include "message/faulty_peer.hpp"

namespace weft::test {

inline Connection& connection_of(weft_ep* ep) {
    return *Connection::of(static_cast<PeerHandle*>(ep)->peer);
}

struct Pair {
    explicit Pair(const Setup& setup)
        : side(setup), target(setup), ep(side.connect(target.address())) {
        side.neighbours = {target.worker};
        target.neighbours = {side.worker};
        side.prepare(ep, {window.key});
    }

    [[nodiscard]] Worker& worker() const { return *static_cast<Worker*>(side.worker); }

    /// It outlasts the workers.
    const Buffer local{WEFT_MEMORY_HOST, 8};
    Side side;
    Side target;
    const Window window = target.window(WEFT_MEMORY_HOST, 8, 1);
    weft_ep* ep;
};

} // namespace weft::test
