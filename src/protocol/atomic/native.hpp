// An atomic that an adapter carries out. Adapters have a 64-bit add and compare-swap only, so the
// rest is a loop of compare-swaps on the 8 aligned bytes that hold the word.
#pragma once

#include "protocol/connection.hpp"
#include "resource/remote_region.hpp"

namespace weft {

class NativeAtomic : Task, Completion {
public:
    /// `offset` counts from the region's first byte, which is aligned. The region outlives it.
    void start_native(Connection& connection, RemoteRegion& region, std::uint32_t slot,
                      std::uint64_t offset, const Atomic& atomic);

protected:
    ~NativeAtomic() = default;
    virtual void native_ended(Status status, std::uint64_t old_value) = 0;

private:
    [[nodiscard]] bool is_one_step() const {
        return atomic_.width() == 8 &&
               (atomic_.op == WEFT_ATOMIC_ADD || atomic_.op == WEFT_ATOMIC_COMPARE_SWAP);
    }

    bool advance() override;
    void abandon(const Status& why) override { native_ended(why, 0); }
    void complete(Status status) override;

    Connection* connection_ = nullptr;
    RemoteRegion* region_ = nullptr;
    std::uint32_t slot_ = 0;
    std::uint64_t offset_ = 0;
    Atomic atomic_;
    /// What the 8 bytes are thought to hold, what they were found to, and the word's part of that.
    std::uint64_t guess_ = 0;
    std::uint64_t found_ = 0;
    std::uint64_t old_value_ = 0;
};

} // namespace weft
