#include "transport/verbs/link.hpp"

#include <endian.h>

#include <algorithm>

namespace weft::verbs {
namespace {

using namespace std::chrono_literals;

/// A longer chain saves little more, and leaves the adapter idle while it is written.
constexpr std::uint32_t longest_chain = 32;

const VerbsRemote& remote_of(const Transfer& transfer) {
    return static_cast<const VerbsRemote&>(*transfer.remote);
}

ibv_sge piece_of(const Segment& segment, std::uint32_t lkey) {
    return {reinterpret_cast<std::uintptr_t>(segment.local),
            static_cast<std::uint32_t>(segment.length), lkey};
}

std::uint32_t rkey_of(const ibv_send_wr& request) {
    const bool atomic = request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
                        request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    return atomic ? request.wr.atomic.rkey : request.wr.rdma.rkey;
}

} // namespace

inline void Transfers::use_key(std::uint32_t rkey) {
    if (std::exchange(rkey_, rkey) != rkey) {
        ring_.begin_run();
    }
}

inline Transfers::Slot& Transfers::add(ibv_wr_opcode opcode, const VerbsRemote& remote,
                                       std::uint64_t offset, const Gate* gate) {
    use_key(remote.key.rkey);
    Slot& slot = ring_.add();
    slot.request.opcode = opcode;
    slot.request.send_flags = 0;
    slot.request.wr.rdma.remote_addr = remote.key.address + offset;
    slot.request.wr.rdma.rkey = remote.key.rkey;
    slot.gate = gate;
    return slot;
}

bool Transfers::allow_short_puts(std::uint32_t rkey) {
    use_key(rkey);
    return ring_.allow_lone();
}

bool Transfers::post_short(const ShortPuts& puts) noexcept {
    Transfers& self = *static_cast<Transfers*>(puts.self);
    if (!self.ring_.can_post_one()) [[unlikely]] {
        return false;
    }
    Slot& slot = self.ring_.add();
    slot.request.opcode = IBV_WR_RDMA_WRITE;
    slot.request.send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED;
    slot.request.wr.rdma.remote_addr = puts.address + puts.next.offset;
    slot.request.wr.rdma.rkey = static_cast<std::uint32_t>(puts.key);
    slot.piece.addr = reinterpret_cast<std::uintptr_t>(puts.next.local);
    slot.piece.length = static_cast<std::uint32_t>(puts.next.length);
    slot.completion = puts.completion;
    slot.gate = puts.gate;
    if (const int error = self.ring_.post_one(slot); error != 0) [[unlikely]] {
        self.link_.fail_to_post(error);
    }
    return true;
}

Status Transfers::check_room(std::uint32_t count) {
    if (ring_.has_room(count)) [[likely]] {
        return {};
    }
    WEFT_TRY(link_.failure());
    push();
    return ring_.has_room(count) ? Status() : Status::again();
}

Status Transfers::start(Direction direction, const Transfer& transfer, Completion& completion) {
    const bool puts = direction == Direction::put;
    const bool notifies = puts && transfer.immediate.has_value();
    WEFT_TRY(check_room(static_cast<std::uint32_t>(transfer.segments.size()) + 2));
    if (notifies && !link_.messages.has_credit()) {
        return Status::again();
    }
    Buffer* scratch = nullptr;
    if (puts && (remote_of(transfer).reads_back ||
                 (notifies && transfer.segments[0].length > link_.port.settings.adaptive_above))) {
        if (scratch = queues_.take_send_buffer(); scratch == nullptr) {
            return Status::again();
        }
    }
    for (const Segment& segment : transfer.segments) {
        Status added = add_segment(direction, transfer, segment);
        if (added.ok()) [[likely]] {
            continue;
        }
        if (scratch != nullptr) {
            queues_.give_back(*scratch);
        }
        if (&segment == transfer.segments.data()) {
            // Earlier transfers may be holding the locked memory that this one needs.
            push();
            return added.code() == WEFT_ERR_LIMIT && own_regions_ > 0 ? Status::again() : added;
        }
        cancel(add(IBV_WR_RDMA_WRITE, remote_of(transfer), 0, nullptr), added);
        return finish(false, completion);
    }
    if (puts) {
        add_epilogue(transfer, scratch);
    } else if (transfer.local.on_gpu()) {
        ring_.newest().add_chores().gpu = transfer.local.device;
    }
    return finish(transfer.more, completion);
}

Status Transfers::add_segment(Direction direction, const Transfer& transfer,
                              const Segment& segment) {
    const bool puts = direction == Direction::put;
    const bool on_host = !transfer.local.on_gpu();
    const auto add_request = [&]() -> Slot& {
        return add(puts ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, remote_of(transfer), segment.offset,
                   transfer.gate);
    };
    if (puts && on_host && segment.length <= inline_size) {
        Slot& slot = add_request();
        slot.request.send_flags = IBV_SEND_INLINE;
        slot.piece = piece_of(segment, 0);
        return {};
    }
    if (transfer.registration != nullptr) {
        add_request().piece =
            piece_of(segment, static_cast<VerbsRegistration*>(transfer.registration)->lkey);
        return {};
    }
    if (Buffer* buffer =
            on_host && segment.length <= max_payload ? queues_.take_send_buffer() : nullptr) {
        Slot& slot = add_request();
        slot.piece = buffer->piece(segment.length);
        slot.add_chores().buffer = buffer;
        if (puts) {
            std::memcpy(buffer->bytes.data(), segment.local, segment.length);
        } else {
            slot.chores.copy_to = segment.local;
        }
        return {};
    }
    push(); // So that the earlier segments move while this one is being registered.
    Result<MemoryRegion> region = link_.port.register_range({.address = segment.local,
                                                             .length = segment.length,
                                                             .memory = transfer.local,
                                                             .writable = !puts,
                                                             .readable = false});
    if (!region.ok()) {
        return Status::error(region.status().code(), "verbs: ", region.status().message());
    }
    Slot& slot = add_request();
    slot.piece = piece_of(segment, (*region)->lkey);
    slot.add_chores().region = std::move(*region);
    ++own_regions_;
    return {};
}

/// What follows a put's data. Without `scratch`, the data itself carries any notification.
void Transfers::add_epilogue(const Transfer& transfer, Buffer* scratch) {
    const VerbsRemote& remote = remote_of(transfer);
    const Segment& last = transfer.segments.back();
    if (remote.reads_back) {
        // An acknowledgement says only that the adapter has the data. A read cannot pass the writes
        // on the PCI bus, so its answer says that the memory has.
        Slot& slot = add(IBV_WR_RDMA_READ, remote, last.offset + last.length - 1, transfer.gate);
        slot.piece = scratch->piece(1);
        slot.piece.addr += sizeof(Notice);
    }
    if (transfer.immediate) {
        if (scratch == nullptr) {
            ring_.newest().request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
            ring_.newest().request.imm_data = htobe32(*transfer.immediate);
        } else {
            const Notice notice{last.length, *transfer.immediate, 0};
            std::memcpy(scratch->bytes.data(), &notice, sizeof notice);
            Slot& slot = add(IBV_WR_SEND, remote, 0, transfer.gate);
            slot.piece = scratch->piece(sizeof notice);
            slot.request.send_flags = remote.reads_back ? IBV_SEND_FENCE : 0;
        }
        ring_.newest().add_chores().notifies = true;
        link_.messages.spend_credit();
    }
    if (scratch != nullptr) {
        ring_.newest().add_chores().buffer = scratch;
    }
}

Status Transfers::start_atomic(const VerbsRemote& remote, std::uint64_t offset,
                               const Atomic& atomic, std::uint64_t& old_value,
                               Completion& completion) {
    const bool adds = atomic.op == WEFT_ATOMIC_ADD;
    const std::uint64_t address = remote.key.address + offset;
    if ((!adds && atomic.op != WEFT_ATOMIC_COMPARE_SWAP) || atomic.width() != sizeof old_value ||
        address % sizeof old_value != 0) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "verbs: an adapter has only add and "
                                                   "compare-swap, on aligned 64-bit words");
    }
    WEFT_TRY(check_room(1));
    Buffer* buffer = queues_.take_send_buffer();
    if (buffer == nullptr) {
        return Status::again();
    }
    Slot& slot =
        add(adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP, remote, 0, nullptr);
    slot.request.wr.atomic = {address, adds ? atomic.operand : atomic.compare, atomic.operand,
                              remote.key.rkey};
    slot.piece = buffer->piece(sizeof old_value);
    slot.add_chores().buffer = buffer;
    slot.chores.copy_to = &old_value;
    return finish(false, completion);
}

