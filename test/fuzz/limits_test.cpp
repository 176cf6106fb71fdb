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

#include <numeric>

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
        tested_.poll_until([&] { return channel_.flush() == Channel::Flushed::all; }, "room");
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

wire::Frame look_up(weft_key key, std::uint32_t slot, std::uint32_t lanes) {
    wire::Frame frame = wire::frame(Type::look_up, wire::LookUp{1, key, lanes, 0});
    for (std::uint32_t lane = 0; lane < lanes; ++lane) {
        frame.parcel.put(slot);
    }
    return frame;
}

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
        caller.send(look_up(0, peer.tested_slot(), lanes));
        CHECK_EQUAL(caller.next().status().code(), lanes == 256 ? WEFT_OK : WEFT_ERR_PEER_LOST);
    }
    CHECK_EQUAL(tested.logged("malformed look-up").size(), 1U);
}

WEFT_TEST(a_context_introduces_4096_workers_to_one) {
    constexpr std::uint32_t at_once = 64;
    Side tested(over("tcp"));
    const FaultyPeer bystander(tested, over("tcp"));
    Caller caller(tested);
    const auto introduce = [&](std::uint32_t worker) {
        caller.send(wire::frame(Type::offer, wire::Workers{worker, caller.callee().worker}, 0U));
    };
    for (std::uint32_t first = 0; first < 4'096; first += at_once) {
        for (std::uint32_t worker = first; worker < first + at_once; ++worker) {
            introduce(worker);
        }
        for (std::uint32_t answer = 0; answer < 2 * at_once; ++answer) {
            CHECK(caller.next().ok());
        }
    }
    introduce(4'096);
    CHECK_EQUAL(caller.next().status().code(), WEFT_ERR_PEER_LOST);
    CHECK_EQUAL(tested.logged("limit of 4096 workers").size(), 1U);
    tested.poll();
    CHECK(inner_end(bystander).is_ready());
}

WEFT_TEST(a_peer_leaves_64_mib_of_wire_up_answers_unread) {
    // In the second they wait for a channel, since the caller never lets its own close.
    for (const std::string idle_time : {"86400s", "1ms"}) {
        Setup setup = over("tcp");
        setup.settings.emplace_back("CHANNEL_IDLE_TIME", idle_time);
        Side tested(setup);
        const FaultyPeer bystander(tested, setup);
        const Window window = tested.window(WEFT_MEMORY_HOST, 8, 0);
        Caller caller(tested);
        const auto ask = [&] { caller.send(look_up(window.key, bystander.tested_slot(), 256)); };
        constexpr std::size_t past_the_limit = 8'192; // Of some 12 KB each.
        if (idle_time == "1ms") {
            const Result<wire::Frame> frame = caller.next();
            CHECK(frame.ok() && frame->type == Type::bye);
        } else {
            // What has been read does not count.
            for (std::size_t read = 0; read <= 64 * mib;) {
                for (int count = 0; count < 64; ++count) {
                    ask();
                }
                for (int count = 0; count < 64; ++count) {
                    const Result<wire::Frame> grant = caller.next();
                    CHECK(grant.ok());
                    read += grant->parcel.bytes.size();
                }
            }
        }
        for (std::size_t count = 0; count < past_the_limit; ++count) {
            CHECK(count != past_the_limit / 2 || tested.logged("unread").empty());
            ask();
        }
        tested.poll_until([&] { return !tested.logged("limit of 64 MiB").empty(); }, "the log");
        tested.prepare(bystander.from_tested);
    }
}

WEFT_TEST(a_context_has_256_look_ups_unanswered_and_the_rest_follow) {
    Side tested(over("shm"));
    Caller caller(tested);
    const std::uint64_t first = caller.be_asked_for_a_key();
    std::vector<weft_key> keys(300);
    std::iota(keys.begin(), keys.end(), Caller::key + 1);
    weft_ep* ep = tested.connect(std::bit_cast<WorkerAddress>(caller.address));
    CHECK_OK(weft_ep_prepare(ep, keys.data(), keys.size(), nullptr));
    const auto expect = [&](Type type) {
        const Result<wire::Frame> frame = caller.next();
        CHECK(frame.ok() && frame->type == type);
    };
    for (int count = 1; count < 256; ++count) {
        expect(Type::look_up);
    }
    wire::Frame denial = wire::frame(Type::denial, first, WEFT_ERR_INVALID_KEY);
    denial.parcel.put_text("no");
    caller.send(std::move(denial));
    expect(Type::look_up);
    caller.send(look_up(0, 0, 0));
    expect(Type::denial);
}

void deregister_behind_a_dropped_neighbour(bool leaves) {
    Side tested(over("shm"));
    const Window window = tested.window(WEFT_MEMORY_HOST, 8, 0);
    Caller caller(tested);
    const Result<UnixPort> sign_of_life = UnixPort::open(identity_of(caller.address.secret));
    caller.send(look_up(window.key, 0, 0));
    const Result<wire::Frame> grant = caller.next();
    CHECK(sign_of_life.ok() && grant.ok() && grant->parcel.descriptors.size() == 1);
    const Result<Mapping> page = Mapping::map(grant->parcel.descriptors[0], 0,
                                              wire::lease_page_bytes, Mapping::Use::internal);
    CHECK(page.ok());
    Gate gate(*reinterpret_cast<GateWords*>(page->data()), window.key);
    CHECK(gate.enter());

    caller.send(wire::frame(Type::hello));
    tested.poll_until([&] { return !gate.is_open(); }, "the gate to close");
    const auto to_queue = sized(weft_op_params{.cq = tested.cq()});
    CHECK_OK(weft_region_deregister(window.take_region(), &to_queue));
    tested.expect_nothing(50ms);
    if (leaves) {
        gate.leave();
    }
    tested.expect(WEFT_OP_DEREGISTER);
    CHECK_EQUAL(tested.logged("may yet land").size(), leaves ? 0U : 1U);
}

WEFT_TEST(a_deregistration_waits_for_the_access_of_a_neighbour_that_has_been_dropped) {
    deregister_behind_a_dropped_neighbour(true);
}

WEFT_TEST_WITHIN(a_deregistration_does_not_wait_for_ever_for_a_dropped_neighbour, 90) {
    set_patience(60s);
    deregister_behind_a_dropped_neighbour(false);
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
    for (const std::int32_t code : {WEFT_ERR_BROKEN - 1, INT32_MIN, 1}) {
        CHECK_EQUAL(status_from_peer(code, {}).code(), WEFT_ERR_PROTOCOL);
    }
    for (std::int32_t code = WEFT_AGAIN - 1;
         std::string_view(weft_status_string(static_cast<weft_status>(code))) != "unknown status";
         --code) {
        // That one would speak of the receiver's own worker.
        CHECK_EQUAL(status_from_peer(code, {}).code(),
                    code == WEFT_ERR_BROKEN ? WEFT_ERR_PROTOCOL : code);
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
