// Copies between pageable memory and one GPU, in a pipeline through slots of pinned memory.
//
//   to the GPU:    free ──> host copy into the slot ──> lane ──> free
//   from the GPU:  free ──> lane ──> host copy out of the slot ──> free
//
// A large copy is spread over many slots, whose host copies are done by helper threads; a small one
// takes one slot, and the worker does the host copy itself.
#pragma once

#include "transport/cuda_common/helper.hpp"
#include "transport/cuda_common/lane.hpp"

#include <deque>
#include <optional>
#include <vector>

namespace weft::cuda {

/// Copies of at least this many bytes use the helpers: below it, waking them costs what they save.
inline constexpr std::size_t helper_threshold = std::size_t{2} << 20;

class Stager : Immovable {
public:
    /// The lanes must be destroyed before the stager, whose slots they may be copying.
    Stager(Gpu& gpu, const Settings& settings, Lane& to_gpu, Lane& to_host);
    ~Stager();

    /// One side is pageable, and the other on the GPU. Returns pending or an error.
    Status add(const Copy& copy, Completion& completion);

    unsigned progress();

    [[nodiscard]] bool idle() const { return jobs_.in_use() == 0; }

    /// Whether `progress` has something to do now.
    [[nodiscard]] bool ready() const;

private:
    struct Shelf;

    struct Job : ListNode<> {
        Copy copy;               ///< Its segments shrink as slots take them.
        std::size_t taken = 0;   ///< Of the first segment.
        std::size_t portion = 0; ///< How much goes into one slot.
        Completion* completion = nullptr;
        unsigned slots_out = 0;
        bool far_is_gpu = false;
        bool to_gpu = false;
        bool use_helpers = false;
        Status status;

        [[nodiscard]] Gate* host_gate() const { return far_is_gpu ? nullptr : copy.gate; }
    };

    struct Slot final : ListNode<>, Completion {
        Slot(Stager& owner, Shelf& home, std::byte* pinned)
            : stager(owner), shelf(home), memory(pinned) {}
        void complete(Status status) override;

        Stager& stager;
        Shelf& shelf;
        std::byte* memory;
        Job* job = nullptr;
        /// The same parts, as the lane and as the CPU copy them.
        std::vector<Segment> gpu_parts;
        std::vector<HostCopy> host_parts;
        const Helper* helper = nullptr;
        std::uint64_t helper_task = 0;
    };

    /// Slots of one size, made on first use, and the jobs that wait for them.
    struct Shelf {
        std::size_t slot_size;
        std::size_t slot_count;
        PinnedStore::Buffer memory{};
        std::deque<Slot> slots{};
        List<Slot> free{};
        List<Job> waiting{};
    };

    Status stock(Shelf& shelf);
    unsigned feed(Shelf& shelf);
    static std::size_t pack(Job& job, Slot& slot);
    void start_host_copy(Slot& slot);
    void after_host_copy(Slot& slot);
    void start_gpu_copy(Slot& slot);
    void release(Slot& slot, Status status);
    unsigned collect_from_helpers();

    Gpu& gpu_;
    const Settings& settings_;
    Lane& to_gpu_;
    Lane& to_host_;
    Pool<Job> jobs_;
    List<Job> ended_;
    Shelf small_;
    Shelf large_;
    List<Slot> with_helpers_;
    std::optional<std::vector<std::unique_ptr<Helper>>> helpers_;
};

} // namespace weft::cuda
