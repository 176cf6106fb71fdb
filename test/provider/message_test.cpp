// fi_msg and fi_tagged, and the entries that they give.
#include "provider/node.hpp"

#include <cstring>
#include <thread>

using namespace weft::test;

WEFT_TEST(messages_of_all_sizes_arrive_with_their_entries) {
    Pair pair;
    char sent = 0;
    char received = 0;
    for (const std::size_t size : {0, 1, 4096, 4097, 70000, 3 << 20}) {
        for (const std::uint64_t kind : {FI_MSG, FI_TAGGED}) {
            const Data out = pattern(size, 1);
            Data in(size + 1);
            const std::uint64_t tag = kind == FI_TAGGED ? 0xfedcba9876543210 : 0;
            if (kind == FI_TAGGED) {
                POST(fi_tsenddata(pair.one.ep, out.data(), size, nullptr, ~size, 0, tag, &sent));
                POST(fi_trecv(pair.two.ep, in.data(), in.size(), nullptr, 0, tag & ~0xffULL, 0xff,
                              &received));
            } else {
                POST(fi_recv(pair.two.ep, in.data(), in.size(), nullptr, 0, &received));
                POST(fi_senddata(pair.one.ep, out.data(), size, nullptr, ~size, 0, &sent));
            }
            const fi_cq_tagged_entry entry = pair.two.next();
            CHECK(entry.op_context == &received && entry.len == size && entry.data == ~size);
            CHECK_EQUAL(entry.flags, kind | FI_RECV | FI_REMOTE_CQ_DATA);
            CHECK(entry.tag == tag && pair.two.source == 0);
            CHECK(std::equal(out.begin(), out.end(), in.begin()) && in.back() == 0);
            const fi_cq_tagged_entry own = pair.one.next();
            CHECK(own.op_context == &sent && own.flags == (kind | FI_SEND));
        }
    }
}

WEFT_TEST(tagged_and_untagged_messages_keep_apart) {
    Pair pair;
    std::array<char, 2> in{};
    POST(fi_inject(pair.one.ep, "m", 1, 0));
    POST(fi_tinject(pair.one.ep, "t", 1, 0, 0));
    POST(fi_trecv(pair.two.ep, &in[0], 1, nullptr, FI_ADDR_UNSPEC, 0, ~0ULL, nullptr));
    CHECK_EQUAL(pair.two.next().flags, FI_TAGGED | FI_RECV);
    POST(fi_recv(pair.two.ep, &in[1], 1, nullptr, FI_ADDR_UNSPEC, nullptr));
    CHECK_EQUAL(pair.two.next().flags, FI_MSG | FI_RECV);
    CHECK(in == std::array{'t', 'm'});
    pair.one.check_quiet();
}

WEFT_TEST(lists_are_gathered_and_scattered) {
    Pair pair;
    for (const std::size_t unit : {1, 50000}) {
        Data out = pattern(6 * unit, 2);
        Data in(6 * unit);
        const std::array<iovec, 3> from{{{&out[0], unit}, {nullptr, 0}, {&out[unit], 5 * unit}}};
        const std::array<iovec, 2> to{{{&in[2 * unit], 4 * unit}, {&in[0], 2 * unit}}};
        POST(fi_sendv(pair.one.ep, from.data(), nullptr, 3, 0, nullptr));
        POST(fi_recvv(pair.two.ep, to.data(), nullptr, 2, 0, nullptr));
        CHECK_EQUAL(pair.two.next().len, out.size());
        pair.one.next();
        std::rotate(in.begin(), in.begin() + static_cast<long>(2 * unit), in.end());
        CHECK(in == out);
    }
}

WEFT_TEST(bad_arguments_are_refused_and_leave_no_entry) {
    Pair pair;
    Data data(4097);
    const std::array<iovec, 9> many{};
    CHECK_FAILS(FI_EMSGSIZE, fi_tinject(pair.one.ep, data.data(), data.size(), 0, 0));
    CHECK_FAILS(FI_EINVAL, fi_tsend(pair.one.ep, "", 1, nullptr, 1, 0, nullptr));
    CHECK_FAILS(FI_EINVAL, fi_tsend(pair.one.ep, nullptr, 1, nullptr, 0, 0, nullptr));
    CHECK_FAILS(FI_EINVAL, fi_trecv(pair.one.ep, data.data(), 1, nullptr, 1, 0, 0, nullptr));
    CHECK_FAILS(FI_EINVAL, fi_tsendv(pair.one.ep, many.data(), nullptr, 9, 0, 0, nullptr));
    CHECK_FAILS(FI_EBADFLAGS, send_tagged(pair.one, data, 0, FI_COMMIT_COMPLETE));
    CHECK_FAILS(FI_EBADFLAGS, receive_tagged(pair.one, data, 0, FI_DISCARD));
    CHECK_FAILS(FI_EINVAL, receive_tagged(pair.one, data, 0, FI_PEEK | FI_CLAIM));
    pair.one.check_quiet();
}

