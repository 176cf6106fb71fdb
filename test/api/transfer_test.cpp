// Put and get move the right bytes, and no others, between any kinds of memory and at any size.
#include "api/scenario.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <random>
#include <set>

using namespace weft::test;

namespace {

struct End {
    weft_memory_kind kind;
    Placement placement = {};
};

/// Where the transfers of one round lie: unaligned, in different ways on each side, and apart.
struct Layout {
    struct Piece {
        std::size_t local;
        std::size_t remote;
        std::size_t length;
    };

    void add(std::size_t length) {
        const std::size_t index = pieces.size();
        // Every third is aligned on both sides, since copies take another branch then.
        const std::size_t skew = index % 3 == 0 ? 0 : index;
        pieces.push_back({size + skew % 16, size + skew * 7 % 19, length});
        size += (length + 95) / 64 * 64;
    }

    [[nodiscard]] std::vector<Patch> after_put(std::uint64_t seed) const {
        std::vector<Patch> patches;
        for (const Piece& piece : pieces) {
            patches.push_back({piece.remote, piece.length, seed, piece.local});
        }
        return patches;
    }

    [[nodiscard]] std::vector<Patch> after_get(std::uint64_t seed) const {
        std::vector<Patch> patches;
        for (const Piece& piece : pieces) {
            patches.push_back({piece.local, piece.length, seed, piece.remote});
        }
        return patches;
    }

    std::vector<Piece> pieces;
    std::size_t size = 0;
};

/// Rank 0 initiates, and the last rank is the target. They are one where there is only one.
class Pair {
public:
    Pair(Rank& rank, End local, End remote)
        : rank_(rank), local_end_(local), remote_end_(remote), target_(rank.count() - 1),
          initiates_(rank.index() == 0), is_target_(rank.index() == target_) {
        set_subject(std::string("local ") + weft_memory_kind_name(local.kind) + " and remote " +
                    weft_memory_kind_name(remote.kind) + " memory");
    }

    void try_all_sizes() {
        Layout layout;
        for (const std::size_t size : sizes()) {
            layout.add(size);
        }
        allocate(layout.size);
        for (const bool batch : {false, true}) {
            round(layout, WEFT_OP_PUT, batch);
            round(layout, WEFT_OP_GET, batch);
        }
    }

    /// Filling it all would take too long, so marks stand at every 64 MiB and at both ends.
    void try_past_4_gib() {
        constexpr std::size_t length = 4 * gib + 70'001;
        allocate(length);
        for (const weft_op op : {WEFT_OP_PUT, WEFT_OP_GET}) {
            const std::uint64_t local_seed = ++seed_;
            const std::uint64_t remote_seed = ++seed_;
            for_each_mark(local_, local_seed, [](auto& buffer, auto mark) { buffer.fill(mark); });
            for_each_mark(remote_, remote_seed, [](auto& buffer, auto mark) { buffer.fill(mark); });
            rank_.barrier();
            if (initiates_) {
                transfer({{{0, 0, length}}}, op, false);
            }
            rank_.barrier();
            const auto check = [](auto& buffer, auto mark) {
                buffer.check(mark);
                buffer.check_guards();
            };
            for_each_mark(local_, op == WEFT_OP_PUT ? local_seed : remote_seed, check);
            for_each_mark(remote_, op == WEFT_OP_PUT ? local_seed : remote_seed, check);
        }
        if (initiates_) {
            // An offset that needs more than 32 bits.
            transfer({{{0, length - 100, 100}}}, WEFT_OP_GET, true);
            local_->check({0, 100, seed_, length - 100});
        }
        rank_.barrier();
    }

private:
    template <typename Maybe, typename Visit>
    static void for_each_mark(const Maybe& buffer, std::uint64_t seed, Visit visit) {
        constexpr std::size_t half = 4 * kib;
        if (!buffer) {
            return;
        }
        for (std::size_t middle = 0; middle < buffer->size(); middle += 64 * mib) {
            const std::size_t start = middle == 0 ? 0 : middle - half;
            visit(*buffer, Patch{start, 2 * half, seed, start});
        }
        visit(*buffer, Patch{buffer->size() - half, half, seed, buffer->size() - half});
    }

