// A malformed packet closes its own connection, with a line in the log, and harms nothing else.
#include "message/faulty_peer.hpp"

using namespace weft;
using namespace weft::message;
using namespace weft::test;

namespace {

using enum MessageType;

constexpr std::uint64_t length = 10'000;
const std::array<std::byte, 2'000> zeroes{};

Bytes filler(std::size_t count) {
    return Bytes(zeroes).first(count);
}

Label label(std::uint8_t space = 0, std::uint64_t tag = 1, std::uint16_t header_length = 0) {
    return {tag, 0, header_length, space, 0, WEFT_MEMORY_HOST, {}};
}

/// A faulty peer, with the steps that bring the tested side into each state.
struct Scene : FaultyPeer {
    Scene(Side& its_tested, const Setup& setup)
        : FaultyPeer(its_tested, setup), tested(its_tested) {
        buffer.fill(1);
    }

    void post_receive(std::uint32_t space = 0) {
        const auto params = sized(weft_op_params{.tag_space = space});
        CHECK_OK(weft_recv(tested.worker, buffer.data(), length, weft_ep_peer(from_tested), 1, 0,
                           &params));
        ++operations;
    }

    /// Begins a message of which 1,000 bytes are to be pushed.
    void begin_to_push() { send(message_envelope, Envelope{label(), 1'000, 1'000, 0}); }

    /// Has the tested side ask for a message, and returns its number for that.
    std::uint64_t be_asked() {
        post_receive();
        send(message_envelope, Envelope{label(), length, 0, 7});
        side.poll_until([&] { return !requests.empty(); }, "a request");
        return requests[0].delivery;
    }

    /// Has the tested side announce a message, and returns its number for that.
    std::uint64_t be_offered() {
        CHECK_OK(weft_send(from_tested, buffer.data(), length, 1, nullptr));
        ++operations;
        side.poll_until([&] { return !envelopes.empty(); }, "an envelope");
        return envelopes[0].send;
    }

