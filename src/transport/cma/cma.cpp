// The cma transport: one copy between any two host buffers of two processes, made by the kernel
// (process_vm_writev and process_vm_readv). It needs the right to trace the peer.
#include "base/system.hpp"
#include "transport/host_memory.hpp"
#include "transport/single_device.hpp"

#include <sys/prctl.h>
#include <sys/uio.h>

#include <array>
#include <fstream>

namespace weft::cma {
namespace {

/// Together under the 2 GiB at which the kernel cuts a call short.
constexpr std::size_t max_segments = 64;
constexpr std::size_t max_segment_length = std::size_t{16} << 20;

constexpr std::array settings = std::to_array<SettingSpec>({
    {"WEFT_CMA_PERMIT_PEERS", SettingType::flag, "no",
     "Let any process of the same user trace this one, which cma needs where "
     "kernel.yama.ptrace_scope is 1, as on Ubuntu."},
});

using Nonce = std::array<std::uint8_t, 16>;

/// The peer reads the nonce at its address, which proves both the process number and the right.
struct Offer {
    const Nonce* address;
    Nonce nonce;
};
static_assert(sizeof(Offer) == 24);

struct PeerMemory final : RemoteMemory {
    void point_to(std::byte* start) { address = start; }
    std::byte* address = nullptr;
};

int ptrace_scope() {
    int scope = 0;
    std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
    return scope;
}

Status failure(int error) {
    switch (error) {
    case ESRCH:
        return Status::error(WEFT_ERR_PEER_LOST, "cma: the peer's process has ended");
    case EPERM:
        return Status::error(WEFT_ERR_ACCESS_DENIED, "this process may not trace the peer (",
                             ptrace_scope() == 1
                                 ? "kernel.yama.ptrace_scope is 1: set WEFT_CMA_PERMIT_PEERS=y"
                                 : "run both as one user, or with CAP_SYS_PTRACE",
                             ")");
    case EFAULT:
        return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                             "cma: the buffer or the peer's memory is not mapped, is read-only, or "
                             "belongs to a driver");
    default:
        return system_error("copy between processes", error);
    }
}

class CmaEndpoint final : public AddressEndpoint<PeerMemory> {
public:
    explicit CmaEndpoint(pid_t process) : process_(process) {}

    Status connect(Parcel& parcel) override {
        Offer offer{};
        if (!parcel.take(offer)) {
            return malformed("offer");
        }
        if (process_ == 0) {
            return Status::error(WEFT_ERR_ACCESS_DENIED, "the peer is in another PID namespace "
                                                         "(share it, as with --pid=host)");
        }
        Nonce found{};
        WEFT_TRY(peek(offer.address, &found, sizeof found));
        if (found != offer.nonce) {
            return Status::error(WEFT_ERR_ACCESS_DENIED, "the peer's process number is another's");
        }
        return {};
    }

    /// The kernel cannot reach some host memory, such as what a driver has mapped.
    Status prepare(RemoteMemory& remote, MemoryInfo /*local*/) override {
        std::byte first{};
        const Status read = peek(static_cast<PeerMemory&>(remote).address, &first, 1);
        // The peer's end is no reason to take another path. The transfer will report it.
        return read.code() == WEFT_ERR_PEER_LOST ? Status() : read;
    }

    Status transfer(Direction direction, const Transfer& transfer,
                    Completion& /*completion*/) override {
        std::array<iovec, max_segments> local;
        std::array<iovec, max_segments> remote;
        std::byte* base = static_cast<PeerMemory*>(transfer.remote)->address;
        std::size_t count = 0;
        std::size_t total = 0;
        for (const Segment& segment : transfer.segments) {
            local[count] = {segment.local, segment.length};
            remote[count++] = {base + segment.offset, segment.length};
            total += segment.length;
        }
        const auto copy = direction == Direction::put ? process_vm_writev : process_vm_readv;
        return outcome(copy(process_, local.data(), count, remote.data(), count, 0), total);
    }

private:
    static Status outcome(ssize_t copied, std::size_t wanted) {
        if (copied == static_cast<ssize_t>(wanted)) [[likely]] {
            return {};
        }
        return failure(copied < 0 ? errno : EFAULT);
    }

    Status peek(const void* address, void* into, std::size_t length) const {
        const iovec local{into, length};
        const iovec remote{const_cast<void*>(address), length};
        return outcome(process_vm_readv(process_, &local, 1, &remote, 1, 0), length);
    }

    pid_t process_;
};

class CmaIface final : public Iface {
public:
    explicit CmaIface(const Capabilities& capabilities) : capabilities_(capabilities) {}

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer, Parcel& offer) override {
        if (!peer.neighbour) {
            return Status::error(WEFT_ERR_UNSUPPORTED, "the peer is on another host");
        }
        offer.put(Offer{&nonce_, nonce_});
        return std::make_unique<CmaEndpoint>(peer.process);
    }

    Estimate estimate(const PathQuery& /*query*/) override {
        return Estimate::usable(capabilities_.transfer_cost);
    }

private:
    const Capabilities& capabilities_;
    const Nonce nonce_ = random_value<Nonce>();
};

class CmaDomain final : public Domain {
public:
    static constexpr const char* transport = "cma";
    static constexpr const char* summary = "any host memory of processes on this host, in one copy";
    static constexpr const char* device = "memory";

    static Result<std::string> describe(Services& services) {
        const int scope = ptrace_scope();
        if (scope == 0 || (scope == 1 && services.setting(settings[0].name).number != 0)) {
            return std::string("reaches processes of the same user");
        }
        return concat("kernel.yama.ptrace_scope is ", scope, ", so it needs ",
                      scope == 1 ? "WEFT_CMA_PERMIT_PEERS=y or " : "", "CAP_SYS_PTRACE");
    }

    explicit CmaDomain(Services& services) {
        if (services.setting(settings[0].name).number != 0) {
            prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // Without Yama it fails, and is not needed.
        }
        capabilities_.operations = can_put | can_get | can_lend;
        capabilities_.local_kinds = host_kinds;
        capabilities_.remote_kinds = host_kinds;
        capabilities_.max_segments = max_segments;
        capabilities_.max_segment_length = max_segment_length;
        capabilities_.transfer_cost = HostCosts(services.machine().cpu_kind()).kernel_copy();
    }

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

    Result<std::unique_ptr<Iface>> open_iface(Copier* /*copier*/) override {
        return std::make_unique<CmaIface>(capabilities_);
    }

    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) override {
        return std::make_unique<AddressRegistration>(range);
    }

    Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& /*peer*/, const RemoteRange& /*range*/, Parcel& parcel) override {
        return CmaEndpoint::import(parcel);
    }

private:
    Capabilities capabilities_;
};

} // namespace

const ModuleInfo* module_info() {
    static const ModuleInfo info{.settings = settings,
                                 .open = SingleDevice<CmaDomain>::open_module};
    return &info;
}

} // namespace weft::cma
