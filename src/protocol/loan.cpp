#include "protocol/loan.hpp"

#include "protocol/rma/selection.hpp"

namespace weft {

bool LoanTerms::read(const Connection& connection, Bytes loan, LoanTerms& terms) {
    return loan.size() >= sizeof terms && loan.size() <= sizeof terms + sizeof(Loan::bytes) &&
           read_exactly(loan.first(sizeof terms), terms) && is_memory_kind(terms.kind) &&
           terms.slot < connection.lanes.size() && connection.lanes[terms.slot].endpoint != nullptr;
}

Lender::~Lender() {
    if (guard_ != nullptr) {
        (void)connection_.engine.retire(*guard_, nullptr);
    }
}

Status Lender::lend(std::uint32_t lane, const MemoryRange& range, Lent& lent) {
    Loan own;
    WEFT_TRY(connection_.lanes[lane].endpoint->lend(range, own));
    return describe(lane, range, nullptr, own.view(), lent);
}

Status Lender::lend_from(const Region& region, std::uint32_t lane, const MemoryRange& range,
                         Lent& lent) {
    return describe(lane, range, &region, {}, lent);
}

Status Lender::lend_by_registering(std::uint32_t lane, const MemoryRange& range, Lent& lent) {
    Engine& engine = connection_.engine;
    const Result<Region*> region = engine.regions.add(
        range.address, range.length, WEFT_REGION_READ | (range.writable ? WEFT_REGION_WRITE : 0));
    WEFT_TRY(region.status());
    Status described = describe(lane, range, *region, {}, lent);
    if (described.ok()) {
        lent.own_region_ = *region;
    } else {
        (void)engine.retire(**region, nullptr);
    }
    return described;
}

Status Lender::describe(std::uint32_t lane, const MemoryRange& range, const Region* region,
                        Bytes own, Lent& lent) {
    WEFT_TRY(connection_.loss());
    if (guard_ == nullptr) [[unlikely]] {
        const Result<Region*> made = connection_.engine.regions.add(nullptr, 0, WEFT_REGION_READ);
        WEFT_TRY(made.status());
        guard_ = *made;
    }
    const LoanTerms terms{
        guard_->key,
        region == nullptr ? 0 : region->key,
        region == nullptr ? 0 : static_cast<std::uint64_t>(range.address - region->range.address),
        range.length,
        connection_.lanes[lane].peer_slot,
        static_cast<std::uint8_t>(range.memory.kind),
        range.memory.driver_copies_only,
        range.memory.device};
    std::memcpy(lent.bytes_.data(), &terms, sizeof terms);
    std::copy(own.begin(), own.end(), lent.bytes_.begin() + sizeof terms);
    lent.size_ = sizeof terms + own.size();
    return {};
}

void Lender::recall(Lent& lent, Joint& whole) {
    if (std::exchange(lent.size_, 0) == 0) {
        return;
    }
    if (Region* region = std::exchange(lent.own_region_, nullptr)) [[unlikely]] {
        whole.add_part(connection_.engine.retire(*region, &whole));
    }
    if (connection_.state() == Connection::State::lost) [[unlikely]] {
        retire_guard();
        if (retiring_) {
            whole.add_part();
            waiters_.push_back(&whole);
        }
    }
}

void Lender::retire_guard() {
    if (Region* guard = std::exchange(guard_, nullptr)) {
        retiring_ = true;
        connection_.hold();
        retirement_.begin();
        retirement_.add_part(connection_.engine.retire(*guard, &retirement_));
        retirement_.complete({});
    }
}

void Lender::GuardRetirement::finished(Status /*status*/) {
    owner.retiring_ = false;
    for (Completion* waiter : std::exchange(owner.waiters_, {})) {
        waiter->complete({});
    }
    owner.connection_.release();
}

void BorrowedTransfers::start(const Job& job, Joint& whole) {
    Request& request = requests_.take(*this);
    whole.add_part();
    request.start(job, whole);
}

void BorrowedTransfers::Request::start(const Job& job, Completion& completion) {
    job_ = job;
    completion_ = &completion;
    moving_ = false;
    segments_.assign(job.segments.begin(), job.segments.end());
    std::memcpy(&terms_, job.loan.data(), sizeof terms_);
    own_.length = static_cast<std::uint32_t>(job.loan.size() - sizeof terms_);
    std::copy_n(job.loan.begin() + sizeof terms_, own_.length, own_.bytes.begin());

    begin();
    note(job.connection->loss());
    for (const Segment& segment : segments_) {
        if (!within(segment.offset, segment.length, terms_.length)) [[unlikely]] {
            note(Status::error(WEFT_ERR_PROTOCOL, "the peer has lent too short a buffer"));
        }
    }
    guard_ = look_up(terms_.guard);
    region_ = terms_.key == 0 ? nullptr : look_up(terms_.key);
    complete({});
}

RemoteKey* BorrowedTransfers::Request::look_up(weft_key key) {
    if (!status().ok()) {
        return nullptr;
    }
    const Result<RemoteKey*> found = job_.connection->part<RemoteKeys>().look_up(key);
    if (!found.ok()) {
        note(found.status());
        return nullptr;
    }
    (*found)->use();
    if ((*found)->region == nullptr) {
        add_part();
        RemoteKeys::wait_for(**found, *this);
    }
    return *found;
}

Status BorrowedTransfers::Request::move() {
    Connection& connection = *job_.connection;
    WEFT_TRY(connection.loss());
    RemoteRegion& gated = *(region_ != nullptr ? region_ : guard_)->region;
    const Inside inside(gated.gate);
    if (!inside) {
        return closed_gate(connection, gated);
    }
    if (region_ != nullptr) {
        return move_in_region(gated);
    }
    const Result<RemoteMemory*> borrowed = connection.lanes[terms_.slot].endpoint->borrow(
        own_.view(), {terms_.length, terms_.memory(), job_.direction == Direction::put},
        job_.local);
    WEFT_TRY(borrowed.status());
    borrowed_ = *borrowed;
    owner_.direct_.start({.connection = &connection,
                          .direction = job_.direction,
                          .segments = segments_,
                          .local = job_.local,
                          .slot = terms_.slot,
                          .region = &gated,
                          .borrowed = borrowed_,
                          .local_gate = job_.local_gate},
                         *this);
    return {};
}

/// From inside the region's gate.
Status BorrowedTransfers::Request::move_in_region(RemoteRegion& region) {
    Connection& connection = *job_.connection;
    const std::uint64_t location = region.bounds.base + terms_.offset;
    if (!region.bounds.allows(job_.direction, location, terms_.length)) {
        return region.bounds.refusal(region.key, job_.direction, location, terms_.length);
    }
    RemoteRegion::Import& import = region.imports[terms_.slot];
    if (import.memory == nullptr) {
        return Status::error(WEFT_ERR_UNSUPPORTED, import.refusal);
    }
    for (Segment& segment : segments_) {
        segment.offset += terms_.offset;
    }
    if (job_.local.on_gpu() && import.memory->mapped != nullptr) {
        add_part(connection.engine.copier->copy(
            {job_.direction, segments_, job_.local, import.memory->mapped,
             mapped_memory(connection, region, terms_.slot, job_.local.device), &region.gate, false,
             job_.avoid_switch},
            *this));
        return {};
    }
    WEFT_TRY(connection.lanes[terms_.slot].endpoint->prepare(*import.memory, job_.local));
    owner_.direct_.start({.connection = &connection,
                          .direction = job_.direction,
                          .segments = segments_,
                          .local = job_.local,
                          .slot = terms_.slot,
                          .region = &region},
                         *this);
    return {};
}

void BorrowedTransfers::Request::finished(Status status) {
    if (status.ok() && !std::exchange(moving_, true)) {
        begin();
        complete(move());
        return;
    }
    Connection& connection = *job_.connection;
    if (status.ok() && (region_ != nullptr || job_.local_gate != nullptr) &&
        job_.direction == Direction::get) {
        // A region may outlast the loan, so the lender may have reused the buffer meanwhile. The
        // fence keeps the read before the look at the guard.
        std::atomic_thread_fence(std::memory_order_acquire);
        if (!guard_->region->gate.is_open()) {
            status = closed_gate(connection, *guard_->region);
        }
    }
    if (RemoteMemory* borrowed = std::exchange(borrowed_, nullptr)) {
        connection.lanes[terms_.slot].endpoint->give_back(*borrowed);
    }
    for (RemoteKey* key : {guard_, region_}) {
        if (key != nullptr) {
            key->release();
        }
    }
    owner_.requests_.give_back(*this);
    completion_->complete(std::move(status));
}

} // namespace weft
