#include "devices.hpp"

#include "../common/settings.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>

namespace weft::nccl {
namespace {

using adapter::setting;
using adapter::setting_is;

struct Device {
    std::string name;
    std::string pci_path;
    std::uint64_t guid = 0;
    int port = 0;
    double bandwidth_gb_s = 0;
    double latency_us = 0;
    bool reaches_gpus = false;
};

struct Machine {
    std::mutex mutex;
    /// Once there are any they stay, since NCCL keeps pointers to their names.
    std::vector<Device> devices;
    std::vector<weft_setting> settings;
    std::weak_ptr<const Context> context;
};

/// Never destroyed, since NCCL's threads may outlive main.
Machine& machine() {
    static auto* const only = new Machine;
    return *only;
}

std::vector<std::string> split(const std::string& list) {
    std::vector<std::string> items;
    std::istringstream text(list);
    for (std::string item; std::getline(text >> std::ws, item, ',');) {
        items.push_back(item.substr(0, item.find(' ')));
    }
    return items;
}

bool has(const std::vector<std::string>& items, const std::string& item) {
    return std::find(items.begin(), items.end(), item) != items.end();
}

class Survey {
public:
    explicit Survey(const Context& context) : context_(context) {
        for (const weft_node_info& node : context.topology_nodes()) {
            if (node.kind == WEFT_NODE_ADAPTER) {
                adapters_.push_back(node);
            }
        }
    }

    [[nodiscard]] std::vector<Device> devices() const {
        std::vector<Device> on_adapters;
        std::optional<weft_transport_info> best;
        const auto merit = [](const weft_transport_info& transport) {
            const bool leaves_host = std::string_view(transport.device) != "memory";
            return std::pair(leaves_host, transport.bandwidth_gb_s);
        };
        for (const weft_transport_info& transport : context_.transports()) {
            if (transport.missing != nullptr || !has(split(transport.operations), "message")) {
                continue;
            }
            if (const weft_node_info* adapter = adapter_of(transport.device)) {
                on_adapters.push_back(on_adapter(transport, *adapter));
            } else if (!best || merit(transport) > merit(*best)) {
                best = transport;
            }
        }
        if (on_adapters.empty() && !best) {
            throw Error(WEFT_ERR_NO_PATH, "no transport carries messages (see weft-info)");
        }
        return on_adapters.empty() ? std::vector{without_adapter(*best)} : on_adapters;
    }

private:
    /// A transport's device is an interface, with a port or a provider's suffix: "mlx5_0:1".
    [[nodiscard]] const weft_node_info* adapter_of(const std::string& device) const {
        for (const weft_node_info& adapter : adapters_) {
            for (const std::string& name : split(adapter.name)) {
                if (device == name || device.starts_with(name + ':') ||
                    device.starts_with(name + '-')) {
                    return &adapter;
                }
            }
        }
        return nullptr;
    }

    void place(Device& device, const weft_node_info& adapter) const {
        std::error_code not_here; // As with WEFT_TOPOLOGY_FILE.
        device.pci_path = std::filesystem::canonical(
            std::filesystem::path("/sys/bus/pci/devices") / adapter.bus_id, not_here);
        device.guid = static_cast<std::uint64_t>(&adapter - adapters_.data());
        if (adapter.link_gb_s > 0) {
            device.bandwidth_gb_s = std::min(device.bandwidth_gb_s, adapter.link_gb_s);
        }
    }

    static Device plain(const weft_transport_info& transport) {
        Device device;
        device.name = transport.transport;
        device.bandwidth_gb_s = transport.bandwidth_gb_s;
        device.latency_us = transport.latency_us;
        return device;
    }

    [[nodiscard]] Device on_adapter(const weft_transport_info& transport,
                                    const weft_node_info& adapter) const {
        Device device = plain(transport);
        device.name = device.name + '/' + transport.device;
        place(device, adapter);
        if (const std::size_t colon = device.name.rfind(':'); colon != std::string::npos) {
            device.port = static_cast<int>(std::strtol(&device.name[colon + 1], nullptr, 10));
        }
        device.reaches_gpus = (transport.local_kinds & (1U << WEFT_MEMORY_CUDA)) != 0 &&
                              !setting_is(context_.get(), "WEFT_GDR_LEVEL", {"LOC"});
        return device;
    }

