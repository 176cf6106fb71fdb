// A libfabric domain, opened by one context: what it can do, and its registrations.
#pragma once

#include "base/pool.hpp"
#include "transport/ofi/devices.hpp"
#include "transport/ofi/keeper.hpp"
#include "transport/ofi/wire.hpp"

namespace weft::ofi {

class OfiDomain;

class Region final : public Registration {
public:
    Region(OfiDomain& domain, Fid<fid_mr> mr, const std::byte* start, bool open_to_peers)
        : domain_(domain), mr_(std::move(mr)), start_(start), open_to_peers_(open_to_peers) {}
    ~Region() override;

    Status export_to(const PeerInfo& peer, Parcel& parcel) override;
    /// An access with a closed key costs most providers their connection.
    [[nodiscard]] bool importers_close_first() const override { return true; }

    [[nodiscard]] void* descriptor() const { return fi_mr_desc(mr_.get()); }
    /// For the part that begins at `address`.
    [[nodiscard]] wire::Key key(const std::byte* address) const;

private:
    OfiDomain& domain_;
    Fid<fid_mr> mr_;
    const std::byte* start_;
    bool open_to_peers_;
};

struct FarRange final : RemoteMemory {
    wire::Key key{};
};

class OfiDomain final : public Domain {
public:
    /// All three outlive it.
    OfiDomain(Services& its_services, const Library& its_library, const Device& its_device,
              Keeper& its_keeper, std::atomic<std::uint64_t>& written_gpus);
    Status open();

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }
    Result<std::unique_ptr<Iface>> open_iface(Copier* copier) override;
    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) override;
    Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& peer, const RemoteRange& range, Parcel& parcel) override;

    /// Watches the link, since a provider may repeat its packets for ever.
    void sweep() override;

    Result<std::unique_ptr<Region>> make_region(const MemoryRange& range);
    /// With Weft's options set, and not yet enabled.
    Result<Fid<fid_ep>> make_endpoint();

    /// Makes what peers have put into this process's GPUs visible to kernels.
    void flush_gpu_writes();

    /// For a gate's marks. One that is given back goes on from its value.
    ProgressCounter& take_counter();
    void give_back(ProgressCounter& counter);

    [[nodiscard]] fid_fabric* fabric() const { return fabric_.get(); }
    [[nodiscard]] fid_domain* domain() const { return domain_.get(); }
    [[nodiscard]] bool has_mr_mode(int bits) const {
        return (device.info->domain_attr->mr_mode & bits) == bits;
    }
    /// Whether host buffers must be registered to be sent from, read into and the like.
    [[nodiscard]] bool needs_descriptors() const {
        return has_mr_mode(FI_MR_LOCAL) || (device.is_hardware && !has_mr_mode(FI_MR_ENDPOINT));
    }
    /// Whether every put carries a mark.
    [[nodiscard]] bool knocks() const {
        return capabilities_.target_polls && (capabilities_.operations & can_notify) != 0;
    }
    [[nodiscard]] std::size_t frame_size() const { return frame_size_; }
    /// What both ends of a path must have in common.
    [[nodiscard]] std::string protocol() const;
    /// "cannot WHAT on DEVICE: ERROR", with a remedy if there is one.
    [[nodiscard]] Status failure(const std::string& what, long error) const;

    Services& services;
    const Library& library;
    const Device& device;
    Keeper& keeper;

private:
    Status learn_limits();
    void estimate_costs();
    Status register_gpu_memory(const MemoryRange& range, Fid<fid_mr>& mr);
    int register_range(const MemoryRange& range, const later::Dmabuf* dmabuf, Fid<fid_mr>& mr);

    Capabilities capabilities_;
    std::size_t frame_size_ = 0;
    Fid<fid_fabric> fabric_;
    Fid<fid_domain> domain_;
    std::atomic<std::uint64_t> next_key_;
    /// A bit for each GPU to which peers have ever been able to write. All domains share it, since
    /// the message that follows a write may come through another.
    std::atomic<std::uint64_t>& written_gpus_;

    /// The service thread's own.
    std::optional<std::chrono::steady_clock::time_point> link_down_since_;

    std::mutex counters_mutex_;
    Pool<ProgressCounter> counters_;
};

/// From the kernel's generator.
std::uint64_t random_word();

inline Status malformed(const char* what) {
    return Status::error(WEFT_ERR_PROTOCOL, "ofi: the peer's ", what, " is malformed");
}

} // namespace weft::ofi