    void allocate(std::size_t size) {
        local_.reset();
        remote_.reset();
        if (is_target_) {
            remote_ = rank_.expose(make(remote_end_, size));
            rank_.send(0, remote_->key);
        }
        if (initiates_) {
            local_ = make(local_end_, size);
            key_ = rank_.receive<weft_key>(target_);
        }
    }

    [[nodiscard]] Buffer make(End end, std::size_t size) const {
        Buffer buffer = rank_.buffer(end.kind, size, end.placement);
        if (end.kind == WEFT_MEMORY_HOST && size > gib) {
            // It saves a million page faults, where the kernel agrees.
            const auto skew = reinterpret_cast<std::uintptr_t>(buffer.data()) % (64 * kib);
            madvise(buffer.data() + (64 * kib - skew), size - 64 * kib, MADV_HUGEPAGE);
        }
        return buffer;
    }

    /// Those around each power of two, where transports have their own limits, and around each
    /// threshold of the selector.
    std::set<std::size_t> sizes() {
        std::set<std::size_t> all = {0, 1, 77, 12'345, 2 * mib + 4'099};
        const auto add_around = [&](std::size_t size) { all.insert({size - 1, size, size + 1}); };
        for (std::size_t size = 4; size <= 256 * kib; size *= 2) {
            add_around(size);
        }
        allocate(mib);
        if (initiates_) {
            for (const weft_op op : {WEFT_OP_PUT, WEFT_OP_GET}) {
                for (const Way& way : rank_.explain(
                         rank_.ep(target_), {.op = op, .buffer = local_->data(), .key = key_})) {
                    if (way.wins_from > 0 && way.wins_from <= way.wins_to) {
                        add_around(way.wins_from);
                    }
                    if (way.wins_from <= way.wins_to && way.wins_to != UINT64_MAX) {
                        add_around(way.wins_to + 1);
                    }
                }
            }
            rank_.send(target_, all.size());
            for (const std::size_t size : all) {
                rank_.send(target_, size);
            }
        }
        for (auto left = is_target_ ? rank_.receive<std::size_t>(0) : 0; left > 0; --left) {
            all.insert(rank_.receive<std::size_t>(0));
        }
        return all;
    }

    void round(const Layout& layout, weft_op op, bool batch) {
        const std::uint64_t local_seed = ++seed_;
        const std::uint64_t remote_seed = ++seed_;
        const std::vector<Patch> unchanged;
        if (initiates_) {
            local_->fill(local_seed);
        }
        if (is_target_) {
            remote_->fill(remote_seed);
        }
        rank_.barrier();
        if (initiates_) {
            transfer(layout, op, batch);
        }
        rank_.barrier();
        if (initiates_) {
            local_->check_all(local_seed,
                              op == WEFT_OP_GET ? layout.after_get(remote_seed) : unchanged);
        }
        if (is_target_) {
            remote_->check_all(remote_seed,
                               op == WEFT_OP_PUT ? layout.after_put(local_seed) : unchanged);
        }
    }

    void transfer(const Layout& layout, weft_op op, bool batch) {
        weft_ep* ep = rank_.ep(target_);
        std::vector<weft_segment> segments;
        std::uint64_t total = 0;
        for (const Layout::Piece& piece : layout.pieces) {
            segments.push_back({local_->data() + piece.local, key_, piece.remote, piece.length});
            total += piece.length;
        }
        if (batch) {
            const auto call = op == WEFT_OP_PUT ? weft_put_batch : weft_get_batch;
            rank_.post(CALL(call(ep, segments.data(), segments.size(), sizeof segments[0], {})));
            CHECK_EQUAL(rank_.expect(op).length, total);
        } else {
            transfer_singly(ep, segments, op);
        }
        rank_.flush(ep);
    }

    /// Four at a time, so that some find the path idle and some find it busy.
    void transfer_singly(weft_ep* ep, const std::vector<weft_segment>& segments, weft_op op) {
        std::set<std::size_t> pending;
        for (std::size_t index = 0; index < segments.size(); ++index) {
            const weft_segment& segment = segments[index];
            const weft_op_params params = with_flags(0, index);
            rank_.post(CALL(op == WEFT_OP_PUT ? weft_put(ep, segment.buffer, segment.length,
                                                         segment.key, segment.offset, &params)
                                              : weft_get(ep, segment.buffer, segment.length,
                                                         segment.key, segment.offset, &params)));
            pending.insert(index);
            while ((index % 4 == 3 || index + 1 == segments.size()) && !pending.empty()) {
                const Entry entry = rank_.expect(op);
                CHECK(pending.erase(number_of(entry)) == 1);
                CHECK_EQUAL(entry.length, segments[number_of(entry)].length);
                CHECK_EQUAL(entry.peer, weft_ep_peer(ep));
            }
        }
    }

