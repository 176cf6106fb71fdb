#include "protocol/rma/put_stream.hpp"

#include "protocol/rma/operation.hpp"

#include <algorithm>

namespace weft {

bool PutStream::open(Connection& connection, RemoteKey& key, Path& path, const weft_segment& first,
                     const weft_op_params& params, CompletionQueue& cq) {
    RemoteRegion& region = *key.region;
    base_ = region.bounds.base;
    puts_ = {.completion = this,
             .gate = &region.gate,
             .next = {static_cast<std::byte*>(first.buffer), first.offset - base_, first.length}};
    if (const Inside inside(region.gate); inside && connection.transfers.is_idle()) {
        connection.lanes[path.slot].endpoint->describe_short_puts(*region.imports[path.slot].memory,
                                                                  puts_);
    }
    puts_.longest = std::min({puts_.longest, path.up_to, region.bounds.length});
    cq_ = &cq;
    counter_ = path.counter;
    if (first.length > puts_.longest || !post()) {
        protocols_.put_streams.give_back(*this);
        return false;
    }
    key_number_ = key.key;
    peer_ = &connection.peer;
    last_offset_ = region.bounds.length - puts_.longest;
    gpu_ = params.memory == WEFT_MEMORY_DEFAULT ? connection.engine.memory.gpu() : nullptr;
    params_ = params;
    params_.struct_size = sizeof params;
    connection_ = &connection;
    key_ = &key;
    connection.hold();
    key.use();
    connection.order.add(*this);
    protocols_.open_put_stream = this;
    return true;
}

bool PutStream::is_next_on_host() const noexcept {
    try {
        Identified found;
        return gpu_->identify(puts_.next.local, puts_.next.length, found).ok() &&
               !found.memory.on_gpu();
    } catch (const std::bad_alloc&) {
        return false;
    }
}

void PutStream::complete(Status status) {
    if (!status.ok() && first_failure_.ok()) [[unlikely]] {
        first_failure_ = status;
    }
    report_for(WEFT_OP_PUT, params_, *cq_, peer_->id, 0).deliver(std::move(status));
    if (--in_flight_ > 0) {
        return;
    }
    if (protocols_.open_put_stream == this) {
        protocols_.open_put_stream = nullptr;
    }
    Connection& connection = *connection_;
    connection.order.remove(*this, std::exchange(first_failure_, {}));
    key_->release();
    protocols_.put_streams.give_back(*this);
    connection.release();
}

} // namespace weft
