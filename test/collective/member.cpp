#include "collective/member.hpp"

#include <cstring>
#include <list>
#include <numeric>
#include <random>

namespace weft::test {
namespace {

using Bytes = std::vector<std::byte>;

/// Operands repeat after so many elements, a prime that divides no slice or block.
constexpr std::size_t period = 251;
using Cycle = std::array<std::uint64_t, period>;

/// Floating-point operands are whole and small, so that eight ranks get the same in any order.
Cycle operands(const Task& task, int rank) {
    const Format& format = format_of(task.type);
    std::mt19937_64 random(task.count * 8 + static_cast<std::size_t>(rank));
    const std::uint64_t largest = task.reduction == WEFT_REDUCE_PRODUCT ? 2 : 31;
    Cycle cycle;
    for (std::uint64_t& word : cycle) {
        const std::uint64_t drawn = random();
        const auto size = static_cast<double>(1 + drawn % largest);
        word = format.is_float() ? format.encode(drawn >> 63 != 0 ? -size : size)
                                 : format.cut(drawn | (task.reduction == WEFT_REDUCE_PRODUCT));
    }
    return cycle;
}

Cycle reduced(const Task& task, int ranks) {
    Cycle total = operands(task, 0);
    for (int rank = 1; rank < ranks; ++rank) {
        std::ranges::transform(total, operands(task, rank), total.begin(),
                               [&](std::uint64_t left, std::uint64_t right) {
                                   return format_of(task.type).combine(task.reduction, left, right);
                               });
    }
    return total;
}

/// Appends `count` elements of the cycle, from its element `first` on.
void append(Bytes& bytes, const Cycle& cycle, std::size_t size, std::size_t first,
            std::size_t count) {
    const std::size_t start = bytes.size();
    bytes.resize(start + count * size);
    std::byte* added = bytes.data() + start;
    for (std::size_t index = 0; index < std::min(count, period); ++index) {
        std::memcpy(added + index * size, &cycle[(first + index) % period], size);
    }
    for (std::size_t done = period; done < count; done *= 2) {
        std::memcpy(added + done * size, added, std::min(done, count - done) * size);
    }
}

class Trial {
public:
    Trial(Member& member, const Task& task) : member_(member), task_(task) {
        const std::size_t unit = format_of(task.type).size;
        const int own = member.rank.index();
        std::vector<std::size_t> blocks = task.blocks;
        blocks.resize(static_cast<std::size_t>(member.size), task.count);
        const std::size_t before = std::reduce(blocks.begin(), blocks.begin() + own);
        const std::size_t all = std::reduce(blocks.begin(), blocks.end());
        const bool gathers = task.op == WEFT_OP_ALLGATHER;
        const bool scatters = task.op == WEFT_OP_REDUCE_SCATTER;

        append(given_, operands(task, own), unit, 0, scatters ? all : blocks[own]);
        if (gathers) {
            for (int rank = 0; rank < member.size; ++rank) {
                append(expected_, operands(task, rank), unit, 0, blocks[rank]);
            }
        } else if (task.op == WEFT_OP_BROADCAST) {
            append(expected_, operands(task, task.root), unit, 0, task.count);
        } else {
            append(expected_, reduced(task, member.size), unit, scatters ? before : 0, blocks[own]);
        }

        length_ = std::max(given_.size(), expected_.size());
        if (task.in_place || task.op == WEFT_OP_BROADCAST) {
            buffers_.push_back(member.rank.buffer(task.source, length_));
            source_offset_ = gathers ? before * unit : 0;
            result_offset_ = scatters ? before * unit : 0;
        } else {
            buffers_.push_back(member.rank.buffer(task.source, given_.size()));
            buffers_.push_back(member.rank.buffer(task.result, expected_.size()));
        }
        buffers_.back().fill(1);
        buffers_.front().write(source_offset_, given_.data(), given_.size());
    }

    weft_status post() {
        const auto params = sized(weft_op_params{.context = this});
        const Task& task = task_;
        weft_group* group = member_.group;
        const std::byte* source = buffers_.front().data() + source_offset_;
        std::byte* result = buffers_.back().data() + result_offset_;
        const std::size_t* blocks = task.blocks.empty() ? nullptr : task.blocks.data();
        switch (task.op) {
        case WEFT_OP_ALLGATHER:
            return blocks ? weft_allgather_blocks(group, source, result, blocks, &params)
                          : weft_allgather(group, source, result, task.count, &params);
        case WEFT_OP_REDUCE_SCATTER:
            return blocks ? weft_reduce_scatter_blocks(group, source, result, blocks, task.type,
                                                       task.reduction, &params)
                          : weft_reduce_scatter(group, source, result, task.count, task.type,
                                                task.reduction, &params);
        case WEFT_OP_BROADCAST:
            return weft_broadcast(group, result, task.count, task.root, &params);
        default:
            return weft_allreduce(group, source, result, task.count, task.type, task.reduction,
                                  &params);
        }
    }

