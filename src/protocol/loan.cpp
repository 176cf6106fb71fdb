#include "protocol/loan.hpp"

#include "protocol/rma/selection.hpp"
#include "select/striping.hpp"

namespace weft {

bool LoanTerms::read(const Connection& connection, Bytes loan, LoanTerms& terms) {
    std::size_t parts = 0;
    std::uint64_t end = 0;
    bool sound = loan.size() <= Lent::most_bytes;
    const bool whole = for_each(loan, [&](const LoanTerms& part, Bytes /*own*/) {
        terms = parts++ == 0 ? part : terms;
        sound = sound && is_memory_kind(part.kind) && part.slot < connection.lanes.size() &&
                connection.lanes[part.slot].endpoint != nullptr && part.begin == end &&
                part.length <= INT64_MAX - end && (parts == 1 || part.key == 0);
        end += part.length;
    });
    return whole && sound && parts > 0;
}

Lender::~Lender() {
    try {
        if (guard_ != nullptr) {
            (void)connection_.engine.retire(*guard_, nullptr);
        }
    } catch (const std::bad_alloc&) {
        // The borrower closes its gate all the same, when it hears that this worker has gone.
    }
}

Status Lender::lend(std::uint32_t lane, const MemoryRange& range, Lent& lent,
                    Registrations* around) {
    return add_part(lane, range, 0, lent, around);
}

Status Lender::lend_striped(const std::vector<Rail>& rails, const MemoryRange& range, Lent& lent,
                            Registrations* around) {
    std::uint64_t begin = 0;
    for (std::size_t rail = 0; rail < rails.size(); ++rail) {
        MemoryRange stretch = range;
        stretch.address += begin;
        stretch.length = stripe_end(rails, rail, range.length) - begin;
        if (stretch.length > 0) {
            WEFT_TRY(add_part(rails[rail].slot, stretch, begin, lent, around));
        }
        begin += stretch.length;
    }
    return {};
}

/// After an error the earlier parts have gone too.
Status Lender::add_part(std::uint32_t lane, const MemoryRange& stretch, std::uint64_t begin,
                        Lent& lent, Registrations* around) {
    Loan own;
    if (around != nullptr) {
        own.registration = around->for_local(connection_.engine.transports, lane, Direction::put);
    }
    Status status = connection_.lanes[lane].endpoint->lend(stretch, own);
    if (status.ok()) {
        status = describe(lane, stretch, nullptr, own.view(), lent, begin);
    }
    if (!status.ok()) {
        lent.size_ = 0;
        lent.holds_.clear();
    } else if (own.hold != nullptr) {
        lent.holds_.push_back(std::move(own.hold));
    }
    return status;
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
                        Bytes own, Lent& lent, std::uint64_t begin) {
    WEFT_TRY(connection_.loss());
    if (sizeof(LoanTerms) + own.size() > Lent::most_bytes - lent.size_) {
        return Status::error(WEFT_ERR_LIMIT, "the keys of so many rails do not fit in a message "
                                             "(lower WEFT_MAX_RAILS)");
    }
    if (guard_ == nullptr) [[unlikely]] {
        const Result<Region*> made = connection_.engine.regions.add(nullptr, 0, WEFT_REGION_READ);
        WEFT_TRY(made.status());
        guard_ = *made;
    }
    const LoanTerms terms{
        guard_->key,
        region == nullptr ? 0 : region->key,
        region == nullptr ? 0 : static_cast<std::uint64_t>(range.address - region->range.address),
        begin,
        range.length,
        static_cast<std::uint16_t>(connection_.lanes[lane].peer_slot),
        static_cast<std::uint16_t>(own.size()),
        static_cast<std::uint8_t>(range.memory.kind),
        range.memory.driver_copies_only,
        range.memory.device};
    std::memcpy(&lent.bytes_[lent.size_], &terms, sizeof terms);
    std::copy(own.begin(), own.end(), lent.bytes_.data() + lent.size_ + sizeof terms);
    lent.size_ += sizeof terms + own.size();
    return {};
}

void Lender::recall(Lent& lent, Joint& whole) {
    if (std::exchange(lent.size_, 0) == 0) {
        return;
    }
    lent.holds_.clear();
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
    std::uint64_t end = 0;
    LoanTerms::for_each(job.loan,
                        [&](const LoanTerms& part, Bytes /*own*/) { end += part.length; });
    if (!std::all_of(job.segments.begin(), job.segments.end(), [&](const Segment& segment) {
            return within(segment.offset, segment.length, end);
        })) [[unlikely]] {
        whole.note(Status::error(WEFT_ERR_PROTOCOL, "the peer has lent too short a buffer"));
        return;
    }
    LoanTerms::for_each(job.loan, [&](const LoanTerms& terms, Bytes own) {
        Request& request = requests_.take(*this);
        whole.add_part();
        request.start(job, terms, own, whole);
    });
}

void BorrowedTransfers::Request::start(const Job& job, const LoanTerms& terms, Bytes own,
                                       Completion& completion) {
    job_ = job;
    terms_ = terms;
    completion_ = &completion;
    own_.length = static_cast<std::uint32_t>(own.size());
    std::copy(own.begin(), own.end(), own_.bytes.begin());
    segments_.clear();
    for (const Segment& segment : job.segments) {
        if (const std::uint64_t length = terms.overlap(segment.offset, segment.length);
            length > 0) {
            const std::uint64_t from = std::max(segment.offset, terms.begin);
            segments_.push_back(
                {segment.local + (from - segment.offset), from - terms.begin, length});
        }
    }
    guard_ = region_ = nullptr;
    moving_ = segments_.empty();

    begin();
    note(job.connection->loss());
    if (moving_) {
        complete({});
        return;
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
                          .local_gate = job_.local_gate,
                          .registrations = job_.registrations},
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
                          .region = &region,
                          .registrations = job_.registrations},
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
    if (status.ok() && guard_ != nullptr && (region_ != nullptr || job_.local_gate != nullptr) &&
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
