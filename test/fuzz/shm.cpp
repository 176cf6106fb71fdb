// A shared ring that the peer scribbles on. Neither end leaves the ring, and until the first
// scribble each message comes as it was written.
#include "fuzz/fuzz.hpp"
#include "transport/shm/ring.hpp"

#include <deque>

namespace weft::test::fuzz::rings {

using namespace weft::shm;

struct Ends final : MessageSink {
    void write(Input& input) {
        const std::size_t header = input.below(max_message_header + 1);
        const std::size_t payload =
            input.among<std::size_t>({0, 8, 56, 57, 1'000, 9'999, max_payload});
        const auto type = input.any<std::uint8_t>();
        std::string text(header + payload, static_cast<char>(++count));
        text.replace(0, std::min<std::size_t>(header, 1), std::min<std::size_t>(header, 1), 'h');
        const Bytes bytes = std::as_bytes(std::span(text));
        for (int times = input.among({1, 1, 1, 20}); times > 0; --times) {
            if (!writer.write(type, bytes.first(header), bytes.subspan(header))) {
                reach("a full ring");
                return;
            }
            expected.push_back(concat(type, " ", header, " ", text));
        }
    }

    void read(std::size_t most) {
        RingReader::Outcome outcome{};
        for (; most > 0 && (outcome = reader.read(*this)) == RingReader::Outcome::taken; --most) {
            ++taken;
            reader.report();
        }
        CHECK(scribbled || most == 0 ||
              (outcome == RingReader::Outcome::empty && expected.empty()));
        if (outcome == RingReader::Outcome::garbled) {
            reach("a garbled slot");
        }
    }

    void scribble(Input& input) {
        scribbled = true;
        if (input.one_in(3)) {
            ring->consumed = input.any<std::uint64_t>();
            return;
        }
        const std::uint64_t payload =
            input.one_in(2) ? input.any<std::uint32_t>() : input.below(max_payload + 2);
        ring->slots[taken % slot_count].summary =
            Cursor{taken, 0}.number() | input.below(64) << 24U | payload << 32U;
    }

    bool receive(std::uint8_t type, Bytes header, Bytes payload) override {
        const auto lies_in = [](Bytes part, Bytes whole) {
            return part.data() >= whole.data() &&
                   part.data() + part.size() <= whole.data() + whole.size();
        };
        const Bytes slot = ring->slots[taken % slot_count].bytes;
        CHECK(lies_in(header, slot) && (lies_in(payload, slot) || lies_in(payload, ring->data)));
        CHECK(payload.size() <= max_payload);
        if (!scribbled) {
            CHECK(!expected.empty());
            CHECK(concat(type, " ", header.size(), " ", Input(header).text(),
                         Input(payload).text()) == expected.front());
            expected.pop_front();
            reach("a message");
        }
        return true;
    }
    bool receive_bulk(std::uint8_t /*type*/, Bytes /*header*/, Payload& /*payload*/) override {
        FAIL("a ring has no bulk messages");
    }
    void broken(Status /*why*/) override { FAIL("only the endpoint says that"); }

    /// On the heap, whose ends the sanitizer knows.
    std::unique_ptr<Ring> ring = std::make_unique<Ring>();
    RingWriter writer{*ring};
    RingReader reader{*ring};
    std::deque<std::string> expected;
    unsigned count = 0;
    std::uint32_t taken = 0;
    bool scribbled = false;
};

void run(Input& input) {
    Ends ends;
    for (int step = 0; step < 40 && !input.empty(); ++step) {
        if (input.one_in(12)) {
            ends.scribble(input);
        } else if (input.one_in(3)) {
            ends.read(input.below(40));
        } else {
            ends.write(input);
        }
    }
}

const bool added = add_target({"shm", run, 1'000, {"a message", "a full ring", "a garbled slot"}});

} // namespace weft::test::fuzz::rings
