#include "transport/cuda_ipc/loans.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

constexpr std::size_t most_kept = 64;

} // namespace

void Borrowers::drop_idle(Duration idle) {
    Borrower::KeptList evicted; // Closed after the locks have gone.
    const Instant now = Clock::now();
    const std::lock_guard all_lock(mutex_);
    for (Borrower* borrower : all_) {
        const std::lock_guard lock(borrower->mutex_);
        borrower->evict(evicted,
                        [&](const Borrower::Kept& kept) { return now - kept.last_used >= idle; });
    }
}

Borrower::Borrower(Borrowers& borrowers, MappingCache& cache, const ContextId& lender)
    : borrowers_(borrowers), cache_(cache), lender_(lender) {
    const std::lock_guard lock(borrowers_.mutex_);
    borrowers_.all_.insert(this);
}

Borrower::~Borrower() {
    const std::lock_guard lock(borrowers_.mutex_);
    borrowers_.all_.erase(this);
}

Result<ImportedRange*> Borrower::borrow(Bytes loan, const RemoteRange& range) {
    WireLoan wire{};
    if (!read_exactly(loan, wire) || wire.offset > wire.chunk.size ||
        range.length > wire.chunk.size - wire.offset) {
        return Status::error(WEFT_ERR_PROTOCOL, "cuda_ipc: the peer's loan makes no sense");
    }
    KeptList evicted; // Closed after the lock has gone, and before the new mapping is opened.
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(kept_.begin(), kept_.end(),
                                    [&](const Kept& kept) { return kept.chunk == wire.chunk; });
    if (found != kept_.end()) [[likely]] {
        kept_.splice(kept_.begin(), kept_, found);
    } else {
        keep(wire, evicted);
    }
    Borrowed& borrowed = borrowed_.take();
    borrowed.kept = &kept_.front();
    borrowed.allocation = &borrowed.kept->allocation;
    borrowed.offset = wire.offset;
    ++borrowed.kept->loans;
    return &borrowed;
}

void Borrower::give_back(ImportedRange& range) {
    auto& borrowed = static_cast<Borrowed&>(range);
    const std::lock_guard lock(mutex_);
    --borrowed.kept->loans;
    borrowed.kept->last_used = Clock::now();
    borrowed_.give_back(borrowed);
}

void Borrower::keep(const WireLoan& loan, KeptList& evicted) {
    std::size_t newer = 0;
    evict(evicted, [&](const Kept& kept) {
        const bool stale = kept.owner_address < loan.owner_address + loan.chunk.size &&
                           loan.owner_address < kept.owner_address + kept.chunk.size;
        return stale || ++newer >= most_kept;
    });
    Exported exported;
    exported.gpu = loan.gpu;
    exported.chunks = {loan.chunk};
    exported.size = loan.chunk.size;
    exported.legacy_handle = loan.handle;
    kept_.push_front(
        {Imported(cache_.get(lender_, std::move(exported))), loan.chunk, loan.owner_address});
}

template <typename Predicate>
void Borrower::evict(KeptList& evicted, Predicate unwanted) {
    for (auto next = kept_.begin(); next != kept_.end();) {
        const auto kept = next++;
        if (kept->loans == 0 && unwanted(*kept)) {
            evicted.splice(evicted.end(), kept_, kept);
        }
    }
}

} // namespace weft::cuda
