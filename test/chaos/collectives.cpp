#include "chaos/collectives.hpp"

#include "support/side.hpp"

#include <algorithm>

namespace weft::test::chaos {
namespace {

using Word = std::uint32_t;

/// One of the series. Rank `r` contributes the pattern `seed + r`.
struct Collective {
    Collective(const Plan& plan, std::size_t number) {
        Dice dice(plan.seed ^ (number + 1) << 32U);
        kind = dice.pick({WEFT_OP_ALLREDUCE, WEFT_OP_ALLGATHER, WEFT_OP_REDUCE_SCATTER,
                          WEFT_OP_BROADCAST, WEFT_OP_BARRIER});
        count = 1 + dice.length(plan.longest / sizeof(Word) / ranks);
        root = dice.below(ranks);
        seed = dice.next();
    }

    [[nodiscard]] std::size_t block() const { return count * sizeof(Word); }

    [[nodiscard]] std::vector<Word> result_at(std::size_t rank) const {
        std::vector<Word> result(kind == WEFT_OP_ALLGATHER ? count * ranks : count);
        std::vector<Word> share(count);
        for (std::size_t from = 0; from < ranks; ++from) {
            write_pattern(share.data(), block(), seed + from,
                          kind == WEFT_OP_REDUCE_SCATTER ? rank * block() : 0);
            if (kind == WEFT_OP_ALLGATHER) {
                std::ranges::copy(share, &result[from * count]);
            } else if (kind != WEFT_OP_BROADCAST || from == root) {
                std::ranges::transform(result, share, result.begin(), std::plus());
            }
        }
        return result;
    }

    weft_status post(weft_group* group, void* source, void* result,
                     const weft_op_params* params) const {
        switch (kind) {
        case WEFT_OP_ALLREDUCE:
            return weft_allreduce(group, source, result, count, WEFT_TYPE_UINT32, WEFT_REDUCE_SUM,
                                  params);
        case WEFT_OP_REDUCE_SCATTER:
            return weft_reduce_scatter(group, source, result, count, WEFT_TYPE_UINT32,
                                       WEFT_REDUCE_SUM, params);
        case WEFT_OP_ALLGATHER:
            return weft_allgather(group, source, result, block(), params);
        case WEFT_OP_BROADCAST:
            return weft_broadcast(group, result, block(), static_cast<int>(root), params);
        default:
            return weft_barrier(group, params);
        }
    }

    weft_op kind;
    std::size_t count;
    std::size_t root;
    std::uint64_t seed;
};

} // namespace

bool Collectives::is_member() const {
    return actor_.plan.collectives && actor_.board.founders.at(actor_.rank) == &actor_.life &&
           !failed_;
}

bool Collectives::join() {
    std::array<WorkerAddress, ranks> addresses{};
    std::ranges::transform(actor_.board.founders, addresses.begin(), &Life::address);
    return group_ != nullptr ||
           actor_.succeeds(weft_group_create(actor_.worker, addresses.data(), ranks,
                                             sizeof addresses[0], nullptr, &group_),
                           "weft_group_create");
}

void Collectives::post_next() {
    if (!is_member() || pending_ >= 3 || !join()) {
        return;
    }
    const Collective next(actor_.plan, posted_);
    const std::size_t rank = actor_.rank;
    const auto source = actor_.borrow(
        next.block() * (next.kind == WEFT_OP_REDUCE_SCATTER ? ranks : 1), sizeof(Word));
    const bool in_place =
        next.kind == WEFT_OP_BROADCAST || (next.kind == WEFT_OP_ALLREDUCE && actor_.dice.one_in(2));
    const auto result =
        in_place ? source
                 : actor_.borrow(next.block() * (next.kind == WEFT_OP_ALLGATHER ? ranks : 1),
                                 sizeof(Word));
    source->fill(next.seed + rank);
    const auto ended = [this, next, source, result](const weft_completion& entry) {
        --pending_;
        failed_ |= entry.status < WEFT_AGAIN;
        if (entry.status == WEFT_OK && next.kind != WEFT_OP_BARRIER) {
            const std::vector<Word> expected = next.result_at(actor_.rank);
            result->check(std::as_bytes(std::span(expected)));
        }
    };
    ++pending_;
    const auto call = [&](const weft_op_params* params) {
        return next.post(group_, source->data(), result->data(), params);
    };
    if (actor_.post({.kind = next.kind,
                     .text = "number " + show(posted_) + " of " + show(next.block()) + " bytes",
                     .ended = ended},
                    call) != nullptr) {
        std::size_t most = posted_++;
        actor_.board.collectives_posted.compare_exchange_strong(most, posted_);
    }
}

bool Collectives::catch_up() {
    if (failed_) {
        leave();
    }
    if (!is_member() || posted_ == actor_.board.collectives_posted) {
        return true;
    }
    post_next();
    return false;
}

void Collectives::leave() {
    if (group_ == nullptr) {
        return;
    }
    for (Operation* operation : actor_.pending()) {
        operation->canceled |= operation->kind >= WEFT_OP_ALLREDUCE;
    }
    actor_.board.note("rank %zu destroys its group", actor_.rank);
    actor_.insist("weft_group_destroy", CALL(weft_group_destroy(group_)));
    group_ = nullptr;
}

} // namespace weft::test::chaos
