#include "transport/cuda_common/engine_copy.hpp"

#include <cstring>

namespace weft::cuda {
namespace {

constexpr std::size_t least_plain_engine_copy = std::size_t{32} << 10;

/// On an H100 a copy of two rows takes 7.7 us, of three 8.6 and of 63 22; two calls take 11.
constexpr std::size_t row_counts[] = {2, 3, 5, 7};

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
    // A stream writes an aligned word itself 1.8 us sooner, on the GPUs that can.
    if (cuuint64_t word = 0; length == sizeof word && to % sizeof word == 0) {
        std::memcpy(&word, as_pointer(from), sizeof word);
        if (driver.cuStreamWriteValue64(stream, to, word, CU_STREAM_WRITE_VALUE_DEFAULT) ==
            CUDA_SUCCESS) {
            return CUDA_SUCCESS;
        }
    }
    return copy_later_by_engine(to, from, length, stream);
}

CUresult copy_later_by_engine(CUdeviceptr to, CUdeviceptr from, std::size_t length,
                              CUstream stream) {
    if (length >= least_plain_engine_copy || length == 1) {
        return driver.cuMemcpyAsync(to, from, length, stream);
    }
    for (const std::size_t rows : row_counts) {
        if (length % rows == 0) {
            return copy_rows(to, from, length / rows, rows, stream);
        }
    }
    const std::size_t even = length - 3;
    const CUresult result = copy_rows(to, from, even / 2, 2, stream);
    return result != CUDA_SUCCESS ? result : copy_rows(to + even, from + even, 1, 3, stream);
}

} // namespace weft::cuda
