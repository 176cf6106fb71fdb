#include "protocol/operation_order.hpp"

namespace weft {

void OperationOrder::add_flush(Ordered& flush) {
    flush.number_ = next_number_++;
    flush.earlier_ = {};
    flushes_.push_back(flush);
}

void OperationOrder::lift_all_fences() {
    for (Ordered* held = held_.front(); held != nullptr; held = held_.next(*held)) {
        held->fenced_ = false;
    }
    after_removal(0, {});
}

void OperationOrder::after_removal(std::uint64_t number, const Status& outcome) {
    if (!outcome.ok()) {
        for (Ordered* flush = flushes_.front(); flush != nullptr; flush = flushes_.next(*flush)) {
            if (flush->number_ > number && flush->earlier_.ok()) {
                flush->earlier_ = outcome;
            }
        }
    }
    // An operation may end within its turn, and so come back here.
    if (std::exchange(advancing_, true)) {
        return;
    }
    while (finish_flush() || lift_fence()) {
    }
    advancing_ = false;
}

bool OperationOrder::finish_flush() {
    Ordered* flush = flushes_.front();
    const Ordered* oldest = running_.empty() ? held_.front() : running_.front();
    if (flush == nullptr || (oldest != nullptr && oldest->number_ < flush->number_)) {
        return false;
    }
    flush->unlink();
    flush->take_turn(std::move(flush->earlier_));
    return true;
}

/// Lets the first held operation go, if it may.
bool OperationOrder::lift_fence() {
    Ordered* first = held_.front();
    if (first == nullptr) {
        fence_next_ = fence_standing_ = fence_next_ && !running_.empty();
        return false;
    }
    if (first->fenced_ && !running_.empty()) {
        return false;
    }
    first->unlink();
    running_.push_back(*first);
    first->take_turn({});
    return true;
}

} // namespace weft
