// Which receive takes which message: masks, sources, spaces, peek, claim, cancel and order.
#include "api/message/link.hpp"

#include <list>
#include <map>
#include <random>

using namespace weft::test;

namespace {

void send_word(Side& side, weft_ep* ep, std::uint64_t word, std::uint64_t tag,
               std::uint32_t space = 0) {
    const auto params =
        sized(weft_op_params{.flags = WEFT_INJECT | WEFT_SILENT, .tag_space = space});
    side.post(CALL(weft_send(ep, &word, sizeof word, tag, &params)));
}

std::uint64_t receive_word(Side& side, weft_peer_id source, std::uint64_t tag, std::uint64_t mask,
                           std::uint32_t space = 0, Where where = {}) {
    std::uint64_t word = 0;
    const auto params = sized(weft_op_params{.tag_space = space});
    side.post(CALL(weft_recv(side.worker, &word, sizeof word, source, tag, mask, &params)), where);
    side.expect(WEFT_OP_RECV, nullptr, where);
    return word;
}

/// Two senders and a receiver in one process, beside a model that keeps both queues as plain lists.
class Trial {
public:
    Trial(std::uint64_t seed, const Settings& settings)
        : random_(seed), receiver_({.settings = settings}), other_({.settings = settings}) {
        source_.fill(1);
        receiver_.neighbours = {other_.worker};
        other_.neighbours = {receiver_.worker};
        for (Side* side : {&receiver_, &other_}) {
            senders_.push_back({side, side->connect(receiver_.address()),
                                weft_ep_peer(receiver_.connect(side->address()))});
        }
    }

    void run(std::size_t steps) {
        for (std::size_t step = 0; step < steps; ++step) {
            // By turns, one queue and then the other grows deep.
            const std::size_t sending = step / 100 % 2 == 0 ? 70 : 15;
            if (const std::size_t choice = below(100); choice < sending) {
                send_some();
            } else if (choice < 88) {
                receive(pattern());
            } else if (choice < 95) {
                peek();
            } else {
                cancel();
            }
        }
        while (!posted_.empty()) {
            cancel();
        }
        while (!unexpected_.empty()) {
            receive({.space = unexpected_.front().space});
        }
        check_outcomes();
    }

private:
    static constexpr std::size_t longest = 70'001;
    static constexpr std::uint32_t marker_space = 3;

    struct Sender {
        Side* side;
        weft_ep* ep;
        weft_peer_id id;
    };
    struct Message {
        std::uint64_t number;
        weft_peer_id source;
        std::uint64_t tag;
        std::uint32_t space;
        std::size_t length;
    };
    struct Receive {
        weft_peer_id source = WEFT_ANY_PEER;
        std::uint64_t tag = 0;
        std::uint64_t mask = 0;
        std::uint32_t space = 0;
        std::size_t number = 0;

        [[nodiscard]] bool accepts(const Message& message) const {
            return space == message.space && ((tag ^ message.tag) & mask) == 0 &&
                   (source == WEFT_ANY_PEER || source == message.source);
        }
    };

    std::size_t below(std::size_t end) { return random_() % end; }
    std::uint64_t tag() { return below(4) | below(4) << 62U; }

    Receive pattern() {
        constexpr std::array<std::uint64_t, 8> masks = {
            WEFT_EXACT_TAG, WEFT_EXACT_TAG, WEFT_EXACT_TAG, 0, 1, 3, 3ULL << 62U, 1ULL << 63U | 2};
        return {below(2) == 0 ? WEFT_ANY_PEER : senders_[below(2)].id, tag(),
                masks[below(masks.size())], static_cast<std::uint32_t>(below(2))};
    }