    Side& tested;
    const Buffer buffer{WEFT_MEMORY_HOST, length};
    std::size_t operations = 0;
};

struct Fault {
    const char* name;
    /// What the log calls the packet.
    const char* packet;
    std::function<void(Scene&)> commit;
};

void add_faults_of_labels(std::vector<Fault>& all) {
    for (const auto& [name, bad] :
         {std::pair{"an unknown space", label(active_space + 1)},
          {"a header on a tagged message", label(0, 1, 8)},
          {"an unknown handler", label(active_space, WEFT_AM_IDS)},
          {"too long a header", label(active_space, 1, WEFT_AM_HEADER_MAX + 1)},
          {"a header that is cut short", label(active_space, 1, 9)}}) {
        const Bytes payload = filler(bad.header_length == 9 ? 15 : 600);
        all.push_back({name, "short message",
                       [bad = bad, payload](Scene& s) { s.send(message_short, bad, payload); }});
        all.push_back({name, "envelope", [bad = bad, payload](Scene& s) {
                           s.send(message_envelope, Envelope{bad, 0, 0, 0}, payload);
                       }});
    }
}

void add_faults_of_envelopes(std::vector<Fault>& all) {
    Label no_memory = label();
    no_memory.memory = 99;
    for (const auto& [name, bad] :
         {std::pair{"an unknown kind of memory", Envelope{no_memory, 8, 8, 0}},
          {"a length of 64 bits", Envelope{label(), UINT64_MAX, 0, 1}},
          {"more pushed than there is", Envelope{label(), 8, 9, 1}},
          {"too much pushed", Envelope{label(), 2 * gib, gib + 1, 1}},
          {"a rest that cannot be asked for", Envelope{label(), 9, 8, 0}}}) {
        all.push_back({name, "envelope", [bad = bad](Scene& s) { s.send(message_envelope, bad); }});
    }
    all.push_back({"one amid another's bytes", "envelope", [](Scene& s) {
                       s.begin_to_push();
                       s.begin_to_push();
                   }});
}

void add_faults_of_loans(std::vector<Fault>& all) {
    struct Bad {
        const char* name;
        std::size_t size;
        std::uint32_t slot_offset;
        std::uint8_t kind;
    };
    for (const Bad bad :
         {Bad{"a loan that is cut short", sizeof(LoanTerms) - 1, 0, 1},
          Bad{"too long a loan", 400, 0, 1}, Bad{"a loan on no lane", sizeof(LoanTerms), 1'000, 1},
          Bad{"a loan of unknown memory", sizeof(LoanTerms), 0, 99}}) {
        const auto loan = [bad](const Scene& s) {
            const LoanTerms terms{.guard = 5,
                                  .length = length,
                                  .slot =
                                      static_cast<std::uint16_t>(s.tested_slot() + bad.slot_offset),
                                  .kind = bad.kind};
            std::vector<std::byte> bytes(bytes_of(terms).begin(), bytes_of(terms).end());
            bytes.resize(bad.size);
            return bytes;
        };
        all.push_back({bad.name, "loan", [loan](Scene& s) {
                           s.send(message_envelope, Envelope{label(), length, 0, 1}, loan(s));
                       }});
        all.push_back({bad.name, "request", [loan](Scene& s) {
                           const Request request{s.be_offered(), 1, 0, length, 1, 0};
                           s.send(message_request, request, loan(s));
                       }});
    }
}

void add_faults_of_fragments(std::vector<Fault>& all, bool bulk) {
    const auto send = [bulk](Scene& s, Fragment fragment, std::size_t size) {
        bulk ? s.send_bulk(message_fragment, fragment, filler(size))
             : s.send(message_fragment, fragment, filler(size));
    };
    const auto add = [&](const char* name, std::function<void(Scene&)> commit) {
        all.push_back({name, "fragment", std::move(commit)});
    };
    add("bytes of no message", [=](Scene& s) { send(s, {being_pushed, 0}, 8); });
    add("bytes that nobody asked for", [=](Scene& s) { send(s, {s.be_asked() + 1, 0}, 8); });
    add("no bytes", [=](Scene& s) { send(s, {s.be_asked(), 0}, 0); });
    add("bytes past the end", [=](Scene& s) { send(s, {s.be_asked(), length - 7}, 8); });
    add("a position that wraps", [=](Scene& s) { send(s, {s.be_asked(), UINT64_MAX - 3}, 8); });
    for (const bool posted : {false, true}) {
        for (const auto& [position, size] : {std::pair{1U, 8U}, {0U, 1'001U}}) {
            add("pushed bytes out of place", [=, position = position, size = size](Scene& s) {
                if (posted) {
                    s.post_receive();
                }
                s.begin_to_push();
                send(s, {being_pushed, position}, size);
            });
        }
    }
}

void add_faults_of_answers(std::vector<Fault>& all) {
    const auto request = [&](const char* name, Request bad, int times = 1) {
        all.push_back({name, "request", [=](Scene& s) {
                           Request sent = bad;
                           sent.send += s.be_offered();
                           for (int time = 0; time < times; ++time) {
                               s.send(message_request, sent);
                           }
                       }});
    };
    request("for an unknown send", {1, 1, 0, length, 1, 0});
    request("without a number", {0, being_pushed, 0, length, 1, 0});
    request("for nothing", {0, 1, 0, 0, 1, 0});
    request("past the end", {0, 1, 1, length, 1, 0});
    request("for a range that wraps", {0, 1, 8, UINT64_MAX, 1, 0});
    request("one too many", {0, 1, 0, 8, 0, 0}, 3);

    const auto supplied = [&](const char* name, std::function<Supplied(Scene&)> make) {
        all.push_back({name, "end of a message",
                       [make = std::move(make)](Scene& s) { s.send(message_supplied, make(s)); }});
    };
    supplied("of no message", [](Scene&) { return Supplied{being_pushed, 8, WEFT_ERR_DEVICE, 0}; });
    supplied("of nothing", [](Scene& s) { return Supplied{s.be_asked(), 0, WEFT_OK, 0}; });
    supplied("of too much", [](Scene& s) {
        return Supplied{s.be_asked(), length + 1, WEFT_OK, 0};
    });
    supplied("pushed bytes that are written", [](Scene& s) {
        s.begin_to_push();
        return Supplied{being_pushed, 1'000, WEFT_OK, 0};
    });
    supplied("a part of the pushed bytes", [](Scene& s) {
        s.begin_to_push();
        return Supplied{being_pushed, 999, WEFT_ERR_DEVICE, 0};
    });

    all.push_back({"of an unknown send", "outcome", [](Scene& s) {
                       s.send(message_outcome, Outcome{s.be_offered() + 1, WEFT_OK, 0});
                   }});
}

void add_faults_of_credit(std::vector<Fault>& all) {
    for (const Credit bad : {Credit{1, 0, 0, 0}, Credit{0, 1, 0, 0}, Credit{UINT64_MAX, 0, 0, 0}}) {
        all.push_back(
            {"more than is owed", "credit", [=](Scene& s) { s.send(message_credit, bad); }});
    }
    // The tested side's budget and limit are small.
    for (const auto& [count, size] : {std::pair{2 * message_window, 8}, {2'000, 2'000}}) {
        all.push_back({"a flood that heeds no credit", "message, for which it had no credit",
                       [count = count, size = size](Scene& s) {
                           for (std::int64_t index = 0; index < count; ++index) {
                               s.send(message_short, label(), filler(size));
                           }
                       }});
    }
}

std::vector<Fault> faults() {
    std::vector<Fault> all;
    for (const auto& [type, packet] : {std::pair{message_short, "short message"},
                                       {message_envelope, "envelope"},
                                       {message_fragment, "fragment"},
                                       {message_request, "request"},
                                       {message_supplied, "end of a message"},
                                       {message_outcome, "outcome"},
                                       {message_credit, "credit"},
                                       {MessageType{200}, "message"}}) {
        all.push_back({"too short a header", packet, [type = type](Scene& s) {
                           s.send(type, std::array<std::byte, 15>{}, filler(8));
                       }});
        all.push_back({"too long a header", packet, [type = type](Scene& s) {
                           s.send_bulk(type, std::array<std::byte, 56>{}, filler(8));
                       }});
        all.back().packet = ""; // As a bulk message it has another name.
    }
    add_faults_of_labels(all);
    add_faults_of_envelopes(all);
    add_faults_of_loans(all);
    add_faults_of_fragments(all, false);
    add_faults_of_fragments(all, true);
    add_faults_of_answers(all);
    add_faults_of_credit(all);
    return all;
}

void try_faults(const std::string& transport) {
    Setup setup = over(transport);
    setup.settings.emplace_back("UNEXPECTED_BUDGET", "100k");
    setup.settings.emplace_back("UNEXPECTED_LIMIT", "1000");
    Side tested(setup);
    Bystander bystander(tested, setup);
    std::size_t lines = 0;
    for (const Fault& fault : faults()) {
        set_subject(std::string(fault.packet) + ": " + fault.name);
        Scene scene(tested, setup);
        scene.post_receive(1);
        fault.commit(scene);
        for (; scene.operations > 0; --scene.operations) {
            CHECK_ERROR(tested.next(), WEFT_ERR_PEER_LOST,
                        "malformed " + std::string(fault.packet));
        }
        CHECK_EQUAL(tested.logged("malformed").size(), ++lines);
        scene.side.poll_until([&] { return !scene.connection().is_ready(); }, "the peer to hear");
        scene.buffer.check_all(1);
        bystander.check();
        const auto claim = sized(weft_peek_params{.flags = WEFT_PEEK_CLAIM});
        for (weft_message_info left{};
             weft_peek(tested.worker, WEFT_ANY_PEER, 0, 0, &claim, &left, sizeof left) == 1;) {
            CHECK_OK(weft_discard(tested.worker, left.claim));
        }
        tested.expect_nothing(0ms);
    }
}

} // namespace

WEFT_TEST(a_malformed_packet_over_shm_closes_its_connection_alone) {
    try_faults("shm");
}

WEFT_TEST(a_malformed_packet_over_tcp_closes_its_connection_alone) {
    try_faults("tcp");
}

WEFT_TEST(a_second_request_is_not_the_last_word_while_the_first_is_open) {
    Setup setup = over("shm,cma");
    setup.settings.emplace_back("RNDV_PROTOCOL", "halves");
    setup.settings.emplace_back("CMA_PERMIT_PEERS", "y");
    Side tested(setup);
    Scene scene(tested, setup);
    const auto& lanes = scene.connection().lanes;
    const auto lane = std::find_if(lanes.begin(), lanes.end(), [](const Lane& one) {
        return one.endpoint != nullptr && (one.operations & can_lend) != 0;
    });
    if (lane == lanes.end()) {
        skip("needs cma, which the kernel refuses");
    }
    // Its guard is unknown, so the read of the first half fails.
    const LoanTerms terms{.guard = 12'345,
                          .length = length,
                          .slot = static_cast<std::uint16_t>(lane->peer_slot),
                          .kind = WEFT_MEMORY_HOST,
                          .device = -1};
    scene.post_receive();
    scene.send(message_envelope, Envelope{label(), length, 0, 7}, bytes_of(terms));
    tested.poll_until([&] { return scene.requests.size() == 2; }, "both requests");
    CHECK(scene.requests[0].half == 1 && scene.requests[0].last_word == 0);
    CHECK(scene.requests[1].length == length / 2 && scene.requests[1].last_word == 0);
    CHECK_OK(weft_worker_destroy(std::exchange(tested.worker, nullptr)));
}
