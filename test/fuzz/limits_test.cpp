// Input at each limit is taken, and input past it is refused at once: a frame on its header alone,
// and a request before the worker polls again.
#include "base/settings.hpp"
#include "collective/collectives.hpp"
#include "fuzz/sockets.hpp"
#include "message/faulty_peer.hpp"
#include "protocol/atomic/wire.hpp"
#include "protocol/rma/emulated_wire.hpp"
#include "protocol/rma/notification.hpp"
#include "support/scratch.hpp"
#include "transport/shm/bell.hpp"
#include "transport/shm/ring.hpp"
#include "transport/tcp/reader.hpp"
#include "wireup/address.hpp"

using namespace weft;
using namespace weft::test;

namespace {

using enum MessageType;
using wire::Type;

weft_status after_header(bool trusted, std::uint32_t length, std::uint16_t descriptors) {
    fuzz::SocketPair sockets;
    Channel channel(std::move(sockets.tested));
    if (trusted) {
        channel.trust();
    }
    sockets.write(bytes_of(wire::Header{Type::offer, descriptors, length}));
    return channel.receive().status().code();
}

/// The tested side's end of its connection to a faulty peer. Packets that are handed to it come
/// without a poll, so none is answered.
Connection& inner_end(const FaultyPeer& peer) {
    return *Connection::of(static_cast<PeerHandle*>(peer.from_tested)->peer);
}

template <typename Header>
void hand(const FaultyPeer& peer, MessageType type, const Header& header, Bytes payload = {}) {
    CHECK(inner_end(peer).receive(static_cast<std::uint8_t>(type), bytes_of(header), payload));
}

template <typename Header>
std::uint32_t count_taken(MessageType type, const Header& header) {
    Side tested(over("shm"));
    const FaultyPeer peer(tested, over("shm"));
    std::uint32_t count = 0;
    for (; inner_end(peer).is_ready() && count < 10'000; ++count) {
        hand(peer, type, header);
    }
    CHECK_EQUAL(tested.logged("malformed").size(), 1U);
    return count - 1;
}

Parcel with_files(std::initializer_list<std::size_t> lengths) {
    Parcel parcel;
    for (const std::size_t length : lengths) {
        Result<Descriptor> file = create_shared_file("weft-test", length);
        CHECK(file.ok());
        parcel.descriptors.push_back(std::move(*file));
    }
    return parcel;
}

/// Has proved the tested side's secret, and sends its service thread whatever frames it likes.
class Caller {
public:
    explicit Caller(Side& tested) : tested_(tested), channel_(dial()) {
        Handshake handshake(address, callee().secret, {}, channel_);
        tested.poll_until([&] { return !handshake.advance(channel_).is_again(); }, "a welcome");
        channel_.trust();
        const Result<wire::Frame> first = next();
        CHECK(first.ok() && first->type == Type::epochs);
    }

    void send(wire::Frame frame) {
        channel_.queue(std::move(frame));
        CHECK(channel_.flush() == Channel::Flushed::all);
    }

    Result<wire::Frame> next() {
        Result<wire::Frame> frame = Status::again();
        tested_.poll_until([&] { return !(frame = channel_.receive()).status().is_again(); },
                           "a frame");
        return frame;
    }

    [[nodiscard]] PackedAddress callee() const {
        return std::bit_cast<PackedAddress>(tested_.address());
    }

    /// Offers a shm lane, and has the tested side prepare `key`. Returns the look-up's ticket.
    std::uint64_t be_asked_for_a_key() {
        const wire::Workers workers{0, callee().worker};
        Parcel lane = with_files({sizeof(shm::Ring), sizeof(shm::BellPage)});
        lane.put(address.secret);
        lane.put(std::array<std::uint32_t, 2>{0, sizeof(shm::Ring)});
        wire::Frame offer = wire::frame(Type::offer, workers, 1U, wire::LaneOffer{});
        offer.parcel.put_text("shm");
        wire::put_outcome(offer.parcel, {});
        offer.parcel.put_parcel(std::move(lane));
        send(std::move(offer));
        send(wire::frame(Type::ready, workers, wire::Reach{}, 0U));
        Result<wire::Frame> frame = next(); // So the tested side has a link, and need not dial.
        weft_ep* ep = tested_.connect(std::bit_cast<WorkerAddress>(address));
        CHECK_OK(weft_ep_prepare(ep, &key, 1, nullptr));
        while (frame.ok() && frame->type != Type::look_up) {
            frame = next();
        }
        std::uint64_t ticket = 0;
        CHECK(frame.ok() && frame->parcel.take(ticket));
        return ticket;
    }

