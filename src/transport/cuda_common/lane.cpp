#include "transport/cuda_common/lane.hpp"

#include "transport/cuda_common/engine_copy.hpp"
#include "transport/cuda_common/pointer.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

/// One group runs while the next are queued, so the GPU never waits for the CPU; and what comes
/// later shares a flag write, which would cost a stream of large copies 2 us each.
constexpr std::size_t max_groups_in_flight = 3;

/// A block copies this in two rounds of loads, and 4,096 such blocks fill an H100 four times over.
constexpr std::size_t piece_length = std::size_t{32} << 10;
constexpr std::size_t max_pieces = 8192;
static_assert(driver_copy_threshold(Route::within_gpu) <= max_pieces * piece_length);

/// These keep a group short, since a closed gate and every completion in it wait for its end; and
/// they keep the driver's queue from filling, which would block the caller.
constexpr std::size_t max_driver_copies = 64;
constexpr std::size_t max_driver_bytes = std::size_t{4} << 30;

/// A backlog of this many segments does not wait for a poll: its launch adds 6 ns to each.
constexpr std::size_t worth_a_launch = 1024;

/// While the caller goes on posting between polls, launches are at least this far apart, so that
/// they take no more than a sixth of its time.
constexpr Duration gathering_time = std::chrono::microseconds(40);

/// A kernel does the driver's copies within one GPU, but its engines reach the host. At this size
/// the driver's two calls take a twentieth of the time.
constexpr std::size_t detour_size = std::size_t{8} << 20;

/// A query takes 0.3 us.
constexpr unsigned polls_between_queries = 4096;

/// The copy itself does not tell: it names the GPU that sees a peer's memory, not the one that has
/// it.
bool stays_on_one_gpu(const Copy& copy) {
    return !copy.segments.empty() &&
           allocation_at(device_address(copy.segments.front().local)).device ==
               allocation_at(device_address(copy.far_base) + copy.segments.front().offset).device;
}

/// Stays inside one gate for a run of jobs, since entering costs a full memory barrier.
class GatePass : Immovable {
public:
    GatePass() = default;
    ~GatePass() { leave(); }

    bool enter(Gate* gate) {
        if (gate == nullptr || gate == inside_) {
            return true;
        }
        leave();
        inside_ = gate->enter() ? gate : nullptr;
        return inside_ != nullptr;
    }

private:
    void leave() {
        if (inside_ != nullptr) {
            inside_->leave();
        }
    }

    Gate* inside_ = nullptr;
};

} // namespace

/// The group that is being put together.
struct Lane::Group {
    std::uint64_t number = 0;
    Piece* pieces = nullptr;
    std::size_t piece_count = 0;
    AtomicStep* steps = nullptr;
    unsigned step_count = 0;
    std::size_t fused_segments = 0;
    std::size_t driver_copies = 0;
    std::size_t driver_bytes = 0;
    bool used = false;
};

Lane::~Lane() {
    if (stream_) {
        stream_->settle();
    }
    flying_.take_all(waiting_);
    while (const Job* job = flying_.pop_front()) {
        if (job->gate != nullptr && job->group != 0) {
            job->gate->retire();
        }
    }
}

Status Lane::open_now() {
    std::size_t list_size = max_pieces * sizeof(Piece);
    if (route_ == Route::atomics) {
        kernel_ = gpu_.kernels().atomics;
        list_size = max_atomic_steps * sizeof(AtomicStep);
        if (kernel_ == nullptr) {
            return Status::error(WEFT_ERR_UNSUPPORTED,
                                 "cuda: atomics need a kernel, and none runs on ", gpu_.label(),
                                 " (an earlier warning says why)");
        }
    } else if (settings_.fuse) {
        kernel_ = gpu_.kernels().copy;
    }
    if (kernel_ != nullptr) {
        auto lists = gpu_.pinned().take_buffer(max_groups_in_flight * list_size);
        WEFT_TRY(lists.status());
        lists_ = std::move(*lists);
    }
    auto stream = FlaggedStream::open(gpu_);
    WEFT_TRY(stream.status());
    stream_ = std::move(*stream);
    return {};
}

