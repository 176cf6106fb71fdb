// What the transports that work on host memory share: its speed, and ranges named by address.
#pragma once

#include "base/pool.hpp"

#include <weft/transport.hpp>

#include <cstring>

namespace weft {

/// GB/s at which one core copies, within the caches and beyond them. The AMD figures were measured
/// on EPYC (Zen 5); the others are cautious guesses.
struct CopySpeed {
    static constexpr std::uint64_t cache_bytes = std::uint64_t{8} << 20;

    double cached;
    double uncached;

    static CopySpeed of(CpuKind cpu) {
        switch (cpu) {
        case CpuKind::amd:
            return {30, 14};
        case CpuKind::intel:
            return {15, 10};
        case CpuKind::arm:
        case CpuKind::other:
            break;
        }
        return {12, 8};
    }

    /// The cost of something that runs at `share` of this speed.
    [[nodiscard]] Cost cost(double latency_ns, double overhead_ns, double share) const {
        return {{{0, latency_ns, overhead_ns, cached * share},
                 {cache_bytes, latency_ns, overhead_ns, uncached * share}}};
    }
};

/// A put or get on memory that this process has mapped.
inline void copy_mapped(Direction direction, std::byte* mapped, std::span<const Segment> segments) {
    // memmove, since a process may put to itself.
    for (const Segment& segment : segments) {
        if (direction == Direction::put) {
            std::memmove(mapped + segment.offset, segment.local, segment.length);
        } else {
            std::memmove(segment.local, mapped + segment.offset, segment.length);
        }
    }
}

/// For transports to which a range is just its address in the owner.
class AddressRegistration final : public Registration {
public:
    explicit AddressRegistration(const MemoryRange& range) : address_(range.address) {}

    Status export_to(const PeerInfo& /*peer*/, Parcel& parcel) override {
        parcel.put(address_);
        return {};
    }

private:
    std::byte* address_;
};

inline Status malformed(const char* what) {
    return Status::error(WEFT_ERR_PROTOCOL, "the peer's ", what, " is malformed");
}

/// The endpoint of such a transport. `Remote` is its RemoteMemory, with `point_to(address)`.
template <typename Remote>
class AddressEndpoint : public Endpoint {
public:
    static Result<std::unique_ptr<RemoteMemory>> import(Parcel& parcel) {
        std::byte* address = nullptr;
        if (!parcel.take(address)) {
            return malformed("key");
        }
        auto remote = std::make_unique<Remote>();
        remote->point_to(address);
        return remote;
    }

    Status lend(const MemoryRange& range, Loan& loan) override {
        loan.length = sizeof range.address;
        std::memcpy(loan.bytes.data(), &range.address, sizeof range.address);
        return {};
    }

    Result<RemoteMemory*> borrow(Bytes loan, const RemoteRange& /*range*/,
                                 MemoryInfo /*local*/) override {
        std::byte* address = nullptr;
        if (!read_exactly(loan, address)) {
            return malformed("loan");
        }
        Remote& remote = borrowed_.take();
        remote.point_to(address);
        return &remote;
    }

    void give_back(RemoteMemory& borrowed) override {
        borrowed_.give_back(static_cast<Remote&>(borrowed));
    }

private:
    Pool<Remote> borrowed_;
};

} // namespace weft
