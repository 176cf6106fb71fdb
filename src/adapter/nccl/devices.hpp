// What NCCL is told of the network: a device for each adapter that Weft drives, or else one for its
// best other transport. Both tables have the same devices.
//
// NCCL plans its channels by them, and decides whether to hand over GPU memory. Which path a
// message takes is still the selector's choice.
#pragma once

#include "entry.hpp"

namespace weft::nccl {

/// NCCL reads the size of what has moved as an int.
inline constexpr std::size_t longest_transfer = std::size_t{1} << 30;

/// Looks at the machine, the first time. If Weft cannot start, it logs why and leaves no device.
void initialise(Logger logger);

void count_devices(int* count);
void describe_device(int device, Properties* properties);
void check_device(int device);

/// The process's context. It ends with its last holder, which hands its last bytes to the kernel.
std::shared_ptr<const Context> shared_context();

} // namespace weft::nccl