    /// A burst from one sender, of lengths that take different protocols.
    void send_some() {
        constexpr std::array<std::size_t, 6> lengths = {0, 8, 999, 1'000, 20'000, longest};
        const Sender& sender = senders_[below(2)];
        for (std::size_t left = 1 + below(3); left > 0; --left) {
            const Message message{++sent_, sender.id, tag(), static_cast<std::uint32_t>(below(2)),
                                  lengths[below(lengths.size())]};
            const std::uint32_t flags = (below(4) == 0 ? WEFT_SYNCHRONOUS : 0) |
                                        (below(2) == 0 ? WEFT_MORE : 0) | WEFT_IMMEDIATE |
                                        WEFT_SILENT;
            const auto params = sized(weft_op_params{.flags = flags,
                                                     .counter = &sends_ended_,
                                                     .immediate = message.number,
                                                     .tag_space = message.space});
            sender.side->post(CALL(weft_send(sender.ep, source_.data() + message.number,
                                             message.length, message.tag, &params)));
            const auto taker = std::find_if(posted_.begin(), posted_.end(),
                                            [&](auto& one) { return one.accepts(message); });
            if (taker == posted_.end()) {
                unexpected_.push_back(message);
            } else {
                expected_[taker->number] = message;
                posted_.erase(taker);
            }
        }
        // Once this has arrived, so has the burst.
        send_word(*sender.side, sender.ep, 0, 0, marker_space);
        std::uint64_t word = 0;
        std::uint64_t arrived = 0;
        const auto params = sized(
            weft_op_params{.flags = WEFT_SILENT, .counter = &arrived, .tag_space = marker_space});
        receiver_.post(CALL(weft_recv(receiver_.worker, &word, 8, sender.id, 0, 0, &params)));
        receiver_.poll_until([&] { return arrived == 1; }, "the marker");
    }

    auto first_for(const Receive& receive) {
        return std::find_if(unexpected_.begin(), unexpected_.end(),
                            [&](const Message& one) { return receive.accepts(one); });
    }

    weft_op_params new_receive(Receive& receive) {
        receive.number = targets_.size();
        targets_.emplace_back(new std::byte[longest]);
        return sized(
            weft_op_params{.context = as_context(receive.number), .tag_space = receive.space});
    }

    void receive(Receive receive) {
        const weft_op_params params = new_receive(receive);
        receiver_.post(CALL(weft_recv(receiver_.worker, targets_.back().get(), longest,
                                      receive.source, receive.tag, receive.mask, &params)));
        if (const auto message = first_for(receive); message == unexpected_.end()) {
            posted_.push_back(receive);
        } else {
            expected_[receive.number] = *message;
            unexpected_.erase(message);
        }
    }

    void peek() {
        Receive receive = pattern();
        const auto params = sized(weft_peek_params{.flags = below(2) == 0 ? WEFT_PEEK_CLAIM : 0U,
                                                   .tag_space = receive.space});
        weft_message_info info{};
        const auto message = first_for(receive);
        CHECK_EQUAL(weft_peek(receiver_.worker, receive.source, receive.tag, receive.mask, &params,
                              &info, sizeof info),
                    message == unexpected_.end() ? 0 : 1);
        CHECK_EQUAL(info.immediate, message == unexpected_.end() ? 0 : message->number);
        if (info.claim == 0) {
            return;
        }
        if (below(2) == 0) {
            CHECK_OK(weft_discard(receiver_.worker, info.claim));
        } else {
            const weft_op_params options = new_receive(receive);
            receiver_.post(CALL(weft_recv_claimed(receiver_.worker, info.claim,
                                                  targets_.back().get(), longest, &options)));
            expected_[receive.number] = *message;
        }
        unexpected_.erase(message);
    }

    void cancel() {
        const std::size_t number =
            !posted_.empty() && below(2) == 0 ? posted_.front().number : below(targets_.size() + 1);
        const bool waits = posted_.remove_if([&](auto& one) { return one.number == number; }) > 0;
        CHECK_EQUAL(weft_cancel(receiver_.worker, as_context(number)),
                    waits ? WEFT_OK : WEFT_ERR_NOT_FOUND);
        if (waits) {
            expected_[number] = std::nullopt;
        }
    }

