// The verbs module's entry point, its component, and the domain of one port.
#include "transport/adapter_sysfs.hpp"
#include "transport/verbs/iface.hpp"

namespace weft::verbs {
namespace {

/// An unregistered buffer is registered in pieces of this size, each while the last one moves.
constexpr std::size_t longest_segment = std::size_t{16} << 20;

/// These are typical of published figures, not measured: calibration replaces them.
Capabilities capabilities_of(const Port& port) {
    const bool software = port.bus_id.empty();
    const double round_trip_ns = software ? 40'000 : 2'500;
    const double overhead_ns = software ? 3'000 : 80;
    // Headers take some of the link. A message is copied at both ends.
    const double bandwidth = std::max(port.gigabits, 1.0) / 8 * 0.95;
    const double copied = std::min(bandwidth, 6.0);

    Capabilities stated;
    stated.operations = can_put | can_get | can_message | can_lend | can_notify |
                        (port.has_atomics() ? can_atomic : 0);
    // The pages of managed memory move, so no adapter can hold them.
    const MemoryKinds on_gpu = gpu_kinds & ~kind_bit(WEFT_MEMORY_CUDA_MANAGED);
    stated.local_kinds = host_kinds | (port.services.gpu() != nullptr ? on_gpu : 0);
    stated.remote_kinds = host_kinds | on_gpu;
    stated.max_segment_length = std::min<std::size_t>(port.attributes.max_msg_sz, longest_segment);
    stated.max_segments = Transfers::max_segments;
    stated.is_adapter = true;
    stated.bus_id = port.bus_id;
    stated.atomics_are_global = port.device.atomic_cap == IBV_ATOMIC_GLOB;
    stated.max_payload = max_payload;
    stated.transfer_cost = {{{0, round_trip_ns * 0.6, overhead_ns, bandwidth}}, 20'000};
    stated.message_cost = {{{0, round_trip_ns * 0.6, 2 * overhead_ns, copied}}, 0};
    return stated;
}

class VerbsDomain final : public Domain {
public:
    explicit VerbsDomain(std::unique_ptr<Port> port)
        : port_(std::move(port)), capabilities_(capabilities_of(*port_)), attendant_(*port_) {}

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

    Result<std::unique_ptr<Iface>> open_iface(Copier* /*copier*/) override {
        return VerbsIface::open(*port_, attendant_, capabilities_);
    }

    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) override {
        Result<MemoryRegion> region = port_->register_range(range);
        WEFT_TRY(region.status());
        return std::make_unique<VerbsRegistration>(std::move(*region), range.address);
    }

    Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& /*peer*/, const RemoteRange& range, Parcel& parcel) override {
        auto remote = std::make_unique<VerbsRemote>();
        WEFT_TRY(read_key(*port_, parcel.bytes, range, *remote));
        return remote;
    }

private:
    std::unique_ptr<Port> port_;
    Capabilities capabilities_;
    Attendant attendant_;
};

class VerbsComponent final : public Component {
public:
    explicit VerbsComponent(Services& services) : services_(services) {}

    [[nodiscard]] const char* name() const override { return "verbs"; }
    [[nodiscard]] const char* summary() const override { return "InfiniBand and RoCE adapters"; }

    Result<std::vector<std::string>> devices() override {
        const Result<std::vector<PortName>> present = Port::list();
        WEFT_TRY(present.status());
        const Result<PortChoice> choice =
            choose_ports(*present, services_.setting("WEFT_VERBS_DEVICES").text);
        if (!choice.ok()) {
            services_.log(WEFT_LOG_WARN, concat("verbs: ", choice.status().message()));
            return choice.status();
        }
        // Many hosts have ports without a cable, which deserve a warning only if they are named.
        std::vector<std::string> names;
        std::string reasons;
        for (const PortName& port : choice->ports) {
            if (const Status up = choice->by_name ? Status() : Port::check(port); up.ok()) {
                names.push_back(port.text());
            } else {
                services_.log(WEFT_LOG_INFO, concat("verbs: ", up.message()));
                reasons += concat(reasons.empty() ? "" : "; ", up.message());
            }
        }
        if (names.empty()) {
            return Status::error(WEFT_ERR_DEVICE, reasons);
        }
        return names;
    }

    Result<std::string> describe(const std::string& device) override {
        const Result<std::unique_ptr<Port>> port = Port::open(services_, port_named(device));
        WEFT_TRY(port.status());
        // A worker makes these only for its first peer, and the locked-memory limit may forbid it.
        const Result<std::unique_ptr<Queues>> queues = Queues::create(**port, nullptr);
        WEFT_TRY(queues.status());
        WEFT_TRY((*queues)->add_peer());
        return (*port)->describe();
    }

    adapter::Counters hardware_counters(const std::string& device) override {
        const PortName port = port_named(device);
        return adapter::hardware_counters(adapter::device_folder(port.device), port.number);
    }

    Result<std::unique_ptr<Domain>> open_domain(const std::string& device) override {
        Result<std::unique_ptr<Port>> port = Port::open(services_, port_named(device));
        WEFT_TRY(port.status());
        services_.log(WEFT_LOG_INFO, concat("verbs: ", device, ": ", (*port)->describe()));
        return std::make_unique<VerbsDomain>(std::move(*port));
    }

private:
    /// Of a name that `devices` gave.
    static PortName port_named(const std::string& device) {
        const std::size_t colon = device.rfind(':');
        const unsigned long number = std::strtoul(device.c_str() + (colon + 1), nullptr, 10);
        return {device.substr(0, colon), static_cast<std::uint8_t>(number)};
    }

    Services& services_;
};

Module open_module(Services& services) {
    Module opened;
    opened.components.push_back(std::make_unique<VerbsComponent>(services));
    return opened;
}

} // namespace
} // namespace weft::verbs

const weft::ModuleInfo* weft_module_info() {
    static const weft::ModuleInfo info{.settings = weft::verbs::setting_table,
                                       .open = weft::verbs::open_module};
    return &info;
}
