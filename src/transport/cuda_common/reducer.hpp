// One stream's queue of reductions. Each is a launch of its own, since a collective has few in
// flight.
#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "transport/cuda_common/flagged_stream.hpp"

namespace weft::cuda {

class Reducer : Immovable {
public:
    /// `gpu` is open.
    explicit Reducer(Gpu& gpu) : gpu_(gpu) {}
    ~Reducer();

    /// The first call loads Weft's kernels.
    [[nodiscard]] bool is_possible() { return gpu_.kernels().reduce != nullptr; }
    /// Returns pending or an error.
    Status add(const Reduction& reduction, Completion& completion);

    /// `thorough` is for the first call after a sleep.
    unsigned progress(bool thorough);
    [[nodiscard]] bool idle() const { return flying_.empty(); }
    [[nodiscard]] bool ready() const {
        return !idle() && flying_.front()->group <= stream_->last_ended();
    }

private:
    struct Job : ListNode<> {
        std::uint64_t group = 0;
        Completion* completion = nullptr;
        Status status;
    };

    void abandon_stream(const Status& why);

    Gpu& gpu_;
    std::unique_ptr<FlaggedStream> stream_;
    Pool<Job> jobs_;
    List<Job> flying_;
    unsigned fruitless_polls_ = 0;
};

} // namespace weft::cuda
