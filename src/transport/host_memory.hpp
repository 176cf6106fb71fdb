// What the transports that work on host memory share: its speed, and ranges named by address.
#pragma once

#include "base/pool.hpp"

#include <weft/transport.hpp>

#include <cstring>

namespace weft {

/// What it costs to move host memory, by the kind of processor. The figures for AMD were measured
/// on EPYC and those for Intel on a Xeon (Emerald Rapids); the others are cautious guesses.
class HostCosts {
public:
    explicit HostCosts(CpuKind cpu) : figures_(figures_of(cpu)) {}

    /// One core's own copy, or something that runs at `share` of its speed.
    [[nodiscard]] Cost copy(double latency_ns, double overhead_ns, double share = 1) const {
        return cost(latency_ns, overhead_ns,
                    {figures_.copy.cached * share, figures_.copy.uncached * share});
    }
    /// Two copies through shared memory, on two cores at once. On EPYC that holds for cores that
    /// share a cache; between others it has a quarter of the speed.
    [[nodiscard]] Cost ring() const { return cost(figures_.ring_ns, 25, figures_.ring); }
    /// A copy by the kernel, which pins each page first.
    [[nodiscard]] Cost kernel_copy() const { return cost(0, figures_.call_ns, figures_.kernel); }

private:
    /// GB/s within the caches, and beyond them.
    struct Speed {
        double cached;
        double uncached;
    };

    struct Figures {
        std::uint64_t cache_bytes;
        Speed copy;
        Speed ring;
        Speed kernel;
        double ring_ns;
        double call_ns;
    };

    static Figures figures_of(CpuKind cpu) {
        switch (cpu) {
        case CpuKind::amd:
            return {8 << 20, {30, 14}, {16.5, 7.7}, {12, 5.6}, 80, 500};
        case CpuKind::intel:
            return {1280 << 10, {33, 11}, {12.5, 9.5}, {19, 8.5}, 200, 750};
        case CpuKind::arm:
        case CpuKind::other:
            break;
        }
        return {8 << 20, {12, 8}, {6.6, 4.4}, {4.8, 3.2}, 80, 500};
    }

    [[nodiscard]] Cost cost(double latency_ns, double overhead_ns, Speed speed) const {
        return {{{0, latency_ns, overhead_ns, speed.cached},
                 {figures_.cache_bytes, latency_ns, overhead_ns, speed.uncached}}};
    }

    Figures figures_;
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
