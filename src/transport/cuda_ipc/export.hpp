// The owner's side: turns GPU memory into handles and descriptors that another process can open.
#pragma once

#include "transport/cuda_common/pointer.hpp"
#include "transport/cuda_ipc/wire.hpp"

#include <array>

namespace weft::cuda {

/// Why memory of this kind cannot be exported, with the remedy.
Status not_exportable(weft_memory_kind kind);

Result<std::unique_ptr<Registration>> register_for_export(Platform& platform,
                                                          const MemoryRange& range);

/// Describes one worker's cudaMalloc buffers for loans, remembering the latest handles.
class Lender : Immovable {
public:
    explicit Lender(Platform& platform) : platform_(platform) {}

    Status lend(const MemoryRange& range, Loan& loan);

private:
    Status describe(CUdeviceptr address, WireLoan& wire);

    Platform& platform_;
    /// Placed by buffer id. A handle holds no memory, so that of a freed buffer does no harm.
    std::array<WireLoan, 61> known_{};
};

} // namespace weft::cuda