WEFT_TEST(a_directed_receive_takes_only_its_source) {
    for (const bool directed : {true, false}) {
        Pair pair({}, {.caps = directed ? usual_caps : usual_caps & ~FI_DIRECTED_RECV});
        Node third;
        third.insert(pair.two.name());
        const fi_addr_t address = pair.two.insert(third.name());
        char in = 0;
        POST(fi_trecv(pair.two.ep, &in, 1, nullptr, address, 0, 0, nullptr));
        POST(fi_tinject(pair.one.ep, "1", 1, 0, 0));
        if (directed) {
            pair.two.check_quiet();
            POST(fi_tinject(third.ep, "3", 1, 0, 0));
        }
        pair.two.next();
        CHECK_EQUAL(in, directed ? '3' : '1');
        CHECK_EQUAL(pair.two.source, directed ? address : 0);
    }
}

WEFT_TEST(every_format_has_its_own_size) {
    for (const auto& [format, size] :
         {std::pair(FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)),
          std::pair(FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)),
          std::pair(FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)),
          std::pair(FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry))}) {
        Pair pair({}, {.format = format, .counted = FI_RECV});
        std::array<char, 2> in{};
        for (char& place : in) {
            POST(fi_trecv(pair.two.ep, &place, 1, nullptr, 0, 5, 0, &place));
            POST(fi_tinjectdata(pair.one.ep, "x", 1, 6, 0, 5));
        }
        wait_until([&] { return fi_cntr_read(pair.two.counter) == 2; }, "both", progress_all);
        Data entries(3 * size, 0xee);
        CHECK_EQUAL(fi_cq_read(pair.two.cq, entries.data(), 3), 2);
        for (std::size_t index = 0; index < 2; ++index) {
            const fi_cq_tagged_entry expected{
                &in[index], FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 1, &in[index], 6, 5};
            CHECK(std::memcmp(&entries[index * size], &expected, size) == 0);
        }
        CHECK_EQUAL(entries[2 * size], 0xee);
    }
}

WEFT_TEST(truncation_and_cancellation_give_error_entries_in_their_place) {
    Pair pair({}, {.counted = FI_RECV});
    const Data out = pattern(100, 3);
    Data in(100);
    Data small(30);
    POST(receive_tagged(pair.two, in, 1, 0, &in));
    POST(receive_tagged(pair.two, small, 2, 0, &small));
    POST(receive_tagged(pair.two, in, 3, 0, &pair));
    POST(send_tagged(pair.one, out, 1, 0));
    POST(send_tagged(pair.one, out, 2, FI_REMOTE_CQ_DATA));
    wait_until([&] { return fi_cntr_readerr(pair.two.counter) == 1; }, "both", progress_all);
    CHECK_FAILS(FI_ENOENT, fi_cancel(&pair.two.ep->fid, &in));
    CHECK_OK(fi_cancel(&pair.two.ep->fid, &pair));

    CHECK(pair.two.next().op_context == &in);
    fi_cq_err_entry failure = pair.two.next_failure();
    CHECK(failure.op_context == &small && failure.err == FI_ETRUNC && failure.len == 30);
    CHECK(failure.olen == 70 && failure.tag == 2 && failure.data == ~2ULL);
    CHECK(std::equal(small.begin(), small.end(), out.begin()));
    CHECK_CONTAINS(fi_cq_strerror(pair.two.cq, failure.prov_errno, failure.err_data, nullptr, 0),
                   "has 100 bytes");

    std::array<char, 12> text{};
    failure.err_data = text.data();
    failure.err_data_size = text.size();
    CHECK_EQUAL(fi_cq_readerr(pair.two.cq, &failure, 0), 1);
    CHECK(failure.op_context == &pair && failure.err == FI_ECANCELED);
    CHECK_EQUAL(std::string(text.data()), "the receive");
    CHECK_FAILS(FI_EAGAIN, fi_cq_readerr(pair.two.cq, &failure, 0));
    CHECK(fi_cntr_read(pair.two.counter) == 1 && fi_cntr_readerr(pair.two.counter) == 2);
}

