// PCI bus ids, which sysfs, CUDA and NVML each spell in their own way.
#pragma once

#include <string>
#include <string_view>

namespace weft {

/// The spelling of sysfs: "0000:3b:00.0".
std::string format_bus_id(unsigned domain, unsigned bus, unsigned device, unsigned function);

/// That spelling of an id in either case, whose domain has up to 8 digits or is left out. Empty if
/// the text is no bus id.
std::string canonical_bus_id(std::string_view text);

} // namespace weft
