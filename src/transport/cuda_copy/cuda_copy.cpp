#include "transport/cuda_copy/cuda_copy.hpp"

#include "base/pool.hpp"
#include "transport/cuda_common/component.hpp"
#include "transport/cuda_common/costs.hpp"
#include "transport/cuda_common/peer_access.hpp"

#include <bitset>
#include <cstring>

namespace weft::cuda {
namespace {

/// A registration or a loan. It never leaves the process, so it is trusted.
struct WireRange {
    std::uint64_t address;
    std::uint64_t driver_copies_only;
};
static_assert(sizeof(WireRange) == 16);

WireRange to_wire(const MemoryRange& range) {
    return {device_address(range.address), range.memory.driver_copies_only ? 1U : 0U};
}

Status other_process() {
    return Status::error(WEFT_ERR_UNSUPPORTED, "cuda_copy: the peer is another process");
}

Status garbled() {
    return Status::error(WEFT_ERR_PROTOCOL, "cuda_copy: a description of memory is cut");
}

constexpr const char* no_gpu_side = "neither side is GPU memory";

struct LocalRange final : RemoteMemory {
    void assign(const WireRange& wire, const RemoteRange& range) {
        address = as_pointer(wire.address);
        length = range.length;
        memory = range.memory;
        memory.driver_copies_only = wire.driver_copies_only != 0;
        granted.reset();
    }

    [[nodiscard]] bool granted_to(int device) const {
        const auto index = static_cast<std::size_t>(device);
        return index < granted.size() && granted[index];
    }

    [[nodiscard]] std::byte* seen_from(MemoryInfo local) const override {
        const bool reached = memory.on_gpu()
                                 ? !crosses_gpus(local, memory) || granted_to(local.device)
                                 : memory.kind == WEFT_MEMORY_PINNED;
        return reached && !memory.driver_copies_only ? address : nullptr;
    }

    std::byte* address = nullptr;
    std::size_t length = 0;
    MemoryInfo memory;
    /// The other GPUs that have been given access. Any beyond these use the driver's peer copy.
    std::bitset<64> granted;
};

class CopyEndpoint final : public Endpoint {
public:
    CopyEndpoint(Platform& platform, CudaCopier& copier) : platform_(platform), copier_(copier) {}

    /// Within one process there is nothing to prove.
    Status connect(Parcel& /*offer*/) override { return {}; }

    Status prepare(RemoteMemory& remote, MemoryInfo local) override {
        auto& far = static_cast<LocalRange&>(remote);
        if (!local.on_gpu() && !far.memory.on_gpu()) {
            return Status::error(WEFT_ERR_UNSUPPORTED, "cuda_copy: ", no_gpu_side);
        }
        if (crosses_gpus(local, far.memory) && !far.granted_to(local.device)) {
            WEFT_TRY(reach_across(far, local));
        }
        return copier_.prepare(local, far.memory);
    }

    Status transfer(Direction direction, const Transfer& transfer,
                    Completion& completion) override {
        const auto& far = static_cast<const LocalRange&>(*transfer.remote);
        Copy copy{direction,  transfer.segments, transfer.local, far.address,
                  far.memory, transfer.gate,     transfer.more};
        if (far.granted_to(transfer.local.device) && crosses_gpus(transfer.local, far.memory)) {
            copy.far.device = transfer.local.device;
        }
        return copier_.copy(copy, completion);
    }

    Status lend(const MemoryRange& range, Loan& loan) override {
        const WireRange wire = to_wire(range);
        std::memcpy(loan.bytes.data(), &wire, sizeof wire);
        loan.length = sizeof wire;
        return {};
    }

    Result<RemoteMemory*> borrow(Bytes loan, const RemoteRange& range, MemoryInfo local) override {
        WireRange wire{};
        if (!read_exactly(loan, wire)) {
            return garbled();
        }
        LocalRange& borrowed = borrowed_.take();
        borrowed.assign(wire, range);
        if (Status prepared = prepare(borrowed, local); !prepared.ok()) {
            borrowed_.give_back(borrowed);
            return prepared;
        }
        return &borrowed;
    }

