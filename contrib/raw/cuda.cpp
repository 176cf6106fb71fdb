// Raw loops of cudaMemcpy on GPU 0. A case is "FROM-to-TO", where each side is cuda, pinned
// (cudaMallocHost), registered (cudaHostRegister) or pageable.
#include "loop.hpp"

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <memory>

namespace {

using Memory = std::unique_ptr<void, void (*)(void*)>;

constexpr int filler = 0x5a;

void check(cudaError_t error, const char* call) {
    if (error != cudaSuccess) {
        throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(error));
    }
}

void synchronise() {
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
}

Memory allocate_pageable(std::size_t size) {
    void* data = nullptr;
    if (posix_memalign(&data, 4096, size) != 0) {
        throw std::runtime_error("cannot allocate " + std::to_string(size) + " bytes");
    }
    std::memset(data, filler, size);
    return {data, std::free};
}

Memory allocate(const std::string& kind, std::size_t size) {
    void* data = nullptr;
    if (kind == "cuda") {
        check(cudaMalloc(&data, size), "cudaMalloc");
        check(cudaMemset(data, filler, size), "cudaMemset");
        return {data, [](void* address) { cudaFree(address); }};
    }
    if (kind == "pinned") {
        check(cudaMallocHost(&data, size), "cudaMallocHost");
        std::memset(data, filler, size);
        return {data, [](void* address) { cudaFreeHost(address); }};
    }
    if (kind == "registered") {
        Memory pageable = allocate_pageable(size);
        check(cudaHostRegister(pageable.get(), size, cudaHostRegisterDefault), "cudaHostRegister");
        return {pageable.release(), [](void* address) {
                    cudaHostUnregister(address);
                    std::free(address);
                }};
    }
    if (kind == "pageable") {
        return allocate_pageable(size);
    }
    throw std::runtime_error("no kind of memory is named " + kind);
}

double measure(const raw::Request& request) {
    const std::string separator = "-to-";
    const std::size_t middle = request.name.find(separator);
    if (middle == std::string::npos) {
        throw std::runtime_error("no case is named " + request.name);
    }
    const Memory source = allocate(request.name.substr(0, middle), request.size);
    const Memory destination =
        allocate(request.name.substr(middle + separator.size()), request.size);
    synchronise();
    // cudaMemcpy does not wait for a copy within the GPU, so the loop would run far ahead of it.
    const bool returns_early = request.name == "cuda-to-cuda";
    const auto copy = [&] {
        check(cudaMemcpy(destination.get(), source.get(), request.size, cudaMemcpyDefault),
              "cudaMemcpy");
        if (returns_early) {
            synchronise();
        }
    };
    return raw::seconds_per_call(request, copy, synchronise);
}

void start_gpu() {
    check(cudaSetDevice(0), "cudaSetDevice");
    synchronise();
}

} // namespace

int main(int argc, char** argv) {
    return raw::serve(argc, argv, start_gpu, measure);
}
