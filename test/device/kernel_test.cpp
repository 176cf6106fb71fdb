// What kernels do with a channel. Both nvcc and the host's compiler build this; see pair.hpp.
#include "device/pair.hpp"

using namespace weft::test;
using weft::device::Channel;
using weft::device::Inbox;
using weft::device::millisecond;

WEFT_KERNEL_TEST(ones_and_twos) {
    OPEN_PAIR;
    const auto put = KERNEL {
        const auto& block = at.block.group;
        const std::uint64_t slice = half / at.block.count;
        auto* words = reinterpret_cast<unsigned*>(bytes + at.block.index * slice);
        for (std::uint64_t index = block.rank(); index < slice / 4; index += block.size()) {
            words[index] = own + 1;
        }
        const std::uint64_t offset = at.block.index * slice;
        EXPECT(channel.put_signal(offset, half + offset, slice, 0, 1, block), WEFT_OK);
        return passed;
    };
    const auto check = KERNEL {
        const auto& block = at.block.group;
        EXPECT(channel.wait(0, 4, patience, block), WEFT_OK);
        const auto* words = reinterpret_cast<const unsigned*>(bytes + half);
        bool wrong = false;
        for (std::uint64_t index = block.rank(); index < half / 4; index += block.size()) {
            wrong = wrong || words[index] != 2 - own;
        }
        EXPECT(block.any(wrong), false);
        EXPECT(channel.flush(patience, block), WEFT_OK);
        return passed;
    };
    pair.load(check);
    pair.launch(4, put);
    pair.launch(1, check);
    pair.finish();
}

namespace {

constexpr std::uint64_t slice_length = 6000;

/// Where piece `index` of `count` begins. Lengths and alignments differ.
WEFT_CALLER std::uint64_t cut(std::uint64_t index, std::uint64_t count, std::uint64_t round) {
    const std::uint64_t usual = slice_length / count;
    return index == 0 || index == count ? index * slice_length / count
                                        : index * usual + byte_for(2, round, index) % usual;
}

/// The groups of one kind move a slice in pieces, and in an order in which few are neighbours.
template <typename Group>
WEFT_CALLER Verdict move_pieces(const Channel& channel, Share<Group> share, std::uint64_t count,
                                bool gets, std::uint64_t local, std::uint64_t remote,
                                std::uint64_t round) {
    for (std::uint64_t turn = share.index; turn < count; turn += share.count) {
        const std::uint64_t index = round % 4 == 0 ? turn : turn * 7 % count;
        const std::uint64_t begin = cut(index, count, round);
        const std::uint64_t length = cut(index + 1, count, round) - begin;
        EXPECT(gets ? channel.get(local + begin, remote + begin, length, share.group)
                    : channel.put(local + begin, remote + begin, length, share.group),
               WEFT_OK);
    }
    return passed;
}

/// Each block trades a slice with its twin, by puts or by gets, again and again.
WEFT_CALLER Verdict trade(const Channel& channel, unsigned char* bytes, unsigned own,
                          const Place& at) {
    const auto& block = at.block.group;
    const std::uint32_t ready = 2 * at.block.index;
    const std::uint32_t checked = ready + 1;
    const std::uint64_t source = at.block.index * 8192;
    for (std::uint64_t round = 0; round < 18; ++round) {
        const bool gets = round % 2 == 1;
        const std::uint64_t target =
            Pair::half + source + (round % 5 == 0 ? 0 : 1U << round % 5 >> 1);
        const std::uint64_t seed = round * at.block.count + at.block.index;
        fill_bytes(bytes + source, slice_length, own, seed, block);
        if (gets) {
            EXPECT(channel.signal(ready, 1, block), WEFT_OK);
            EXPECT(channel.wait(ready, round + 1, patience, block), WEFT_OK);
        }
        const std::uint64_t local = gets ? target : source;
        const std::uint64_t remote = gets ? source : target;
        const Verdict moved =
            round % 3 == 0   ? move_pieces(channel, at.thread, 300, gets, local, remote, round)
            : round % 3 == 1 ? move_pieces(channel, at.warp, 24, gets, local, remote, round)
                             : move_pieces(channel, Share<TestBlock>{block, 0, 1}, 3, gets, local,
                                           remote, round);
        if (block.any(moved != passed)) {
            return moved;
        }
        if (gets) {
            EXPECT(channel.flush(patience, block), WEFT_OK);
        } else {
            EXPECT(channel.signal(ready, 1, block), WEFT_OK);
            EXPECT(channel.wait(ready, round + 1, patience, block), WEFT_OK);
        }
        EXPECT(holds_bytes(bytes + target, slice_length, 1 - own, seed, block), true);
        EXPECT(channel.signal_set(checked, round + 1, block), WEFT_OK);
        EXPECT(channel.wait(checked, round + 1, patience, block), WEFT_OK);
    }
    EXPECT(channel.flush(patience, block), WEFT_OK);
    return passed;
}

} // namespace

