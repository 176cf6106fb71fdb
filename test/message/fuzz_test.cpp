// Seeded streams of packets that are nearly right: whatever the receiver makes of them, each of its
// operations ends once, no byte lands outside a buffer, and its other peers go on.
#include "cuda/gpu.hpp"
#include "message/faulty_peer.hpp"

#include <random>
#include <set>

using namespace weft;
using namespace weft::message;
using namespace weft::test;

/// An active message may claim any length, and the library copes with being refused that much.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
    return "allocator_may_return_null=1";
}

namespace {

using enum MessageType;

constexpr std::size_t room = 6'000;
const std::array<std::byte, room> filler{};

class Fuzzer {
public:
    Fuzzer(Side& tested, const Setup& setup, const std::vector<Buffer>& buffers, std::uint64_t seed)
        : tested_(tested), buffers_(buffers), random_(seed), peer_(std::in_place, tested, setup),
          id_(weft_ep_peer(peer_->from_tested)) {
        lent_ = peer_->side.window(WEFT_MEMORY_SHARED, room, 1);
    }

    /// Returns whether the tested side has closed the connection.
    bool run() {
        const std::size_t lines = tested_.logged("malformed").size();
        for (int step = 0; step < 60 && peer_->connection().is_ready(); ++step) {
            below(4) == 0 ? post() : send_packet();
            poll_both();
        }
        // The news travels through service threads, which may not have had a turn yet.
        const auto has_heard = [&] {
            poll_both();
            return !peer_->connection().is_ready();
        };
        if (tested_.logged("malformed").size() > lines) {
            wait_until(has_heard, "the peer to hear of the closing");
        }
        const bool closed = !peer_->connection().is_ready();
        CHECK(!closed || tested_.logged("malformed").size() == lines + 1);
        lent_->check_guards();
        weft_ep* ep = peer_->from_tested;
        lent_.reset();
        peer_.reset();
        while (!pending_.empty()) {
            const Entry entry = tested_.next();
            CHECK(entry.length <= room);
            CHECK(entry.op == WEFT_OP_RECV_PART ? pending_.contains(entry.context)
                                                : pending_.erase(entry.context) == 1);
        }
        CHECK_OK(weft_ep_destroy(ep));
        return closed;
    }

private:
    void poll_both() {
        CHECK_OK(weft_worker_progress(tested_.worker));
        CHECK_OK(weft_worker_progress(peer_->side.worker));
    }

    std::uint64_t below(std::uint64_t end) { return random_() % end; }

    std::uint64_t some_length() {
        constexpr std::array<std::uint64_t, 6> lengths = {0, 8, 999, 3'000, room, 9'000};
        return lengths[below(lengths.size())];
    }

    Label some_label() {
        const bool active = below(3) == 0;
        return {below(3),
                0,
                static_cast<std::uint16_t>(active ? below(20) : 0),
                active ? active_space : std::uint8_t{0},
                static_cast<std::uint8_t>(below(16)),
                static_cast<std::uint8_t>(1 + below(7)),
                {}};
    }

    /// None, or one of a real region, which it may overrun.
    std::vector<std::byte> some_loan(std::size_t before) {
        std::vector<std::byte> bytes(before);
        if (below(2) == 0) {
            const LoanTerms terms =
                garble(LoanTerms{lent_->key, below(4) == 0 ? 0 : lent_->key, below(2) * 3'000, 0,
                                 some_length(), static_cast<std::uint16_t>(peer_->tested_slot()), 0,
                                 static_cast<std::uint8_t>(1 + below(7)), 0, 0});
            bytes.insert(bytes.end(), bytes_of(terms).begin(), bytes_of(terms).end());
        }
        return bytes;
    }

    template <typename Header>
    Header garble(Header header) {
        if (below(12) == 0) {
            auto* bytes = reinterpret_cast<std::uint8_t*>(&header);
            bytes[below(sizeof header)] ^= static_cast<std::uint8_t>(1U << below(8));
        } else if (below(40) == 0) {
            const std::uint64_t edge = UINT64_MAX >> below(2) * below(34);
            std::memcpy(reinterpret_cast<std::byte*>(&header) + 8 * below(sizeof header / 8), &edge,
                        8);
        }
        return header;
    }

    void post() {
        if (pending_.size() == buffers_.size()) {
            return;
        }
        std::byte* buffer = buffers_[pending_.size()].data();
        const std::size_t length = std::min<std::size_t>(some_length(), room);
        std::byte* start = buffer + room - length;
        auto params = sized(weft_op_params{.context = buffer});
        const bool sending = below(3) == 0;
        params.flags = below(3) > 0 ? 0 : sending ? WEFT_SYNCHRONOUS : WEFT_MULTI_RECV;
        const weft_status status =
            sending ? weft_send(peer_->from_tested, start, length, 1, &params)
                    : weft_recv(tested_.worker, start, length, id_, below(3), below(2), &params);
        CHECK(status == WEFT_OK || status == WEFT_ERR_PEER_LOST);
        if (status == WEFT_OK) {
            pending_.insert(buffer);
        }
    }