    Rank& rank_;
    End local_end_;
    End remote_end_;
    int target_;
    bool initiates_;
    bool is_target_;
    std::optional<Buffer> local_;
    std::optional<Window> remote_;
    weft_key key_ = 0;
    std::uint64_t seed_ = 0;
};

/// With `gpu`, the pairs that need one; without, the others.
void try_pairs(int ranks, bool gpu) {
    run_ranks(ranks, [gpu](Rank& rank) {
        for (const weft_memory_kind local : all_kinds) {
            for (const weft_memory_kind remote : all_kinds) {
                if ((needs_gpu(local) || needs_gpu(remote)) == gpu) {
                    Pair(rank, {local}, {remote}).try_all_sizes();
                }
            }
        }
    });
}

void try_past_4_gib(int ranks, const std::vector<std::pair<End, End>>& pairs) {
    std::ifstream memory("/proc/meminfo");
    std::size_t available_kib = 0;
    for (std::string word;
         memory >> word && !(word == "MemAvailable:" && memory >> available_kib);) {
    }
    if (available_kib * kib < 10 * gib) {
        skip("needs 10 GiB of free memory");
    }
    set_patience(280s);
    run_ranks(ranks, [&](Rank& rank) {
        for (const auto& [local, remote] : pairs) {
            Pair(rank, local, remote).try_past_4_gib();
        }
    });
}

/// Thousands of shuffled segments, of which neighbours differ in key and in kind.
void scatter(Rank& rank, std::span<const weft_memory_kind> kinds) {
    constexpr std::size_t slots = 600;
    constexpr std::size_t slot_size = 1'001;
    const std::size_t count = kinds.size();
    std::vector<Window> windows;
    std::vector<weft_key> keys;
    for (std::size_t index = 0; index < count; ++index) {
        windows.push_back(rank.window(kinds[index], slots * slot_size, 10 * rank.index() + index));
        keys.push_back(rank.exchange(windows.back().key));
    }
    std::mt19937 random(1);
    std::vector<weft_segment> segments;
    std::vector<std::vector<Patch>> patches(count);
    for (std::size_t slot = 0; slot < slots; ++slot) {
        for (std::size_t to = 0; to < count; ++to) {
            const std::size_t from = (to + slot) % count;
            const std::size_t source = (slots - 1 - slot) * slot_size;
            const std::size_t length = slot % 50 == 0 ? 0 : random() % (slot_size + 1);
            segments.push_back({windows[from].data() + source, keys[to], slot * slot_size, length});
            patches[to].push_back({slot * slot_size, length, from, source});
        }
    }
    std::shuffle(segments.begin(), segments.end(), random);
    for (const weft_op op : {WEFT_OP_PUT, WEFT_OP_GET}) {
        if (rank.index() == 0) {
            // The get brings back what the put sent, and so repairs what is wiped here.
            for (std::size_t to = 0; op == WEFT_OP_GET && to < count; ++to) {
                windows[to].fill(99);
            }
            std::vector<weft_segment> array = segments;
            const auto call = op == WEFT_OP_PUT ? weft_put_batch : weft_get_batch;
            rank.post(CALL(call(rank.ep(), array.data(), array.size(), sizeof array[0], {})));
            std::fill(array.begin(), array.end(), weft_segment{}); // It may be reused on return.
            rank.expect(op);
            rank.flush(rank.ep());
        }
        rank.barrier();
    }
    std::vector<std::vector<Patch>> returned(count);
    for (const std::vector<Patch>& of_one : patches) {
        for (const Patch& patch : of_one) {
            returned[patch.seed].push_back({patch.from, patch.length, patch.seed, patch.from});
        }
    }
    for (std::size_t index = 0; index < count; ++index) {
        windows[index].check_all(rank.index() == 0 ? 99 : 10 + index,
                                 rank.index() == 0 ? returned[index] : patches[index]);
    }
}

} // namespace

WEFT_TEST(all_sizes_between_processes) {
    try_pairs(2, false);
}

