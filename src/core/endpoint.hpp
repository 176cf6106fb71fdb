// The user's handle on a peer. Several may lead to one peer, and share its connection.
#pragma once

#include "base/handle.hpp"
#include "base/list.hpp"
#include "resource/completion_queue.hpp"
#include "resource/peer.hpp"

namespace weft {

class Worker;

struct PeerHandle : weft_ep, ListNode<PeerHandle> {
    PeerHandle(Worker& its_worker, Peer& its_peer, CompletionQueue& its_cq)
        : worker(its_worker), peer(its_peer), cq(its_cq) {}

    Worker& worker;
    Peer& peer;
    CompletionQueue& cq;
    bool orders_atomics = false;
};

} // namespace weft