WEFT_TEST(peek_claim_and_discard) {
    for (const std::size_t size : {10, 2 << 20}) {
        Pair pair;
        fi_context context{};
        Data in(size);
        const std::array out{pattern(size, 0), pattern(size, 1), pattern(size, 2),
                             pattern(size, 3)};
        const auto peek = [&](std::uint64_t flags) {
            wait_until(
                [&] {
                    CHECK_OK(receive_tagged(pair.two, in, 9, FI_PEEK | flags, &context));
                    return fi_cq_read(pair.two.cq, nullptr, 0) == 0 ||
                           pair.two.next_failure().err != FI_ENOMSG;
                },
                "a message", progress_all);
            const fi_cq_tagged_entry entry = pair.two.next();
            CHECK(entry.op_context == &context && entry.len == size && entry.tag == 9);
            CHECK(entry.data == ~9ULL && pair.two.source == 0);
        };
        CHECK_OK(receive_tagged(pair.two, in, 9, FI_PEEK, &context));
        CHECK_EQUAL(pair.two.next_failure().err, FI_ENOMSG);
        for (const Data& data : out) {
            POST(send_tagged(pair.one, data, 9, FI_REMOTE_CQ_DATA | FI_MATCH_COMPLETE));
        }
        peek(0);
        peek(FI_DISCARD);
        peek(FI_CLAIM);
        POST(receive_tagged(pair.two, in, 9, 0));
        pair.two.next();
        CHECK(in == out[2]);
        POST(receive_tagged(pair.two, in, 9, FI_CLAIM, &context));
        CHECK(pair.two.next().len == size && in == out[1]);
        CHECK_FAILS(FI_EINVAL, receive_tagged(pair.two, in, 9, FI_CLAIM, &context));
        peek(FI_CLAIM);
        POST(receive_tagged(pair.two, in, 9, FI_CLAIM | FI_DISCARD, &context));
        CHECK(pair.two.next().op_context == &context && in == out[1]);
        for (std::size_t ended = 0; ended < out.size(); ++ended) {
            pair.one.next();
        }
    }
}

WEFT_TEST(a_multi_receive_packs_messages_and_hands_its_buffer_back) {
    Pair pair({}, {.counted = FI_RECV});
    const std::size_t least = 30;
    CHECK_OK(fi_setopt(&pair.two.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, 8));
    std::array buffers{Data(100), Data(100)};
    for (Data& buffer : buffers) {
        const iovec piece{buffer.data(), buffer.size()};
        const fi_msg message{&piece, nullptr, 1, FI_ADDR_UNSPEC, &buffer, 0};
        POST(fi_recvmsg(pair.two.ep, &message, FI_MULTI_RECV));
    }
    for (unsigned number = 0; number < 4; ++number) {
        const Data out = pattern(25, number);
        POST(fi_inject(pair.one.ep, out.data(), out.size(), 0));
        const fi_cq_tagged_entry entry = pair.two.next();
        Data& buffer = buffers[number / 3];
        CHECK(entry.op_context == &buffer && entry.buf == &buffer[number % 3 * 25UL]);
        CHECK(entry.flags == (FI_MSG | FI_RECV) && entry.len == 25);
        CHECK(std::memcmp(entry.buf, out.data(), 25) == 0);
        if (number == 2) {
            const fi_cq_tagged_entry last = pair.two.next();
            CHECK(last.op_context == &buffer && last.flags == FI_MULTI_RECV);
        }
    }
    CHECK_EQUAL(fi_cntr_read(pair.two.counter), 4U);
    CHECK_OK(fi_cancel(&pair.two.ep->fid, &buffers[1]));
    CHECK((pair.two.next_failure().flags & FI_MULTI_RECV) != 0);
}

