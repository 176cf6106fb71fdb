// Messages move the right bytes, and no others, between any kinds of memory and at any size.
#include "api/message/link.hpp"

#include <sys/mman.h>

#include <fstream>
#include <set>

using namespace weft::test;

namespace {

struct End {
    weft_memory_kind kind;
    Placement placement = {};
};

/// Where a message lies: unaligned, in different ways on each side, and apart from the others.
struct Place {
    std::size_t from;
    std::size_t to;
    std::size_t length;
};

class Traffic {
public:
    Traffic(Link& link, End from, End to) : link_(link), rank_(link.rank) {
        std::size_t size = 0;
        for (const std::size_t length : lengths(from.kind, to.kind)) {
            // Every third is aligned on both sides, since copies take another branch then.
            const std::size_t skew = places_.size() % 3 == 0 ? 0 : places_.size();
            places_.push_back({size + skew % 16, size + skew * 7 % 19, length});
            size += (length + 127) / 64 * 64;
        }
        if (link.sends) {
            source_ = rank_.buffer(from.kind, size, from.placement);
            source_->fill(source_seed);
        }
        if (link.receives) {
            target_ = rank_.buffer(to.kind, size, to.placement);
        }
    }

    /// A few at a time and all at once, since GPU messages take another way among many.
    void try_all() {
        round(true, 3);
        round(false, 3);
        round(places_.size() % 2 == 0, places_.size());
        if (link_.sends) {
            check_contents(*source_, source_seed);
        }
    }

private:
    static constexpr std::uint64_t source_seed = 1;
    /// What a receive offers beyond its message.
    static constexpr std::size_t spare = 9;

