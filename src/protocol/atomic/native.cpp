#include "protocol/atomic/native.hpp"

#include "protocol/atomic/word.hpp"
#include "protocol/rma/selection.hpp"

namespace weft {

void NativeAtomic::start_native(Connection& connection, RemoteRegion& region, std::uint32_t slot,
                                std::uint64_t offset, const Atomic& atomic) {
    connection_ = &connection;
    region_ = &region;
    slot_ = slot;
    offset_ = offset;
    atomic_ = atomic;
    guess_ = 0;
    connection.submit(connection.transfers, *this);
}

bool NativeAtomic::advance() {
    Atomic step = atomic_;
    if (!is_one_step()) {
        std::uint64_t changed = guess_;
        old_value_ =
            apply_in_general(reinterpret_cast<std::byte*>(&changed) + offset_ % 8, atomic_);
        step = {WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_UINT64, changed, guess_};
    }
    Status started;
    if (const Inside inside(region_->gate); inside) {
        started = connection_->lanes[slot_].endpoint->atomic(*region_->imports[slot_].memory,
                                                             offset_ / 8 * 8, step, found_, *this);
    } else {
        started = closed_gate(*connection_, *region_);
    }
    if (started.is_again()) {
        return false;
    }
    if (!started.is_pending()) {
        complete(std::move(started));
    }
    return true;
}

void NativeAtomic::complete(Status status) {
    if (!status.ok() || is_one_step() || found_ == guess_) {
        native_ended(std::move(status), is_one_step() ? found_ : old_value_);
        return;
    }
    guess_ = found_;
    connection_->submit(connection_->transfers, *this);
}

} // namespace weft
