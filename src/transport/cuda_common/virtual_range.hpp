// A reserved range of GPU addresses, filled from its start with chunks of physical memory.
#pragma once

#include "transport/cuda_common/gpu.hpp"

#include <vector>

namespace weft::cuda {

class VirtualRange final : public MemoryHold {
public:
    /// `gpu` is open. It only lends its context to the calls; see `grant`.
    static Result<std::unique_ptr<VirtualRange>> reserve(const Gpu& gpu, std::size_t size);

    VirtualRange(const Context& context, std::size_t size) : context_(context), size_(size) {}
    ~VirtualRange() override;

    [[nodiscard]] std::byte* address() const override { return as_pointer(base_); }

    /// Maps a whole chunk after the last. The mapping keeps it alive, so its handle may go.
    Status append(CUmemGenericAllocationHandle chunk, std::size_t size);

    /// Lets a GPU read and write the range, once it is full.
    Status grant(const Gpu& gpu);

private:
    Context context_;
    CUdeviceptr base_ = 0;
    std::size_t size_;
    std::size_t mapped_ = 0;
    std::vector<std::size_t> chunk_sizes_;
};

} // namespace weft::cuda
