// The CUDA driver, found at run time so that the module loads on a machine that has none.
#pragma once

#include <weft/transport/status.hpp>

#include <cuda.h>
#include <cudaTypedefs.h>

#include <cstddef>
#include <string>

// Each function with the version of its signature. Asking the driver for exactly that version gives
// the same calls whichever toolkit built the module. None is newer than CUDA 12.0.
#define WEFT_CUDA_FUNCTIONS(X)                   \
    X(cuCtxEnablePeerAccess, 4000)               \
    X(cuCtxGetCurrent, 4000)                     \
    X(cuCtxGetId, 12000)                         \
    X(cuCtxGetStreamPriorityRange, 5050)         \
    X(cuCtxPopCurrent, 4000)                     \
    X(cuCtxPushCurrent, 4000)                    \
    X(cuDeviceCanAccessPeer, 4000)               \
    X(cuDeviceGet, 2000)                         \
    X(cuDeviceGetAttribute, 2000)                \
    X(cuDeviceGetCount, 2000)                    \
    X(cuDeviceGetName, 2000)                     \
    X(cuDeviceGetPCIBusId, 4010)                 \
    X(cuDeviceGetUuid, 11040)                    \
    X(cuDevicePrimaryCtxGetState, 7000)          \
    X(cuDevicePrimaryCtxRelease, 11000)          \
    X(cuDevicePrimaryCtxRetain, 7000)            \
    X(cuDriverGetVersion, 2020)                  \
    X(cuEventCreate, 2000)                       \
    X(cuEventDestroy, 4000)                      \
    X(cuEventQuery, 2000)                        \
    X(cuEventRecord, 2000)                       \
    X(cuFlushGPUDirectRDMAWrites, 11030)         \
    X(cuFuncGetAttribute, 2020)                  \
    X(cuGetErrorName, 6000)                      \
    X(cuGetErrorString, 6000)                    \
    X(cuInit, 2000)                              \
    X(cuIpcCloseMemHandle, 4010)                 \
    X(cuIpcGetMemHandle, 4010)                   \
    X(cuIpcOpenMemHandle, 11000)                 \
    X(cuLaunchHostFunc, 10000)                   \
    X(cuLaunchKernel, 4000)                      \
    X(cuMemAddressFree, 10020)                   \
    X(cuMemAddressReserve, 10020)                \
    X(cuMemAlloc, 3020)                          \
    X(cuMemAllocFromPoolAsync, 11020)            \
    X(cuMemAllocManaged, 6000)                   \
    X(cuMemCreate, 10020)                        \
    X(cuMemExportToShareableHandle, 10020)       \
    X(cuMemFree, 3020)                           \
    X(cuMemGetAccess, 10020)                     \
    X(cuMemGetAllocationGranularity, 10020)      \
    X(cuMemGetHandleForAddressRange, 11070)      \
    X(cuMemHostRegister, 6050)                   \
    X(cuMemHostUnregister, 4000)                 \
    X(cuMemImportFromShareableHandle, 10020)     \
    X(cuMemMap, 10020)                           \
    X(cuMemPoolCreate, 11020)                    \
    X(cuMemPoolDestroy, 11020)                   \
    X(cuMemPoolExportPointer, 11020)             \
    X(cuMemPoolExportToShareableHandle, 11020)   \
    X(cuMemPoolImportFromShareableHandle, 11020) \
    X(cuMemPoolImportPointer, 11020)             \
    X(cuMemPoolSetAccess, 11020)                 \
    X(cuMemRelease, 10020)                       \
    X(cuMemRetainAllocationHandle, 11000)        \
    X(cuMemSetAccess, 10020)                     \
    X(cuMemUnmap, 10020)                         \
    X(cuMemcpy2DAsync, 3020)                     \
    X(cuMemcpyAsync, 4000)                       \
    X(cuMemcpyPeerAsync, 4000)                   \
    X(cuModuleGetFunction, 2000)                 \
    X(cuModuleLoadData, 2000)                    \
    X(cuModuleUnload, 2000)                      \
    X(cuPointerGetAttributes, 7000)              \
    X(cuPointerSetAttribute, 6000)               \
    X(cuStreamCreateWithPriority, 5050)          \
    X(cuStreamDestroy, 4000)                     \
    X(cuStreamGetCtx, 9020)                      \
    X(cuStreamIsCapturing, 10000)                \
    X(cuStreamQuery, 2000)                       \
    X(cuStreamSynchronize, 2000)                 \
    X(cuStreamWaitEvent, 3020)                   \
    X(cuStreamWriteValue64, 11070)               \
    X(cuThreadExchangeStreamCaptureMode, 10010)

namespace weft::cuda {

struct Driver {
#define WEFT_CUDA_MEMBER(name, version) PFN_##name##_v##version name = nullptr;
    WEFT_CUDA_FUNCTIONS(WEFT_CUDA_MEMBER)
#undef WEFT_CUDA_MEMBER
};

/// Usable once `load_driver` has succeeded.
extern Driver driver;

/// Loads the library, once per process, without starting it.
Status load_driver();

/// Such as "out of memory (CUDA_ERROR_OUT_OF_MEMORY)".
std::string error_text(CUresult result);

/// Turns a driver's result into a status. `action` follows the word "cannot".
template <typename... Parts>
Status check(CUresult result, const Parts&... action) {
    if (result == CUDA_SUCCESS) [[likely]] {
        return {};
    }
    return Status::error(result == CUDA_ERROR_OUT_OF_MEMORY ? WEFT_ERR_NO_MEMORY : WEFT_ERR_DEVICE,
                         "cuda: cannot ", action..., ": ", error_text(result));
}

inline CUdeviceptr device_address(const void* pointer) {
    return reinterpret_cast<CUdeviceptr>(pointer);
}

inline std::byte* as_pointer(CUdeviceptr address) {
    return reinterpret_cast<std::byte*>(address);
}

inline constexpr CUmemAllocationHandleType by_descriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

} // namespace weft::cuda
