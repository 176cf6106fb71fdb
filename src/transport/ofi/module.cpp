// The ofi transport: AWS EFA, and any other reliable-datagram provider of libfabric.
#include "transport/adapter_sysfs.hpp"
#include "transport/ofi/domain.hpp"

#include <algorithm>

namespace weft::ofi {
namespace {

constexpr std::array settings = std::to_array<SettingSpec>({
    {"WEFT_OFI_PROVIDER", SettingType::text, "auto",
     "The libfabric provider of the ofi transport, such as efa, tcp or verbs;ofi_rxm. auto takes "
     "efa or cxi where there is such an adapter, and otherwise does not load libfabric."},
    {"WEFT_OFI_FABRIC", SettingType::text, "auto",
     "The provider's fabric. For EFA, auto is efa-direct where that can read and write, else efa."},
    {"WEFT_OFI_DEVICES", SettingType::text, "all",
     "The provider's domains to use: a list such as A,B, or ^A,B for all but those. A provider "
     "that uses sockets also keeps to WEFT_TCP_INTERFACES."},
    {"WEFT_OFI_PROBE_TIMEOUT", SettingType::duration, "1s",
     "How long to wait for a nonce to cross the fabric before a peer counts as out of its reach.",
     nullptr, 1'000'000, 60'000'000'000},
    {"WEFT_OFI_LIBRARY", SettingType::text, "libfabric.so.1",
     "The file from which libfabric is loaded."},
});

std::string lower_case(std::string text) {
    std::transform(text.begin(), text.end(), text.begin(),
                   [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
    return text;
}

std::string describe_operations(const Capabilities& capabilities) {
    const bool puts = (capabilities.operations & can_put) != 0;
    const bool gets = (capabilities.operations & can_get) != 0;
    std::string text = concat("messages of ", capabilities.max_payload, " bytes, ");
    if (!puts && !gets) {
        return text + "no RDMA";
    }
    return concat(text, gets ? "reads" : "", gets && puts ? " and " : "", puts ? "writes" : "",
                  " of ", capabilities.max_segment_length, " bytes in host",
                  (capabilities.remote_kinds & gpu_kinds) != 0 ? " and GPU" : "", " memory");
}

class OfiComponent final : public Component {
public:
    explicit OfiComponent(Services& services) : services_(services) {}

    [[nodiscard]] const char* name() const override { return "ofi"; }
    [[nodiscard]] const char* summary() const override {
        return "EFA and other fabrics, through libfabric";
    }

    Result<std::vector<std::string>> devices() override {
        std::call_once(searched_, [this] { missing_ = search(); });
        WEFT_TRY(missing_);
        std::vector<std::string> names;
        for (const Device& device : devices_) {
            names.push_back(device.name);
        }
        return names;
    }

    Result<std::string> describe(const std::string& name) override {
        const Result<std::unique_ptr<Domain>> domain = open_domain(name);
        WEFT_TRY(domain.status());
        const Device& device = *find(name);
        std::string text = concat(device.provider, " (fabric ", device.fabric, ") of libfabric ",
                                  library_->release(), ", ");
        if (device.link_gb_s > 0) {
            text += concat(static_cast<long>(8 * device.link_gb_s), " Gb/s, ");
        }
        text += describe_operations((*domain)->capabilities());
        if (device.is_efa() && !library_->verbs_survive_fork()) {
            text += "; fork would end the process (set FI_EFA_FORK_SAFE=1)";
        }
        return text;
    }

    std::vector<std::pair<std::string, std::uint64_t>>
    hardware_counters(const std::string& name) override {
        const Device* device = find(name);
        if (device == nullptr || device->rdma_name() == nullptr) {
            return {};
        }
        return adapter::hardware_counters(adapter::device_folder(device->rdma_name()), 1);
    }

    Result<std::unique_ptr<Domain>> open_domain(const std::string& name) override {
        const Device* device = find(name);
        if (device == nullptr) {
            return Status::error(WEFT_ERR_NOT_FOUND, "libfabric has no device ", name);
        }
        if (device->link_is_down) {
            return Status::error(WEFT_ERR_DEVICE, "the link of ", name,
                                 " is down (check its cable and its network interface, or leave it "
                                 "out with WEFT_OFI_DEVICES=^",
                                 name, ")");
        }
        auto domain =
            std::make_unique<OfiDomain>(services_, *library_, *device, keeper_, written_gpus_);
        WEFT_TRY(domain->open());
        return domain;
    }

private:
    [[nodiscard]] const std::string& setting(const char* name) const {
        return services_.setting(name).text;
    }

    [[nodiscard]] const Device* find(const std::string& name) const {
        const auto found = std::find_if(devices_.begin(), devices_.end(),
                                        [&](const Device& device) { return device.name == name; });
        return found == devices_.end() ? nullptr : &*found;
    }

    Status search() {
        const auto list = [this](const char* name) {
            return lower_case(setting(name)) == "all" ? "all" : setting(name);
        };
        Wishes wishes{lower_case(setting("WEFT_OFI_PROVIDER")),
                      lower_case(setting("WEFT_OFI_FABRIC")), list("WEFT_OFI_DEVICES"),
                      list("WEFT_TCP_INTERFACES"), services_.gpu() != nullptr};
        if (wishes.provider == "auto" || wishes.provider.empty()) {
            wishes.provider = provider_for_hardware("/sys");
        }
        if (wishes.provider.empty()) {
            return Status::error(WEFT_ERR_UNSUPPORTED,
                                 "there is no EFA or Slingshot adapter "
                                 "(WEFT_OFI_PROVIDER names another provider)");
        }
        // From here on the user, or the hardware, has asked for it.
        Status found = load(wishes);
        if (!found.ok()) {
            services_.log(WEFT_LOG_WARN, concat("ofi: ", found.message()));
        }
        return found;
    }

    Status load(const Wishes& wishes) {
        Result<Library> library = Library::load(setting("WEFT_OFI_LIBRARY"));
        WEFT_TRY(library.status());
        library_ = *library;
        Result<std::vector<Device>> found = find_devices(*library_, wishes);
        WEFT_TRY(found.status());
        devices_ = std::move(*found);
        return {};
    }

    Services& services_;
    std::once_flag searched_;
    Status missing_;
    std::optional<Library> library_;
    std::vector<Device> devices_;
    std::atomic<std::uint64_t> written_gpus_{0};
    Keeper keeper_;
};

Module open_module(Services& services) {
    Module opened;
    opened.components.push_back(std::make_unique<OfiComponent>(services));
    return opened;
}

} // namespace
} // namespace weft::ofi

const weft::ModuleInfo* weft_module_info() {
    static const weft::ModuleInfo info{.settings = weft::ofi::settings,
                                       .open = weft::ofi::open_module};
    return &info;
}
