// A stream whose work is cut into numbered groups. After each, the GPU writes the group's number to
// a flag in pinned memory, so that any thread sees how far it has come without calling the driver.
#pragma once

#include "transport/cuda_common/gpu.hpp"

#include <cstdint>

namespace weft::cuda {

class FlaggedStream : Immovable {
public:
    /// `gpu` is open.
    static Result<std::unique_ptr<FlaggedStream>> open(Gpu& gpu);

    FlaggedStream(Gpu& gpu, Owned<CUstream> stream, PinnedStore::Counter flag);

    [[nodiscard]] CUstream handle() const { return stream_.get(); }
    [[nodiscard]] const ProgressCounter& flag() const { return *flag_; }

    /// The number of the group that work queued now belongs to.
    [[nodiscard]] std::uint64_t open_group() const { return closed_ + 1; }
    /// Acquires the group's data: the driver puts a barrier before the flag's write.
    [[nodiscard]] std::uint64_t last_ended() const {
        return flag_->load(std::memory_order_acquire);
    }
    [[nodiscard]] std::uint64_t groups_in_flight() const { return closed_ - last_ended(); }

    /// Ends the open group. The GPU's context is current. After an error, call `settle`.
    Status close_group();

    /// A failed stream never writes its flag, so this has to be asked now and then. After an error,
    /// call `settle`.
    Status health() const;

    /// Waits until nothing runs on the stream any more, and counts every closed group as ended.
    void settle();

private:
    Gpu& gpu_;
    Owned<CUstream> stream_;
    PinnedStore::Counter flag_;
    std::uint64_t closed_;
    bool writes_values_;
};

} // namespace weft::cuda
