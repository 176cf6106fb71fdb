#include "collective/group.hpp"

#include <numeric>

namespace weft::collective {
namespace {

/// A slot's slices stay in the second cache while they are reduced.
constexpr std::uint64_t host_slice = std::uint64_t{256} << 10;
/// A GPU's step costs some 10 us, in which a PCIe 5 link moves a quarter of this.
constexpr std::uint64_t gpu_slice = std::uint64_t{2} << 20;

/// A launch and its flag, and three streams through an H100's memory.
constexpr double kernel_ns = 8000;
constexpr double kernel_ns_per_byte = 3 / 2500.0;

enum class GpuReduce : std::uint64_t { automatic, yes, no };

} // namespace

Group::Group(Workshop& its_workshop, std::uint64_t its_key, Charter charter,
             CompletionQueue& its_cq)
    : Circle(its_workshop, its_key, static_cast<std::uint32_t>(charter.members.size()),
             charter.own),
      cq(its_cq), charter_(std::move(charter)), founding_(*this, charter_) {
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
        admit(rank, workshop.worker.peers().find_or_add(charter_.members[rank]));
    }
    std::vector<std::uint32_t> line(ranks);
    std::iota(line.begin(), line.end(), 0);
    steps_ = plan_exchanges(line, own);
    for (const Exchange& step : steps_) {
        involve(step.member);
    }
    ++cq.endpoints;
    ask_attention();
}

Status Group::post(const Order& order, const weft_op_params& params, CompletionQueue& reports) {
    WEFT_TRY(end());
    if (reports.is_full() || collectives_.in_use() >= most_pending) [[unlikely]] {
        return Status::again();
    }
    Collective& collective = take_with_entry(collectives_, *this, reports);
    collective.plan.ranks = ranks;
    collective.plan.own = own;
    collective.follows_stream = false;
    Status status = read_order(order, params, workshop.engine, collective);
    if (status.ok() && (params.flags & (WEFT_AFTER_STREAM | WEFT_AFTER_EVENT)) != 0) [[unlikely]] {
        status = workshop.engine.follow(params, collective);
        collective.follows_stream = status.is_pending();
    }
    if (status.failed()) [[unlikely]] {
        reports.cancel_reservation();
        collectives_.give_back(collective);
        return status;
    }
    if (collective.follows_stream) {
        hold(false); // A failure does not wait for the stream, which may be waiting for the user.
    }
    collective.report = report_for(order.op, params, reports, 0, collective.plan.shape.length);
    waiting_.push_back(collective);
    start_agreements();
    return {};
}

void Group::Collective::complete(Status status) {
    follows_stream = false;
    group.release(false);
    if (!status.ok()) {
        group.fail(std::move(status), group.own);
    }
    group.start_agreements();
}

void Group::start_agreements() {
    if (state_ != State::founded || std::exchange(starting_, true)) {
        return;
    }
    while (agreement_.is_idle() && !has_ended() && !waiting_.empty()) {
        auto& next = static_cast<Collective&>(*waiting_.front());
        if (next.follows_stream) {
            break;
        }
        Plan& plan = next.plan;
        plan.algorithm =
            static_cast<Algorithm>(rankings_[index_of(plan.shape.op)].at(plan.shape.length).winner);
        // Now, since another member may have agreed, and wait for data, before this one has.
        if (plan.algorithm == Algorithm::ring) {
            involve((own + 1) % ranks);
            involve((own + ranks - 1) % ranks);
        }
        for (std::uint32_t rank = 0; plan.algorithm == Algorithm::hosted && rank < ranks; ++rank) {
            involve(rank);
        }
        agreement_.start(next, steps_);
    }
    starting_ = false;
}

void Group::agreed(Passage& passage, Status verdict, bool any_on_gpu) {
    if (state_ == State::comparing) [[unlikely]] {
        verdict.ok() ? settle_in() : fail(std::move(verdict), own);
        return;
    }
    List<Passage, Passage>::remove(passage);
    const Plan& plan = passage.plan;
    if (verdict.ok()) {
        Counter*& counter =
            counters_[index_of(plan.shape.op)][static_cast<std::size_t>(plan.algorithm)];
        if (counter == nullptr) [[unlikely]] {
            counter = &workshop.counter(name_of(plan.shape.op), name_of(plan.algorithm),
                                        carrier(plan.algorithm));
        }
        counter->add(1, plan.shape.length);
    }
    if (verdict.ok() && plan.algorithm != Algorithm::doubling) {
        send_through_pipeline(passage, any_on_gpu);
    } else {
        report(passage, std::move(verdict));
    }
    start_agreements();
}

void Group::settle_in() {
    const Result<Circumstances> circumstances = founding_.outcome();
    if (!circumstances.ok()) {
        fail(circumstances.status(), own);
        return;
    }
    for (std::size_t index = 0; index < op_count; ++index) {
        const auto op = static_cast<weft_op>(WEFT_OP_ALLREDUCE + static_cast<int>(index));
        rankings_[index] = rank_algorithms(op, *circumstances);
    }
    state_ = State::founded;
    start_agreements();
}

void Group::send_through_pipeline(Passage& passage, bool any_on_gpu) {
    Plan& plan = passage.plan;
    plan.aggregators = static_cast<std::uint32_t>(charter_.aggregators.size());
    plan.slice = charter_.slice != 0 ? charter_.slice : any_on_gpu ? gpu_slice : host_slice;
    passage.first_slot = next_slot_;
    next_slot_ = static_cast<std::uint32_t>((next_slot_ + plan.stripes()) % slot_count);
    if (plan.needs_slot()) {
        place_slots(passage);
    }
    for (std::uint32_t index = 0;
         plan.algorithm == Algorithm::offload && own == 0 && index < plan.aggregators; ++index) {
        Job job{plan.shape.block(index, plan.aggregators).length,
                static_cast<std::uint32_t>(plan.slice),
                static_cast<std::uint8_t>(plan.shape.type),
                static_cast<std::uint8_t>(plan.shape.reduction),
                static_cast<std::uint8_t>(passage.first_slot),
                0};
        if (job.length > 0) {
            send(ranks + index, tag::job, span_of(job), 0, nullptr);
        }
    }
    pipeline_.add(passage);
}

