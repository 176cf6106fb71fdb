#include "transport/ofi/devices.hpp"

#include "transport/adapter_sysfs.hpp"

#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>

namespace weft::ofi {
namespace {

namespace files = std::filesystem;

std::vector<std::string> split(const std::string& list, char separator) {
    std::vector<std::string> items;
    std::istringstream stream(list);
    for (std::string item; std::getline(stream, item, separator);) {
        std::erase(item, ' ');
        items.push_back(item);
    }
    return items;
}

bool contains(const std::vector<std::string>& items, const std::string& item) {
    return std::find(items.begin(), items.end(), item) != items.end();
}

/// The place of a name in "all", "A,B" or "^A,B"; nothing if it is left out.
std::optional<std::size_t> place_in(const std::string& list, const std::string& name) {
    const bool excludes = list.starts_with('^');
    const std::vector<std::string> items = split(list.substr(excludes ? 1 : 0), ',');
    const auto found = std::find(items.begin(), items.end(), name);
    if (excludes || list == "all") {
        return excludes && found != items.end() ? std::nullopt : std::optional<std::size_t>(0);
    }
    return found == items.end() ? std::nullopt : std::optional<std::size_t>(found - items.begin());
}

bool drives_hardware(const std::string& provider) {
    return contains({"efa", "verbs", "cxi"}, provider.substr(0, provider.find(';')));
}

/// In the order of preference.
enum class Scope { ipv4_or_no_ip, ipv6, loopback_ipv4, loopback_ipv6, link_local };

Scope scope_of(const fi_info& info) {
    const bool is_ip = info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
                       info.addr_format == FI_SOCKADDR_IN6;
    if (!is_ip || info.src_addr == nullptr) {
        return Scope::ipv4_or_no_ip;
    }
    if (const auto& ipv4 = *static_cast<const sockaddr_in*>(info.src_addr);
        ipv4.sin_family == AF_INET) {
        return ntohl(ipv4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                   ? Scope::loopback_ipv4
                   : Scope::ipv4_or_no_ip;
    }
    const in6_addr& ipv6 = static_cast<const sockaddr_in6*>(info.src_addr)->sin6_addr;
    if (IN6_IS_ADDR_LINKLOCAL(&ipv6)) {
        return Scope::link_local;
    }
    return IN6_IS_ADDR_LOOPBACK(&ipv6) ? Scope::loopback_ipv6 : Scope::ipv6;
}

Info ask(const Library& library, const std::string& provider, const std::string& fabric,
         std::uint64_t wanted) {
    Info hints = library.copy(nullptr);
    if (hints == nullptr) {
        return hints;
    }
    const bool rma = (wanted & FI_RMA) != 0;
    hints->caps = FI_MSG | wanted;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup(provider.c_str());
    hints->fabric_attr->name = fabric.empty() ? nullptr : strdup(fabric.c_str());
    // One domain serves all workers, and the service thread registers memory in it.
    hints->domain_attr->threading = FI_THREAD_SAFE;
    // A region belongs to no endpoint here. Offering FI_MR_LOCAL also keeps efa from caching
    // registrations, and so from hooking the allocator.
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_HMEM | (rma ? 0 : FI_MR_ENDPOINT);
    if (fabric != "efa-direct") {
        hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
        hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
        hints->tx_attr->op_flags = rma ? FI_DELIVERY_COMPLETE : 0;
    }
    if (provider == "efa") {
        hints->caps |= FI_REMOTE_COMM; // Alone it turns off efa's shm, on which nobody can sleep.
    }
    return library.find(*hints);
}

/// The provider's best offer: with RMA rather than without, and then with GPU memory.
Info best_offer(const Library& library, const Wishes& wishes) {
    std::vector<std::string> fabrics = {wishes.fabric};
    if (wishes.fabric == "auto") {
        // Weft does itself all that the efa fabric adds to efa-direct.
        fabrics = wishes.provider == "efa" ? std::vector<std::string>{"efa-direct", "efa"}
                                           : std::vector<std::string>{""};
    }
    std::vector<std::uint64_t> wants = {FI_RMA, 0};
    if (wishes.gpus && drives_hardware(wishes.provider)) {
        wants.insert(wants.begin(), FI_RMA | FI_HMEM);
    }
    for (const std::uint64_t wanted : wants) {
        for (const std::string& fabric : fabrics) {
            if (Info found = ask(library, wishes.provider, fabric, wanted)) {
                return found;
            }
        }
    }
    return {nullptr, nullptr};
}

Status no_provider(const Library& library, const Wishes& wishes) {
    const char* filter = std::getenv("FI_PROVIDER");
    const std::string core = wishes.provider.substr(0, wishes.provider.find(';'));
    if (filter != nullptr && !place_in(filter, core)) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "FI_PROVIDER=", filter, " hides libfabric's ",
                             core, " provider (let that variable allow ", core, " too)");
    }
    return Status::error(WEFT_ERR_UNSUPPORTED, "libfabric ", library.release(),
                         " has no usable provider '", wishes.provider, "'",
                         wishes.fabric == "auto" ? "" : " with the fabric '" + wishes.fabric + "'",
                         " here (fi_info -t FI_EP_RDM lists them; FI_LOG_LEVEL=info says why)");
}

/// One entry for each domain, with its best address.
std::vector<Device> distinct_devices(const Library& library, const fi_info& offers) {
    std::vector<Device> devices;
    for (const fi_info* offer = &offers; offer != nullptr; offer = offer->next) {
        Info copy = library.copy(offer);
        // The same provider may come again with a layer on top.
        if (copy == nullptr || scope_of(*offer) == Scope::link_local ||
            std::string_view(offer->fabric_attr->prov_name) != offers.fabric_attr->prov_name) {
            continue;
        }
        Device device(std::move(copy));
        const auto known = std::find_if(devices.begin(), devices.end(),
                                        [&](const Device& one) { return one.name == device.name; });
        if (known == devices.end()) {
            devices.push_back(std::move(device));
        } else if (scope_of(*offer) < scope_of(*known->info)) {
            *known = std::move(device);
        }
    }
    return devices;
}

} // namespace

