#include "collective/aggregation.hpp"

namespace weft::collective {

bool Aggregation::join(Peer& rank, const Notice& notice) {
    if (has_ended() || notice.last_rank + 1U != ranks || ranks + notice.detail != own ||
        notice.member >= ranks || peer(notice.member) != nullptr) {
        return false;
    }
    admit(notice.member, rank);
    involve(notice.member);
    send(notice.member, tag::welcome, {}, 0, nullptr);
    Watch& watch = watches_.emplace_back(*this, notice.member);
    receive(watch.rank, tag::job, span_of(watch.job), watch);
    return true;
}

void Aggregation::heard_from(Watch& watch, const weft_completion& entry) {
    release(false);
    if (has_ended()) {
        return;
    }
    // It may have had all its results, so the jobs in hand go on for the others.
    if (entry.status == WEFT_ERR_PEER_LOST || entry.status == WEFT_ERR_CANCELED) {
        first_to_go_ = first_to_go_.value_or(watch.rank);
        ask_attention();
        return;
    }
    if (entry.status != WEFT_OK || entry.length != sizeof(Job) || watch.rank != 0 ||
        !take(watch.job)) {
        fail(Status::error(WEFT_ERR_PROTOCOL, name(watch.rank),
                           " has sent a job that makes no sense"),
             watch.rank);
    }
    if (!has_ended()) {
        receive(watch.rank, tag::job, span_of(watch.job), watch);
    }
}

bool Aggregation::take(const Job& job) {
    const auto type = static_cast<weft_datatype>(job.type);
    const auto reduction = static_cast<weft_reduction>(job.reduction);
    const std::uint64_t unit = describe(type).size;
    // A job is over for rank 0 while the others may still be taking its results.
    if (watches_.size() < ranks || passages_.in_use() >= 2 * most_pending || unit == 0 ||
        name_of(reduction) == nullptr || job.length % unit != 0 || job.length > INT64_MAX ||
        job.slice == 0 || job.slice > longest_slice || job.slice % slice_alignment != 0) {
        return false;
    }
    Passage& passage = passages_.take();
    passage.plan = {.shape = {WEFT_OP_ALLREDUCE, type, reduction, 0, job.length, {}},
                    .algorithm = Algorithm::offload,
                    .ranks = ranks,
                    .own = own,
                    .slice = job.slice};
    passage.slot_memory = {WEFT_MEMORY_SHARED};
    passage.first_slot = job.first_slot;
    pipeline_.add(passage);
    return true;
}

void Aggregation::passed(Passage& passage) {
    workshop.counter("aggregate", "offload", peer(0)).add(1, passage.plan.shape.length);
    passages_.give_back(passage);
    if (first_to_go_) {
        ask_attention();
    }
}

unsigned Aggregation::attend() {
    if (has_ended() || !first_to_go_ || !pipeline_.is_idle()) {
        return 0;
    }
    leave(*first_to_go_);
    return 1;
}

} // namespace weft::collective