    void check_outcomes() {
        CHECK_EQUAL(expected_.size(), targets_.size());
        while (!expected_.empty()) {
            const Entry entry = receiver_.next();
            const std::optional<Message> message = expected_.at(number_of(entry));
            expected_.erase(number_of(entry));
            CHECK_EQUAL(entry.status, message ? WEFT_OK : WEFT_ERR_CANCELED);
            if (message) {
                CHECK_EQUAL(entry.immediate, message->number);
                CHECK_EQUAL(entry.peer, message->source);
                CHECK_EQUAL(entry.tag, message->tag);
                CHECK_EQUAL(entry.length, message->length);
                CHECK_EQUAL(match_pattern(targets_[number_of(entry)].get(), message->length, 1,
                                          message->number),
                            message->length);
            }
        }
        receiver_.poll_until([&] { return sends_ended_ == sent_; }, "all sends");
        receiver_.expect_nothing(0ms);
    }

    std::mt19937_64 random_;
    const Buffer source_{WEFT_MEMORY_HOST, 2 * longest};
    std::vector<std::unique_ptr<std::byte[]>> targets_;
    std::uint64_t sent_ = 0;
    std::uint64_t sends_ended_ = 0;
    Side receiver_;
    Side other_;
    std::vector<Sender> senders_;
    std::list<Message> unexpected_;
    std::list<Receive> posted_;
    /// By receive; none for one that is canceled.
    std::map<std::size_t, std::optional<Message>> expected_;
};

} // namespace

WEFT_TEST(messages_match_as_a_simple_model_says) {
    need_messages();
    std::vector<Forced> all = forced_protocols();
    all.push_back({"the defaults", {}});
    for (std::size_t seed = 0; seed < all.size(); ++seed) {
        set_subject("seed " + show(seed) + ", " + all[seed].name);
        Trial(seed, all[seed].settings).run(repeats(600));
    }
}

WEFT_TEST(a_message_is_chosen_by_source_mask_and_space) {
    need_messages();
    run_ranks(3, [](Rank& rank) {
        constexpr std::uint64_t high = 0xffff'0000'0000'0000;
        const std::uint64_t me = rank.index();
        for (int turn = 1; turn <= 2; ++turn) {
            if (rank.index() == turn) {
                send_word(rank, rank.ep(0), 10 * me + 1, high | 1);
                send_word(rank, rank.ep(0), 10 * me + 2, 2);
                send_word(rank, rank.ep(0), 10 * me + 3, 2, WEFT_TAG_SPACES - 1);
                send_word(rank, rank.ep(0), 10 * me + 4, UINT64_MAX);
                send_word(rank, rank.ep(0), 0, 99);
            } else if (me == 0) {
                receive_word(rank, WEFT_ANY_PEER, 99, WEFT_EXACT_TAG);
            }
            rank.barrier();
        }
        if (me == 0) {
            const weft_peer_id second = weft_ep_peer(rank.ep(2));
            CHECK_EQUAL(receive_word(rank, second, 2, WEFT_EXACT_TAG), 22U);
            CHECK_EQUAL(receive_word(rank, WEFT_ANY_PEER, UINT64_MAX, WEFT_EXACT_TAG), 14U);
            CHECK_EQUAL(receive_word(rank, WEFT_ANY_PEER, 0x7772, 0xf), 12U);
            CHECK_EQUAL(receive_word(rank, second, high, high), 21U);
            CHECK_EQUAL(receive_word(rank, WEFT_ANY_PEER, 5, 0), 11U);
            CHECK_EQUAL(receive_word(rank, WEFT_ANY_PEER, 5, 0), 24U);
            CHECK_EQUAL(weft_peek(rank.worker, WEFT_ANY_PEER, 0, 0, nullptr, nullptr, 0), 0);
            CHECK_EQUAL(receive_word(rank, second, 0, 0, WEFT_TAG_SPACES - 1), 23U);
            CHECK_EQUAL(receive_word(rank, WEFT_ANY_PEER, 0, 0, WEFT_TAG_SPACES - 1), 13U);
        }
    });
}