Device::Device(Info found)
    : info(std::move(found)), name(info->domain_attr->name), provider(info->fabric_attr->prov_name),
      fabric(info->fabric_attr->name), is_hardware(drives_hardware(provider)),
      is_loopback(scope_of(*info) == Scope::loopback_ipv4 ||
                  scope_of(*info) == Scope::loopback_ipv6) {
    const fid_nic* nic = info->nic;
    if (nic != nullptr && nic->bus_attr != nullptr && nic->bus_attr->bus_type == FI_BUS_PCI) {
        const fi_pci_attr& pci = nic->bus_attr->attr.pci;
        std::array<char, 32> text{};
        (void)std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", pci.domain_id,
                            pci.bus_id, pci.device_id, pci.function_id);
        bus_id = text.data();
    }
    if (nic != nullptr && nic->link_attr != nullptr) {
        link_gb_s = static_cast<double>(nic->link_attr->speed) / 8e9;
        link_is_down = nic->link_attr->state == FI_LINK_DOWN;
    }
}

const char* Device::rdma_name() const {
    const fid_nic* nic = info->nic;
    return nic == nullptr || nic->device_attr == nullptr ? nullptr : nic->device_attr->name;
}

bool Device::ports_are_down() const {
    if (!is_hardware || rdma_name() == nullptr) {
        return false;
    }
    const auto ports = list_folder(adapter::device_folder(rdma_name()) / "ports");
    return !ports.empty() && std::all_of(ports.begin(), ports.end(), [](const files::path& port) {
        std::string state;
        return std::getline(std::ifstream(port / "state"), state) && state.ends_with("DOWN");
    });
}

std::string provider_for_hardware(const files::path& sysfs) {
    for (const files::path& device : list_folder(sysfs / "class/infiniband")) {
        std::error_code no_driver;
        if (files::read_symlink(device / "device/driver", no_driver).filename() == "efa") {
            return "efa";
        }
    }
    return list_folder(sysfs / "class/cxi").empty() ? "" : "cxi";
}

Result<std::vector<Device>> find_devices(const Library& library, const Wishes& wishes) {
    if (contains(split(wishes.provider, ';'), "weft") || wishes.provider.starts_with('^')) {
        return Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_OFI_PROVIDER=", wishes.provider,
                             " would let Weft run on its own provider (name one other provider)");
    }
    const Info offers = best_offer(library, wishes);
    if (offers == nullptr) {
        return no_provider(library, wishes);
    }
    std::vector<Device> devices = distinct_devices(library, *offers);
    std::string all;
    for (const Device& device : devices) {
        all += (all.empty() ? "" : ", ") + device.name;
    }
    // The providers that use sockets name their domains after the network interfaces.
    const auto place = [&](const Device& device) {
        const bool uses_sockets = !device.is_hardware && if_nametoindex(device.name.c_str()) != 0;
        const std::optional<std::size_t> chosen = place_in(wishes.devices, device.name);
        return chosen && uses_sockets ? place_in(wishes.interfaces, device.name) : chosen;
    };
    std::erase_if(devices, [&](const Device& device) { return !place(device); });
    if (std::any_of(devices.begin(), devices.end(),
                    [](const Device& device) { return !device.is_loopback; })) {
        std::erase_if(devices, [](const Device& device) { return device.is_loopback; });
    }
    std::stable_sort(devices.begin(), devices.end(), [&](const Device& one, const Device& other) {
        return place(one) < place(other);
    });
    if (devices.empty()) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "WEFT_OFI_DEVICES=", wishes.devices,
                             " and WEFT_TCP_INTERFACES=", wishes.interfaces,
                             " leave none of the devices of ", wishes.provider, " (", all, ")");
    }
    return devices;
}

} // namespace weft::ofi