// Through the proxy that is 50 laps of the FIFO.
WEFT_KERNEL_TEST(changing_data_while_the_gpu_is_full) {
    OPEN_PAIR;
    const auto computations = double_function<long()>("cuda_double_computations");
    const long before = computations != nullptr ? computations() : 0;
    pair.fills_gpu = true;
    pair.launch(
        3, KERNEL { return trade(channel, bytes, own, at); });
    pair.finish();
    pair.rank.barrier();
    if (computations != nullptr) {
        CHECK_EQUAL(computations(), before);
    }
    if (pair.route.protocol == "proxy") {
        CHECK(pair.rank.counted({"put", {}, pair.route.transport}).bytes >= 27 * slice_length);
        CHECK(pair.rank.counted({"get", {}, pair.route.transport}).bytes >= 27 * slice_length);
    } else {
        CHECK_EQUAL(pair.rank.counted({"put"}).count + pair.rank.counted({"get"}).count, 0U);
    }
}

WEFT_KERNEL_TEST(every_thread_signals) {
    OPEN_PAIR;
    constexpr unsigned blocks = 2;
    constexpr unsigned words = 400;
    pair.launch(
        blocks, KERNEL {
            const auto& block = at.block.group;
            const unsigned thread = at.block.index * at.thread.count + at.thread.index;
            const unsigned threads = blocks * at.thread.count;
            weft_status status = WEFT_OK;
            for (std::uint64_t index = thread; index < 1000 && status == WEFT_OK;
                 index += threads) {
                reinterpret_cast<std::uint64_t*>(bytes)[index] = ~(index << 1 | own);
                status = channel.put_signal(8 * index, half + 8 * index, 8, 0, 3);
            }
            // More words than one round of the proxy's has room for.
            for (unsigned word = 1 + thread; word <= words && status == WEFT_OK; word += threads) {
                status = channel.signal_set(word, ~std::uint64_t{word} - 5);
                status = status == WEFT_OK ? channel.signal(word, 5) : status;
            }
            EXPECT(block.any(status != WEFT_OK), false);
            EXPECT(channel.wait(0, 3000, patience, block), WEFT_OK);
            bool wrong = false;
            for (std::uint64_t index = block.rank(); index < 1000; index += block.size()) {
                wrong = wrong || reinterpret_cast<std::uint64_t*>(bytes + half)[index] !=
                                     ~(index << 1 | (1 - own));
            }
            EXPECT(block.any(wrong), false);
            EXPECT(channel.flush(patience), WEFT_OK);
            return passed;
        });
    pair.finish();
    pair.rank.barrier();
    std::array<std::uint64_t, signal_words> found{};
    pair.signals.read(0, found.data(), sizeof found);
    for (std::uint64_t word = 0; word < signal_words; ++word) {
        CHECK_EQUAL(found[word], word == 0 ? 3000 : word <= words ? ~word : 0);
    }
}

