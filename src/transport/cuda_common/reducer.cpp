#include "transport/cuda_common/reducer.hpp"

#include "transport/cuda_common/reduce_kernel.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

/// They fill an H100.
constexpr std::uint64_t most_blocks = 1024;
/// A query takes 0.3 us.
constexpr unsigned polls_between_checks = 4096;

} // namespace

Reducer::~Reducer() {
    if (stream_) {
        stream_->settle();
    }
}

Status Reducer::add(const Reduction& reduction, Completion& completion) {
    if (!is_possible()) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cuda: none of Weft's kernels runs on ",
                             gpu_.label());
    }
    if (!stream_) {
        auto stream = FlaggedStream::open(gpu_);
        WEFT_TRY(stream.status());
        stream_ = std::move(*stream);
    }
    const ContextScope scope(gpu_.context());
    WEFT_TRY(scope.status());
    ReduceStep step{reduction.to,    reduction.left, reduction.right,
                    reduction.count, reduction.type, reduction.op};
    void* arguments[] = {&step};
    const auto blocks = static_cast<unsigned>(
        std::min(reduction.count / (4 * reduce_kernel_threads) + 1, most_blocks));
    WEFT_TRY(check(driver.cuLaunchKernel(gpu_.kernels().reduce, blocks, 1, 1, reduce_kernel_threads,
                                         1, 1, 0, stream_->handle(), arguments, nullptr),
                   "launch the reduction kernel on ", gpu_.label()));
    Job& job = jobs_.take();
    job.group = stream_->open_group();
    job.completion = &completion;
    flying_.push_back(job);
    if (const Status closed = stream_->close_group(); !closed.ok()) {
        abandon_stream(closed);
    }
    return Status::pending();
}

unsigned Reducer::progress(bool thorough) {
    if (!ready() && (thorough || ++fruitless_polls_ % polls_between_checks == 0)) {
        if (const Status health = stream_->health(); !health.ok()) {
            abandon_stream(health);
        }
    }
    unsigned done = 0;
    for (; ready(); ++done) {
        Job& job = *flying_.pop_front();
        jobs_.give_back(job);
        job.completion->complete(std::exchange(job.status, Status()));
    }
    return done;
}

void Reducer::abandon_stream(const Status& why) {
    for (Job* job = flying_.front(); job != nullptr; job = flying_.next(*job)) {
        if (job->group > stream_->last_ended()) {
            job->status = why;
        }
    }
    stream_->settle();
}

} // namespace weft::cuda
