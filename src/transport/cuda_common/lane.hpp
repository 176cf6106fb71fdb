// One stream's queue of copies between memory that the GPU reaches by itself, or of atomics.
//
//   add ──> waiting ──launch──> flying ──the group's flag──> completion
//              └── gate closed, or the driver refused ──┘ (with an error)
//
// A launch turns what is waiting into one group: driver copies for large segments, one kernel for
// all the small ones, and one flag write. It costs the CPU 6 us however little it carries, so the
// lane launches at once only when it is idle, and otherwise lets a backlog gather.
#pragma once

#include "base/clock.hpp"
#include "base/list.hpp"
#include "base/pool.hpp"
#include "transport/cuda_common/atomic_step.hpp"
#include "transport/cuda_common/copy_piece.hpp"
#include "transport/cuda_common/flagged_stream.hpp"
#include "transport/cuda_common/platform.hpp"

namespace weft::cuda {

enum class Route { to_gpu, to_host, within_gpu, atomics };

/// Segments from this length on get a driver copy of their own. Its call takes 6 us, which a
/// shorter copy does not hide: on an H200, a stream of 8 MiB driver copies reached 0.6 of the full
/// speed.
constexpr std::size_t driver_copy_threshold(Route route) {
    return route == Route::within_gpu ? std::size_t{16} << 20 : std::size_t{256} << 10;
}

class Lane : Immovable {
public:
    /// `gpu` is open. `engines_only` is the copier's; see `Copier::keep_to_engines`.
    Lane(Gpu& gpu, const Settings& settings, Route route, const bool& engines_only)
        : gpu_(gpu), settings_(settings), engines_only_(engines_only), route_(route),
          large_(driver_copy_threshold(route)) {}
    ~Lane();

    /// Makes the stream and loads the kernel, unless that has been done.
    Status open() { return stream_ ? Status() : open_now(); }

    /// Returns pending or an error. `far_gpu`, which is open, is set if the far side lies on
    /// another GPU to which this one may have no access.
    Status add(const Copy& copy, Completion& completion, const Gpu* far_gpu = nullptr);

    /// For the route `atomics`, which takes nothing else. Returns pending or an error.
    Status add(const AtomicStep& step, std::uint64_t* old_value, Gate* gate,
               Completion& completion);

    /// Starts what was held back for `Copy::more`.
    void release_held();

    /// `thorough` is for the first call after a sleep.
    unsigned progress(bool thorough);

    [[nodiscard]] bool idle() const { return waiting_.empty() && flying_.empty(); }

    /// Whether `progress` has something to do now.
    [[nodiscard]] bool ready() const;

private:
    struct Job : ListNode<> {
        std::span<const Segment> rest; ///< Not launched yet.
        CUdeviceptr far_base = 0;
        const Gpu* far_gpu = nullptr;
        Gate* gate = nullptr;
        Completion* completion = nullptr;
        /// The last group that has a part of it; 0 for none. With one, the gate has one launch.
        std::uint64_t group = 0;
        bool put = false;
        bool fusable = false;
        bool engine_only = false; ///< It goes to the GPU, which must not switch processes for it.
        bool detours = false;     ///< It stays within the GPU, but must go by way of the host.
        Status status;

        AtomicStep step{};
        std::uint64_t* old_value = nullptr;
        /// Where the kernel leaves the old value; null once that has been collected.
        const std::uint64_t* result = nullptr;
    };
    struct Group;

    Status open_now();
    Job& take_job(Gate* gate, Completion& completion);
    void enqueue(Job& job, bool more, bool large);
    [[nodiscard]] bool has_room() const;
    bool still_gathering();
    void launch();
    void fill(Group& group);
    bool issue(Job& job, Group& group);
    static void issue_atomic(Job& job, Group& group);
    void collect_old_values(std::uint64_t ended);
    Status copy_by_driver(const Job& job, const Piece& piece) const;
    CUresult copy_by_detour(const Piece& piece) const;
    Status run_pieces(const Group& group) const;
    Status run_steps(const Group& group) const;
    void fail_groups_after(std::uint64_t group, const Status& why);
    void abandon_stream(const Status& why);
    unsigned complete_ended();

    Gpu& gpu_;
    const Settings& settings_;
    const bool& engines_only_;
    Route route_;
    std::size_t large_;
    std::unique_ptr<FlaggedStream> stream_;
    CUfunction kernel_ = nullptr;
    PinnedStore::Buffer lists_; ///< The kernel's pieces or steps, for each group in flight.
    PinnedStore::Buffer detour_;

    Pool<Job> jobs_;
    List<Job> waiting_;
    List<Job> flying_;
    std::size_t waiting_segments_ = 0;
    bool held_ = false;  ///< The last copy came with `more`.
    bool grown_ = false; ///< The backlog has grown since the last `progress`.
    Instant last_launch_;
    unsigned fruitless_polls_ = 0;
};

} // namespace weft::cuda