namespace {

/// Rank 0 sends first, and rank 1 answers.
template <typename Group>
WEFT_CALLER Verdict volley(const Channel& channel, unsigned char* bytes, unsigned own, Inbox inbox,
                           std::uint64_t round, std::uint32_t length, Group group) {
    unsigned char* out = bytes + round % 3;
    unsigned char* in = bytes + 8192 + round % 2;
    fill_bytes(out, length, own, round, group);
    group.lead([&] { return in[length] = 0; });
    for (unsigned turn = 0; turn < 2; ++turn) {
        EXPECT(turn == own ? channel.send(inbox, round, out, length, group)
                           : channel.recv(inbox, round, in, length, patience, group),
               WEFT_OK);
    }
    EXPECT(holds_bytes(in, length, 1 - own, round, group), true);
    EXPECT(group.any(in[length] != 0), false);
    return passed;
}

} // namespace

WEFT_KERNEL_TEST(packets_need_no_signal) {
    OPEN_PAIR;
    pair.launch(
        1, KERNEL {
            const Inbox inbox{half, 3001};
            for (std::uint64_t round = 0; round < 30; ++round) {
                const auto length =
                    static_cast<std::uint32_t>(round < 18    ? round
                                               : round == 20 ? inbox.capacity
                                                             : round * 997 % inbox.capacity);
                Verdict verdict = passed;
                if (round % 3 == 2) {
                    verdict = volley(channel, bytes, own, inbox, round, length, at.block.group);
                } else if (round % 3 == 1 && at.warp.index == 0) {
                    verdict = volley(channel, bytes, own, inbox, round, length, at.warp.group);
                } else if (round % 3 == 0 && at.thread.index == 0) {
                    verdict = volley(channel, bytes, own, inbox, round, length, at.thread.group);
                }
                if (at.block.group.any(verdict != passed)) {
                    return verdict;
                }
            }
            EXPECT(channel.flush(patience, at.block.group), WEFT_OK);
            return passed;
        });
    pair.finish();
}

// Of the short messages between two long ones with the same flag, it plays only those that matter.
WEFT_KERNEL_TEST(a_packet_flag_that_comes_again_is_not_believed) {
    OPEN_PAIR;
    pair.launch(
        1, KERNEL {
            const auto& block = at.block.group;
            const Inbox inbox{half, 200};
            constexpr std::uint64_t period = 0xffffffff;
            const std::uint64_t rounds[] = {5, Inbox::rounds_between_sweeps - 1, period - 1, period,
                                            period + 4};
            for (const std::uint64_t round : rounds) {
                const Verdict verdict =
                    volley(channel, bytes, own, inbox, round, round == 5 ? 200 : 8, block);
                EXPECT(verdict >> 32, 0U);
            }
            // The first line of the later long message arrives alone, and must not pass for all of
            // it.
            EXPECT(Inbox::flag(period + 5), Inbox::flag(5));
            EXPECT(volley(channel, bytes, own, inbox, period + 5, 8, block) >> 32, 0U);
            EXPECT(channel.recv(inbox, period + 5, bytes, 200, millisecond, block),
                   WEFT_ERR_TIMED_OUT);
            EXPECT(channel.flush(patience, block), WEFT_OK);
            return passed;
        });
    pair.finish();
}