    static constexpr weft_key key = 1'000;
    const PackedAddress address = new_context_address();

private:
    [[nodiscard]] Socket dial() const {
        Result<Socket> socket = UnixPort::dial(identity_of(callee().secret));
        CHECK(socket.ok());
        return std::move(*socket);
    }

    Side& tested_;
    Channel channel_;
};

/// Hands an aggregator one of the collectives' messages.
void tell(Side& tested, const FaultyPeer& peer, std::uint8_t space, std::uint64_t tag,
          std::uint64_t immediate, Bytes payload = {}) {
    hand(peer, message_short,
         message::Label{tag, immediate, 0, space, message::has_immediate, 0, {}}, payload);
    CHECK_OK(weft_worker_progress(tested.worker));
}

constexpr collective::Notice lone_rank{0, 0, 0, collective::Notice::Kind::join};

} // namespace

WEFT_TEST(a_strangers_frame_has_512_bytes_and_no_descriptor) {
    CHECK_EQUAL(after_header(false, 512, 0), WEFT_AGAIN);
    CHECK_EQUAL(after_header(false, 513, 0), WEFT_ERR_PROTOCOL);
    CHECK_EQUAL(after_header(false, 8, 1), WEFT_ERR_PROTOCOL);
}

WEFT_TEST(a_peers_frame_has_1_mib_and_4096_descriptors) {
    CHECK_EQUAL(after_header(true, mib, 4'096), WEFT_AGAIN);
    CHECK_EQUAL(after_header(true, mib + 1, 0), WEFT_ERR_PROTOCOL);
    CHECK_EQUAL(after_header(true, 8, 4'097), WEFT_ERR_PROTOCOL);
}

WEFT_TEST(a_look_up_names_256_lanes) {
    Side tested(over("shm"));
    const FaultyPeer peer(tested, over("shm"));
    Caller caller(tested);
    for (const std::uint32_t lanes : {256U, 257U}) {
        wire::Frame frame = wire::frame(Type::look_up, wire::LookUp{1, 0, lanes, 0});
        for (std::uint32_t lane = 0; lane < lanes; ++lane) {
            frame.parcel.put(peer.tested_slot());
        }
        caller.send(std::move(frame));
        CHECK_EQUAL(caller.next().status().code(), lanes == 256 ? WEFT_OK : WEFT_ERR_PEER_LOST);
    }
    CHECK_EQUAL(tested.logged("malformed look-up").size(), 1U);
}

WEFT_TEST(a_tcp_message_has_56_bytes_of_header_and_32_kib_of_payload) {
    Side tested(over("shm"));
    const FaultyPeer peer(tested, over("shm"));
    const auto after = [&](std::uint8_t header, std::uint32_t low, std::uint32_t high) {
        const fuzz::SocketPair sockets;
        Pool<tcp::Buffer> buffers;
        tcp::Reader reader(buffers);
        reader.open(sockets.tested.get());
        sockets.write(bytes_of(tcp::Frame{tcp::Frame::message, 0, header, low, high}));
        reader.receive(inner_end(peer));
        return reader.end().code();
    };
    CHECK_EQUAL(after(56, 32 * kib, 0), WEFT_OK);
    CHECK_EQUAL(after(57, 0, 0), WEFT_ERR_PROTOCOL);
    CHECK_EQUAL(after(0, 32 * kib + 1, 0), WEFT_ERR_PROTOCOL);
    CHECK_EQUAL(after(0, 0, 1), WEFT_ERR_PROTOCOL);
}

WEFT_TEST(a_peer_has_4096_puts_and_gets_unanswered) {
    CHECK_EQUAL(count_taken(emulated_put, emulated::Put{}), 4'096U);
    CHECK_EQUAL(count_taken(emulated_get, emulated::Get{0, 0, 0, 8, 0, 0}), 4'096U);
}

WEFT_TEST(a_peer_has_1024_atomics_unanswered) {
    // Replies leave at once, until the ring is full.
    const atomic_wire::Request request{.type = WEFT_TYPE_UINT64};
    CHECK_EQUAL(count_taken(atomic_request, request), shm::slot_count + 1'024);
}

WEFT_TEST(a_peer_has_256_notifications_without_credit) {
    CHECK_EQUAL(count_taken(notification, notification_wire::Notification{}), 256U);
}

WEFT_TEST(an_aggregator_serves_1024_groups) {
    Side tested(over("shm"));
    const FaultyPeer peer(tested, over("shm"));
    collective::Collectives::of(*static_cast<Worker*>(tested.worker)).aggregate();
    for (std::uint64_t group = 1; group <= 1'025; ++group) {
        CHECK(tested.logged("limit of 1024").empty());
        tell(tested, peer, collective::notice_space, group << 16U, lone_rank.packed());
    }
    CHECK_EQUAL(tested.logged("limit of 1024").size(), 1U);
}

WEFT_TEST(an_aggregators_slice_has_16_mib) {
    Setup setup = over("shm");
    setup.settings.emplace_back("LOG", "info");
    Side tested(setup);
    const FaultyPeer peer(tested, setup);
    collective::Collectives::of(*static_cast<Worker*>(tested.worker)).aggregate();
    tell(tested, peer, collective::notice_space, 0, lone_rank.packed());
    for (const std::uint32_t excess : {0U, 256U}) {
        const collective::Job job{0, (16U << 20U) + excess, WEFT_TYPE_INT8, WEFT_REDUCE_SUM, 0, 0};
        tell(tested, peer, collective::work_space, collective::tag::job, 0, bytes_of(job));
        CHECK_EQUAL(tested.logged("a job that makes no sense").size(), excess / 256);
    }
}

WEFT_TEST(a_settings_file_and_a_calibration_have_1_mib) {
    const Scratch scratch;
    for (const std::size_t size : {mib, mib + 1}) {
        scratch.write("file", std::string(size, '#'));
        const Result<Settings> settings =
            Settings::load({}, {{"CONFIG_FILE", scratch.path("file")}});
        CHECK_EQUAL(settings.ok(), size == mib);
        CHECK_CONTAINS(settings.status().message(), size == mib ? "" : "larger than 1 MiB");
        const Side side({.settings = {{"CALIBRATION", scratch.path("file")}}});
        CHECK_EQUAL(side.logged("larger than 1 MiB").size(), size - mib);
    }
}

WEFT_TEST(a_status_that_does_not_exist_is_a_protocol_error) {
    for (const std::int32_t code : {WEFT_ERR_MISMATCH - 1, INT32_MIN, 1}) {
        CHECK_EQUAL(status_from_peer(code, {}).code(), WEFT_ERR_PROTOCOL);
    }
    for (std::int32_t code = WEFT_AGAIN - 1;
         std::string_view(weft_status_string(static_cast<weft_status>(code))) != "unknown status";
         --code) {
        CHECK_EQUAL(status_from_peer(code, {}).code(), code);
    }
}

WEFT_TEST(a_denial_with_a_status_that_does_not_exist_is_a_protocol_error) {
    Side tested(over("shm"));
    Caller caller(tested);
    wire::Frame denial = wire::frame(Type::denial, caller.be_asked_for_a_key(), INT32_MIN);
    denial.parcel.put_text("no");
    caller.send(std::move(denial));
    CHECK_ERROR(tested.next(), WEFT_ERR_PROTOCOL, "no");
}

WEFT_TEST(a_grant_whose_mapping_is_not_aligned_as_it_says_is_refused) {
    for (const std::uint32_t skew : {0U, 1U}) {
        Side tested(over("shm"));
        Caller caller(tested);
        wire::Frame grant = wire::frame(
            Type::grant, wire::Grant{caller.be_asked_for_a_key(), 0, 64,
                                     WEFT_REGION_WRITE | skew << RegionBounds::skew_shift, 0,
                                     WEFT_MEMORY_SHARED, -1, 0, wire::Grant::new_page});
        Parcel page = with_files({wire::lease_page_bytes});
        CHECK_EQUAL(pwrite(page.descriptors[0].get(), &Caller::key, 8, 0), 8);
        grant.parcel.put_parcel(std::move(page));
        Parcel exported = with_files({128});
        exported.put(std::uint64_t{1}); // Its offset in the file.
        wire::put_outcome(grant.parcel, {});
        grant.parcel.put_parcel(std::move(exported));
        caller.send(std::move(grant));
        CHECK_EQUAL(tested.next().status, skew == 1 ? WEFT_OK : WEFT_ERR_PEER_LOST);
        CHECK_EQUAL(tested.logged("malformed grant").size(), 1 - skew);
    }
}
