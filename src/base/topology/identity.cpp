#include "base/topology/identity.hpp"

#include "base/file.hpp"
#include "base/text.hpp"
#include "base/topology/cpu.hpp"

#include <sys/utsname.h>

#include <filesystem>
#include <set>

namespace weft {
namespace {

namespace fs = std::filesystem;

/// Its first line; empty if there is no such file.
std::string attribute(const fs::path& path) {
    const Result<std::string> text = read_file(path, 4096);
    return text.ok() ? std::string(trim(text->substr(0, text->find('\n')))) : "";
}

/// PCI's base classes for network controllers, display controllers and accelerators.
bool moves_data(std::string_view pci_class) {
    return pci_class.starts_with("0x02") || pci_class.starts_with("0x03") ||
           pci_class.starts_with("0x12");
}

std::string followed_by(std::string line, const std::set<std::string>& items) {
    for (const std::string& item : items) {
        line += "; " + item;
    }
    return line;
}

} // namespace

MachineIdentity MachineIdentity::read(const std::string& sysfs) {
    // Sets, since the number of virtual functions changes with what runs on the host.
    std::set<std::string> devices;
    std::set<std::string> drivers;
    for (const fs::path& device : list_folder(sysfs + "/bus/pci/devices")) {
        if (!moves_data(attribute(device / "class"))) {
            continue;
        }
        devices.insert(attribute(device / "vendor") + ":" + attribute(device / "device"));
        // A driver that is part of the kernel has no version of its own.
        if (const std::string version = attribute(device / "driver/module/version");
            !version.empty()) {
            std::error_code unnamed;
            drivers.insert(fs::read_symlink(device / "driver", unnamed).filename().string() + " " +
                           version);
        }
    }

    utsname system{};
    uname(&system);
    const std::string cpus = sysfs + "/devices/system/cpu/";
    std::string model = this_cpu_model();
    if (model.empty()) {
        model = concat(system.machine, " ", attribute(cpus + "cpu0/regs/identification/midr_el1"));
    }
    return {followed_by(std::string(trim(concat(model, "; CPUs ", attribute(cpus + "present")))),
                        devices),
            followed_by(concat(system.sysname, " ", system.release), drivers)};
}

} // namespace weft