    [[nodiscard]] Device without_adapter(const weft_transport_info& transport) const {
        Device device = plain(transport);
        const std::string interface = device.name == "tcp" ? tcp_interface() : "";
        if (interface.empty()) {
            return device;
        }
        device.name += '/' + interface;
        if (const weft_node_info* adapter = adapter_of(interface)) {
            place(device, *adapter);
        }
        if (double mbit_s = 0; read_interface(interface, "speed", mbit_s) && mbit_s > 0) {
            device.bandwidth_gb_s = std::min(device.bandwidth_gb_s, mbit_s / 8000);
        }
        return device;
    }

    template <typename Value>
    static bool read_interface(const std::string& interface, const char* file, Value& value) {
        return bool(std::ifstream("/sys/class/net/" + interface + '/' + file) >> value);
    }

    /// The first with a carrier among those that WEFT_TCP_INTERFACES names, or else allows.
    [[nodiscard]] std::string tcp_interface() const {
        const std::string wish = setting(context_.get(), "WEFT_TCP_INTERFACES");
        const bool takes_all = setting_is(context_.get(), "WEFT_TCP_INTERFACES", {"all"});
        std::vector<std::string> names;
        if (!takes_all && !wish.starts_with('^')) {
            names = split(wish);
        } else {
            const std::vector<std::string> shunned = split(takes_all ? "" : wish.substr(1));
            for (const weft_node_info& adapter : adapters_) {
                std::ranges::copy_if(split(adapter.name), std::back_inserter(names),
                                     [&](const std::string& name) { return !has(shunned, name); });
            }
        }
        const auto found = std::ranges::find_if(names, [](const std::string& name) {
            int carrier = 0;
            return read_interface(name, "carrier", carrier) && carrier == 1;
        });
        return found == names.end() ? "" : *found;
    }

    const Context& context_;
    std::vector<weft_node_info> adapters_;
};

int speed_mbit_s(const Device& device) {
    return static_cast<int>(device.bandwidth_gb_s * 8000);
}

const Device& device_at(int index) {
    const std::lock_guard lock(machine().mutex);
    require(index >= 0 && static_cast<std::size_t>(index) < machine().devices.size(),
            "there is no such device");
    return machine().devices[static_cast<std::size_t>(index)];
}

} // namespace

void initialise(Logger logger) {
    set_logger(logger);
    Machine& self = machine();
    const std::lock_guard lock(self.mutex);
    if (!self.devices.empty()) {
        return;
    }
    try {
        const Context context(self.settings, log);
        self.devices = Survey(context).devices();
        // The copy kernel would have to be loaded, and to run, while NCCL's kernel waits for it.
        if (*setting(context.get(), "WEFT_CUDA_FUSE") != '\0') {
            self.settings.push_back({"WEFT_CUDA_FUSE", "no"});
        }
    } catch (const Error& error) {
        // NCCL 2.28 crashes if the init of a version 10 table fails.
        log(WEFT_LOG_ERROR, error.what());
    }
    for (const Device& device : self.devices) {
        log(WEFT_LOG_INFO, std::string("Weft ") + weft_version() + " offers " + device.name +
                               " at " + std::to_string(speed_mbit_s(device)) + " Mb/s, for host" +
                               (device.reaches_gpus ? " and GPU" : "") + " memory");
    }
}

void count_devices(int* count) {
    const std::lock_guard lock(machine().mutex);
    output(count) = static_cast<int>(machine().devices.size());
}

void describe_device(int device, Properties* properties) {
    Properties& told = output(properties);
    const Device& found = device_at(device);
    told.name = found.name.c_str();
    told.pci_path = found.pci_path.empty() ? nullptr : found.pci_path.c_str();
    told.guid = found.guid;
    told.pointer_support = host_pointer | (found.reaches_gpus ? cuda_pointer : 0);
    told.speed_mbit_s = speed_mbit_s(found);
    told.port = found.port;
    told.latency_us = static_cast<float>(found.latency_us);
    told.max_comms = 1 << 16;
    told.max_grouped_receives = 1;
    told.member_count = 1;
    told.members[0] = device;
    told.max_message_bytes = told.max_collective_bytes = longest_transfer;
}

void check_device(int device) {
    device_at(device);
}

std::shared_ptr<const Context> shared_context() {
    Machine& self = machine();
    const std::lock_guard lock(self.mutex);
    std::shared_ptr<const Context> context = self.context.lock();
    if (context == nullptr) {
        self.context = context = std::make_shared<const Context>(self.settings, log);
    }
    return context;
}

} // namespace weft::nccl