Lane::Job& Lane::take_job(Gate* gate, Completion& completion) {
    Job& job = jobs_.take();
    job.gate = gate;
    job.completion = &completion;
    job.group = 0;
    return job;
}

Status Lane::add(const Copy& copy, Completion& completion, const Gpu* far_gpu) {
    WEFT_TRY(open());
    const bool detours = engines_only_ && route_ == Route::within_gpu && far_gpu == nullptr &&
                         stays_on_one_gpu(copy);
    if (detours && !detour_) [[unlikely]] {
        auto buffer = gpu_.pinned().take_buffer(detour_size);
        WEFT_TRY(buffer.status());
        detour_ = std::move(*buffer);
    }
    Job& job = take_job(copy.gate, completion);
    job.detours = detours;
    job.rest = copy.segments;
    job.far_base = device_address(copy.far_base);
    job.far_gpu = far_gpu;
    job.put = copy.direction == Direction::put;
    // The driver uses the compute queue for any copy of managed memory, so that may as well be
    // fused.
    const bool avoid_switch = (copy.avoid_switch || engines_only_) && route_ != Route::within_gpu &&
                              copy.local.kind != WEFT_MEMORY_CUDA_MANAGED &&
                              copy.far.kind != WEFT_MEMORY_CUDA_MANAGED;
    job.fusable = kernel_ != nullptr && far_gpu == nullptr && !avoid_switch && !engines_only_ &&
                  !copy.local.driver_copies_only && !copy.far.driver_copies_only;
    job.engine_only = avoid_switch && route_ == Route::to_gpu;
    enqueue(job, copy.more, !copy.segments.empty() && copy.segments.front().length >= large_);
    return Status::pending();
}

Status Lane::add(const AtomicStep& step, std::uint64_t* old_value, Gate* gate,
                 Completion& completion) {
    WEFT_TRY(open());
    Job& job = take_job(gate, completion);
    job.step = step;
    job.old_value = old_value;
    job.result = nullptr;
    enqueue(job, false, false);
    return Status::pending();
}

void Lane::enqueue(Job& job, bool more, bool large) {
    // A backlog does not start just because the stream has run dry: the GPU ends a small group
    // sooner than the CPU launches the next, so the groups would never grow.
    const bool first = waiting_.empty() || held_;
    waiting_.push_back(job);
    waiting_segments_ += job.rest.size();
    held_ = more;
    grown_ = true;
    if ((first && !more && stream_->groups_in_flight() == 0) ||
        ((large || waiting_segments_ >= worth_a_launch) && has_room())) {
        launch();
    }
}

void Lane::release_held() {
    if (std::exchange(held_, false) && !waiting_.empty() && has_room()) {
        launch();
    }
}

bool Lane::has_room() const {
    return stream_->groups_in_flight() < max_groups_in_flight;
}

bool Lane::ready() const {
    return (!flying_.empty() && flying_.front()->group <= stream_->last_ended()) ||
           (!waiting_.empty() && has_room());
}

bool Lane::still_gathering() {
    return std::exchange(grown_, false) && !held_ && Clock::now() - last_launch_ < gathering_time;
}

unsigned Lane::progress(bool thorough) {
    unsigned done = 0;
    // Launching comes first, so that the GPU works while the completions are called.
    if (!waiting_.empty() && has_room() && !still_gathering()) {
        launch();
        ++done;
    }
    done += complete_ended();
    if (done != 0 || idle()) {
        fruitless_polls_ = 0;
    } else if (thorough || ++fruitless_polls_ % polls_between_queries == 0) {
        if (const Status health = stream_->health(); !health.ok()) {
            abandon_stream(health);
            done = complete_ended();
        }
    }
    return done;
}