WEFT_KERNEL_TEST(wrong_calls_are_refused_and_harm_nothing) {
    OPEN_PAIR;
    const Window readable = pair.zeroes(pair.route.data, 64, WEFT_REGION_READ);
    const Window writable =
        pair.zeroes(pair.route.data, 64, WEFT_REGION_WRITE | WEFT_REGION_VIRTUAL_ADDRESSES);
    const auto theirs = pair.rank.exchange(
        std::array{readable.key, writable.key, reinterpret_cast<std::uint64_t>(writable.data())});
    weft_channel_params params = pair.params();
    params.signal_key = 0;
    params.key = theirs[0];
    const Link to_readable(pair.rank.ep(), params);
    params.key = theirs[1];
    const Link to_writable(pair.rank.ep(), params);
    const Channel reads(to_readable.handle);
    const Channel writes(to_writable.handle);
    const std::uint64_t base = theirs[2];
    pair.data.fill({0, 64, 7});

    pair.launch(
        1, KERNEL {
            const auto& block = at.block.group;
            constexpr std::uint64_t huge = ~std::uint64_t{0};
            const std::uint64_t ranges[][3] = {
                {2 * half, 0, 1}, {0, 2 * half, 1}, {1, 0, 2 * half},   {huge, 0, 2},
                {0, huge, 2},     {8, 8, huge - 7}, {0, 1ULL << 32, 8}, {0, 0, (1ULL << 32) + 8}};
            for (const auto& range : ranges) {
                EXPECT(channel.put_signal(range[0], range[1], range[2], 0, 1, block),
                       WEFT_ERR_OUT_OF_RANGE);
                EXPECT(channel.get(range[0], range[1], range[2]), WEFT_ERR_OUT_OF_RANGE);
            }
            EXPECT(channel.put_signal(0, half, 8, signal_words), WEFT_ERR_OUT_OF_RANGE);
            EXPECT(channel.signal(signal_words), WEFT_ERR_OUT_OF_RANGE);
            EXPECT(channel.wait(signal_words, 0, 0), WEFT_ERR_OUT_OF_RANGE);
            EXPECT(channel.send({2 * half - 16, 9}, 0, bytes, 8), WEFT_ERR_OUT_OF_RANGE);
            EXPECT(channel.send({half, 8}, 0, bytes, 9), WEFT_ERR_OUT_OF_RANGE);
            EXPECT(channel.send({half + 8, 8}, 0, bytes, 8), WEFT_ERR_INVALID_ARGUMENT);
            EXPECT(channel.recv({2 * half, 8}, 0, bytes, 8, 0), WEFT_ERR_OUT_OF_RANGE);
            EXPECT(reads.put(0, 0, 8), WEFT_ERR_ACCESS_DENIED);
            EXPECT(reads.send({0, 8}, 0, bytes, 8), WEFT_ERR_ACCESS_DENIED);
            EXPECT(reads.signal(0), WEFT_ERR_ACCESS_DENIED);
            EXPECT(writes.get(0, base, 8), WEFT_ERR_ACCESS_DENIED);
            EXPECT(writes.put(0, 0, 8), WEFT_ERR_OUT_OF_RANGE);
            EXPECT(Channel().put(0, 0, 0), WEFT_ERR_INVALID_HANDLE);
            EXPECT(Channel().flush(0), WEFT_ERR_INVALID_HANDLE);
            EXPECT(channel.wait(0, 1, 0, block), WEFT_ERR_TIMED_OUT);
            EXPECT(channel.wait_next(0, 1, 2 * millisecond, block), WEFT_ERR_TIMED_OUT);

            EXPECT(channel.put(2 * half, 2 * half, 0, block), WEFT_OK);
            EXPECT(reads.get(half, 0, 64, block), WEFT_OK);
            EXPECT(writes.put(0, base + 24, 40, block), WEFT_OK);
            EXPECT(reads.flush(patience, block), WEFT_OK);
            EXPECT(writes.flush(patience, block), WEFT_OK);
            EXPECT(channel.flush(patience, block), WEFT_OK);
            EXPECT(channel.status(block), WEFT_OK);
            return passed;
        });
    pair.finish();
    pair.rank.barrier();
    writable.check({24, 40, 7});
    writable.check_guards();
    std::array<std::uint64_t, 2> untouched{1, 1};
    pair.data.read(half, untouched.data(), 8);
    pair.signals.read(0, &untouched[1], 8);
    CHECK_EQUAL(untouched[0] | untouched[1], 0U);
    CHECK_OK(weft_channel_status(pair.link.channel));
    pair.rank.barrier();
}