WEFT_TEST(a_message_names_a_peer_that_can_be_answered) {
    run_link({}, [](Link& link) {
        Rank& rank = link.rank;
        if (link.sends) {
            send_word(rank, link.ep, 1, 1);
            CHECK_EQUAL(receive_word(rank, weft_ep_peer(link.ep), 2, WEFT_EXACT_TAG), 2U);
            return;
        }
        const weft_peer_id peer = link.await_message(1).peer;
        weft_ep* back = nullptr;
        CHECK_OK(weft_ep_create_for_peer(rank.worker, peer, nullptr, &back));
        send_word(rank, back, 2, 2);
        CHECK_EQUAL(weft_ep_peer(rank.ep()), peer);
    });
}

WEFT_TEST_EACH_PROTOCOL(a_claimed_message_is_received_or_discarded_once) {
    constexpr std::size_t length = 100'001;
    Rank& rank = link.rank;
    const Buffer buffer = rank.buffer(kind, length + 3);
    buffer.fill(link.sends ? 1 : 2);
    if (link.sends) {
        for (std::uint64_t index = 0; index < 3; ++index) {
            link.send(buffer.data() + index, length, 7,
                      {.flags = WEFT_IMMEDIATE, .immediate = index});
        }
        for (int index = 0; index < 3; ++index) {
            CHECK_EQUAL(link.sent().length, length);
        }
        return;
    }
    const weft_message_info seen = link.await_message(7);
    CHECK(seen.claim == 0 && seen.tag == 7 && seen.length == length && seen.immediate == 0);
    CHECK_EQUAL(seen.flags, std::uint32_t{WEFT_ENTRY_IMMEDIATE});
    const weft_message_info first = link.await_message(7, WEFT_PEEK_CLAIM);
    const weft_message_info second = link.await_message(7, WEFT_PEEK_CLAIM);
    CHECK(first.immediate == 0 && second.immediate == 1);
    link.receive(buffer.data(), length, 7);
    CHECK_EQUAL(link.received().immediate, 2U);
    check_contents(buffer, 2, {{0, length, 1, 2}});

    CHECK_OK(weft_discard(rank.worker, first.claim));
    rank.post(CALL(weft_recv_claimed(rank.worker, second.claim, buffer.data(), length, {})));
    const Entry entry = rank.expect(WEFT_OP_RECV);
    CHECK(entry.immediate == 1 && entry.tag == 7 && entry.peer == second.peer);
    check_contents(buffer, 2, {{0, length, 1, 1}});
    for (const weft_claim used : {first.claim, second.claim, weft_claim{0}}) {
        CHECK_ERROR(weft_discard(rank.worker, used), WEFT_ERR_NOT_FOUND, "claim");
        CHECK_ERROR(weft_recv_claimed(rank.worker, used, buffer.data(), length, nullptr),
                    WEFT_ERR_NOT_FOUND, "claim");
    }
}

WEFT_TEST(a_canceled_receive_leaves_the_message_to_the_next) {
    run_link({}, [](Link& link) {
        std::array<std::uint64_t, 3> words{};
        if (link.receives) {
            for (std::uint64_t& word : words) {
                link.receive(&word, 8, 4, {.flags = WEFT_SILENT});
            }
            CHECK_OK(weft_cancel(link.receiver, as_context(4)));
            const Entry entry = link.rank.next(link.queue);
            CHECK_ERROR(entry, WEFT_ERR_CANCELED, "cancel");
            CHECK(entry.op == WEFT_OP_RECV && number_of(entry) == 4 && entry.buffer == &words[0]);
        }
        link.rank.barrier();
        if (link.sends) {
            send_word(link.rank, link.ep, 41, 4);
            send_word(link.rank, link.ep, 42, 4);
            send_word(link.rank, link.ep, 0, 5);
            return;
        }
        link.await_message(5);
        CHECK(words == std::array<std::uint64_t, 3>{0, 41, 42});
        CHECK_ERROR(weft_cancel(link.receiver, as_context(4)), WEFT_ERR_NOT_FOUND, "no receive");
    });
}
