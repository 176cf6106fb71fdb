// A copy to the GPU that only a copy engine takes part in.
//
// The driver sends a plain copy of under 32 KiB from the host through the context's compute queue.
// If another process used the GPU last, the GPU must first switch processes, which takes 145 us. A
// copy of two or more rows goes to a copy engine whatever its size, and copy engines serve all
// processes at once. That does not help a single byte, nor managed memory.
#pragma once

#include "transport/cuda_common/driver.hpp"

namespace weft::cuda {

/// `from` is pinned host memory that holds the bytes already, `to` is not managed, and the stream's
/// context is current.
CUresult copy_by_engine(CUdeviceptr to, CUdeviceptr from, std::size_t length, CUstream stream);

/// The same for a source that earlier work on the stream has yet to write.
CUresult copy_later_by_engine(CUdeviceptr to, CUdeviceptr from, std::size_t length,
                              CUstream stream);

} // namespace weft::cuda
