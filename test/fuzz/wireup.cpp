// The frames that follow a handshake, sent to a real service thread over its Unix socket. It grants
// only what has been registered, and has no descriptor more once the peer has gone.
//
// Nothing that is garbled is dialled: the peer's address lists no IP address, the port that it
// names is one of its own, and its bell's page never says that it sleeps.
#include "fuzz/stage.hpp"
#include "transport/shm/bell.hpp"
#include "transport/shm/ring.hpp"
#include "wireup/address.hpp"

namespace weft::test::fuzz::wire_up {

using wire::Type;

/// What lasts for all inputs.
struct Host {
    Host() {
        CHECK_OK(weft_mem_alloc(context, room, nullptr, &memory));
        const auto params = sized(weft_region_params{.flags = WEFT_REGION_READ});
        CHECK_OK(weft_region_register(context, memory, room, &params, &region));
        CHECK_EQUAL(Place::loopback(0).bind(deaf), 0);
    }

    weft_context* context = open_context({{"TRANSPORTS", "shm,tcp"}});
    void* memory = nullptr;
    weft_region* region = nullptr;
    /// It holds a port, and does not listen.
    Socket deaf = Socket::open(AF_INET, SOCK_STREAM);
};

Socket dial(const PackedAddress& address) {
    Result<Socket> socket = UnixPort::dial(identity_of(address.secret));
    CHECK(socket.ok());
    return std::move(*socket);
}

class Script {
public:
    Script(const Host& host, Input& input)
        : host_(host), input_(input), stage_(host.context), tested_(stage_.insides().address()),
          channel_(dial(tested_)) {
        greet(channel_, {wire::Purpose::line, {}});
        channel_->trust();
        synchronise();
        // Only now, so that the worker has no reason to dial.
        CHECK_OK(weft_ep_create(stage_.worker, &own_, sizeof own_, nullptr, &ep_));
    }

    void run() {
        stage_.post_access(input_, ep_, {key});
        for (int step = 0; step < 16 && !input_.empty() && synchronise(); ++step) {
            for (wire::Frame& frame : std::exchange(heard_, {})) {
                answer(frame);
            }
            if (input_.one_in(2)) {
                stage_.post_access(input_, ep_, {key, key + 1, key + 2});
            } else {
                speak();
            }
            stage_.poll();
        }
        reach(synchronise() ? "a peer that stays" : "a peer that is dropped");
        channel_.reset();
        stream_.reset();
        stage_.finish();
    }

private:
    static constexpr weft_key key = 1'000;
    static constexpr std::uint64_t probe = 0x5eed'5eed'5eed'5eed;

    static void await(const Channel& channel) {
        // libFuzzer's timer may interrupt it.
        const Instant deadline = Clock::now() + 60s;
        while (!wait_readable(channel.socket().get(), deadline)) {
            CHECK(Clock::now() < deadline);
        }
    }

    void greet(std::optional<Channel>& channel, const wire::Purpose& purpose) {
        Handshake handshake(own_, tested_.secret, purpose, *channel);
        Status status;
        while ((status = handshake.advance(*channel)).is_again()) {
            await(*channel);
        }
        CHECK(status.ok());
    }

    /// Reads up to the denial of a key that nobody has. False if the service has hung up.
    bool synchronise() {
        channel_->queue(wire::frame(Type::look_up, wire::LookUp{probe, 0, 0, 0}));
        while (true) {
            channel_->flush();
            Result<wire::Frame> frame = channel_->receive();
            if (frame.status().is_again()) {
                await(*channel_);
            } else if (!frame.ok()) {
                CHECK_EQUAL(frame.status().code(), WEFT_ERR_PEER_LOST);
                return false;
            } else if (frame->type != Type::denial) {
                heard_.push_back(std::move(*frame));
            } else if (std::uint64_t ticket = 0; frame->parcel.take(ticket) && ticket == probe) {
                return true;
            }
        }
    }

