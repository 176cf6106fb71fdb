#include "protocol/rma/lone_transfer.hpp"

#include "protocol/rma/operation.hpp"

namespace weft {

void LoneTransfer::start(Run& run, RemoteKey& key, Path& path) {
    connection_ = run.connection;
    connection_->hold();
    key_ = &key;
    key.use();
    on_gpu_ = run.local.on_gpu() && run.region->memory.on_gpu();
    protocols_.lone_on_gpu += on_gpu_ ? 1 : 0;
    connection_->order.add(*this);
    run.segments = {&segment, 1};
    begin();
    protocols_.start(run, key, path, segment.length, *this);
    complete({});
}

void LoneTransfer::finished(Status status) {
    if (protocols_.busy_allocation.user == this) {
        protocols_.busy_allocation.user = nullptr;
    }
    Connection& connection = *connection_;
    report.deliver(status);
    connection.order.remove(*this, status);
    protocols_.lone_on_gpu -= on_gpu_ ? 1 : 0;
    key_->release();
    protocols_.lone_transfers.give_back(*this);
    connection.release();
}

} // namespace weft