WEFT_TEST(selective_completion_reports_what_asks_and_what_fails) {
    Pair pair({.cq_binding = FI_SELECTIVE_COMPLETION, .counted = FI_SEND | FI_RECV});
    const Data out(8);
    Data in(8);
    Data small(1);
    POST(receive_tagged(pair.two, in, 0, 0));
    POST(receive_tagged(pair.two, in, 0, FI_COMPLETION, &in));
    POST(receive_tagged(pair.two, small, 0, 0, &small));
    POST(send_tagged(pair.one, out, 0, 0));
    POST(fi_tinject(pair.one.ep, out.data(), 8, 0, 0));
    std::uint64_t flags = FI_TRANSMIT | FI_COMPLETION;
    CHECK_OK(fi_control(&pair.one.ep->fid, FI_SETOPSFLAG, &flags));
    POST(fi_tsend(pair.one.ep, out.data(), 8, nullptr, 0, 0, &flags));
    CHECK(pair.one.next().op_context == &flags && pair.two.next().op_context == &in);
    CHECK(pair.two.next_failure().op_context == &small);
    pair.one.check_quiet();
    CHECK(fi_cntr_read(pair.one.counter) == 3 && fi_cntr_read(pair.two.counter) == 2);
    CHECK_OK(fi_cntr_set(pair.one.counter, 10));
    CHECK_OK(fi_cntr_add(pair.one.counter, 5));
    CHECK_OK(fi_cntr_wait(pair.one.counter, 15, 0));
    CHECK_FAILS(FI_ETIMEDOUT, fi_cntr_wait(pair.one.counter, 16, 0));
}

WEFT_TEST(each_level_of_completion_waits_for_what_it_names) {
    Pair pair;
    const Data out(8);
    Data in(8);
    pair.two.polls = false;
    POST(send_tagged(pair.one, out, 1, FI_INJECT_COMPLETE));
    pair.one.next();
    POST(send_tagged(pair.one, out, 2, FI_DELIVERY_COMPLETE, &pair));
    POST(send_tagged(pair.one, out, 3, FI_MATCH_COMPLETE, &in));
    pair.one.check_quiet();
    pair.two.polls = true;
    CHECK(pair.one.next().op_context == &pair);
    pair.one.check_quiet();
    CHECK_FAILS(FI_EAGAIN, send_tagged(pair.one, out, 4, FI_FENCE));
    POST(receive_tagged(pair.two, in, 3, 0));
    POST(send_tagged(pair.one, out, 4, FI_FENCE));
    CHECK(pair.one.next().op_context == &in);
}

WEFT_TEST(injected_messages_leave_without_further_calls) {
    constexpr unsigned count = 3000; // Far more than a ring or a socket takes.
    for (const bool closes : {false, true}) {
        Pair pair;
        pair.two.polls = false;
        for (unsigned number = 0; number < count; ++number) {
            Data out(4000, static_cast<unsigned char>(number));
            POST(fi_tinject(pair.one.ep, out.data(), out.size(), 0, number));
        }
        pair.one.polls = false;
        pair.two.polls = true;
        const std::jthread closer([&] { closes ? pair.one.close_endpoint() : void(); });
        Data in(4000);
        for (unsigned number = 0; number < count; ++number) {
            POST(fi_trecv(pair.two.ep, in.data(), in.size(), nullptr, 0, 0, ~0ULL, nullptr));
            CHECK_EQUAL(pair.two.next().tag, number);
            CHECK(in == Data(4000, static_cast<unsigned char>(number)));
        }
    }
}

WEFT_TEST(sends_that_never_report_leave_without_further_calls) {
    constexpr unsigned count = 3000;
    Pair pair({.cq_binding = FI_SELECTIVE_COMPLETION});
    Data out(8);
    POST(fi_tinject(pair.one.ep, "", 0, 0, count));
    pair.two.polls = false;
    for (unsigned number = 0; number < count; ++number) {
        POST(send_tagged(pair.one, out, number, 0));
    }
    pair.one.polls = false;
    pair.two.polls = true;
    Data in(8);
    POST(receive_tagged(pair.two, in, count - 1, FI_COMPLETION));
    CHECK_EQUAL(pair.two.next().tag, count - 1);
}

WEFT_TEST(a_queue_that_is_not_read_loses_nothing) {
    constexpr std::uintptr_t count = 10000;
    Pair pair;
    char byte = 0;
    for (std::uintptr_t number = 0; number < count; ++number) {
        POST(fi_trecv(pair.two.ep, &byte, 1, nullptr, 0, number, 0, nullptr));
        POST(fi_tsend(pair.one.ep, "x", 1, nullptr, 0, number, reinterpret_cast<void*>(number)));
    }
    for (std::uintptr_t number = 0; number < count; ++number) {
        CHECK(pair.one.next().op_context == reinterpret_cast<void*>(number));
        CHECK_EQUAL(pair.two.next().tag, number);
    }
}