    void send(wire::Frame frame) {
        std::vector<std::byte>& bytes = frame.parcel.bytes;
        input_.garble(bytes, 8);
        if (const std::uint16_t port = Place::of(host_.deaf).port;
            frame.type == Type::ready && bytes.size() >= sizeof(wire::Workers) + sizeof port) {
            std::memcpy(&bytes[sizeof(wire::Workers)], &port, sizeof port);
        }
        if (wire::LookUp asked{}; frame.type == Type::look_up &&
                                  read_exactly(Input(bytes).bytes(sizeof asked), asked) &&
                                  asked.key == weft_region_key(host_.region)) {
            ++grants_due_;
        }
        channel_->queue(std::move(frame));
    }

    void put_outcome(Parcel& parcel) {
        const std::int32_t code = input_.one_in(3) ? input_.status() : 0;
        parcel.put(code);
        parcel.put_text(code == 0 ? "" : "no");
    }

    /// Each is a new file, so none is both a ring and a bell.
    void add_file(Parcel& parcel, std::size_t length) {
        if (!input_.one_in(32)) {
            Result<Descriptor> file =
                create_shared_file("weft-fuzz", input_.one_in(24) ? 8 : length);
            CHECK(file.ok());
            parcel.descriptors.push_back(std::move(*file));
        }
    }

    void offer(std::uint32_t worker) {
        const std::size_t lanes = input_.among({3, 3, 1, 2});
        wire::Frame frame = wire::frame(Type::offer, wire::Workers{worker, tested_.worker},
                                        static_cast<std::uint32_t>(std::popcount(lanes)));
        for (const std::uint32_t slot : {0U, 1U}) {
            if ((lanes >> slot & 1U) == 0) {
                continue;
            }
            Parcel own;
            if (slot == 0) {
                own.put(own_.secret);
                own.put(std::array<std::uint32_t, 2>{0, sizeof(shm::Ring)});
                add_file(own, sizeof(shm::Ring));
                add_file(own, sizeof(shm::BellPage));
            }
            frame.parcel.put(wire::LaneOffer{slot, 0});
            frame.parcel.put_text(slot == 0 ? "shm" : "tcp");
            put_outcome(frame.parcel);
            frame.parcel.put_parcel(std::move(own));
        }
        send(std::move(frame));
    }

    void ready(wire::Workers workers) {
        const std::vector<TransportSlot>& slots = stage_.insides().engine().transports.slots();
        const bool dials = input_.one_in(2);
        wire::Frame frame = wire::frame(Type::ready, workers, wire::Reach{0, dials},
                                        static_cast<std::uint32_t>(slots.size()));
        for (std::uint32_t slot = 0; slot < slots.size(); ++slot) {
            frame.parcel.put(
                wire::LaneReady{slot, input_.one_in(4) ? input_.any<std::uint16_t>() : ~0U});
            put_outcome(frame.parcel);
        }
        send(std::move(frame));
        if (dials && input_.one_in(2)) {
            stream_.emplace(dial(tested_));
            greet(stream_, {wire::Purpose::stream, workers});
        }
    }

