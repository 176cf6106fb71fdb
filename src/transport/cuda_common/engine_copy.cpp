#include "transport/cuda_common/engine_copy.hpp"

namespace weft::cuda {
namespace {

constexpr std::size_t least_plain_engine_copy = std::size_t{32} << 10;

/// Up to here, rows of one byte take less time than a second driver call.
constexpr std::size_t most_byte_rows = 255;

CUresult copy_rows(CUdeviceptr to, CUdeviceptr from, std::size_t width, std::size_t rows,
                   CUstream stream) {
    CUDA_MEMCPY2D copy{};
    copy.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
    copy.srcDevice = from;
    copy.srcPitch = width;
    copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
    copy.dstDevice = to;
    copy.dstPitch = width;
    copy.WidthInBytes = width;
    copy.Height = rows;
    return driver.cuMemcpy2DAsync(&copy, stream);
}

} // namespace

CUresult copy_by_engine(CUdeviceptr to, CUdeviceptr from, std::size_t length, CUstream stream) {
    if (length >= least_plain_engine_copy) {
        return driver.cuMemcpyAsync(to, from, length, stream);
    }
    if (length % 2 == 0) {
        return copy_rows(to, from, length / 2, 2, stream);
    }
    if (length <= most_byte_rows) {
        return copy_rows(to, from, 1, length, stream);
    }
    const std::size_t even = length - 3;
    const CUresult result = copy_rows(to, from, even / 2, 2, stream);
    return result != CUDA_SUCCESS ? result : copy_rows(to + even, from + even, 1, 3, stream);
}

} // namespace weft::cuda