    /// Sends or gives up some of a range, and takes that off it.
    void supply(std::uint64_t delivery, std::uint64_t& position, std::uint64_t& left) {
        std::uint64_t size = std::min({left, 1 + below(room), std::uint64_t{room}});
        if (below(6) == 0) {
            size = left;
            const std::int32_t status = delivery != being_pushed && below(2) == 0
                                            ? WEFT_OK
                                            : 2 - static_cast<std::int32_t>(below(40));
            peer_->send(message_supplied, garble(Supplied{delivery, size, status, 0}),
                        Bytes(filler).first(below(9)));
        } else if (const Fragment fragment = garble(Fragment{delivery, position}); below(2) == 0) {
            peer_->send(message_fragment, fragment, Bytes(filler).first(size));
        } else {
            peer_->send_bulk(message_fragment, fragment, Bytes(filler).first(size));
        }
        position += size;
        left -= size;
    }

    void answer(const Envelope& envelope) {
        if (envelope.pushed < envelope.length && below(3) > 0) {
            const std::uint64_t position = below(envelope.length);
            peer_->send(message_request,
                        garble(Request{envelope.send, 1, position, envelope.length - position,
                                       static_cast<std::uint32_t>(below(2)), 0}),
                        some_loan(0));
        } else {
            peer_->send(message_outcome,
                        garble(Outcome{envelope.send, -static_cast<std::int32_t>(below(3)), 0}));
        }
    }

    void announce() {
        const Label label = some_label();
        const std::uint64_t length = some_length();
        pushed_at_ = 0;
        to_push_ = below(2) == 0 ? length : below(2) * below(length + 1);
        const std::uint64_t send = to_push_ < length ? 1 : below(2);
        peer_->send(message_envelope, garble(Envelope{label, length, to_push_, send}),
                    some_loan(label.header_room()));
    }

    void send_packet() {
        std::erase_if(peer_->requests, [](const Request& one) { return one.length == 0; });
        const std::uint64_t choice = below(10);
        if (choice < 3 && !peer_->requests.empty()) {
            Request request = peer_->requests[0];
            supply(request.delivery, request.position, request.length);
            peer_->requests[0] = request;
        } else if (choice < 5 && !peer_->envelopes.empty()) {
            const Envelope envelope = peer_->envelopes.back();
            peer_->envelopes.pop_back();
            answer(envelope);
        } else if (choice == 9) {
            peer_->send(message_credit, garble(Credit{0, 0, 0, random_()}));
        } else if (to_push_ > 0) {
            supply(being_pushed, pushed_at_, to_push_);
        } else if (choice < 7) {
            announce();
        } else {
            peer_->send(message_short, garble(some_label()),
                        Bytes(filler).first(24 + below(2'000)));
        }
    }

    Side& tested_;
    const std::vector<Buffer>& buffers_;
    std::mt19937_64 random_;
    std::optional<FaultyPeer> peer_;
    std::optional<Window> lent_;
    weft_peer_id id_;
    std::set<void*> pending_;
    std::uint64_t pushed_at_ = 0;
    std::uint64_t to_push_ = 0;
};

/// Handler 0 reads all that it is given, handler 1 discards its claim, and 2 is not set.
void set_handlers(Side& tested) {
    const auto read = [](void* /*argument*/, const weft_am* message) {
        const auto* header = static_cast<const std::byte*>(message->header);
        const std::vector<std::byte> copy(header, header + message->header_length);
        CHECK(copy.size() <= WEFT_AM_HEADER_MAX);
        const auto* payload = static_cast<const volatile std::byte*>(message->payload);
        if (message->length > 0) {
            [[maybe_unused]] const std::byte last = payload[message->length - 1];
        }
    };
    const auto discard = [](void* worker, const weft_am* message) {
        CHECK_OK(weft_discard(static_cast<weft_worker*>(worker), message->claim));
    };
    const auto claims = sized(weft_am_params{.flags = WEFT_AM_CLAIM});
    CHECK_OK(weft_am_set_handler(tested.worker, 0, read, nullptr, nullptr));
    CHECK_OK(weft_am_set_handler(tested.worker, 1, discard, tested.worker, &claims));
}

/// TEST_FUZZ_SEEDS makes it longer.
void fuzz(const std::string& transport, weft_memory_kind kind) {
    const char* wanted = std::getenv("TEST_FUZZ_SEEDS");
    const std::uint64_t seeds = wanted == nullptr ? 120 : std::stoull(wanted);
    std::vector<Buffer> buffers;
    for (int index = 0; index < 12; ++index) {
        buffers.emplace_back(kind, room).fill(1);
    }
    const Setup setup = over(transport);
    Side tested(setup);
    Bystander bystander(tested, setup);
    set_handlers(tested);
    std::uint64_t closed = 0;
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
        set_subject("seed " + show(seed));
        closed += Fuzzer(tested, setup, buffers, seed).run() ? 1 : 0;
        for (const Buffer& buffer : buffers) {
            buffer.check_guards();
        }
        bystander.check();
    }
    // Otherwise the packets are too wrong, or too right, to reach much.
    CHECK(closed > 0 && tested.logged("malformed").size() < seeds);
}

} // namespace

WEFT_TEST_WITHIN(fuzzed_packets_over_shm_harm_nothing_else, 120) {
    fuzz("shm", WEFT_MEMORY_HOST);
}

WEFT_TEST_WITHIN(fuzzed_packets_over_tcp_harm_nothing_else, 120) {
    fuzz("tcp", WEFT_MEMORY_HOST);
}

WEFT_TEST_WITHIN(gpu_fuzzed_packets_harm_nothing_else, 120) {
    need_gpus();
    fuzz("shm", WEFT_MEMORY_CUDA);
    fuzz("tcp", WEFT_MEMORY_CUDA);
}