    void grant(const wire::LookUp& asked) {
        if (input_.one_in(6)) {
            wire::Frame denial =
                wire::frame(Type::denial, asked.ticket, input_.among({-6, -11, -99}));
            denial.parcel.put_text("no");
            send(std::move(denial));
            return;
        }
        const wire::Grant terms{.ticket = asked.ticket,
                                .length = room,
                                .flags = input_.one_in(3) ? input_.any<std::uint32_t>() | 3U : 3U,
                                .lease = leases_++,
                                .memory_kind = static_cast<std::int32_t>(
                                    input_.one_in(3) ? 1 + input_.below(7) : WEFT_MEMORY_SHARED),
                                .device = input_.among<std::int16_t>({-1, 0, INT16_MAX, INT16_MIN}),
                                .page =
                                    input_.among({wire::Grant::new_page, wire::Grant::new_page,
                                                  wire::Grant::known_page, wire::Grant::unshared})};
        wire::Frame frame = wire::frame(Type::grant, terms);
        if (Parcel page; terms.page == wire::Grant::new_page) {
            add_file(page, wire::lease_page_bytes);
            for (const Descriptor& file : page.descriptors) {
                // It fails for a short file, and the gate stays closed.
                (void)pwrite(file.get(), &asked.key, sizeof asked.key,
                             static_cast<off_t>(terms.lease * wire::lease_stride));
            }
            frame.parcel.put_parcel(std::move(page));
        }
        for (std::uint32_t slot = 0; slot < asked.slot_count; ++slot) {
            Parcel exported;
            exported.put(input_.among<std::uint64_t>({0, 0, 8, 1, 4'096}));
            add_file(exported, room + 8);
            frame.parcel.put(terms.memory_kind == WEFT_MEMORY_SHARED ? WEFT_OK
                                                                     : WEFT_ERR_UNSUPPORTED);
            frame.parcel.put_text("");
            frame.parcel.put_parcel(std::move(exported));
        }
        send(std::move(frame));
    }

    void answer(wire::Frame& frame) {
        wire::Workers workers{};
        if (frame.type == Type::offer && frame.parcel.take(workers) && workers.receiver == 0) {
            offer(0);
        } else if (frame.type == Type::ready && frame.parcel.take(workers)) {
            ready({workers.receiver, workers.sender});
        } else if (frame.type == Type::joined && frame.parcel.take(workers)) {
            wire::Frame joined =
                wire::frame(Type::joined, wire::Workers{workers.receiver, workers.sender});
            put_outcome(joined.parcel);
            send(std::move(joined));
            reach("a stream");
        } else if (wire::LookUp asked{}; frame.type == Type::look_up && frame.parcel.take(asked)) {
            grant(asked);
        } else if (wire::Grant terms{}; frame.type == Type::grant && frame.parcel.take(terms)) {
            CHECK(grants_due_-- > 0 && terms.length == room &&
                  (terms.flags & WEFT_REGION_WRITE) == 0);
            reach("a grant");
            for (const Type type : {Type::released, Type::returned}) {
                if (!input_.one_in(3)) {
                    send(wire::frame(type, terms.lease));
                }
            }
        }
    }

    void speak() {
        const std::size_t choice = input_.below(16);
        if (choice < 6) {
            const std::uint32_t slots = input_.below(3);
            wire::Frame frame = wire::frame(
                Type::look_up,
                wire::LookUp{1, weft_region_key(host_.region) + input_.one_in(4), slots, 0});
            for (std::uint32_t slot = 0; slot < slots; ++slot) {
                frame.parcel.put(input_.among({1U, 1U, 1U, 3U, 0U}));
            }
            send(std::move(frame));
        } else if (choice < 10) {
            send(wire::frame(Type::withdraw, static_cast<std::uint32_t>(input_.below(4))));
        } else if (choice < 14) {
            offer(1 + input_.below(4));
        } else if (choice == 14) {
            wire::Frame frame =
                wire::frame(Type::gone, wire::Workers{1, tested_.worker}, WEFT_ERR_PEER_LOST);
            frame.parcel.put_text("gone");
            send(std::move(frame));
        } else {
            wire::Frame frame = wire::frame(static_cast<Type>(input_.below(20)));
            frame.parcel.bytes = copy_of(input_.bytes(input_.below(64)));
            send(std::move(frame));
        }
    }

    const Host& host_;
    Input& input_;
    Stage stage_;
    const PackedAddress own_ = new_context_address();
    const PackedAddress tested_;
    std::optional<Channel> channel_;
    std::optional<Channel> stream_;
    weft_ep* ep_ = nullptr;
    std::vector<wire::Frame> heard_;
    std::uint32_t leases_ = 0;
    unsigned grants_due_ = 0;
};

void run(Input& input) {
    static const Host& host = *new Host;
    static const std::size_t descriptors = open_descriptors();
    Script(host, input).run();
    wait_until([] { return open_descriptors() <= descriptors; }, "the peer's descriptors to close");
}

/// `make check` runs its seeds alone, since the threads' timing would change the later inputs.
const bool added =
    add_target({"wire-up",
                run,
                0,
                {"put", "a grant", "a stream", "a peer that stays", "a peer that is dropped"}});

} // namespace weft::test::fuzz::wire_up
