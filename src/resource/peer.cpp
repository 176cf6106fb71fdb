#include "resource/peer.hpp"

namespace weft {

Peer& PeerTable::find_or_add(const PackedAddress& address) {
    if (Peer* known = find(address)) {
        return *known;
    }
    auto made = std::make_unique<Peer>();
    made->address = address;
    made->id = by_id_.add(*made);
    Peer& peer = *made.release();
    by_address_.insert(&peer);
    return peer;
}

Peer* PeerTable::find(const PackedAddress& address) const {
    const auto found = by_address_.find(address);
    return found == by_address_.end() ? nullptr : *found;
}

void PeerTable::forget_address(Peer& peer) {
    if (find(peer.address) == &peer) {
        by_address_.erase(&peer);
    }
}

void PeerTable::remove(Peer& peer) {
    const std::unique_ptr<Peer> owned(&peer);
    forget_address(peer);
    by_id_.remove(peer.id);
}

void PeerTable::clear() {
    by_id_.for_each([this](Peer& peer) { remove(peer); });
}

} // namespace weft