/// Each member decides this for itself, since host and GPU give the same bits.
void Group::place_slots(Passage& passage) {
    Plan& plan = passage.plan;
    const MemoryInfo source = passage.source.memory;
    const MemoryInfo result = passage.result.length > 0 ? passage.result.memory : source;
    const bool on_gpu = source.on_gpu() && result.on_gpu() && source.device == result.device &&
                        !source.driver_copies_only && !result.driver_copies_only &&
                        charter_.may_reduce_on_gpu &&
                        std::min(plan.slice, plan.shape.length / ranks) >= least_for_gpu(source) &&
                        workshop.engine.copier->can_reduce(source.device);
    plan.stages_source = source.on_gpu() && !on_gpu;
    plan.stages_result = result.on_gpu() && !on_gpu;
    if (source.on_gpu() || result.on_gpu()) {
        passage.slot_memory = {on_gpu ? WEFT_MEMORY_CUDA : WEFT_MEMORY_PINNED,
                               (source.on_gpu() ? source : result).device};
    } else {
        passage.slot_memory = {WEFT_MEMORY_SHARED};
    }
}

/// Compares one hop's cost: a slice comes, and is reduced with this member's own.
std::uint64_t Group::least_for_gpu(MemoryInfo memory) {
    auto& [known, least] = gpu_threshold_;
    if (std::exchange(known, memory) == memory) {
        return least;
    }
    const auto wish = static_cast<GpuReduce>(workshop.engine.settings["WEFT_GPU_REDUCE"].number);
    least = wish == GpuReduce::yes ? 0 : any_size;
    if (wish != GpuReduce::automatic) {
        return least;
    }
    Peer& next = *peer((own + 1) % ranks);
    const Curve fetch =
        Curve::of(workshop.engine.memory.gpu()->copy_cost(StagingPool::memory, memory));
    for (std::uint64_t length = longest_slice; length >= slice_alignment; length /= 2) {
        const Result<double> to_gpu = predict_message(workshop.worker, next, memory, length);
        const Result<double> to_host = predict_message(workshop.worker, next, {}, length);
        const auto bytes = static_cast<double>(length);
        // On the host, this member's own slice is fetched too, and the sum goes back in the end.
        if (!to_gpu.ok() || !to_host.ok() ||
            *to_gpu + kernel_ns + bytes * kernel_ns_per_byte >
                *to_host + 2 * fetch.at(length) + bytes * reduction_ns_per_byte) {
            break;
        }
        least = length;
    }
    return least;
}

void Group::report(Passage& passage, Status status) {
    auto& collective = static_cast<Collective&>(passage);
    collective.report.deliver(std::move(status));
    collectives_.give_back(collective);
}

unsigned Group::attend() {
    unsigned work = 0;
    if (state_ == State::meeting && !has_ended()) {
        state_ = State::comparing; // A group of one is founded within the call.
        if (founding_.start_comparing(agreement_)) {
            return 1;
        }
        state_ = State::meeting;
        ask_attention();
    }
    for (; is_quiet() && collectives_.in_use() > 0; ++work) {
        Passage* unfinished = pipeline_.take_stranded();
        if (unfinished == nullptr) {
            unfinished = waiting_.pop_front();
        }
        if (unfinished == nullptr) {
            break;
        }
        report(*unfinished, end());
    }
    return work;
}

void Group::destroy() {
    if (std::exchange(is_destroyed_, true)) {
        return;
    }
    stamp.erase();
    --cq.endpoints;
    // Before it is founded, the others may not have made the group yet; only a failure waits for
    // them.
    if (state_ == State::founded && collectives_.in_use() == 0) {
        leave(own);
    } else {
        fail(Status::error(WEFT_ERR_CANCELED, "the group has been destroyed"), own);
    }
    ask_attention();
}

Result<std::unique_ptr<Explanation>> Group::explain(weft_op op, std::uint64_t length) {
    WEFT_TRY(end());
    if (state_ != State::founded) {
        return Status::again();
    }
    Ranking ranking = rankings_[index_of(op)];
    for (std::size_t index = 0; index < algorithm_count; ++index) {
        const auto algorithm = static_cast<Algorithm>(index);
        const Counter& lane = workshop.counter(name_of(op), name_of(algorithm), carrier(algorithm));
        ranking.candidates[index].transport = lane.transport;
        ranking.candidates[index].device = lane.device;
    }
    return std::make_unique<Explanation>(
        concat(name_of(op), " among ", ranks, ranks == 1 ? " rank" : " ranks"), std::move(ranking),
        length);
}

/// The peer whose lane stands for an algorithm's in counters and explanations.
const Peer* Group::carrier(Algorithm algorithm) const {
    if (algorithm == Algorithm::offload) {
        return charter_.aggregators.empty() ? nullptr : peer(ranks);
    }
    return ranks == 1 ? nullptr : peer((own + 1) % ranks);
}

std::string Group::name(std::uint32_t member) const {
    return member >= ranks && member - ranks < charter_.aggregators.size()
               ? concat("aggregator ", charter_.aggregators[member - ranks].text())
               : Circle::name(member);
}

} // namespace weft::collective
