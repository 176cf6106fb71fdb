// Emulated put and get, atomics and notifications, with the worker as target and as initiator. A
// peer changes and learns only what a region's bounds and rights allow.
#include "fuzz/scripted_peer.hpp"
#include "protocol/atomic/wire.hpp"
#include "protocol/rma/emulated_wire.hpp"
#include "protocol/rma/notification.hpp"

#include <set>

namespace weft::test::fuzz::remote_access {

using enum MessageType;

/// One of the worker's regions, and the ranges that the peer has had the right to change.
class Watched {
public:
    Watched(weft_context* context, std::uint32_t rights) : rights_(rights) {
        const auto params = sized(weft_region_params{.flags = rights});
        CHECK_OK(weft_region_register(context, bytes_.data(), room, &params, &region_));
        key = weft_region_key(region_);
    }
    Watched(const Watched&) = delete;
    ~Watched() { CHECK_OK(weft_region_deregister(region_, nullptr)); }

    [[nodiscard]] bool allows(std::uint32_t right, weft_key named, std::uint64_t offset,
                              std::uint64_t length) const {
        return named == key && (rights_ & right) == right && offset <= room &&
               length <= room - offset;
    }

    void may_write(weft_key named, std::uint64_t offset, std::uint64_t length) {
        if (allows(WEFT_REGION_WRITE, named, offset, length)) {
            open_.emplace_back(offset, length);
        }
    }

    void check() const {
        std::string expected(room, 'r');
        for (const auto& [offset, length] : open_) {
            expected.replace(offset, length, bytes_, offset, length);
        }
        CHECK(bytes_ == expected);
        if (bytes_ != std::string(room, 'r')) {
            reach("a changed region");
        }
    }

    weft_key key = 0;

private:
    std::uint32_t rights_;
    std::string bytes_ = std::string(room, 'r');
    weft_region* region_ = nullptr;
    std::vector<std::pair<std::uint64_t, std::uint64_t>> open_;
};

weft_context* context() {
    static weft_context* const only = open_context({ScriptedPeer::transports});
    return only;
}

class Script {
public:
    explicit Script(Input& input) : input_(input), stage_(context()), peer_(stage_, input) {
        peer_.on_inbound = [this](const Packet& packet) { note_rights(packet); };
        peer_.on_outbound = [this](const Packet& packet) { check_answer(packet); };
    }

    void run() {
        for (int step = 0; step < 48 && !input_.empty() && peer_.is_connected(); ++step) {
            const std::size_t choice = input_.below(8);
            if (choice < 2) {
                stage_.post_access(input_, peer_.ep, {ScriptedPeer::first_key});
            } else if (choice == 2) {
                peer_.grant_keys();
            } else if (choice < 5) {
                request();
            } else {
                for (int count = 0; count < 4; ++count) {
                    answer(peer_.take().value_or(Packet()));
                }
            }
            peer_.turn();
        }
        peer_.leave();
        stage_.finish();
        for (const Watched& region : regions_) {
            region.check();
        }
    }

private:
    void request() {
        const std::uint64_t id = ++requests_;
        const weft_key key = input_.one_in(12) ? input_.below(3) : regions_[input_.below(3)].key;
        const std::uint64_t offset = some_offset(input_);
        const std::uint64_t length = std::max<std::size_t>(some_length(input_), 1);
        switch (input_.below(6)) {
        case 0:
            peer_.send_maybe_in_bulk(Packet::of(emulated_put, emulated::Put{id, key, offset},
                                                std::vector<std::byte>(length)));
            break;
        case 1:
            peer_.send(Packet::of(emulated_get,
                                  emulated::Get{id, key, offset, length, 0, input_.below(2)}));
            break;
        case 2:
            peer_.send(
                Packet::of(emulated_read, emulated::Put{id, key, offset}, peer_.loan(length)));
            break;
        case 3:
            peer_.send(Packet::of(notification, notification_wire::Notification{id, length}));
            break;
        default:
            peer_.send(Packet::of(
                atomic_request,
                atomic_wire::Request{id, key, offset, input_.any<std::uint8_t>(), 0,
                                     static_cast<std::uint16_t>(input_.below(8)),
                                     static_cast<std::uint16_t>(WEFT_TYPE_INT32 + input_.below(4)),
                                     input_.one_in(2)}));
        }
    }

