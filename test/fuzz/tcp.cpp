// A tcp stream, cut anywhere and read by a sink that stalls: it gives exactly the messages that a
// plain reading of the format finds, and ends at the first frame that is past a limit.
#include "fuzz/sockets.hpp"
#include "transport/tcp/reader.hpp"

namespace weft::test::fuzz::tcp_streams {

using tcp::Frame;

/// Writes each message down as the frame that it came in.
struct Sink final : MessageSink {
    explicit Sink(Input& its_input) : input(its_input) {}

    void note(Frame::Kind kind, std::uint8_t type, Bytes header, std::uint64_t length) {
        const Frame frame{kind, type, static_cast<std::uint8_t>(header.size()),
                          static_cast<std::uint32_t>(length),
                          static_cast<std::uint32_t>(length >> 32U)};
        seen.append(Input(bytes_of(frame)).text()).append(Input(header).text());
    }

    bool receive(std::uint8_t type, Bytes header, Bytes payload) override {
        if (input.one_in(4)) {
            return false;
        }
        note(Frame::message, type, header, payload.size());
        seen += Input(payload).text();
        reach("a message");
        return true;
    }

    bool receive_bulk(std::uint8_t type, Bytes header, Payload& payload) override {
        if (!std::exchange(in_bulk, true)) {
            note(Frame::bulk, type, header, payload.length);
            reach("a bulk message");
        }
        const bool has_room = !input.one_in(4);
        std::string room(std::min(payload.left(), has_room ? 1U << 17U : input.below(40)), '\0');
        seen.append(room, 0, payload.read(reinterpret_cast<std::byte*>(room.data()), room.size()));
        in_bulk = payload.left() > 0;
        return has_room;
    }

    void broken(Status /*why*/) override { FAIL("only the endpoint says that"); }

    Input& input;
    std::string seen;
    bool in_bulk = false;
};

std::string make_stream(Input& input) {
    std::string stream;
    for (std::size_t count = 1 + input.below(12); count > 0; --count) {
        const Frame frame{
            input.among({Frame::message, Frame::bulk}), input.any<std::uint8_t>(),
            input.among<std::uint8_t>({24, 0, 1, 48, 56}),
            input.among<std::uint32_t>({8, 1, 255, 300, 5'000, 32'768, 0, 32'769, 70'000}), 0};
        std::vector<std::byte> bytes = copy_of(bytes_of(frame));
        input.garble(bytes, 8);
        stream.append(Input(bytes).text()).append(frame.header_length, 'h');
        stream.append(frame.payload_length(), static_cast<char>(count)).back() ^= 0x40;
    }
    return stream;
}

/// How much of the stream is delivered, and whether what follows is malformed.
std::pair<std::size_t, bool> read_plainly(std::string_view stream) {
    std::size_t at = 0;
    for (Frame frame{}; stream.size() - at >= sizeof frame;) {
        std::memcpy(&frame, &stream[at], sizeof frame);
        const std::uint64_t length = frame.payload_length();
        const bool bulk = frame.kind == Frame::bulk;
        if (frame.header_length > 56 ||
            (bulk ? length == 0 : frame.kind != Frame::message || length > 32'768)) {
            return {at, true};
        }
        const std::size_t head = at + sizeof frame + frame.header_length;
        if (head > stream.size() || length > stream.size() - head) {
            return {bulk && head <= stream.size() ? stream.size() : at, false};
        }
        at = head + length;
    }
    return {at, false};
}

void run(Input& input) {
    const std::string stream = make_stream(input);
    const SocketPair sockets;
    Pool<tcp::Buffer> buffers;
    tcp::Reader reader(buffers);
    reader.open(sockets.tested.get());
    Sink sink(input);
    const auto has_ended = [&] { return reader.state() == tcp::Reader::State::ended; };
    const auto read_all = [&] {
        while (reader.receive(sink) > 0 || reader.state() == tcp::Reader::State::stalled) {
        }
    };
    for (Input rest(std::as_bytes(std::span(stream))); !rest.empty() && !has_ended();) {
        sockets.write(rest.bytes(input.among<std::size_t>({60'000, 1, 5, 12, 40, 256, 4'000})));
        read_all();
    }
    shutdown(sockets.ours.get(), SHUT_WR);
    read_all();
    CHECK(has_ended());
    const auto [delivered, malformed] = read_plainly(stream);
    CHECK(sink.seen == std::string_view(stream).substr(0, delivered));
    CHECK_EQUAL(reader.end().code(), malformed ? WEFT_ERR_PROTOCOL : WEFT_ERR_PEER_LOST);
    reach(malformed ? "a malformed frame" : "the end of a stream");
}

const bool added =
    add_target({"tcp",
                run,
                2'000,
                {"a message", "a bulk message", "a malformed frame", "the end of a stream"}});

} // namespace weft::test::fuzz::tcp_streams
