#include "perf/kernels.hpp"

#include <weft/device.cuh>

#include <stdexcept>
#include <string>

namespace weft::perf::kernels {
namespace {

using device::Block;
using device::Channel;

constexpr std::uint64_t patience = 60 * device::second;

/// Up to this size a direct put is one thread's. Above it, a block has each slice.
constexpr std::uint64_t most_for_a_thread = 256;
constexpr std::uint64_t slice = std::uint64_t{64} << 10;
constexpr unsigned slice_threads = 512;

void check(cudaError_t error) {
    if (error != cudaSuccess) {
        throw std::runtime_error(std::string("this test runs kernels, and CUDA says: ") +
                                 cudaGetErrorString(error));
    }
}

__device__ void end(const Channel& channel, weft_status status) {
    status = status == WEFT_OK ? channel.flush(patience) : status;
    if (status != WEFT_OK) {
        channel.fail(status);
    }
}

__global__ void ping_kernel(Channel channel, std::uint64_t offset, std::uint64_t size,
                            std::uint64_t done, std::uint64_t last) {
    weft_status status = WEFT_OK;
    while (done < last && status == WEFT_OK) {
        status = size == 0 ? channel.signal(0, 1, Block())
                           : channel.put_signal(offset, offset, size, 0, 1, Block());
        status = status == WEFT_OK ? channel.wait(0, ++done, patience, Block()) : status;
    }
    end(channel, status);
}

__global__ void put_by_threads(Channel channel, Slots slots, std::uint64_t rounds) {
    const std::uint64_t slot = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (slot >= slots.count) {
        return;
    }
    const std::uint64_t source = slots.first + slots.sources[slot] * slots.stride;
    weft_status status = WEFT_OK;
    for (std::uint64_t round = 0; round < rounds && status == WEFT_OK; ++round) {
        status = channel.put(source, slots.first + slot * slots.stride, slots.size);
    }
    end(channel, status);
}

__global__ void __launch_bounds__(slice_threads)
    put_by_blocks(Channel channel, Slots slots, unsigned slices) {
    const unsigned slot = blockIdx.x / slices;
    const std::uint64_t skipped = blockIdx.x % slices * slice;
    const std::uint64_t source = slots.count == 1 ? 0 : slots.sources[slot];
    const weft_status status = channel.put(slots.first + source * slots.stride + skipped,
                                           slots.first + slot * slots.stride + skipped,
                                           min(slice, slots.size - skipped), Block());
    if (threadIdx.x == 0) {
        end(channel, status);
    }
}

} // namespace

void start(int device) {
    check(cudaSetDevice(device));
    check(device::preload(ping_kernel, put_by_threads, put_by_blocks));
}

void ping(const weft_device_channel& channel, std::uint64_t offset, std::uint64_t size,
          std::uint64_t earlier_rounds, std::uint64_t rounds) {
    const unsigned threads = Channel(channel).is_direct() && size > 16 ? slice_threads : 1;
    ping_kernel<<<1, threads, 0, cudaStreamPerThread>>>(channel, offset, size, earlier_rounds,
                                                        earlier_rounds + rounds);
    check(cudaGetLastError());
}

void put(const weft_device_channel& channel, const Slots& slots, std::uint64_t rounds) {
    const auto count = static_cast<unsigned>(slots.count);
    const auto slices = static_cast<unsigned>((slots.size + slice - 1) / slice);
    if (!Channel(channel).is_direct() || slots.size <= most_for_a_thread) {
        put_by_threads<<<(count + 255) / 256, 256, 0, cudaStreamPerThread>>>(channel, slots,
                                                                             rounds);
    } else {
        // A block that did all its rounds at once would find its slice in the cache.
        for (std::uint64_t round = 0; round < rounds; ++round) {
            put_by_blocks<<<count * slices, slice_threads, 0, cudaStreamPerThread>>>(channel, slots,
                                                                                     slices);
            check(cudaStreamSynchronize(cudaStreamPerThread));
        }
    }
    check(cudaGetLastError());
}

bool have_ended() {
    const cudaError_t state = cudaStreamQuery(cudaStreamPerThread);
    check(state == cudaErrorNotReady ? cudaSuccess : state);
    return state == cudaSuccess;
}

} // namespace weft::perf::kernels
