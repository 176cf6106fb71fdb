#include "transport/cuda_ipc/cuda_ipc.hpp"

#include "transport/cuda_common/component.hpp"
#include "transport/cuda_common/costs.hpp"
#include "transport/cuda_ipc/export.hpp"
#include "transport/cuda_ipc/imported.hpp"
#include "transport/cuda_ipc/loans.hpp"
#include "transport/cuda_ipc/mapping_cache.hpp"

namespace weft::cuda {
namespace {

/// A pointer query and two look-ups, once the handle and the mapping are cached.
constexpr double loan_ns = 300;

/// What the ifaces of one domain share.
struct Shared {
    Platform& platform;
    MappingCache cache{};
    Borrowers borrowers{};
};

class ImportedRegion final : public ImportedRange {
public:
    ImportedRegion(std::shared_ptr<Mapping> mapping, std::uint64_t start)
        : imported_(std::move(mapping)) {
        allocation = &imported_;
        offset = start;
    }

    [[nodiscard]] std::byte* seen_from(MemoryInfo local) const override {
        const Imported::View* view = imported_.view_for(local);
        return view != nullptr ? view->address + offset : nullptr;
    }
    [[nodiscard]] const GpuUuid* gpu() const override { return &imported_.gpu(); }

private:
    Imported imported_;
};

class IpcEndpoint final : public Endpoint {
public:
    IpcEndpoint(Shared& shared, CudaCopier& copier, Lender& lender, const PeerInfo& peer)
        : platform_(shared.platform), copier_(copier), lender_(lender),
          borrower_(shared.borrowers, shared.cache, peer.context) {}

    /// The Unix socket has proved the host. Which GPUs the two share cannot be known before both
    /// have started the driver, so each range proves that by its UUID and by being opened.
    Status connect(Parcel& offer) override {
        WireOffer theirs;
        if (!offer.take(theirs) || theirs.version != WireOffer().version) {
            return Status::error(WEFT_ERR_PROTOCOL, "cuda_ipc: the peer speaks another version "
                                                    "(use the same Weft in both processes)");
        }
        return {};
    }

    Status prepare(RemoteMemory& remote, MemoryInfo local) override {
        return static_cast<ImportedRange&>(remote).allocation->prepare(platform_, copier_, local);
    }

    Status transfer(Direction direction, const Transfer& transfer,
                    Completion& completion) override {
        const auto& range = static_cast<const ImportedRange&>(*transfer.remote);
        const Imported::View* view = range.allocation->view_for(transfer.local);
        if (view == nullptr) [[unlikely]] { // The same kind of buffer, on another GPU.
            WEFT_TRY(prepare(*transfer.remote, transfer.local));
            view = range.allocation->view_for(transfer.local);
        }
        return copier_.copy({direction, transfer.segments, transfer.local,
                             view->address + range.offset, view->memory, transfer.gate,
                             transfer.more},
                            completion);
    }

    Status lend(const MemoryRange& range, Loan& loan) override { return lender_.lend(range, loan); }

    Result<RemoteMemory*> borrow(Bytes loan, const RemoteRange& range, MemoryInfo local) override {
        const auto borrowed = borrower_.borrow(loan, range);
        WEFT_TRY(borrowed.status());
        if (Status prepared = prepare(**borrowed, local); !prepared.ok()) {
            borrower_.give_back(**borrowed);
            return prepared;
        }
        return *borrowed;
    }

    void give_back(RemoteMemory& borrowed) override {
        borrower_.give_back(static_cast<ImportedRange&>(borrowed));
    }

private:
    Platform& platform_;
    CudaCopier& copier_;
    Lender& lender_;
    Borrower borrower_;
};

class IpcIface final : public Iface {
public:
    IpcIface(Shared& shared, CudaCopier& copier)
        : shared_(shared), copier_(copier), lender_(shared.platform) {}

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer, Parcel& offer) override {
        if (!peer.neighbour || peer.same_process) {
            return Status::error(WEFT_ERR_UNSUPPORTED, "cuda_ipc: the peer is ",
                                 peer.same_process ? "this process" : "not on this host");
        }
        offer.put(WireOffer());
        return std::make_unique<IpcEndpoint>(shared_, copier_, lender_, peer);
    }

    Estimate estimate(const PathQuery& query) override {
        const auto* range = static_cast<const ImportedRange*>(query.imported);
        Approach approach = Approach::choose(
            shared_.platform, query.local, range != nullptr ? &range->allocation->gpu() : nullptr);
        if (approach.verdict == Estimate::Verdict::unsuitable) {
            return Estimate::unsuitable(std::move(approach.reason));
        }
        Cost cost = query.local.on_gpu() ? gpu_copy_cost(approach.accessor, approach.owner)
                                         : host_copy_cost(approach.accessor, query.local.kind);
        cost.registration_ns = loan_ns;
        if (query.remote.kind == WEFT_MEMORY_CUDA_MANAGED) {
            return Estimate::obstructed(std::move(cost),
                                        not_exportable(query.remote.kind).message());
        }
        return {approach.verdict, std::move(cost), std::move(approach.reason)};
    }

private:
    Shared& shared_;
    CudaCopier& copier_;
    Lender lender_;
};

class IpcDomain final : public Domain {
public:
    explicit IpcDomain(Platform& platform) : shared_{platform} {
        capabilities_.operations = can_put | can_get | can_lend;
        capabilities_.local_kinds = host_kinds | gpu_kinds;
        // Managed memory never works. It is listed so that the user hears why it is slow.
        capabilities_.remote_kinds = gpu_kinds;
        capabilities_.transfer_cost = gpu_copy_cost(nullptr, nullptr);
        capabilities_.transfer_cost.registration_ns = loan_ns;
    }

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

    Result<std::unique_ptr<Iface>> open_iface(Copier* copier) override {
        const auto own = own_copier(copier);
        WEFT_TRY(own.status());
        return std::make_unique<IpcIface>(shared_, **own);
    }

    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) override {
        return register_for_export(shared_.platform, range);
    }

    Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& peer, const RemoteRange& range, Parcel& parcel) override {
        std::uint64_t offset = 0;
        auto exported = Exported::read(parcel, range, offset);
        WEFT_TRY(exported.status());
        return std::make_unique<ImportedRegion>(
            shared_.cache.get(peer.context, std::move(*exported)), offset);
    }

    void sweep() override { shared_.borrowers.drop_idle(shared_.platform.settings().mapping_idle); }

private:
    Shared shared_;
    Capabilities capabilities_;
};

class IpcComponent final : public GpuComponent {
public:
    using GpuComponent::GpuComponent;

    [[nodiscard]] const char* name() const override { return "cuda_ipc"; }
    [[nodiscard]] const char* summary() const override {
        return "GPU memory of other processes on this host";
    }

private:
    std::unique_ptr<Domain> make_domain(Platform& platform) override {
        return std::make_unique<IpcDomain>(platform);
    }
};

} // namespace

std::unique_ptr<Component> make_ipc_component(Platform& platform) {
    return std::make_unique<IpcComponent>(platform);
}

} // namespace weft::cuda