WEFT_TEST(all_sizes_within_a_process) {
    try_pairs(1, false);
}

WEFT_TEST_WITHIN(gpu_all_sizes_between_processes, 300) {
    need_gpus();
    try_pairs(2, true);
}

WEFT_TEST_WITHIN(gpu_all_sizes_within_a_process, 300) {
    need_gpus();
    try_pairs(1, true);
}

WEFT_TEST_WITHIN(gpu_all_sizes_of_memory_that_cannot_be_exported, 120) {
    need_gpus();
    run_ranks(2, [](Rank& rank) {
        for (const weft_memory_kind remote : {WEFT_MEMORY_CUDA_VMM, WEFT_MEMORY_CUDA_POOL}) {
            for (const weft_memory_kind local : {WEFT_MEMORY_HOST, remote}) {
                Pair(rank, {local, {.exportable = false}}, {remote, {.exportable = false}})
                    .try_all_sizes();
            }
        }
    });
}

WEFT_TEST_WITHIN(gpu_all_sizes_between_two_devices, 120) {
    need_gpus(2);
    for (const int ranks : {1, 2}) {
        run_ranks(ranks, [](Rank& rank) {
            // On the driver's double, the first has peer access and the last has none.
            for (const int device : std::set{1, gpu_count() - 1}) {
                for (const weft_memory_kind kind : {WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA_VMM}) {
                    Pair(rank, {WEFT_MEMORY_CUDA}, {kind, {.device = device}}).try_all_sizes();
                }
            }
        });
    }
}

WEFT_TEST_WITHIN(past_4_gib_of_host_memory, 300) {
    try_past_4_gib(2, {{{WEFT_MEMORY_HOST}, {WEFT_MEMORY_HOST}}});
}

WEFT_TEST_WITHIN(past_4_gib_of_shared_memory, 300) {
    try_past_4_gib(2, {{{WEFT_MEMORY_HOST}, {WEFT_MEMORY_SHARED}}});
}

WEFT_TEST_WITHIN(gpu_past_4_gib, 300) {
    need_gpus();
    std::vector<std::pair<End, End>> pairs = {{{WEFT_MEMORY_CUDA}, {WEFT_MEMORY_CUDA}}};
    if (!gpu_is_double()) { // There each pair costs two million page faults.
        pairs.push_back({{WEFT_MEMORY_CUDA_VMM}, {WEFT_MEMORY_CUDA_POOL}});
        pairs.push_back({{WEFT_MEMORY_HOST}, {WEFT_MEMORY_CUDA_VMM}});
        pairs.push_back({{WEFT_MEMORY_CUDA_POOL}, {WEFT_MEMORY_CUDA_POOL, {.exportable = false}}});
    }
    try_past_4_gib(2, pairs);
}

WEFT_TEST(a_batch_mixes_keys_and_kinds) {
    run_ranks(2, [](Rank& rank) { scatter(rank, plain_kinds); });
}

WEFT_TEST(gpu_a_batch_mixes_keys_and_kinds) {
    need_gpus();
    run_ranks(2, [](Rank& rank) { scatter(rank, all_kinds); });
}

WEFT_TEST_EACH_KIND(both_sides_put_and_get_at_once) {
    constexpr std::size_t piece = 100'003;
    constexpr std::size_t count = 32;
    const std::uint64_t mine = rank.index();
    const std::uint64_t theirs = rank.other();
    const Window source = rank.window(kind, count * piece, mine);
    const Window put_here = rank.window(kind, count * piece, 8);
    const Window got_here = rank.window(kind, count * piece, 9);
    const auto keys = rank.exchange(std::array{source.key, put_here.key});
    std::uint64_t done = 0;
    const auto params = sized(weft_op_params{.flags = WEFT_SILENT, .counter = &done});
    for (std::size_t at = 0; at < count * piece; at += piece) {
        rank.post(CALL(weft_put(rank.ep(), source.data() + at, piece, keys[1], at, &params)));
        rank.post(CALL(weft_get(rank.ep(), got_here.data() + at, piece, keys[0], at, &params)));
    }
    rank.flush(rank.ep());
    CHECK_EQUAL(done, 2 * count);
    got_here.check_all(theirs);
    rank.barrier();
    put_here.check_all(theirs);
    source.check_all(mine);
}
