// A path's puts and gets.
#include "transport/ofi/iface.hpp"
#include "transport/ofi/path.hpp"

namespace weft::ofi {
namespace {

/// To one peer, so that one that has stopped leaves room for the others.
constexpr unsigned most_accesses = 128;

} // namespace

Status Path::transfer(Direction direction, const Transfer& transfer, Completion& completion) {
    WEFT_TRY(aborted_);
    WEFT_TRY(failure_);
    // Before the proof, the peer may not have this side's address, without which EFA refuses.
    if (!proved_ || access_count_ == most_accesses || !iface_.port->has_room() ||
        (transfer.immediate && !has_credit())) [[unlikely]] {
        return Status::again();
    }
    Buffer* notice = transfer.immediate ? iface_.buffers.take() : nullptr;
    if (transfer.immediate && notice == nullptr) [[unlikely]] {
        return iface_.try_again_soon();
    }
    Access& access = iface_.accesses.take();
    access.role = Request::Role::access;
    access.path = this;
    access.direction = direction;
    access.segment = transfer.segments[0];
    access.memory = transfer.local;
    access.notifies = notice != nullptr;
    if (Status started = start(access, transfer); !started.ok()) [[unlikely]] {
        if (notice != nullptr) {
            iface_.buffers.give_back(*notice);
        }
        release(access);
        return started;
    }
    access.gate = transfer.gate;
    access.completion = &completion;
    access.number = ++last_access_;
    accesses_.push_back(access);
    ++access_count_;
    transfer.gate->launch(ended_through_, access.number);
    if (notice != nullptr) {
        enqueue(*notice, wire::Kind::notice, 0,
                bytes_of(wire::Notice{access.segment.length, *transfer.immediate, 0}), {});
    }
    return Status::pending();
}

Status Path::start(Access& access, const Transfer& transfer) {
    const Segment& segment = access.segment;
    const wire::Key& far = static_cast<const FarRange*>(transfer.remote)->key;
    Rma rma{access.direction,
            {segment.local, segment.length},
            nullptr,
            {far.base + segment.offset, segment.length, far.key},
            {}};
    if (access.notifies) {
        rma.mark = wire::Mark::of(peer_, sent_);
    } else if (access.direction == Direction::put && iface_.domain.knocks()) {
        rma.mark = wire::knock;
    }
    if (transfer.registration != nullptr) {
        rma.descriptor = static_cast<const Region*>(transfer.registration)->descriptor();
    } else if (iface_.domain.needs_descriptors() || access.memory.on_gpu()) {
        WEFT_TRY(stand_in(access, rma));
    }
    const ssize_t result = iface_.port->access(*handle_, rma, access);
    if (result == 0) [[likely]] {
        return {};
    }
    if (result == -FI_EAGAIN) {
        return iface_.try_again_soon();
    }
    fail(lost("reach the memory of", iface_.domain.library.explain(result)));
    return failure_;
}

/// Gives a buffer that is not registered a descriptor: by copying, or for this one access.
Status Path::stand_in(Access& access, Rma& rma) {
    const Segment& segment = access.segment;
    const bool is_put = access.direction == Direction::put;
    if (!access.memory.on_gpu() && segment.length <= iface_.domain.frame_size()) {
        access.bounce = iface_.buffers.take();
        if (access.bounce == nullptr) [[unlikely]] {
            return iface_.try_again_soon();
        }
        if (is_put) {
            std::memcpy(access.bounce->data, segment.local, segment.length);
        }
        rma.local.iov_base = access.bounce->data;
        rma.descriptor = access.bounce->descriptor;
        return {};
    }
    Result<std::unique_ptr<Region>> region = iface_.domain.make_region({.address = segment.local,
                                                                        .length = segment.length,
                                                                        .memory = access.memory,
                                                                        .writable = !is_put,
                                                                        .readable = false});
    if (!region.ok()) {
        // Those in flight may hold the locked memory that this one needs.
        const bool may_ease = region.status().code() == WEFT_ERR_LIMIT && !accesses_.empty();
        return may_ease ? iface_.try_again_soon() : region.status();
    }
    access.region = std::move(*region);
    rma.descriptor = access.region->descriptor();
    return {};
}

void Path::access_ended(Access& access, Status status) {
    access.unlink();
    --access_count_;
    // Releases the access to `Gate::drained`, on any thread.
    ended_through_.store(accesses_.empty() ? last_access_ : accesses_.front()->number - 1,
                         std::memory_order_release);
    if (access.completion == nullptr) [[unlikely]] {
        release(access);
        iface_.watch(*this);
        return;
    }
    if (status.ok() && access.bounce != nullptr && access.direction == Direction::get) {
        std::memcpy(access.segment.local, access.bounce->data, access.segment.length);
    }
    access.status = std::move(status);
    ended_.push_back(access);
    iface_.tell_worker(*this);
}

void Path::release(Access& access) {
    if (access.bounce != nullptr) {
        iface_.buffers.give_back(*std::exchange(access.bounce, nullptr));
    }
    access.region.reset();
    iface_.accesses.give_back(access);
}

unsigned Path::complete_accesses(Lock& lock) {
    List<Access> ended;
    ended.take_all(ended_);
    unsigned count = 0;
    while (Access* access = ended.pop_front()) {
        Status status = std::move(access->status);
        if (!status.ok() && !aborted_.ok()) [[unlikely]] {
            status = aborted_;
        }
        const bool into_gpu = access->direction == Direction::get && access->memory.on_gpu();
        const int gpu = access->memory.device;
        Completion& completion = *access->completion;
        access->gate->retire();
        release(*access);
        lock.unlock();
        if (into_gpu && status.ok()) {
            status = iface_.domain.services.gpu()->flush_adapter_writes(gpu);
        }
        completion.complete(std::move(status));
        lock.lock();
        ++count;
    }
    return count;
}

} // namespace weft::ofi
