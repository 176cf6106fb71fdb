// Turns hwloc's tree and the GPUs' facts into a Layout.
#pragma once

#include "base/topology/hwloc_tree.hpp"
#include "base/topology/layout.hpp"

#include <vector>

namespace weft {

/// `gpus` must be tidied.
Layout build_layout(const HwlocTree& tree, std::vector<GpuSurvey> gpus);

} // namespace weft
