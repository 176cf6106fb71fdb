#include "protocol/rma/convoy.hpp"

#include "protocol/rma/operation.hpp"

namespace weft {

void Convoy::open(const Run& run, RemoteKey& key, Path& path) {
    run_ = run;
    run_.more = false;
    key_ = &key;
    path_ = &path;
    bytes_ = 0;
    run.connection->hold();
    key.use();
    run.connection->order.add(*this);
    run.connection->engine.chores.push(*this);
    protocols_.open_convoy = this;
}

bool Convoy::advance() {
    start();
    return true;
}

void Convoy::start() {
    List<Task, Task>::remove(*this);
    protocols_.open_convoy = nullptr;
    run_.segments = segments_;
    begin();
    note(run_.connection->loss());
    // It is empty if its first transfer has found no memory for an entry.
    if (status().ok() && !segments_.empty()) {
        protocols_.start(run_, *key_, *path_, bytes_, *this);
    }
    complete({});
}

void Convoy::finished(Status status) {
    if (protocols_.busy_allocation.user == this) {
        protocols_.busy_allocation.user = nullptr;
    }
    for (const Report& report : reports_) {
        if (status.ok()) [[likely]] {
            report.succeed();
        } else {
            report.deliver(status);
        }
    }
    protocols_.in_convoys -= reports_.size();
    reports_.clear();
    segments_.clear();
    Connection& connection = *run_.connection;
    connection.order.remove(*this, status);
    key_->release();
    protocols_.convoys.give_back(*this);
    connection.release();
}

} // namespace weft