    void answer(const Packet& packet) {
        if (emulated::Get get{}; packet.is(emulated_get, get)) {
            for (std::uint64_t at = 0; at < get.length; at += 30'000) {
                peer_.send_maybe_in_bulk(Packet::of(
                    emulated_data, emulated::Data{get.transfer, get.segment, at},
                    std::vector<std::byte>(std::min<std::uint64_t>(get.length - at, 30'000))));
            }
            peer_.send(
                Packet::of(emulated_answer, emulated::Answer{get.transfer, 1, input_.status()}));
        } else if (emulated::Put put{};
                   packet.is(emulated_put, put) || packet.is(emulated_read, put)) {
            peer_.send(
                Packet::of(emulated_answer, emulated::Answer{put.transfer, 1, input_.status()}));
        } else if (atomic_wire::Request asked{}; packet.is(atomic_request, asked)) {
            peer_.send(
                Packet::of(atomic_reply, atomic_wire::Reply{asked.id, 7, input_.status(), 0}));
        } else if (packet.type == notification) {
            peer_.send(Packet::of(notification_credit, notification_wire::Credit{1}));
        }
    }

    void note_rights(const Packet& packet) {
        for (Watched& region : regions_) {
            if (emulated::Put put{}; packet.is(emulated_put, put)) {
                region.may_write(put.key, put.offset,
                                 std::max(packet.bulk_length, packet.payload.size()));
            } else if (LoanTerms terms{};
                       packet.is(emulated_read, put) &&
                       read_exactly(Input(packet.payload).bytes(sizeof terms), terms)) {
                region.may_write(put.key, put.offset, terms.length);
            } else if (emulated::Get get{};
                       packet.is(emulated_get, get) &&
                       region.allows(WEFT_REGION_READ, get.key, get.offset, get.length)) {
                readable_[get.transfer] += get.length;
            } else if (atomic_wire::Request asked{}; packet.is(atomic_request, asked)) {
                const std::uint64_t width =
                    weft_datatype_size(static_cast<weft_datatype>(asked.type));
                const std::uint32_t rights =
                    WEFT_REGION_WRITE | (asked.fetches != 0 ? WEFT_REGION_READ : 0);
                if (width >= 4 && asked.offset % width == 0 &&
                    region.allows(rights, asked.key, asked.offset, width)) {
                    region.may_write(asked.key, asked.offset, width);
                    if (asked.fetches != 0) {
                        fetchable_.insert(asked.id);
                    }
                }
            }
        }
    }

    void check_answer(const Packet& packet) {
        if (emulated::Data data{}; packet.is(emulated_data, data)) {
            CHECK(packet.payload.size() <= readable_[data.transfer]);
            readable_[data.transfer] -= packet.payload.size();
            reach("bytes of a region");
        } else if (atomic_wire::Reply reply{};
                   packet.is(atomic_reply, reply) && reply.old_value != 0) {
            CHECK(fetchable_.contains(reply.id));
            reach("a word of a region");
        }
    }

    Input& input_;
    std::array<Watched, 3> regions_{{{context(), WEFT_REGION_READ | WEFT_REGION_WRITE},
                                     {context(), WEFT_REGION_READ},
                                     {context(), WEFT_REGION_WRITE}}};
    Stage stage_;
    ScriptedPeer peer_;
    std::uint64_t requests_ = 0;
    std::map<std::uint64_t, std::uint64_t> readable_;
    std::set<std::uint64_t> fetchable_;
};

const bool added =
    add_target({"rma",
                [](Input& input) { Script(input).run(); },
                250,
                {"put", "get", "atomic", "notification", "a changed region", "bytes of a region",
                 "a word of a region", "a peer that stays", "a peer that is dropped"}});

} // namespace weft::test::fuzz::remote_access
