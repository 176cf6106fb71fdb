// A whole transport, built outside Weft: put and get between two processes of one host.
//
// Each process opens /proc/self/mem and hands the descriptor to its peer, which then reads and
// writes at addresses as at offsets of a file. That is slower than cma, but needs no right to trace
// the peer. Like cma, it trusts the peer with all of this process's memory.
//
// Weft does the rest: it checks keys and ranges, splits long transfers, and sends messages and
// atomics another way.
#include <weft/transport.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace {

using namespace weft;

constexpr SettingSpec settings[] = {
    {"WEFT_PROCMEM_BANDWIDTH", SettingType::size, "2G",
     "The bytes per second that the selector expects of procmem.", nullptr, 1},
};

Status system_failure(const char* what) {
    return Status::error(WEFT_ERR_SYSTEM, "procmem: cannot ", what, ": ",
                         std::generic_category().message(errno));
}

Result<Descriptor> open_own_memory() {
    Descriptor memory(open("/proc/self/mem", O_RDWR | O_CLOEXEC));
    if (!memory.valid()) {
        return system_failure("open /proc/self/mem");
    }
    return memory;
}

/// A range of this process. A peer needs only its address.
class OwnRange final : public Registration {
public:
    explicit OwnRange(const std::byte* address) : address_(address) {}

    Status export_to(const PeerInfo& /*peer*/, Parcel& parcel) override {
        parcel.put(reinterpret_cast<std::uint64_t>(address_));
        return {};
    }

private:
    const std::byte* address_;
};

struct PeerRange final : RemoteMemory {
    std::uint64_t address = 0;
};

/// Leads to one peer.
class ProcmemEndpoint final : public Endpoint {
public:
    /// Proves the path, by reading a word that the peer says it has.
    Status connect(Parcel& offer) override {
        std::uint64_t address = 0;
        std::uint64_t promised = 0;
        if (!offer.take(address) || !offer.take(promised) || offer.descriptors.size() != 1) {
            return Status::error(WEFT_ERR_PROTOCOL, "procmem: the peer's offer is malformed");
        }
        memory_ = std::move(offer.descriptors.front());
        std::uint64_t found = 0;
        WEFT_TRY(copy(Direction::get, &found, sizeof found, address));
        if (found != promised) {
            return Status::error(WEFT_ERR_PROTOCOL, "procmem: the memory is not the peer's");
        }
        return {};
    }

    /// It is done on return. One that took time would return `Status::pending()`, and call the
    /// completion from `Iface::progress`.
    Status transfer(Direction direction, const Transfer& transfer,
                    Completion& /*completion*/) override {
        const std::uint64_t base = static_cast<const PeerRange*>(transfer.remote)->address;
        for (const Segment& segment : transfer.segments) {
            WEFT_TRY(copy(direction, segment.local, segment.length, base + segment.offset));
        }
        return {};
    }

private:
    Status copy(Direction direction, void* local, std::size_t length, std::uint64_t remote) const {
        const auto offset = static_cast<off_t>(remote);
        const ssize_t copied = direction == Direction::put
                                   ? pwrite(memory_.get(), local, length, offset)
                                   : pread(memory_.get(), local, length, offset);
        if (copied < 0) {
            return system_failure("reach the peer's memory");
        }
        if (copied == 0) {
            return Status::error(WEFT_ERR_PEER_LOST, "procmem: the peer's process has ended");
        }
        if (static_cast<std::size_t>(copied) < length) {
            return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                                 "procmem: a part of the peer's memory is not mapped");
        }
        return {};
    }

    Descriptor memory_;
};

/// The device, as one worker has opened it.
class ProcmemIface final : public Iface {
public:
    explicit ProcmemIface(Cost cost) : cost_(std::move(cost)) {}

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer, Parcel& offer) override {
        if (!peer.neighbour) {
            return Status::error(WEFT_ERR_UNSUPPORTED, "the peer is on another host");
        }
        Result<Descriptor> memory = open_own_memory();
        WEFT_TRY(memory.status());
        offer.descriptors.push_back(std::move(*memory));
        offer.put(reinterpret_cast<std::uint64_t>(&nonce_));
        offer.put(nonce_);
        return std::make_unique<ProcmemEndpoint>();
    }

    /// The selector ranks every path by this.
    Estimate estimate(const PathQuery& /*query*/) override { return Estimate::usable(cost_); }

private:
    const Cost cost_;
    const std::uint64_t nonce_ = std::random_device()();
};

/// The device, as one context has opened it.
class ProcmemDomain final : public Domain {
public:
    explicit ProcmemDomain(double bandwidth_gb_s) {
        capabilities_.operations = can_put | can_get;
        capabilities_.local_kinds = host_kinds;
        capabilities_.remote_kinds = host_kinds;
        // The kernel cuts a call short near 2 GiB.
        capabilities_.max_segment_length = std::size_t{1} << 30;
        capabilities_.transfer_cost.pieces = {
            {.overhead_ns = 600, .bandwidth_gb_s = bandwidth_gb_s}};
    }

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

    Result<std::unique_ptr<Iface>> open_iface(Copier* /*copier*/) override {
        return std::make_unique<ProcmemIface>(capabilities_.transfer_cost);
    }

    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) override {
        return std::make_unique<OwnRange>(range.address);
    }

    Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& /*peer*/, const RemoteRange& /*range*/, Parcel& parcel) override {
        auto range = std::make_unique<PeerRange>();
        if (!parcel.take(range->address)) {
            return Status::error(WEFT_ERR_PROTOCOL, "procmem: the peer's key is malformed");
        }
        return range;
    }

private:
    Capabilities capabilities_;
};

/// The transport, as weft-info and WEFT_TRANSPORTS know it.
class Procmem final : public Component {
public:
    explicit Procmem(Services& services) : services_(services) {}

    [[nodiscard]] const char* name() const override { return "procmem"; }
    [[nodiscard]] const char* summary() const override {
        return "host memory of processes on this host, as a file";
    }

    Result<std::vector<std::string>> devices() override {
        WEFT_TRY(open_own_memory().status());
        return std::vector<std::string>{"memory"};
    }

    Result<std::string> describe(const std::string& /*device*/) override {
        return std::string("reaches peers that hand over /proc/self/mem");
    }

    Result<std::unique_ptr<Domain>> open_domain(const std::string& /*device*/) override {
        const std::uint64_t bytes_per_second = services_.setting(settings[0].name).number;
        return std::make_unique<ProcmemDomain>(static_cast<double>(bytes_per_second) / 1e9);
    }

private:
    Services& services_;
};

Module open_module(Services& services) {
    Module module;
    module.components.push_back(std::make_unique<Procmem>(services));
    return module;
}

} // namespace

const weft::ModuleInfo* weft_module_info() {
    static const weft::ModuleInfo info{.settings = settings, .open = open_module};
    return &info;
}
