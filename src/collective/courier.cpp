#include "collective/courier.hpp"

#include "protocol/message/messages.hpp"

namespace weft::collective {

static_assert(work_space < message::tagged_spaces && notice_space < message::tagged_spaces);

[[gnu::always_inline]] inline void Courier::address(const Bytespan& bytes, Addressee* addressee) {
    params_.context = addressee;
    params_.region = bytes.region;
    // A statement cannot say all that the driver does of GPU memory.
    params_.memory = bytes.memory.on_gpu() ? WEFT_MEMORY_DEFAULT : bytes.memory.kind;
}

void Courier::send(Peer& peer, std::uint8_t space, std::uint64_t tag, const Bytespan& bytes,
                   std::uint64_t immediate, Addressee* addressee) {
    address(bytes, addressee);
    params_.flags = WEFT_IMMEDIATE | (addressee == nullptr ? WEFT_SILENT | WEFT_INJECT : 0);
    params_.immediate = immediate;
    if (Status status =
            worker_.messages().sender.send(peer, message::label_for(space, tag, params_),
                                           {bytes.address, bytes.length}, params_, cq_);
        !status.ok()) [[unlikely]] {
        refuse(addressee, WEFT_OP_SEND, peer.id, std::move(status));
    }
}

void Courier::receive(weft_peer_id peer, std::uint8_t space, std::uint64_t tag, std::uint64_t mask,
                      const Bytespan& bytes, Addressee& addressee) {
    address(bytes, &addressee);
    params_.flags = 0;
    params_.tag_space = space;
    if (Status status = worker_.messages().receiver.receive(
            {peer, tag, mask}, {bytes.address, bytes.length}, params_, cq_);
        !status.ok()) [[unlikely]] {
        refuse(&addressee, WEFT_OP_RECV, peer, std::move(status));
    }
}

void Courier::refuse(Addressee* addressee, weft_op op, weft_peer_id peer, Status why) {
    cq_.reserve();
    Report{.cq = &cq_, .context = addressee, .op = op, .peer = peer}.deliver(std::move(why));
}

void Courier::cancel(weft_peer_id peer, std::uint64_t tag, std::uint64_t mask) {
    worker_.messages().receiver.cancel_all(work_space, {peer, tag, mask});
}

void Courier::discard(std::uint64_t key) {
    message::Receiver& receiver = worker_.messages().receiver;
    weft_message_info found{};
    while (receiver.peek(work_space, {WEFT_ANY_PEER, key, key_mask}, true, found) &&
           receiver.discard(found.claim).ok()) {
    }
}

void Courier::visit(const PlaceName& place, const Secret& secret, Addressee& addressee) {
    const Engine& engine = worker_.engine();
    cq_.reserve();
    engine.service.visit(
        {.worker = engine.worker_index,
         .mailbox = worker_.mailbox(),
         .report = {.cq = &cq_, .context = &addressee, .op = WEFT_OP_CONNECT},
         .place = place,
         .secret = secret,
         .deadline = after(Clock::now(), engine.settings.duration("WEFT_PEER_TIMEOUT"))});
}

void Courier::insist(const weft_completion& sent) {
    const Peer* peer = sent.status == WEFT_OK ? nullptr : worker_.peers().find(sent.peer);
    Connection* connection = peer == nullptr ? nullptr : Connection::of(*peer);
    // Without a lane for messages, the peer's receives fail by themselves.
    if (connection != nullptr && connection->is_ready() && connection->can_send()) {
        connection->broken(
            Status::error(sent.status, "a group cannot send its message: ", sent.error));
    }
}

unsigned Courier::deliver() {
    unsigned count = 0;
    for (weft_completion entry; cq_.unread() > 0; ++count) {
        cq_.read(&entry, 1, sizeof entry);
        if (entry.context != nullptr) {
            static_cast<Addressee*>(entry.context)->ended(entry);
        } else {
            insist(entry);
        }
    }
    return count;
}

} // namespace weft::collective
