// Whether one GPU may reach another's memory directly, and arranging that it can.
#pragma once

#include "transport/cuda_common/platform.hpp"

namespace weft::cuda {

/// Success if they are the same GPU, or if both the hardware and WEFT_P2P_LEVEL allow it. The error
/// names the two devices. It creates no context.
Status check_peer_access(const Settings& settings, const Gpu& accessor, const Gpu& owner);

/// Lets kernels on `accessor` read and write a buffer of this process that lies on `owner`.
Status grant_peer_access(Gpu& accessor, Gpu& owner, const void* address, std::size_t length);

/// The same for all of a pool's memory. `accessor` is open.
Status grant_pool_access(const Gpu& accessor, CUmemoryPool pool);

} // namespace weft::cuda