    void check(const Entry& entry) {
        set_subject(std::string(weft_op_name(task_.op)) + " of " + show(task_.count) + ' ' +
                    format_of(task_.type).name + ", " + weft_reduction_name(task_.reduction) +
                    (task_.in_place ? ", in place, " : ", ") + weft_memory_kind_name(task_.source) +
                    " to " + weft_memory_kind_name(task_.result) + ", among " + show(member_.size));
        CHECK_EQUAL(entry.text, "");
        CHECK(entry.status == WEFT_OK && entry.op == task_.op && !std::exchange(checked_, true));
        CHECK_EQUAL(entry.length, length_);
        compare(buffers_.back(), result_offset_, expected_);
        if (buffers_.size() == 2) {
            compare(buffers_.front(), 0, given_);
        }
    }

private:
    static void compare(const Buffer& buffer, std::size_t offset, const Bytes& wanted,
                        Where where = {}) {
        Bytes found(wanted.size());
        buffer.read(offset, found.data(), found.size());
        if (!found.empty() && std::memcmp(found.data(), wanted.data(), found.size()) != 0) {
            where.blame("byte " + show(std::ranges::mismatch(found, wanted).in1 - found.begin()) +
                        " is wrong");
        }
        buffer.check_guards(where);
    }

    Member& member_;
    const Task& task_;
    Bytes given_;
    Bytes expected_;
    /// The source's and the result's, or one for both.
    std::vector<Buffer> buffers_;
    std::size_t source_offset_ = 0;
    std::size_t result_offset_ = 0;
    std::size_t length_;
    bool checked_ = false;
};

} // namespace

Member::Member(Rank& its_rank, int its_size, weft_group_params params)
    : rank(its_rank), size(its_size) {
    std::vector<WorkerAddress> addresses(static_cast<std::size_t>(size));
    for (int member = 0; member < size; ++member) {
        addresses[member] = rank.address_of(member);
    }
    params = sized(params);
    CHECK_OK(weft_group_create(rank.worker, addresses.data(), addresses.size(),
                               sizeof(WorkerAddress), &params, &group));
    CHECK_EQUAL(weft_group_rank(group), rank.index());
    CHECK_EQUAL(weft_group_size(group), size);
}

void Member::run(const std::vector<Task>& tasks) {
    std::list<Trial> trials;
    for (const Task& task : tasks) {
        trials.emplace_back(*this, task);
    }
    for (Trial& trial : trials) {
        rank.post(CALL(trial.post()));
    }
    for (std::size_t done = 0; done < tasks.size(); ++done) {
        const Entry entry = rank.next();
        static_cast<Trial*>(entry.context)->check(entry);
    }
}

void Member::barrier() {
    rank.post(CALL(weft_barrier(group, nullptr)));
    rank.expect(WEFT_OP_BARRIER);
}

std::string meet_aggregators(Rank& rank, int members) {
    if (rank.index() >= members) {
        const auto params = sized(
            weft_listener_params{.flags = WEFT_LISTENER_AGGREGATOR, .secret = aggregators_secret});
        weft_listener* listener = nullptr;
        CHECK_OK(weft_listener_create(rank.worker, "127.0.0.1:0", &params, &listener));
        for (int member = 0; member < members; ++member) {
            rank.send(member, weft_listener_port(listener));
        }
        return {};
    }
    std::string places;
    for (int aggregator = members; aggregator < rank.count(); ++aggregator) {
        places += places.empty() ? "127.0.0.1:" : ",127.0.0.1:";
        places += show(rank.receive<std::uint16_t>(aggregator));
    }
    return places;
}

void run_group(const Cast& cast, const std::function<void(Member&)>& part, Where where) {
    const auto play = [&](Rank& rank) {
        const std::string places = meet_aggregators(rank, cast.members);
        if (rank.index() < cast.members) {
            Member member(rank, cast.members,
                          {.aggregators = places.c_str(), .secret = aggregators_secret});
            part(member);
        }
    };
    run_ranks(cast.members + cast.aggregators, cast.setup, play, where);
}

} // namespace weft::test
