// The kernels of the device tests. kernels.cu has them, or no_kernels.cpp says that there are none.
// A kernel that meets a failure ends its channel with it.
#pragma once

#include <weft/weft.h>

#include <cstdint>

namespace weft::perf {

/// Slot i of the destination, at `first + i * stride`, gets the source's slot `sources[i]`.
struct Slots {
    std::uint64_t size;
    std::uint64_t first;
    std::uint64_t stride;
    std::uint64_t count;
    const std::uint64_t* sources; ///< In GPU memory.
};

/// These throw if CUDA fails. They all use one stream of the current GPU.
namespace kernels {

/// Makes the GPU current, and loads the kernels.
void start(int device);

/// Signals word 0, after a put unless `size` is 0, and waits for the answer; `rounds` times.
void ping(const weft_device_channel& channel, std::uint64_t offset, std::uint64_t size,
          std::uint64_t earlier_rounds, std::uint64_t rounds);

/// Puts every slot `rounds` times, and flushes.
void put(const weft_device_channel& channel, const Slots& slots, std::uint64_t rounds);

[[nodiscard]] bool have_ended();

} // namespace kernels
} // namespace weft::perf