Status Transfers::finish(bool more, Completion& completion) {
    ring_.newest().completion = &completion;
    if (more && ring_.gathered() < longest_chain) {
        link_.push_later();
    } else {
        push();
    }
    return Status::pending();
}

void Transfers::push() {
    if (ring_.gathered() > 0 && !restarting_ && link_.is_up()) {
        ring_.newest().request.send_flags |= IBV_SEND_SIGNALED;
        if (const int error = ring_.post(); error != 0) [[unlikely]] {
            link_.fail_to_post(error);
        }
    }
}

void Transfers::completed(const ibv_wc& done) {
    std::uint32_t count = ring_.count_to(done.wr_id);
    if (done.status == IBV_WC_SUCCESS || count == 0) [[likely]] {
        for (; count > 0; --count) {
            retire_oldest();
        }
    } else if (done.status == IBV_WC_REM_ACCESS_ERR) {
        refused(count - 1, link_.error_of(done));
    } else {
        link_.fail(link_.error_of(done));
    }
}

inline void Transfers::retire_oldest() {
    Slot& slot = ring_[0];
    if (slot.has_chores) {
        do_chores(slot);
    }
    Completion* completion = std::exchange(slot.completion, nullptr);
    ring_.drop_oldest();
    if (completion != nullptr) {
        completion->complete(std::exchange(outcome_, {}));
    }
}

