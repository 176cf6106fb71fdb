// The borrower's side of loans. Opening a handle takes 170 us, so a mapping stays for the next loan
// from the same allocation. But it keeps the GPU's memory even after the owner has freed that, so
// it goes when it has been idle, when it proves stale, when there are too many, or with the
// endpoint.
#pragma once

#include "base/clock.hpp"
#include "base/pool.hpp"
#include "transport/cuda_ipc/imported.hpp"
#include "transport/cuda_ipc/mapping_cache.hpp"

#include <list>
#include <mutex>
#include <set>

namespace weft::cuda {

class Borrower;

/// All the borrowers of a context, for the service thread to sweep. Thread-safe.
class Borrowers : Immovable {
public:
    void drop_idle(Duration idle);

private:
    friend class Borrower;

    std::mutex mutex_;
    std::set<Borrower*> all_;
};

/// What one endpoint has borrowed.
class Borrower : Immovable {
public:
    Borrower(Borrowers& borrowers, MappingCache& cache, const ContextId& lender);
    ~Borrower();

    /// The result has yet to be prepared.
    Result<ImportedRange*> borrow(Bytes loan, const RemoteRange& range);
    void give_back(ImportedRange& range);

private:
    friend class Borrowers;

    struct Kept {
        Imported allocation;
        WireChunk chunk;
        std::uint64_t owner_address;
        unsigned loans = 0;
        Instant last_used{};
    };
    /// The most recently borrowed comes first.
    using KeptList = std::list<Kept>;

    struct Borrowed final : ImportedRange {
        Kept* kept = nullptr;
    };

    void keep(const WireLoan& loan, KeptList& evicted);
    template <typename Predicate>
    void evict(KeptList& evicted, Predicate unwanted);

    Borrowers& borrowers_;
    MappingCache& cache_;
    ContextId lender_;
    Pool<Borrowed> borrowed_;
    /// Only the sweep contends for it, once a second. Nothing is closed while it is held.
    std::mutex mutex_;
    KeptList kept_;
};

} // namespace weft::cuda
