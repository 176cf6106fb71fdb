// What is known of the GPUs beyond sysfs, and how it travels in hwloc's XML.
//
// Weft writes the facts as attributes of the machine, which every hwloc tool keeps. For GPU 0:
//
//   <info name="WeftGpu0BusId" value="0000:3b:00.0"/>
//   <info name="WeftGpu0Name" value="NVIDIA H100 PCIe"/>
//   <info name="WeftGpu0Uuid" value="GPU-..."/>
//   <info name="WeftGpu0MemoryBytes" value="85899345920"/>
//   <info name="WeftGpu0PciMBps" value="63015"/>
//   <info name="WeftGpu0NvlinkMBps" value="0000:3c:00.0=300000,switch=50000"/>
//
// Bandwidths are whole MB/s, which read the same in every locale.
#pragma once

#include "base/topology/hwloc_tree.hpp"

#include <weft/transport/machine.hpp>

#include <vector>

namespace weft {

/// Rounded to what a file can hold, so that a machine and its dump give the same answers.
double to_whole_mb_s(double gb_s);

/// Whether a PCI device is an NVIDIA GPU.
bool is_gpu(hwloc_obj_t pci_device);

/// Sorted by canonical bus id, without GPUs that have none, and with one link for each peer.
std::vector<GpuSurvey> tidied(std::vector<GpuSurvey> gpus);

/// The facts that Weft wrote; none if the tree is no dump of Weft's.
Result<std::vector<GpuSurvey>> read_gpu_facts(const HwlocTree& tree);
void write_gpu_facts(HwlocTree& tree, const std::vector<GpuSurvey>& gpus);

/// What hwloc knows: the GPUs on the PCI tree and, in a file from an lstopo that has NVML, their
/// names and NVLinks.
std::vector<GpuSurvey> gpus_known_to_hwloc(const HwlocTree& tree);

} // namespace weft
