// cuda_copy: put and get between workers of one process, where at least one side is GPU memory.
#pragma once

#include "transport/cuda_common/platform.hpp"

namespace weft::cuda {

std::unique_ptr<Component> make_copy_component(Platform& platform);

} // namespace weft::cuda