unsigned Lane::complete_ended() {
    if (flying_.empty()) {
        return 0;
    }
    // Completions may add jobs, even ones that fail at once; those wait for the next call.
    const Job* last = flying_.back();
    const std::uint64_t ended = stream_->last_ended();
    if (route_ == Route::atomics) {
        collect_old_values(ended);
    }
    unsigned done = 0;
    for (bool more = true; more && flying_.front()->group <= ended; ++done) {
        Job& job = *flying_.pop_front();
        more = &job != last;
        if (job.gate != nullptr && job.group != 0) {
            job.gate->retire();
        }
        Completion& completion = *job.completion;
        Status status = std::exchange(job.status, Status());
        jobs_.give_back(job);
        completion.complete(std::move(status));
    }
    return done;
}

void Lane::launch() {
    held_ = false;
    const ContextScope scope(gpu_.context());
    if (!scope.entered()) [[unlikely]] {
        abandon_stream(scope.status());
        for (Job* job = waiting_.front(); job != nullptr; job = waiting_.next(*job)) {
            job->status = scope.status();
        }
    }
    do {
        Group group{.number = stream_->open_group()};
        const std::size_t list = group.number % max_groups_in_flight;
        if (route_ == Route::atomics) {
            collect_old_values(stream_->last_ended()); // Before their list is used again.
            group.steps =
                reinterpret_cast<AtomicStep*>(lists_->address()) + list * max_atomic_steps;
        } else if (lists_) {
            group.pieces = reinterpret_cast<Piece*>(lists_->address()) + list * max_pieces;
        }
        fill(group);
        if (!group.used) {
            break;
        }
        if (const Status ran = group.steps != nullptr ? run_steps(group) : run_pieces(group);
            !ran.ok()) {
            fail_groups_after(group.number - 1, ran);
        }
        if (const Status closed = stream_->close_group(); !closed.ok()) {
            abandon_stream(closed);
        }
    } while (!waiting_.empty() && has_room());
    last_launch_ = Clock::now();
}

/// Moves jobs into the group until it is full.
void Lane::fill(Group& group) {
    GatePass pass;
    for (Job* job = waiting_.front(); job != nullptr && group.step_count < max_atomic_steps;
         job = waiting_.front()) {
        if (job->status.ok() && !pass.enter(job->gate)) [[unlikely]] {
            job->status = job->gate->refusal();
        }
        if (job->status.ok()) {
            if (job->gate != nullptr) {
                job->gate->launch(stream_->flag(), group.number);
                if (job->group != 0) {
                    job->gate->retire(); // This group ends after the earlier one.
                }
            }
            job->group = group.number;
            group.used = true;
            if (group.steps != nullptr) {
                issue_atomic(*job, group);
            } else if (!issue(*job, group)) {
                return;
            }
        }
        waiting_segments_ -= job->rest.size(); // What a failed job leaves undone.
        List<Job>::remove(*job);
        flying_.push_back(*job);
    }
}

/// Returns false if the group filled up before the job's end.
bool Lane::issue(Job& job, Group& group) {
    for (; !job.rest.empty(); job.rest = job.rest.subspan(1), --waiting_segments_) {
        const Segment& segment = job.rest.front();
        const CUdeviceptr local = device_address(segment.local);
        const CUdeviceptr far = job.far_base + segment.offset;
        const Piece whole{job.put ? far : local, job.put ? local : far, segment.length};

        if (job.fusable && whole.length < large_) {
            if (whole.length > (max_pieces - group.piece_count) * piece_length) {
                return false;
            }
            for (std::uint64_t done = 0; done < whole.length; done += piece_length) {
                group.pieces[group.piece_count++] = {
                    whole.to + done, whole.from + done,
                    std::min<std::uint64_t>(piece_length, whole.length - done)};
            }
            ++group.fused_segments;
            continue;
        }
        if (group.driver_copies == max_driver_copies || group.driver_bytes >= max_driver_bytes) {
            return false;
        }
        ++group.driver_copies;
        group.driver_bytes += whole.length;
        job.status = copy_by_driver(job, whole);
        if (!job.status.ok()) {
            break;
        }
    }
    return true;
}