void Transfers::do_chores(Slot& slot) {
    Chores& chores = slot.chores;
    if (chores.copy_to != nullptr) {
        std::memcpy(chores.copy_to, chores.buffer->bytes.data(), slot.piece.length);
    }
    if (chores.gpu >= 0) {
        chores.failure = link_.port.services.gpu()->flush_adapter_writes(chores.gpu);
    }
    if (chores.buffer != nullptr) {
        queues_.give_back(*chores.buffer);
    }
    if (outcome_.ok()) {
        outcome_ = std::move(chores.failure);
    }
    own_regions_ -= chores.region != nullptr ? 1 : 0;
    notifications_ += chores.notifies ? 1 : 0;
    chores = {};
    slot.has_chores = false;
    slot.request.num_sge = 1;
}

/// Makes a request an empty write, which keeps its place in the order and needs no key.
void Transfers::cancel(Slot& slot, const Status& why) {
    Chores& chores = slot.add_chores();
    if (std::exchange(chores.notifies, false)) {
        link_.messages.refund_credit();
    }
    chores.copy_to = nullptr;
    chores.gpu = -1;
    if (chores.failure.ok()) {
        chores.failure = why;
    }
    slot.request.opcode = IBV_WR_RDMA_WRITE;
    slot.request.num_sge = 0;
    slot.request.send_flags = 0;
}

void Transfers::refused(std::uint32_t index, const Status& why) {
    link_.attendant.reset_outbound(link_.contact);
    ring_.suspend();
    restarting_ = true;
    ++epoch_;
    ask_at_ = {};
    patience_ = 1ms;
    link_.tend_later();

    // Whatever else would be refused fails now, and not with a restart of its own.
    const std::uint32_t rkey = rkey_of(ring_[index].request);
    for (std::uint32_t later = index; later < ring_.size(); ++later) {
        Slot& slot = ring_[later];
        if (slot.gate != nullptr && !slot.gate->is_open()) {
            cancel(slot, slot.gate->refusal());
        } else if (later == index || rkey_of(slot.request) == rkey) {
            cancel(slot, why);
        }
    }
    for (; index > 0; --index) {
        retire_oldest();
    }
    while (ring_.size() > 0 && ring_[0].request.num_sge == 0) {
        retire_oldest();
    }
}

unsigned Transfers::tend() {
    if (!restarting_) {
        return 0;
    }
    const Contact& contact = link_.contact;
    if (contact.answers > epoch_) {
        if (Status connected = link_.port.connect(link_.outbound_qp(),
                                                  contact.route(contact.peer.inbound_qp, epoch_));
            !connected.ok()) {
            link_.fail(std::move(connected));
            return 1;
        }
        restarting_ = false;
        ring_.resume();
        push();
        return 1;
    }
    if (const Instant now = Clock::now(); now >= ask_at_) {
        // A stopped process answers late and is alive, so only the adapters can call it a failure.
        (void)link_.attendant.ask(contact, epoch_, notifications_);
        link_.messages.test_path();
        ask_at_ = now + patience_;
        patience_ = std::min<Duration>(2 * patience_, 100ms);
    }
    return 0;
}

void Transfers::suspend() {
    restarting_ = false;
    ring_.suspend();
}

unsigned Transfers::end_all(const Status* why) {
    const unsigned count = ring_.size();
    while (ring_.size() > 0) {
        cancel(ring_[0], why != nullptr ? *why : Status());
        if (why == nullptr) {
            ring_[0].completion = nullptr;
        }
        retire_oldest();
    }
    return count;
}

} // namespace weft::verbs
