// Asks NVML about every GPU of the machine. That neither starts the CUDA driver nor needs it.
#pragma once

#include <weft/transport/machine.hpp>

#include <vector>

namespace weft::cuda {

/// Empty without NVML.
std::vector<GpuSurvey> survey_gpus();

} // namespace weft::cuda
