// Lending a buffer to a peer for one operation, so that the peer's transport can read or write it.
//
// A loan must end even if the borrower never answers. So each lender keeps an empty region, the
// guard, whose gate the borrower passes for every access. When the connection is lost the guard is
// deregistered, which waits for accesses in flight and stops later ones.
//
// A buffer is described by the transport (`Endpoint::lend`), by the key of a region in which it
// already lies, or by the key of a region that is registered for this one operation.
#pragma once

#include "protocol/rma/direct.hpp"
#include "protocol/rma/remote_keys.hpp"

namespace weft {

/// A loan as it travels: these terms, then the transport's own bytes, if any. A striped one has
/// several such parts, each for the next stretch of the buffer.
struct LoanTerms {
    weft_key guard;
    /// 0 if the transport describes the buffer. Otherwise the buffer begins at `offset` in it.
    weft_key key;
    std::uint64_t offset;
    /// The stretch of the buffer.
    std::uint64_t begin;
    std::uint64_t length;
    /// In the borrower's numbering.
    std::uint16_t slot;
    std::uint16_t own_length;
    std::uint8_t kind;
    std::uint8_t driver_copies_only;
    std::int16_t device;

    [[nodiscard]] MemoryInfo memory() const {
        return {static_cast<weft_memory_kind>(kind), device, driver_copies_only != 0};
    }

    /// How many of these bytes of the buffer lie in its stretch.
    [[nodiscard]] std::uint64_t overlap(std::uint64_t position, std::uint64_t size) const {
        const std::uint64_t from = std::max(position, begin);
        return std::max(std::min(position + size, begin + length), from) - from;
    }

    /// Gives the first part's terms. False if the bytes are not a loan that this connection could
    /// take.
    static bool read(const Connection& connection, Bytes loan, LoanTerms& terms);

    /// Calls `visit(terms, own_bytes)` for each part. False if the bytes end within one.
    template <typename Visit>
    static bool for_each(Bytes loan, const Visit& visit) {
        for (LoanTerms terms{}; loan.size() >= sizeof terms;) {
            std::memcpy(&terms, loan.data(), sizeof terms);
            if (terms.own_length > std::min(loan.size() - sizeof terms, sizeof(Loan::bytes))) {
                return false;
            }
            visit(std::as_const(terms), loan.subspan(sizeof terms, terms.own_length));
            loan = loan.subspan(sizeof terms + terms.own_length);
        }
        return loan.empty();
    }
};
static_assert(sizeof(LoanTerms) == 48);

/// The lender's record of one loan.
class Lent {
public:
    static constexpr std::size_t most_parts = 4;
    /// With an active message's header, that is what every lane can carry.
    static constexpr std::size_t most_bytes = 512;

    [[nodiscard]] bool is_out() const { return size_ > 0; }
    /// For the borrower. Empty unless it is out.
    [[nodiscard]] Bytes view() const { return {bytes_.data(), size_}; }

private:
    friend class Lender;

    std::size_t size_ = 0;
    Region* own_region_ = nullptr;
    std::vector<std::unique_ptr<Registration>> holds_;
    std::array<std::byte, most_bytes> bytes_;
};

class Lender final : public ProtocolState {
public:
    static constexpr Slot slot = lender;

    explicit Lender(Connection& connection) : connection_(connection) {}
    ~Lender() override;

    /// Ways to lend over a lane of a ready connection. After an error nothing is out. `around` is
    /// of a region that holds the range, and lets peers do what the loan does.
    Status lend(std::uint32_t lane, const MemoryRange& range, Lent& lent,
                Registrations* around = nullptr);
    Status lend_striped(const std::vector<Rail>& rails, const MemoryRange& range, Lent& lent,
                        Registrations* around);
    /// For reading only. The range lies in the region, which peers may read.
    Status lend_from(const Region& region, std::uint32_t lane, const MemoryRange& range,
                     Lent& lent);
    Status lend_by_registering(std::uint32_t lane, const MemoryRange& range, Lent& lent);

    /// Ends the loan, if it is out: the borrower has said that it is done, or the connection is
    /// lost. `whole`, which holds the connection, gets a part until nothing can touch the buffer.
    void recall(Lent& lent, Joint& whole);

    void lost(const Status& /*why*/) override { retire_guard(); }

private:
    struct GuardRetirement final : Joint {
        explicit GuardRetirement(Lender& its_lender) : owner(its_lender) {}
        void finished(Status status) override;
        Lender& owner;
    };

    Status add_part(std::uint32_t lane, const MemoryRange& stretch, std::uint64_t begin, Lent& lent,
                    Registrations* around);
    Status describe(std::uint32_t lane, const MemoryRange& range, const Region* region, Bytes own,
                    Lent& lent, std::uint64_t begin = 0);
    void retire_guard();

    Connection& connection_;
    Region* guard_ = nullptr;
    bool retiring_ = false;
    GuardRetirement retirement_{*this};
    std::vector<Completion*> waiters_;
};

/// Reads and writes what peers have lent. One per worker.
class BorrowedTransfers : Immovable {
public:
    struct Job {
        Connection* connection = nullptr;
        Direction direction = Direction::get;
        /// It has passed `LoanTerms::read` where the peer cannot change it, and is copied.
        Bytes loan;
        /// Their offsets count from the start of the loan. None is empty, and they are copied.
        std::span<const Segment> segments;
        MemoryInfo local;
        /// See `Copy::avoid_switch`.
        bool avoid_switch = false;
        /// See `Run::local_gate`. Only for reading a loan that the transport has described.
        Gate* local_gate = nullptr;
        /// See `Run::registrations`.
        Registrations* registrations = nullptr;
    };

    /// Adds the job to `whole`, which holds the connection, as a part. After a failure some of the
    /// bytes may have moved.
    void start(const Job& job, Joint& whole);

private:
    class Request final : public Joint {
    public:
        explicit Request(BorrowedTransfers& owner) : owner_(owner) {}
        void start(const Job& job, const LoanTerms& terms, Bytes own, Completion& completion);

    private:
        RemoteKey* look_up(weft_key key);
        Status move();
        Status move_in_region(RemoteRegion& region);
        void finished(Status status) override;

        BorrowedTransfers& owner_;
        Job job_;
        LoanTerms terms_{};
        Loan own_;
        std::vector<Segment> segments_;
        RemoteKey* guard_ = nullptr;
        RemoteKey* region_ = nullptr;
        RemoteMemory* borrowed_ = nullptr;
        bool moving_ = false;
        Completion* completion_ = nullptr;
    };

    DirectTransfers direct_;
    Pool<Request> requests_;
};

} // namespace weft
