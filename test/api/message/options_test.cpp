// The options of sends and receives, short buffers, lists of pieces, and bad input.
#include "api/message/link.hpp"

#include <algorithm>

using namespace weft::test;

namespace {

/// Cuts `length` bytes into pieces of uneven and some of no length, which lie in reverse order with
/// gaps between. `patches` says where each byte of the message is.
std::vector<weft_piece> cut(const Buffer& buffer, std::size_t length, std::size_t step,
                            std::uint64_t seed, std::vector<Patch>& patches) {
    std::vector<weft_piece> pieces;
    patches.clear();
    for (std::size_t done = 0, end = buffer.size(); done < length;) {
        const std::size_t piece = std::min(length - done, pieces.size() % 4 * step);
        end -= piece + 3;
        pieces.push_back({buffer.data() + end, piece});
        patches.push_back({end, piece, seed, done});
        done += piece;
    }
    return pieces;
}

bool is_all(const Buffer& buffer, unsigned char value) {
    std::vector<unsigned char> bytes(buffer.size());
    buffer.read(0, bytes.data(), bytes.size());
    return std::all_of(bytes.begin(), bytes.end(), [&](auto byte) { return byte == value; });
}

/// The next entry of a multi-receive.
Entry expect_part(Link& link, const Buffer& buffer, std::size_t offset, std::size_t length,
                  Where where = {}) {
    Entry entry = link.rank.expect(WEFT_OP_RECV_PART, link.queue, where);
    if (entry.buffer != buffer.data() + offset || entry.length != length) {
        where.blame("a part of " + show(entry.length) + " bytes lies at offset " +
                    show(static_cast<std::byte*>(entry.buffer) - buffer.data()));
    }
    return entry;
}

} // namespace

