// One opened port: its address and limits, and the making of registrations and queue pairs on it.
#pragma once

#include "base/clock.hpp"
#include "transport/verbs/choices.hpp"
#include "transport/verbs/handles.hpp"
#include "transport/verbs/settings.hpp"

namespace weft::verbs {

class VerbsRegistration final : public Registration {
public:
    VerbsRegistration(MemoryRegion region, const std::byte* address)
        : lkey(region->lkey), region_(std::move(region)),
          address_(reinterpret_cast<std::uintptr_t>(address)) {}

    Status export_to(const PeerInfo& /*peer*/, Parcel& parcel) override {
        parcel.put(key_at(address_));
        return {};
    }

    [[nodiscard]] Key key_at(std::uint64_t address) const { return {address, region_->rkey, 0}; }

    const std::uint32_t lkey;

private:
    MemoryRegion region_;
    std::uint64_t address_;
};

struct VerbsRemote final : RemoteMemory {
    Key key{};
    /// A put ends with a read from the range.
    bool reads_back = false;
};

/// Registered memory of the module's own, which a forked child does not inherit.
struct Pages {
    struct Unmapper {
        std::size_t length;
        void operator()(std::byte* address) const;
    };

    std::unique_ptr<std::byte, Unmapper> bytes;
    MemoryRegion region;
};

/// The other end of a queue pair.
struct Route {
    PortAddress port{};
    std::uint32_t qp = 0;
    /// The first packet's sequence number, the same in both directions.
    std::uint32_t first_packet = 0;
    std::uint8_t responder_depth = 0;
};

/// Thread-safe, since nothing in it changes.
class Port : Immovable {
public:
    static Result<std::unique_ptr<Port>> open(Services& services, const PortName& name);
    /// Every port that could have reliable connections.
    static Result<std::vector<PortName>> list();
    /// Success if the port is up. It opens the device for a moment.
    static Status check(const PortName& name);

    [[nodiscard]] ibv_context* context() const { return context_.get(); }
    [[nodiscard]] ibv_pd* pd() const { return pd_.get(); }
    [[nodiscard]] bool has_atomics() const { return device.atomic_cap != IBV_ATOMIC_NONE; }
    [[nodiscard]] bool is_soft_roce() const { return device.vendor_id == 0xffffff; }
    /// How many reads and atomics a queue pair answers at a time.
    [[nodiscard]] std::uint8_t responder_depth() const;
    /// Success if the port is up now.
    [[nodiscard]] Status state() const;
    /// Success if the kernel has a way to register GPU memory.
    [[nodiscard]] Status reaches_gpus() const;
    [[nodiscard]] std::string describe() const;

    [[nodiscard]] Result<MemoryRegion> register_range(const MemoryRange& range) const;
    [[nodiscard]] Result<Pages> allocate(std::size_t length) const;
    /// The channel's descriptor does not block.
    [[nodiscard]] Result<CompletionChannel> create_channel() const;
    [[nodiscard]] Result<Cq> create_cq(std::uint32_t entries, ibv_comp_channel* channel) const;
    /// A reliable queue pair. It receives only with `srq`. `inline_size` becomes what was granted.
    [[nodiscard]] Result<Qp> create_qp(ibv_cq* cq, ibv_srq* srq, std::uint32_t depth,
                                       std::uint32_t& inline_size) const;

    [[nodiscard]] ibv_ah_attr address_vector(const PortAddress& peer) const;
    /// Takes a new or reset queue pair to where it can send.
    Status connect(ibv_qp* qp, const Route& route) const;
    /// IBV_QPS_ERR or IBV_QPS_RESET: after either, the queue pair touches no memory.
    static void stop(ibv_qp* qp, ibv_qp_state state);

    /// "cannot `action` on this port", for a call that locks memory.
    Status error(std::string_view action, int code) const;

    Services& services;
    const Settings settings;
    const PortName id;
    const std::string name;
    ibv_device_attr device{};
    ibv_port_attr attributes{};
    GidChoice gid;
    PortAddress address{};
    std::uint16_t pkey_index = 0;
    double gigabits = 0;
    /// Empty for a device that is only software.
    std::string bus_id;

private:
    Port(Services& its_services, const PortName& its_name)
        : services(its_services), settings(its_services), id(its_name), name(its_name.text()) {}

    Status choose_address();

    DeviceContext context_;
    ProtectionDomain pd_;
};

/// "LID 7" or "192.0.2.1".
std::string address_text(const PortAddress& address);

} // namespace weft::verbs