WEFT_KERNEL_TEST(the_host_reads_a_counter_and_stops_the_kernel) {
    OPEN_PAIR;
    pair.launch(
        2, KERNEL {
            const auto& block = at.block.group;
            if (at.block.index == 1) {
                EXPECT(channel.wait(0, 1, patience, block), WEFT_ERR_CANCELED);
                EXPECT(channel.recv({half, 8}, 0, bytes, 8, patience, block), WEFT_ERR_CANCELED);
                return passed;
            }
            const std::uint64_t start = weft::device::machine::now_ns();
            while (!channel.stop_requested(block)) {
                EXPECT(block.any(weft::device::machine::now_ns() - start > patience), false);
                if (block.rank() == 0) {
                    channel.count(2);
                }
            }
            return passed;
        });
    for (int looks = 0; looks < 3; ++looks) {
        const std::uint64_t before = pair.link.counter();
        wait_until([&] { return pair.link.counter() > before; }, "the counter to rise");
    }
    CHECK(pair.is_running());
    CHECK_OK(weft_channel_stop(pair.link.channel));
    pair.finish();
    CHECK_EQUAL(pair.link.counter() % 2, 0U);

    CHECK_OK(weft_channel_resume(pair.link.channel));
    pair.rank.barrier();
    pair.launch(
        1, KERNEL {
            EXPECT(channel.stop_requested(), false);
            EXPECT(channel.signal(0, 1, at.block.group), WEFT_OK);
            EXPECT(channel.wait(0, 1, patience, at.block.group), WEFT_OK);
            EXPECT(channel.flush(patience), WEFT_OK);
            return passed;
        });
    pair.finish();
}

WEFT_KERNEL_TEST(a_killed_peer_ends_a_waiting_kernel) {
    OPEN_PAIR;
    if (own == 1) {
        pair.rank.await_death();
    }
    pair.launch(
        3, KERNEL {
            const auto& block = at.block.group;
            weft_status status = WEFT_OK;
            if (at.block.index == 0) {
                status = channel.wait(0, 1, patience, block);
            } else if (at.block.index == 1) {
                status = channel.recv({half, 8}, 0, bytes + 4096, 8, patience, block);
            }
            for (unsigned round = 0; round < 100000000 && status == WEFT_OK; ++round) {
                status = channel.put_signal(0, 0, 1000, 1, 1, block);
                channel.count();
            }
            EXPECT(status, WEFT_ERR_PEER_LOST);
            EXPECT(channel.status(block), WEFT_ERR_PEER_LOST);
            EXPECT(channel.put(0, 0, 8, block), WEFT_ERR_PEER_LOST);
            EXPECT(channel.signal(0), WEFT_ERR_PEER_LOST);
            return passed;
        });
    wait_until([&] { return pair.link.counter() > 200 * block_threads; }, "the first puts");
    pair.rank.kill(1);
    pair.finish();
    wait_until([&] { return weft_channel_status(pair.link.channel) != WEFT_OK; }, "the failure");
    CHECK_ERROR(weft_channel_status(pair.link.channel), WEFT_ERR_PEER_LOST, "");
}

WEFT_KERNEL_TEST(nothing_lands_after_deregistration) {
    OPEN_PAIR;
    if (own == 1) {
        pair.link.destroy();
        pair.rank.quiet_barrier();
        CHECK_OK(weft_region_deregister(pair.data.take_region(), nullptr));
        pair.data.fill(3);
        pair.rank.barrier();
        pair.data.check_all(3);
        return;
    }
    pair.launch(
        2, KERNEL {
            weft_status status = WEFT_OK;
            for (unsigned round = 0; round < 100000000 && status == WEFT_OK; ++round) {
                status = channel.put(0, half * at.block.index, 65536, at.block.group);
                status = status == WEFT_OK ? channel.flush(patience, at.block.group) : status;
                channel.count();
            }
            EXPECT(status, WEFT_ERR_INVALID_KEY);
            return passed;
        });
    wait_until([&] { return pair.link.counter() > 10 * block_threads; }, "the first puts");
    pair.rank.quiet_barrier();
    pair.finish();
    wait_until([&] { return weft_channel_status(pair.link.channel) != WEFT_OK; }, "the failure");
    CHECK_ERROR(weft_channel_status(pair.link.channel), WEFT_ERR_INVALID_KEY, "deregistered");
    pair.rank.barrier();
}
