// Tells the CPU's maker without loading the topology.
#pragma once

#include <weft/transport/machine.hpp>

#include <string_view>

namespace weft {

/// From CPUID's vendor string (empty if there is none) and the architecture as uname gives it.
CpuKind cpu_kind_of(std::string_view vendor, std::string_view architecture);

/// Of the CPU that this runs on.
CpuKind this_cpu_kind();

/// As CPUID gives it. Empty on processors without that instruction.
std::string this_cpu_model();

} // namespace weft
