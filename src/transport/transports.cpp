#include "transport/transports.hpp"

#include "base/text.hpp"
#include "transport/loader.hpp"

#include <algorithm>

namespace weft {
namespace {

bool contains(const std::vector<std::string>& names, const std::string& name) {
    return std::find(names.begin(), names.end(), name) != names.end();
}

} // namespace

Transports::~Transports() {
    slots_.clear();
    // A component may use another module's memory provider.
    for (Module& module : modules_) {
        module.components.clear();
    }
}

Status Transports::open() {
    WEFT_TRY(open_modules());
    const Result<std::vector<std::string>> allowed = allowed_names();
    WEFT_TRY(allowed.status());

    std::vector<TransportSlot> broken_modules = std::exchange(slots_, {});
    for (const Module& module : modules_) {
        for (const auto& component : module.components) {
            if (contains(*allowed, component->name())) {
                open_devices(*component);
            } else {
                slots_.push_back(
                    {component->name(), "", component.get(), nullptr,
                     "left out by WEFT_TRANSPORTS=" + settings_["WEFT_TRANSPORTS"].text});
            }
        }
    }
    std::move(broken_modules.begin(), broken_modules.end(), std::back_inserter(slots_));

    std::vector<std::string> reasons;
    for (const TransportSlot& slot : slots_) {
        if (slot.domain != nullptr) {
            return {};
        }
        if (contains(*allowed, slot.transport)) {
            reasons.push_back(slot.transport + ": " + slot.missing);
        }
    }
    return Status::error(WEFT_ERR_INVALID_SETTING,
                         "WEFT_TRANSPORTS=", settings_["WEFT_TRANSPORTS"].text,
                         " leaves no transport",
                         reasons.empty() ? "" : " that works here (" + join(reasons, "; ") + ")");
}

Status Transports::open_modules() {
    for (const FoundModule& found : find_modules(settings_["WEFT_MODULE_PATH"].text)) {
        if (!found.info.ok()) {
            // Quietly: one build serves machines that lack some modules' libraries.
            log_.write(WEFT_LOG_INFO, found.info.status().message());
            slots_.push_back(
                {found.name, "", nullptr, nullptr, found.info.status().message(), true});
            continue;
        }
        WEFT_TRY(settings_.add((*found.info)->settings));
        modules_.push_back((*found.info)->open(*this));
        if (provider_ == nullptr) {
            provider_ = modules_.back().memory_provider.get();
        }
    }
    no_gpu_ = provider_ != nullptr
                  ? provider_->available()
                  : Status::error(WEFT_ERR_UNSUPPORTED, "Weft has no GPU module here (it was built "
                                                        "without one, or weft-info says why)");
    return {};
}

Result<std::vector<std::string>> Transports::allowed_names() {
    std::vector<std::string> known;
    for (const Module& module : modules_) {
        for (const auto& component : module.components) {
            known.emplace_back(component->name());
        }
    }
    for (const TransportSlot& broken : slots_) {
        known.push_back(broken.transport);
    }

    const std::string& given = settings_["WEFT_TRANSPORTS"].text;
    const bool excludes = given.starts_with('^');
    std::vector<std::string> names;
    for (const std::string& item : split(lower_case(given), ',')) {
        const std::string name(trim(item.substr(excludes && item.starts_with('^') ? 1 : 0)));
        const std::string complaint =
            concat("WEFT_TRANSPORTS=", given, ": there is no transport '", name, "'",
                   suggestion(name, known), "; this build has ", join(known, ", "));
        if (name == "all") {
            names = known;
        } else if (contains(known, name)) {
            names.push_back(name);
        } else if (excludes && suggestion(name, known).empty()) {
            // Leaving out what a build lacks is harmless, and lets one script serve all builds.
            log_.write(WEFT_LOG_WARN, complaint);
        } else {
            return Status::error(WEFT_ERR_INVALID_SETTING, complaint);
        }
    }
    if (!excludes) {
        return names;
    }
    std::erase_if(known, [&](const std::string& name) { return contains(names, name); });
    return known;
}

void Transports::open_devices(Component& component) {
    const Result<std::vector<std::string>> devices = component.devices();
    if (!devices.ok() || devices->empty()) {
        slots_.push_back({component.name(), "", &component, nullptr,
                          devices.ok() ? "it has no device" : devices.status().message(),
                          !devices.ok() && devices.status().code() != WEFT_ERR_UNSUPPORTED});
        return;
    }
    for (const std::string& device : *devices) {
        Result<std::unique_ptr<Domain>> domain = component.open_domain(device);
        slots_.push_back({component.name(), device, &component,
                          domain.ok() ? std::move(*domain) : nullptr, domain.status().message(),
                          !domain.ok()});
        if (!domain.ok()) {
            log_.write(WEFT_LOG_WARN, component.name(), ": ", domain.status().message());
        }
    }
}

Distance Transports::distance(std::uint32_t slot, MemoryInfo memory) const {
    const Capabilities& capabilities = slots_[slot].domain->capabilities();
    if (!capabilities.is_adapter || !memory.on_gpu() || gpu() == nullptr) {
        return Distance::loc;
    }
    const Result<std::string> bus_id = gpu()->bus_id(memory.device);
    return bus_id.ok() && !capabilities.bus_id.empty()
               ? machine_.distance(*bus_id, capabilities.bus_id)
               : Distance::sys;
}

Status Transports::check_direct_access(std::uint32_t slot, MemoryInfo memory) const {
    const Distance apart = distance(slot, memory);
    const auto level = static_cast<Distance>(settings_["WEFT_GDR_LEVEL"].number);
    if (apart <= level) {
        return {};
    }
    return Status::error(WEFT_ERR_ACCESS_DENIED, "GPU ", memory.device, " is at distance ",
                         distance_name(apart), " from ", slots_[slot].device,
                         ", beyond WEFT_GDR_LEVEL=", distance_name(level), " (set it to ",
                         distance_name(apart), " to go direct, which may be slower)");
}

std::vector<GpuSurvey> Transports::survey() const {
    return provider_ == nullptr ? std::vector<GpuSurvey>() : provider_->survey();
}

} // namespace weft