WEFT_TEST_EACH_PROTOCOL(a_long_message_is_truncated) {
    const Buffer buffer = link.rank.buffer(kind, 400'000);
    std::uint64_t tag = 0;
    for (const auto& [length, room] : {std::pair<std::size_t, std::size_t>{9, 8},
                                       {9, 0},
                                       {5'000, 1},
                                       {400'000, 0},
                                       {400'000, 33'000},
                                       {400'000, 40'000},
                                       {400'000, 40'001},
                                       {400'000, 399'999}}) {
        for (const bool posted_first : {true, false}) {
            buffer.fill(link.sends ? ++tag : 100 + ++tag);
            if (posted_first) {
                link.receive(buffer.data(), room, tag, {.flags = WEFT_SILENT});
                link.rank.barrier();
            }
            if (link.sends) {
                link.send(buffer.data(), length, tag);
                CHECK_EQUAL(link.sent().length, length);
                continue;
            }
            if (!posted_first) {
                link.await_message(tag);
                link.receive(buffer.data(), room, tag);
            }
            const Entry entry = link.rank.next(link.queue);
            CHECK_ERROR(entry, WEFT_ERR_TRUNCATED, show(length) + " bytes");
            CHECK(entry.length == room && entry.sent_length == length && entry.tag == tag);
            check_contents(buffer, 100 + tag, {{0, room, tag}});
        }
    }
}

WEFT_TEST_EACH_PROTOCOL(a_message_goes_from_pieces_into_pieces) {
    Rank& rank = link.rank;
    const Buffer buffer = rank.buffer(kind, 700'000);
    const Buffer image(WEFT_MEMORY_HOST, buffer.size());
    std::uint64_t seed = 0;
    std::vector<Patch> patches;
    for (const std::size_t length : {0, 50, 3'000, 600'001}) {
        // A list at the sender, at the receiver, and at both with a claim.
        for (const int lists : {1, 2, 3}) {
            const bool is_list = (lists & (link.sends ? 1 : 2)) != 0;
            const std::size_t step = is_list ? length / (link.sends ? 37 : 23) + 1 : length;
            std::vector<weft_piece> pieces = cut(buffer, length, step, ++seed, patches);
            image.fill(0);
            for (std::size_t index = 0; link.sends && index < patches.size(); ++index) {
                image.fill(patches[index]);
            }
            buffer.write(0, image.data(), image.size());
            const auto post = [&](weft_claim claim) {
                const std::size_t count = pieces.size();
                const std::size_t size = sizeof(weft_piece);
                return link.sends   ? weft_send_list(link.ep, pieces.data(), count, size, 1, {})
                       : claim != 0 ? weft_recv_claimed_list(rank.worker, claim, pieces.data(),
                                                             count, size, {})
                                    : weft_recv_list(rank.worker, pieces.data(), count, size,
                                                     WEFT_ANY_PEER, 1, WEFT_EXACT_TAG, {});
            };
            const weft_claim claim = lists == 3 ? link.await_message(1, WEFT_PEEK_CLAIM).claim : 0;
            rank.post(CALL(post(claim)));
            std::fill(pieces.begin(), pieces.end(), weft_piece{}); // It may be reused.
            CHECK_EQUAL(rank.expect(link.sends ? WEFT_OP_SEND : WEFT_OP_RECV).length, length);
            check_contents(buffer, 0, patches);
        }
    }
}

WEFT_TEST_EACH_PROTOCOL(a_multi_receive_lays_messages_end_to_end) {
    constexpr std::array<std::size_t, 8> lengths = {10, 0, 50'001, 3, 60'000, 90'000, 7, 200'000};
    const Buffer buffer = link.rank.buffer(kind, 200'000);
    for (const bool posted_first : {true, false}) {
        buffer.fill(link.sends ? 1 : 2);
        const auto post = [&](std::size_t at, std::size_t room, std::uint64_t min_free) {
            link.receive(buffer.data() + at, room, 0,
                         {.flags = WEFT_MULTI_RECV, .min_free = min_free}, 0);
        };
        if (posted_first) {
            post(0, 100'000, 0);
            link.rank.barrier();
        }
        for (std::size_t tag = 0; link.sends && tag < 2 * lengths.size(); ++tag) {
            if (tag < lengths.size()) {
                link.send(buffer.data(), lengths[tag], tag);
            } else {
                link.sent();
            }
        }
        if (link.sends) {
            link.rank.barrier();
            continue;
        }
        if (!posted_first) {
            link.await_message(lengths.size() - 1);
            post(0, 100'000, 0);
        }
        // The fifth does not fit. Parts may complete in any order, but all before the end.
        constexpr std::array<std::size_t, 4> offsets = {0, 10, 10, 50'011};
        for (std::size_t part = 0; part < offsets.size(); ++part) {
            const Entry entry = link.rank.expect(WEFT_OP_RECV_PART, link.queue);
            CHECK(entry.buffer == buffer.data() + offsets.at(entry.tag));
            CHECK_EQUAL(entry.length, lengths.at(entry.tag));
        }
        CHECK_EQUAL(link.received().length, 50'014U);
        check_contents(buffer, 2, {{0, 10, 1}, {10, 50'001, 1}, {50'011, 3, 1}});

        post(0, 160'000, 100'001); // Too little is left after one.
        CHECK_EQUAL(expect_part(link, buffer, 0, 60'000).tag, 4U);
        CHECK_EQUAL(link.received().length, 60'000U);
        post(0, 90'000, 0); // It is full after one.
        CHECK_EQUAL(expect_part(link, buffer, 0, 90'000).tag, 5U);
        CHECK_EQUAL(link.received().length, 90'000U);
        post(1, 100, 0);
        CHECK_EQUAL(expect_part(link, buffer, 1, 7).tag, 6U);
        CHECK_EQUAL(link.received().length, 7U);

        buffer.fill(2);
        post(5, 100, 0); // Its first message is too long.
        const Entry truncated = link.rank.next(link.queue);
        CHECK_ERROR(truncated, WEFT_ERR_TRUNCATED, "200000");
        CHECK(truncated.op == WEFT_OP_RECV_PART && truncated.length == 100);
        CHECK_EQUAL(link.received().length, 100U);
        check_contents(buffer, 2, {{5, 100, 1}});

        post(0, 100, 0);
        CHECK_OK(weft_cancel(link.receiver, nullptr));
        CHECK_ERROR(link.rank.next(link.queue), WEFT_ERR_CANCELED, "");
        link.rank.barrier();
    }
}

WEFT_TEST(an_injected_message_leaves_its_buffer_free) {
    run_each_protocol(WEFT_MEMORY_HOST, [](Link& link) {
        // The first wait for the connection, and later ones for room in the lane.
        constexpr std::size_t count = 600;
        const Buffer buffer(WEFT_MEMORY_HOST, WEFT_INJECT_MAX);
        const auto length_of = [](std::size_t index) {
            return WEFT_INJECT_MAX - index % 3 * 2'040;
        };
        std::uint64_t done = 0;
        for (std::size_t index = 0; link.sends && index < count; ++index) {
            buffer.fill(index);
            const std::uint32_t flags = WEFT_INJECT | WEFT_SILENT |
                                        (index % 5 > 0 ? WEFT_MORE : 0) |
                                        (index % 2 > 0 ? WEFT_IMMEDIATE : 0);
            link.send(buffer.data(), length_of(index), 1,
                      {.flags = flags, .counter = &done, .immediate = ~index});
        }
        buffer.fill(count);
        link.rank.quiet_barrier();
        for (std::size_t index = 0; link.receives && index < count; ++index) {
            link.receive(buffer.data(), buffer.size(), 1, {.counter = &done});
            const Entry entry = link.received();
            CHECK_EQUAL(entry.length, length_of(index));
            CHECK_EQUAL(entry.flags, index % 2 > 0 ? std::uint32_t{WEFT_ENTRY_IMMEDIATE} : 0U);
            CHECK_EQUAL(entry.immediate, index % 2 > 0 ? ~index : 0);
            buffer.check({0, entry.length, index});
        }
        link.rank.poll_until([&] { return done == count; }, "the counter");
        link.rank.expect_nothing(0ms);
    });
}

WEFT_TEST(silent_messages_leave_without_another_poll) {
    run_link({}, [](Link& link) {
        constexpr std::uint64_t count = 20;
        Rank& rank = link.rank;
        link.pass(Buffer(WEFT_MEMORY_HOST, 8), 8);
        std::uint64_t word = 0;
        for (std::uint64_t tag = 0; tag < count; ++tag) {
            link.send(&word, 8, tag, {.flags = WEFT_SILENT | (tag + 1 < count ? WEFT_MORE : 0U)});
        }
        link.await_message(count - 1);
        rank.quiet_barrier();

        // So do those that a counter has counted.
        std::uint64_t counted = 0;
        for (std::uint64_t tag = 100; tag < 100 + count; ++tag) {
            link.send(&word, 8, tag, {.flags = WEFT_SILENT, .counter = &counted});
        }
        rank.poll_until([&] { return !link.sends || counted == count; }, "the count");
        link.await_message(100 + count - 1);
        rank.quiet_barrier();

        // So does the answer of a silent receive to a synchronous send.
        for (std::uint64_t tag = count; tag < 2 * count; ++tag) {
            link.send(&word, 8, tag, {.flags = WEFT_SYNCHRONOUS});
        }
        // A peek sees an envelope before the data behind it. Once a later message is there too, the
        // receives end as they are posted.
        link.send(&word, 8, 2 * count, {.flags = WEFT_SILENT});
        link.await_message(2 * count);
        for (std::uint64_t tag = count; tag < 2 * count; ++tag) {
            link.receive(&word, 8, tag, {.flags = WEFT_SILENT});
        }
        for (std::uint64_t index = 0; link.sends && index < count; ++index) {
            link.sent();
        }
        rank.quiet_barrier();
    });
}

WEFT_TEST(completed_messages_need_no_more_polls_though_the_path_is_full) {
    run_link({{"PROGRESS", "caller"}}, [](Link& link) {
        Rank& rank = link.rank;
        const Buffer buffer(WEFT_MEMORY_HOST, 4 * kib);
        link.pass(buffer, 8);
        rank.quiet_barrier();
        std::uint64_t posted = 0;
        std::uint64_t completed = 0;
        for (; link.sends && posted == completed && posted < 200; ++posted) {
            link.send(buffer.data(), buffer.size(), 1,
                      {.flags = WEFT_SILENT, .counter = &completed});
            for (int polls = 0; polls < 20 && completed == posted; ++polls) {
                rank.poll();
            }
        }
        if (link.sends) {
            rank.send(1, completed);
        }
        const std::uint64_t due = link.receives ? rank.receive<std::uint64_t>(0) : 0;
        for (std::uint64_t index = 0; index < due; ++index) {
            link.receive(buffer.data(), buffer.size(), 1);
            link.received();
        }
        rank.quiet_barrier();
        rank.poll_until([&] { return completed == posted; }, "the last send");
        rank.barrier();
    });
}

WEFT_TEST_EACH_PROTOCOL(a_synchronous_message_waits_for_its_receive) {
    const Buffer buffer = link.rank.buffer(kind, 100'001);
    std::uint64_t tag = 0;
    for (const std::size_t length : {0, 8, 100'001}) {
        for (const std::uint32_t flag : {WEFT_SYNCHRONOUS, WEFT_DELIVERED}) {
            buffer.fill(link.sends ? ++tag : 100 + ++tag);
            link.send(buffer.data(), length, tag, {.flags = flag});
            link.await_message(tag);
            link.rank.barrier();
            link.rank.expect_nothing(1ms);
            link.rank.barrier();
            link.receive(buffer.data(), length, tag);
            if (link.sends) {
                CHECK_EQUAL(link.sent().length, length);
            }
            link.rank.barrier();
            if (link.receives && flag == WEFT_DELIVERED) {
                check_contents(buffer, 100 + tag, {{0, length, tag}});
            }
            if (link.receives) {
                CHECK_EQUAL(link.received().length, length);
            }
        }
    }
}

WEFT_TEST_HOST_AND_GPU(a_message_behind_a_fence_follows_the_puts) {
    run_link({}, [&](Link& link) {
        constexpr std::size_t piece = 256 * kib;
        Rank& rank = link.rank;
        const Window window = rank.window(kind, 16 * piece, 0);
        const weft_key key = rank.exchange(window.key);
        const weft_op_params silent = with_flags(WEFT_SILENT);
        for (std::uint64_t round = 1; round <= 4; ++round) {
            if (link.sends) {
                window.fill(round);
                for (std::size_t at = 0; at < window.size(); at += piece) {
                    rank.post(CALL(weft_put(link.ep, window.data() + at, piece, key, at, &silent)));
                }
                rank.post(CALL(weft_ep_fence(link.ep)));
                link.send(nullptr, 0, round);
                link.send(nullptr, 0, 100 + round);
                link.sent();
                link.sent();
            } else {
                link.receive(nullptr, 0, 0, {}, 0);
                CHECK_EQUAL(link.received().tag, round);
                check_contents(window, round);
                link.receive(nullptr, 0, 0, {}, 0);
                CHECK_EQUAL(link.received().tag, 100 + round);
            }
            rank.barrier();
        }
    });
}

WEFT_TEST_WITHIN(gpu_a_message_follows_a_stream_or_an_event_on_both_sides, 120) {
    need_gpus();
    run_link({}, [](Link& link) {
        GpuStream stream;
        unsigned char value = 0;
        for (const std::size_t length : {100, 100'001, 3'000'001}) {
            const Buffer buffer = link.rank.buffer(WEFT_MEMORY_CUDA, length);
            for (const std::uint32_t flag : {WEFT_AFTER_STREAM, WEFT_AFTER_EVENT}) {
                for (const bool sender_is_slow : {true, false}) {
                    // Too early, a send would take the old bytes and a receive be overwritten.
                    ++value;
                    stream.fill_later(*buffer.gpu_buffer(), link.sends ? value : 0xee,
                                      link.sends == sender_is_slow ? 20ms : 0ms);
                    const weft_op_params params{.flags = flag,
                                                .after = flag == WEFT_AFTER_EVENT
                                                             ? stream.record_event()
                                                             : stream.handle()};
                    link.send(buffer.data(), length, 1, params);
                    link.receive(buffer.data(), length, 1, params);
                    // A later message with the same tag must not get ahead.
                    link.send(nullptr, 0, 1, {.context = as_context(2)});
                    link.receive(nullptr, 0, 1, {.context = as_context(2)});
                    for (int index = 0; index < 2; ++index) {
                        const Entry entry = link.sends ? link.sent() : link.received();
                        CHECK_EQUAL(entry.length, number_of(entry) == 1 ? length : 0);
                    }
                    stream.synchronize();
                    CHECK(is_all(buffer, value));
                    link.rank.barrier();
                }
            }
        }
    });
}

WEFT_TEST(bad_input_to_a_message_call_is_refused) {
    need_messages();
    run_ranks(1, [](Rank& rank) {
        constexpr weft_status invalid = WEFT_ERR_INVALID_ARGUMENT;
        const Window window = rank.window(WEFT_MEMORY_HOST, 8 * kib, 1);
        std::byte* data = window.data();
        weft_ep* ep = rank.ep(0);
        weft_worker* worker = rank.worker;
        const auto send = [&](const void* from, std::size_t length, weft_op_params params) {
            params = sized(params);
            return weft_send(ep, from, length, 1, &params);
        };
        const auto receive = [&](void* to, std::size_t length, weft_op_params params) {
            params = sized(params);
            return weft_recv(worker, to, length, WEFT_ANY_PEER, 0, 0, &params);
        };
        // Before the connection is made, and on the short way after.
        for (int round = 0; round < 2; ++round) {
            CHECK_ERROR(weft_send(nullptr, data, 8, 1, {}), WEFT_ERR_INVALID_HANDLE, "");
            CHECK_ERROR(weft_recv(nullptr, data, 8, 0, 0, 0, {}), WEFT_ERR_INVALID_HANDLE, "");
            CHECK_ERROR(send(data, 8, {.flags = WEFT_MULTI_RECV}), invalid, "flag");
            CHECK_ERROR(receive(data, 8, {.flags = WEFT_INJECT}), invalid, "flag");
            CHECK_ERROR(send(nullptr, 8, {}), invalid, "null");
            CHECK_ERROR(receive(nullptr, 8, {}), invalid, "null");
            CHECK_ERROR(send(data, SIZE_MAX, {}), invalid, "");
            CHECK_ERROR(receive(data, SIZE_MAX, {}), invalid, "");
            CHECK_ERROR(send(data, 8, {.tag_space = WEFT_TAG_SPACES}), invalid, "tag space");
            CHECK_ERROR(receive(data, 8, {.tag_space = 256}), invalid, "tag space");
            CHECK_ERROR(send(data, WEFT_INJECT_MAX + 1, {.flags = WEFT_INJECT}), invalid, "INJECT");
            CHECK_ERROR(send(data - 1, 8, {.region = *window.region}), WEFT_ERR_OUT_OF_RANGE, "");
            CHECK_ERROR(receive(data + 1, 8 * kib, {.region = *window.region}),
                        WEFT_ERR_OUT_OF_RANGE, "region");
            CHECK(send(data, 8, {.flags = WEFT_AFTER_EVENT}) < WEFT_AGAIN);
            CHECK(receive(data, 8, {.flags = WEFT_AFTER_EVENT}) < WEFT_AGAIN);
            CHECK_ERROR(weft_recv(worker, data, 8, 12'345, 0, 0, {}), WEFT_ERR_PEER_LOST,
                        "no peer");

            const std::array<weft_piece, 3> pieces = {
                {{data, INT64_MAX}, {data, INT64_MAX}, {nullptr, 1}}};
            CHECK_ERROR(weft_send_list(ep, nullptr, 1, 16, 1, {}), invalid, "null");
            CHECK_ERROR(weft_send_list(ep, pieces.data(), 1, 8, 1, {}), invalid, "");
            CHECK_ERROR(weft_send_list(ep, pieces.data(), 2, 16, 1, {}), invalid, "");
            CHECK_ERROR(weft_recv_list(worker, &pieces[2], 1, 16, 0, 0, 0, {}), invalid, "null");

            const auto claim = sized(weft_peek_params{.flags = WEFT_PEEK_CLAIM});
            const auto space = sized(weft_peek_params{.tag_space = WEFT_TAG_SPACES});
            CHECK_ERROR(weft_peek(worker, 0, 0, 0, &claim, nullptr, 0), invalid, "");
            CHECK_ERROR(weft_peek(worker, 0, 0, 0, &space, nullptr, 0), invalid, "tag space");
            CHECK_ERROR(weft_am_send(ep, WEFT_AM_IDS, data, 8, data, 8, {}), invalid, "AM_IDS");
            CHECK_ERROR(weft_am_send(ep, 0, data, WEFT_AM_HEADER_MAX + 1, data, 8, {}), invalid,
                        "HEADER_MAX");
            CHECK_ERROR(weft_am_send(ep, 0, nullptr, 8, data, 8, {}), invalid, "header");
            CHECK_ERROR(weft_am_send(ep, 0, data, 8, nullptr, 8, {}), invalid, "null");
            CHECK_ERROR(weft_am_set_handler(worker, WEFT_AM_IDS, nullptr, nullptr, {}), invalid,
                        "AM_IDS");

            // None of it has left a message or a receive behind.
            CHECK_OK(send(data, 3, {}));
            rank.expect(WEFT_OP_SEND);
            CHECK_OK(receive(data, 8, {}));
            CHECK_EQUAL(rank.expect(WEFT_OP_RECV).length, 3U);
            rank.expect_nothing(1ms);
        }
        window.check_all(1);
    });
}

WEFT_TEST(gpu_bad_input_to_a_message_call_is_refused) {
    need_gpus();
    need_messages();
    run_ranks(1, [](Rank& rank) {
        const Buffer host(WEFT_MEMORY_HOST, 64);
        const Buffer cuda(WEFT_MEMORY_CUDA, 64);
        const std::array<weft_piece, 2> mixed = {{{host.data(), 64}, {cuda.data(), 64}}};
        const weft_op_params inject = with_flags(WEFT_INJECT);
        CHECK_ERROR(weft_send_list(rank.ep(0), mixed.data(), 2, sizeof mixed[0], 1, {}),
                    WEFT_ERR_INVALID_ARGUMENT, "piece 1");
        CHECK_ERROR(weft_recv_list(rank.worker, mixed.data(), 2, sizeof mixed[0], 0, 0, 0, {}),
                    WEFT_ERR_INVALID_ARGUMENT, "piece 1");
        CHECK_ERROR(weft_send(rank.ep(0), cuda.data(), 8, 1, &inject), WEFT_ERR_INVALID_ARGUMENT,
                    "host memory");
        CHECK_ERROR(weft_send(rank.ep(0), cuda.data(), gib, 1, {}), WEFT_ERR_OUT_OF_RANGE, "");
        CHECK_ERROR(weft_recv(rank.worker, cuda.data(), gib, 0, 0, 0, {}), WEFT_ERR_OUT_OF_RANGE,
                    "");
    });
}
