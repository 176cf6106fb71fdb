// The shared memory ring: order and contents over many laps, room, and a writer's nonsense.
// And the bell, when a peer leaves a pull unfinished.
#include "support/harness.hpp"
#include "transport/shm/bell.hpp"
#include "transport/shm/ring.hpp"

#include <algorithm>
#include <random>
#include <thread>

using namespace weft;
using namespace weft::shm;
using namespace weft::test;

namespace {

using Outcome = RingReader::Outcome;

/// An endless series of messages, which writer and reader each work out for themselves.
class Series final : public MessageSink {
public:
    explicit Series(std::uint32_t longest) : longest_(longest), bytes_(max_payload + 256) {
        std::generate(bytes_.begin(), bytes_.end(),
                      [this] { return static_cast<std::byte>(random_()); });
        advance();
    }

    bool write_to(RingWriter& writer) {
        return writer.write(type_, header_, payload_) && advance();
    }

    bool receive(std::uint8_t type, Bytes header, Bytes payload) override {
        const auto equal = [](Bytes one, Bytes other) {
            return one.size() == other.size() &&
                   std::memcmp(one.data(), other.data(), one.size()) == 0;
        };
        CHECK(type == type_ && equal(header, header_) && equal(payload, payload_));
        return !refusing && advance();
    }
    bool receive_bulk(std::uint8_t /*type*/, Bytes /*header*/, Payload& /*payload*/) override {
        FAIL("a ring has no bulk messages");
    }
    void broken(Status /*why*/) override { FAIL("that is the endpoint's to say"); }

    std::size_t count = 0;
    bool refusing = false;

private:
    bool advance() {
        count += header_.data() == nullptr ? 0 : 1;
        type_ = static_cast<std::uint8_t>(random_());
        header_ = Bytes(bytes_).subspan(type_, random_() % (max_message_header + 1));
        const std::size_t length =
            random_() % 4 == 0 ? longest_ : random_() % (random_() % 4 == 0 ? longest_ + 1 : 80);
        payload_ = Bytes(bytes_).subspan(random_() % 256, std::min<std::size_t>(length, longest_));
        return true;
    }

    std::uint32_t longest_;
    std::mt19937 random_{1};
    std::vector<std::byte> bytes_;
    std::uint8_t type_ = 0;
    Bytes header_;
    Bytes payload_;
};

struct Rig {
    explicit Rig(std::uint32_t longest) : sent(longest), received(longest) {}

    std::unique_ptr<Ring> ring = std::make_unique<Ring>();
    RingWriter writer{*ring};
    RingReader reader{*ring};
    Series sent;
    Series received;
};

} // namespace

WEFT_TEST(ring_carries_messages_until_its_counts_have_wrapped) {
    // The numbers in the slots wrap at 16 bits, and the bytes of data at 32.
    Rig rig(max_payload);
    std::mt19937 random(2);
    for (std::uint32_t data = 0, wraps = 0; wraps == 0 || data < 4 * data_bytes;) {
        for (auto left = random() % 100; left > 0 && rig.sent.write_to(rig.writer); --left) {
        }
        for (auto left = random() % 100; left > 0; --left) {
            rig.received.refusing = left % 16 == 0;
            const bool any = rig.received.count < rig.sent.count;
            CHECK_EQUAL(rig.reader.has_message(), any);
            CHECK_EQUAL(rig.reader.read(rig.received), !any                    ? Outcome::empty
                                                       : rig.received.refusing ? Outcome::refused
                                                                               : Outcome::taken);
            rig.reader.report();
        }
        const std::uint32_t now = Cursor::unpack(rig.ring->consumed).data;
        wraps += now < std::exchange(data, now) ? 1 : 0;
    }
    CHECK(rig.received.count > 0x10000);
}

WEFT_TEST(ring_that_was_full_rings_the_writer_when_it_has_room) {
    for (const std::uint32_t longest : {0U, 100U, 1'000U, max_payload}) {
        Rig rig(longest);
        for (int round = 0; round < 500; ++round) {
            while (rig.sent.write_to(rig.writer)) {
                CHECK(rig.sent.count - rig.received.count <= slot_count);
            }
            // The writer sleeps now, so the bell must ring before the reader has run dry.
            do {
                CHECK_EQUAL(rig.reader.read(rig.received), Outcome::taken);
            } while (!rig.reader.report());
            CHECK(rig.sent.write_to(rig.writer));
        }
    }
}

WEFT_TEST(ring_works_between_threads) {
    constexpr std::size_t count = 200'000;
    Rig rig(600);
    std::thread writing([&] {
        while (rig.sent.count < count) {
            if (!rig.sent.write_to(rig.writer)) {
                std::this_thread::sleep_for(std::chrono::microseconds(1));
            }
        }
    });
    while (rig.received.count < count) {
        if (rig.reader.read(rig.received) == Outcome::empty) {
            std::this_thread::sleep_for(std::chrono::microseconds(1));
        }
        rig.reader.report();
    }
    writing.join();
    CHECK(!rig.reader.has_message());
}

WEFT_TEST(ring_with_impossible_lengths_is_garbled) {
    for (const std::uint64_t lengths :
         {std::uint64_t{max_message_header + 1} << 24U, std::uint64_t{max_payload + 1} << 32U,
          ~std::uint64_t{0} << 24U}) {
        Rig rig(0);
        rig.ring->slots[0].summary = Cursor().number() | lengths;
        CHECK_EQUAL(rig.reader.read(rig.received), Outcome::garbled);
    }
}

WEFT_TEST(bell_hears_the_heir_of_a_peer_that_died_in_a_pull) {
    Result<Bell> bell = Bell::create();
    CHECK(bell.ok());
    const auto mapping = Mapping::map(bell->file(), 0, sizeof(BellPage), Mapping::Use::internal);
    const auto rope = BellRope::open(bell->file(), bell->name(), 0);
    CHECK(mapping.ok() && rope.ok());
    reinterpret_cast<BellPage*>(mapping->data())->peers[0] = 1; // The first step of a pull.
    CHECK(bell->arm());
    rope->pull(bell->socket());
    CHECK(bell->has_rung() && wait_readable(bell->socket().get(), Clock::now()));
}

WEFT_TEST(bell_wakes_once_for_each_sleep_though_a_peer_fails_to_knock) {
    Result<Bell> bell = Bell::create();
    CHECK(bell.ok());
    const auto pull = [&](std::uint32_t index, const Socket& through) {
        const auto rope = BellRope::open(bell->file(), bell->name(), index);
        CHECK(rope.ok());
        rope->pull(through);
    };
    const auto is_knocked = [&] {
        char knock = 0;
        return recv(bell->socket().get(), &knock, 1, 0) == 1;
    };
    for (int sleep = 0; sleep < 2; ++sleep) {
        CHECK(bell->arm());
        pull(0, Socket());
        CHECK(!is_knocked());
        pull(1, bell->socket());
        CHECK(is_knocked());
        pull(2, bell->socket());
        CHECK(!is_knocked());
        unsigned heard = 0;
        bell->answer([&](std::uint32_t index) { heard |= 1U << index; });
        CHECK_EQUAL(heard, 0b111U);
    }
}