void Lane::issue_atomic(Job& job, Group& group) {
    AtomicStep& step = group.steps[group.step_count++];
    step = job.step;
    job.result = &step.value;
}

void Lane::collect_old_values(std::uint64_t ended) {
    for (Job* job = flying_.front(); job != nullptr && job->group <= ended;
         job = flying_.next(*job)) {
        const std::uint64_t* result = std::exchange(job->result, nullptr);
        if (result != nullptr && job->old_value != nullptr && job->status.ok()) {
            *job->old_value = *result;
        }
    }
}

Status Lane::copy_by_driver(const Job& job, const Piece& piece) const {
    CUresult result = CUDA_SUCCESS;
    if (job.detours) {
        result = copy_by_detour(piece);
    } else if (job.engine_only) {
        result = copy_by_engine(piece.to, piece.from, piece.length, stream_->handle());
    } else if (job.far_gpu == nullptr) {
        result = driver.cuMemcpyAsync(piece.to, piece.from, piece.length, stream_->handle());
    } else {
        // The one copy that works for every kind of memory without peer access.
        CUcontext local = gpu_.context().handle;
        CUcontext far = job.far_gpu->context().handle;
        result = driver.cuMemcpyPeerAsync(piece.to, job.put ? far : local, piece.from,
                                          job.put ? local : far, piece.length, stream_->handle());
    }
    return check(result, "copy ", piece.length, " bytes on ", gpu_.label());
}

/// The stream's order lets all parts share one buffer.
CUresult Lane::copy_by_detour(const Piece& piece) const {
    const CUdeviceptr host = device_address(detour_->address());
    CUresult result = CUDA_SUCCESS;
    for (std::uint64_t done = 0; done < piece.length && result == CUDA_SUCCESS;
         done += detour_size) {
        const std::size_t length = std::min<std::uint64_t>(detour_size, piece.length - done);
        result = driver.cuMemcpyAsync(host, piece.from + done, length, stream_->handle());
        if (result == CUDA_SUCCESS) {
            result = copy_later_by_engine(piece.to + done, host, length, stream_->handle());
        }
    }
    return result;
}

Status Lane::run_pieces(const Group& group) const {
    if (group.fused_segments == 0) {
        return {};
    }
    if (group.fused_segments == 1) {
        // Nothing to fuse; and to or from the host, the driver needs no free multiprocessor.
        const Piece& first = group.pieces[0];
        const Piece& last = group.pieces[group.piece_count - 1];
        return copy_by_driver(Job(), {first.to, first.from, last.to + last.length - first.to});
    }
    const Piece* pieces = group.pieces;
    void* arguments[] = {&pieces};
    return check(driver.cuLaunchKernel(kernel_, static_cast<unsigned>(group.piece_count), 1, 1,
                                       copy_kernel_threads, 1, 1, 0, stream_->handle(), arguments,
                                       nullptr),
                 "launch the copy kernel on ", gpu_.label());
}

Status Lane::run_steps(const Group& group) const {
    AtomicStep* steps = group.steps;
    unsigned count = group.step_count;
    void* arguments[] = {&steps, &count};
    return check(driver.cuLaunchKernel(kernel_, 1, 1, 1, atomic_kernel_threads, 1, 1, 0,
                                       stream_->handle(), arguments, nullptr),
                 "launch the atomic kernel on ", gpu_.label());
}

void Lane::fail_groups_after(std::uint64_t group, const Status& why) {
    for (const List<Job>* list : {&flying_, &waiting_}) {
        for (Job* job = list->front(); job != nullptr; job = list->next(*job)) {
            if (job->group > group && job->status.ok()) {
                job->status = why;
            }
        }
    }
}

/// Fails all that is in flight, and lets it complete. The stream is tried again for what follows.
void Lane::abandon_stream(const Status& why) {
    fail_groups_after(stream_->last_ended(), why);
    stream_->settle();
}

} // namespace weft::cuda