    void give_back(RemoteMemory& borrowed) override {
        borrowed_.give_back(static_cast<LocalRange&>(borrowed));
    }

private:
    Status reach_across(LocalRange& far, MemoryInfo local) {
        const auto accessor = platform_.get(local.device);
        const auto owner = platform_.get(far.memory.device);
        WEFT_TRY(accessor.status());
        WEFT_TRY(owner.status());
        WEFT_TRY(check_peer_access(platform_.settings(), **accessor, **owner));
        const auto index = static_cast<std::size_t>(local.device);
        if (needs_peer_copy(local, far.memory) && index < far.granted.size()) {
            WEFT_TRY(grant_peer_access(**accessor, **owner, far.address, far.length));
            far.granted.set(index);
        }
        return {};
    }

    Platform& platform_;
    CudaCopier& copier_;
    Pool<LocalRange> borrowed_;
};

class CopyIface final : public Iface {
public:
    CopyIface(Platform& platform, CudaCopier& copier) : platform_(platform), copier_(copier) {}

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer,
                                                  Parcel& /*offer*/) override {
        if (!peer.same_process) {
            return other_process();
        }
        return std::make_unique<CopyEndpoint>(platform_, copier_);
    }

    Estimate estimate(const PathQuery& query) override {
        if (!query.local.on_gpu() && !query.remote.on_gpu()) {
            return Estimate::unsuitable(no_gpu_side);
        }
        if (!crosses_gpus(query.local, query.remote)) {
            return Estimate::usable(copy_cost(platform_, query.local, query.remote));
        }
        const Gpu* accessor = platform_.find(query.local.device);
        const Gpu* owner = platform_.find(query.remote.device);
        Cost cost = gpu_copy_cost(accessor, owner);
        if (accessor != nullptr && owner != nullptr) {
            if (const Status access = check_peer_access(platform_.settings(), *accessor, *owner);
                !access.ok()) {
                return Estimate::obstructed(std::move(cost), access.message());
            }
        }
        return Estimate::usable(std::move(cost));
    }

private:
    Platform& platform_;
    CudaCopier& copier_;
};

class CopyRegistration final : public Registration {
public:
    explicit CopyRegistration(const MemoryRange& range) : wire_(to_wire(range)) {}

    Status export_to(const PeerInfo& peer, Parcel& parcel) override {
        if (!peer.same_process) {
            return other_process();
        }
        parcel.put(wire_);
        return {};
    }

private:
    WireRange wire_;
};

class CopyDomain final : public Domain {
public:
    explicit CopyDomain(Platform& platform) : platform_(platform) {
        capabilities_.operations = can_put | can_get | can_lend;
        capabilities_.local_kinds = host_kinds | gpu_kinds;
        capabilities_.remote_kinds = host_kinds | gpu_kinds;
        capabilities_.transfer_cost = gpu_copy_cost(nullptr, nullptr);
    }

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

    Result<std::unique_ptr<Iface>> open_iface(Copier* copier) override {
        const auto own = own_copier(copier);
        WEFT_TRY(own.status());
        return std::make_unique<CopyIface>(platform_, **own);
    }

    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) override {
        return std::make_unique<CopyRegistration>(range);
    }

    Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& peer, const RemoteRange& range, Parcel& parcel) override {
        if (!peer.same_process) {
            return other_process();
        }
        WireRange wire{};
        if (!parcel.take(wire)) {
            return garbled();
        }
        auto imported = std::make_unique<LocalRange>();
        imported->assign(wire, range);
        return imported;
    }

private:
    Platform& platform_;
    Capabilities capabilities_;
};

class CopyComponent final : public GpuComponent {
public:
    using GpuComponent::GpuComponent;

    [[nodiscard]] const char* name() const override { return "cuda_copy"; }
    [[nodiscard]] const char* summary() const override { return "GPU memory within one process"; }

private:
    std::unique_ptr<Domain> make_domain(Platform& platform) override {
        return std::make_unique<CopyDomain>(platform);
    }
};

} // namespace

std::unique_ptr<Component> make_copy_component(Platform& platform) {
    return std::make_unique<CopyComponent>(platform);
}

} // namespace weft::cuda
