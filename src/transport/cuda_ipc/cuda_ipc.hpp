// cuda_ipc: put and get on the GPU memory of another process on this host, by mapping it here.
#pragma once

#include "transport/cuda_common/platform.hpp"

namespace weft::cuda {

std::unique_ptr<Component> make_ipc_component(Platform& platform);

} // namespace weft::cuda