    /// Those around the limits that Weft has, and around each threshold of the selector.
    std::set<std::size_t> lengths(weft_memory_kind from, weft_memory_kind to) {
        std::set<std::size_t> all = {0, 1, 7, 77, 12'345, 600'001, 2 * mib + 4'099};
        const auto add_around = [&](std::size_t size) { all.insert({size - 1, size, size + 1}); };
        for (const std::size_t size : {std::size_t{64}, 4 * kib, 8 * kib, 32 * kib}) {
            add_around(size);
        }
        if (link_.sends) {
            for (const Way& way : rank_.explain(
                     link_.ep, {.op = WEFT_OP_SEND, .local_memory = from, .remote_memory = to})) {
                if (way.wins_from > 0 && way.wins_from <= way.wins_to) {
                    add_around(way.wins_from);
                }
                if (way.wins_from <= way.wins_to && way.wins_to != UINT64_MAX) {
                    add_around(way.wins_to + 1);
                }
            }
            rank_.send(rank_.count() - 1, all.size());
            for (const std::size_t size : all) {
                rank_.send(rank_.count() - 1, size);
            }
        }
        for (auto left = link_.receives ? rank_.receive<std::size_t>(0) : 0; left > 0; --left) {
            all.insert(rank_.receive<std::size_t>(0));
        }
        return all;
    }

    void round(bool posted_first, std::size_t at_once) {
        if (link_.receives) {
            target_->fill(++target_seed_);
        }
        for (std::size_t first = 0; first < places_.size(); first += at_once) {
            const std::size_t end = std::min(first + at_once, places_.size());
            if (posted_first) {
                post_receives(first, end);
                rank_.barrier();
            }
            for (std::size_t tag = first; link_.sends && tag < end; ++tag) {
                link_.send(source_->data() + places_[tag].from, places_[tag].length, tag);
            }
            if (!posted_first) {
                link_.await_message(end - 1);
                post_receives(first, end);
            }
            check_entries(first, end);
        }
        std::vector<Patch> patches;
        for (const Place& place : places_) {
            patches.push_back({place.to, place.length, source_seed, place.from});
        }
        if (link_.receives) {
            check_contents(*target_, target_seed_, patches);
        }
    }

    void post_receives(std::size_t first, std::size_t end) {
        for (std::size_t tag = first; link_.receives && tag < end; ++tag) {
            link_.receive(target_->data() + places_[tag].to, places_[tag].length + tag % 2 * spare,
                          tag);
        }
    }

    void check_entries(std::size_t first, std::size_t end) {
        std::set<std::size_t> sent;
        std::set<std::size_t> received;
        for (std::size_t index = first; link_.sends && index < end; ++index) {
            const Entry entry = link_.sent();
            CHECK(sent.insert(number_of(entry)).second);
            CHECK_EQUAL(entry.length, places_.at(number_of(entry)).length);
            CHECK_EQUAL(entry.peer, weft_ep_peer(link_.ep));
        }
        for (std::size_t index = first; link_.receives && index < end; ++index) {
            const Entry entry = link_.received();
            const Place& place = places_.at(number_of(entry));
            CHECK(received.insert(number_of(entry)).second);
            CHECK_EQUAL(entry.tag, number_of(entry));
            CHECK_EQUAL(entry.length, place.length);
            CHECK_EQUAL(entry.sent_length, place.length);
            CHECK(entry.buffer == target_->data() + place.to);
        }
    }

    Link& link_;
    Rank& rank_;
    std::vector<Place> places_;
    std::optional<Buffer> source_;
    std::optional<Buffer> target_;
    std::uint64_t target_seed_ = source_seed;
};

std::string pair_name(weft_memory_kind from, weft_memory_kind to) {
    return std::string(weft_memory_kind_name(from)) + " to " + weft_memory_kind_name(to) +
           " memory";
}

/// With `gpu`, the pairs that need one; without, the others.
void try_pairs(Link& link, bool gpu) {
    for (const weft_memory_kind from : all_kinds) {
        for (const weft_memory_kind to : all_kinds) {
            if ((needs_gpu(from) || needs_gpu(to)) == gpu) {
                set_subject(pair_name(from, to));
                Traffic(link, {from}, {to}).try_all();
            }
        }
    }
}

/// Filling it all would take too long, so marks stand at every 64 MiB and at both ends.
std::vector<Patch> marks(std::size_t length, std::uint64_t seed) {
    constexpr std::size_t half = 4 * kib;
    std::vector<Patch> all = {{0, half, seed, 0}, {length - half, half, seed, length - half}};
    for (std::size_t middle = 64 * mib; middle < length; middle += 64 * mib) {
        all.push_back({middle - half, 2 * half, seed, middle - half});
    }
    return all;
}

void need_free_memory(std::size_t bytes) {
    std::ifstream memory("/proc/meminfo");
    std::size_t available_kib = 0;
    for (std::string word;
         memory >> word && !(word == "MemAvailable:" && memory >> available_kib);) {
    }
    if (available_kib * kib < bytes) {
        skip("needs " + show(bytes / gib) + " GiB of free memory");
    }
}

void try_past_4_gib(weft_memory_kind kind) {
    need_free_memory(10 * gib);
    set_patience(280s);
    run_link({}, [&](Link& link) {
        constexpr std::size_t length = 4 * gib + 70'001;
        const Buffer buffer = link.rank.buffer(kind, length);
        if (kind == WEFT_MEMORY_HOST) {
            // It saves a million page faults, where the kernel agrees.
            const auto skew = reinterpret_cast<std::uintptr_t>(buffer.data()) % (64 * kib);
            madvise(buffer.data() + (64 * kib - skew), length - 64 * kib, MADV_HUGEPAGE);
        }
        for (const Patch& mark : marks(length, link.sends ? 1 : 2)) {
            buffer.fill(mark);
        }
        link.send(buffer.data(), length, 1);
        link.receive(buffer.data(), length, 1);
        CHECK_EQUAL((link.sends ? link.sent() : link.received()).length, length);
        for (const Patch& mark : marks(length, 1)) {
            buffer.check(mark);
        }
        buffer.check_guards();
    });
}

} // namespace

WEFT_TEST_HOST_AND_GPU(messages_of_any_size_and_kind_between_processes) {
    run_link({}, [&](Link& link) { try_pairs(link, needs_gpu(kind)); });
}

WEFT_TEST_HOST_AND_GPU(messages_of_any_size_and_kind_within_a_process) {
    need_messages();
    run_ranks(1, [&](Rank& rank) {
        Link to_itself(rank);
        try_pairs(to_itself, needs_gpu(kind));

        CHECK_OK(weft_worker_create(rank.context, nullptr, &rank.neighbours.emplace_back()));
        Link to_neighbour(rank, rank.neighbours[0]);
        for (const auto& [from, to] :
             {std::pair{kind, kind}, {WEFT_MEMORY_SHARED, kind}, {kind, WEFT_MEMORY_SHARED}}) {
            set_subject("between workers, " + pair_name(from, to));
            Traffic(to_neighbour, {from}, {to}).try_all();
        }
    });
}

WEFT_TEST_EACH_PROTOCOL(messages_of_any_size_by_each_protocol) {
    Traffic(link, {kind}, {kind}).try_all();
    if (needs_gpu(kind)) {
        Traffic(link, {WEFT_MEMORY_HOST}, {kind}).try_all();
        Traffic(link, {kind}, {WEFT_MEMORY_HOST}).try_all();
    }
}

WEFT_TEST_WITHIN(gpu_messages_in_memory_that_cannot_be_exported, 120) {
    need_gpus();
    run_link({}, [](Link& link) {
        for (const weft_memory_kind kind : {WEFT_MEMORY_CUDA_VMM, WEFT_MEMORY_CUDA_POOL}) {
            set_subject(weft_memory_kind_name(kind));
            const End closed{kind, {.exportable = false}};
            Traffic(link, closed, closed).try_all();
            Traffic(link, closed, {WEFT_MEMORY_CUDA}).try_all();
        }
    });
}

WEFT_TEST_WITHIN(gpu_messages_between_two_devices, 120) {
    need_gpus(2);
    need_messages();
    for (const int ranks : {1, 2}) {
        run_ranks(ranks, [](Rank& rank) {
            Link link(rank);
            // On the driver's double, the first has peer access and the last has none.
            for (const int device : std::set{1, gpu_count() - 1}) {
                for (const weft_memory_kind kind : {WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA_VMM}) {
                    set_subject(pair_name(kind, WEFT_MEMORY_CUDA) + " on GPU " + show(device));
                    Traffic(link, {kind}, {WEFT_MEMORY_CUDA, {.device = device}}).try_all();
                }
            }
        });
    }
}

WEFT_TEST_WITHIN(a_message_past_4_gib, 300) {
    try_past_4_gib(WEFT_MEMORY_HOST);
}

WEFT_TEST_WITHIN(gpu_a_message_past_4_gib, 300) {
    need_gpus();
    try_past_4_gib(WEFT_MEMORY_CUDA);
}

WEFT_TEST_EACH_PROTOCOL(messages_cross_in_both_directions_at_once) {
    constexpr std::array<std::size_t, 4> lengths = {33, 3'001, 70'001, 700'001};
    constexpr std::size_t count = 24;
    constexpr std::size_t total = count / 4 * (33 + 3'001 + 70'001 + 700'001);
    Rank& rank = link.rank;
    const Buffer source = rank.buffer(kind, total);
    const Buffer target = rank.buffer(kind, total);
    source.fill(rank.index());
    target.fill(9);
    std::uint64_t done = 0;
    const auto params = sized(weft_op_params{.flags = WEFT_SILENT, .counter = &done});
    const weft_peer_id peer = weft_ep_peer(rank.ep());
    // One tag, so that only their order tells the messages apart.
    for (std::size_t index = 0, at = 0; index < count; at += lengths[index++ % 4]) {
        const std::size_t length = lengths[index % 4];
        rank.post(CALL(weft_send(rank.ep(), source.data() + at, length, 5, &params)));
        rank.post(CALL(
            weft_recv(rank.worker, target.data() + at, length, peer, 5, WEFT_EXACT_TAG, &params)));
    }
    rank.poll_until([&] { return done == 2 * count; }, "all sends and receives");
    check_contents(target, rank.other());
}
