// Lets a test call the CUDA driver, and steer its double, without linking to either.
#pragma once

#include "cuda/double/control.hpp"
#include "support/harness.hpp"

#include <cuda.h>

namespace weft::test {

/// Null if there is no driver, or it has no such symbol.
void* driver_symbol(const char* name);

/// Makes the device's primary context current for a while. The context then stays for good.
class OnGpu {
public:
    explicit OnGpu(int device = 0);
    OnGpu(const OnGpu&) = delete;
    OnGpu& operator=(const OnGpu&) = delete;
    ~OnGpu();
};

inline CUdeviceptr gpu_address(const void* pointer) {
    return reinterpret_cast<CUdeviceptr>(pointer);
}

} // namespace weft::test

/// DRIVER(cuInit)(0). The inner macro sees the name with the version suffix that cuda.h gives it.
#define DRIVER(function) DRIVER_SYMBOL(function)
#define DRIVER_SYMBOL(symbol) \
    reinterpret_cast<decltype(&(symbol))>(::weft::test::driver_symbol(#symbol))

#define CHECK_DRIVER(function, ...)                                                             \
    ::weft::test::check_equal(DRIVER(function)(__VA_ARGS__), CUDA_SUCCESS, #function, __FILE__, \
                              __LINE__)
