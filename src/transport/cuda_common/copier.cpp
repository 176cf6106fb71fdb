#include "transport/cuda_common/copier.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

/// Nothing wakes a worker when a flag moves, so it naps: at first about as long as a small copy
/// takes, then twice as long each time.
constexpr Duration shortest_nap = std::chrono::microseconds(10);
constexpr Duration longest_nap = std::chrono::milliseconds(1);

} // namespace

CudaCopier::Queues::Queues(Gpu& gpu, const Settings& settings, const bool& engines_only)
    : ordinal(gpu.ordinal()), stager(gpu, settings, to_gpu, to_host),
      to_gpu(gpu, settings, Route::to_gpu, engines_only),
      to_host(gpu, settings, Route::to_host, engines_only),
      within_gpu(gpu, settings, Route::within_gpu, engines_only),
      atomics(gpu, settings, Route::atomics, engines_only), reducer(gpu) {}

CudaCopier::Queues* CudaCopier::find_queues(int ordinal) {
    for (const auto& queues : queues_) {
        if (queues->ordinal == ordinal) {
            return queues.get();
        }
    }
    return nullptr;
}

Result<CudaCopier::Queues*> CudaCopier::open_queues(int ordinal) {
    if (Queues* queues = find_queues(ordinal)) {
        return queues;
    }
    const auto gpu = platform_.open(ordinal);
    WEFT_TRY(gpu.status());
    return queues_
        .emplace_back(std::make_unique<Queues>(**gpu, platform_.settings(), engines_only_))
        .get();
}

Status CudaCopier::prepare(const MemoryInfo& local, const MemoryInfo& far) {
    const auto queues = open_queues(copying_gpu(local, far));
    WEFT_TRY(queues.status());
    if (local.on_gpu() && far.on_gpu()) {
        return (*queues)->within_gpu.open();
    }
    WEFT_TRY((*queues)->to_gpu.open());
    return (*queues)->to_host.open();
}

Status CudaCopier::copy(const Copy& copy, Completion& completion) {
    if (!copy.local.on_gpu() && !copy.far.on_gpu()) [[unlikely]] {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT, "cuda: neither side of a copy is on a GPU");
    }
    const int ordinal = copying_gpu(copy.local, copy.far);
    Queues* queues = find_queues(ordinal);
    if (queues == nullptr) [[unlikely]] {
        const auto opened = open_queues(ordinal);
        WEFT_TRY(opened.status());
        queues = *opened;
    }
    busy_ = true;
    nap_ = {};
    Status status = route(*queues, copy, completion);
    if (std::exchange(holding_, copy.more) && !copy.more) {
        for (const auto& each : queues_) {
            for (Lane* lane : each->lanes()) {
                lane->release_held();
            }
        }
    }
    return status;
}

Status CudaCopier::route(Queues& queues, const Copy& copy, Completion& completion) {
    if (copy.local.on_gpu() && copy.far.on_gpu()) {
        if (needs_peer_copy(copy.local, copy.far)) [[unlikely]] {
            const auto far_gpu = platform_.open(copy.far.device);
            WEFT_TRY(far_gpu.status());
            return queues.within_gpu.add(copy, completion, *far_gpu);
        }
        return queues.within_gpu.add(copy, completion);
    }
    if ((copy.far.on_gpu() ? copy.local : copy.far).kind != WEFT_MEMORY_PINNED) {
        return queues.stager.add(copy, completion);
    }
    const bool to_gpu = copy.far.on_gpu() == (copy.direction == Direction::put);
    return (to_gpu ? queues.to_gpu : queues.to_host).add(copy, completion);
}

Status CudaCopier::atomic(std::byte* word, MemoryInfo memory, const Atomic& atomic,
                          std::uint64_t* old_value, Gate* gate, Completion& completion) {
    if (!memory.on_gpu() || device_address(word) % atomic.width() != 0) [[unlikely]] {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                             "cuda: an atomic needs a word of GPU memory that is aligned to ",
                             atomic.width(), " bytes");
    }
    if (memory.driver_copies_only) [[unlikely]] {
        return Status::error(
            WEFT_ERR_UNSUPPORTED,
            "cuda: an atomic needs a kernel, and none of Weft's reaches this memory "
            "(allocate it in the GPU's primary context)");
    }
    const auto queues = open_queues(memory.device);
    WEFT_TRY(queues.status());
    busy_ = true;
    nap_ = {};
    const AtomicStep step{device_address(word), atomic.operand, atomic.compare, atomic.op,
                          atomic.type};
    return (*queues)->atomics.add(step, old_value, gate, completion);
}

bool CudaCopier::can_reduce(int device) {
    const auto queues = open_queues(device);
    return !engines_only_ && queues.ok() && (*queues)->reducer.is_possible();
}

Status CudaCopier::reduce(const Reduction& reduction, int device, Completion& completion) {
    const auto queues = open_queues(device);
    WEFT_TRY(queues.status());
    busy_ = true;
    nap_ = {};
    return (*queues)->reducer.add(reduction, completion);
}

Status CudaCopier::follow(Marker marker, void* handle, Completion& completion) {
    busy_ = true;
    nap_ = {};
    return marker == Marker::stream
               ? follower_.follow_stream(static_cast<CUstream>(handle), completion)
               : follower_.follow_event(static_cast<CUevent>(handle), completion);
}

unsigned CudaCopier::progress() {
    if (!busy_) {
        return 0;
    }
    const bool thorough = std::exchange(slept_, false);
    unsigned done = follower_.progress(thorough);
    // By index, since a completion may start a copy on another GPU.
    for (std::size_t index = 0; index < queues_.size(); ++index) {
        Queues& queues = *queues_[index];
        for (Lane* lane : queues.lanes()) {
            done += lane->idle() ? 0 : lane->progress(thorough);
        }
        done += queues.stager.idle() ? 0 : queues.stager.progress();
        done += queues.reducer.idle() ? 0 : queues.reducer.progress(thorough);
    }
    if (done != 0) {
        nap_ = {};
    }
    busy_ = !follower_.idle() || std::any_of(queues_.begin(), queues_.end(), [](const auto& each) {
        return !each->stager.idle() || !each->to_gpu.idle() || !each->to_host.idle() ||
               !each->within_gpu.idle() || !each->atomics.idle() || !each->reducer.idle();
    });
    return done;
}

Duration CudaCopier::arm() {
    if (!busy_) {
        return forever;
    }
    for (const auto& queues : queues_) {
        if (queues->stager.ready() || queues->to_gpu.ready() || queues->to_host.ready() ||
            queues->within_gpu.ready() || queues->atomics.ready() || queues->reducer.ready()) {
            return Duration::zero();
        }
    }
    slept_ = true;
    nap_ = std::clamp(2 * nap_, shortest_nap, longest_nap);
    return nap_;
}

} // namespace weft::cuda
