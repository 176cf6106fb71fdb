// A member of a group, and an aggregator. Their protocols are nearly symmetric, so a peer that
// echoes what it is sent gets far, and the input garbles that.
#include "collective/collectives.hpp"
#include "fuzz/scripted_peer.hpp"
#include "protocol/message/wire.hpp"

#include <list>

namespace weft::test::fuzz::collectives {

using namespace weft::collective;
using enum MessageType;

weft_context* context(std::size_t index) {
    const auto with = [](const char* algorithm) {
        return open_context({ScriptedPeer::transports,
                             {"COLLECTIVE_ALGORITHM", algorithm},
                             {"COLLECTIVE_SLICE", "256"}});
    };
    static const std::array all = {with("doubling"), with("ring"), with("offload")};
    return all.at(index);
}

class Script {
public:
    explicit Script(Input& input) : input_(input), stage_(context(input.below(3))) {
        for (int count = input.among({1, 1, 2, 3}); count > 0; --count) {
            peers_.emplace_back(stage_, input);
        }
    }

    void be_member() {
        std::vector<PackedAddress> members;
        for (const ScriptedPeer& peer : peers_) {
            members.push_back(peer.address);
        }
        members.insert(members.begin() +
                           static_cast<std::ptrdiff_t>(input_.below(members.size() + 1)),
                       stage_.insides().address());
        weft_group* group = nullptr;
        CHECK_OK(weft_group_create(stage_.worker, members.data(), members.size(), sizeof members[0],
                                   nullptr, &group));
        stage_.poll();
        play([&] { post(group, members.size()); });
    }

    void be_aggregator() {
        Collectives::of(stage_.insides()).aggregate();
        key_ = 1 << 16;
        std::uint32_t rank = 0;
        for (ScriptedPeer& peer : peers_) {
            notify(peer,
                   {rank++, static_cast<std::uint16_t>(peers_.size() - 1), 0, Notice::Kind::join});
            peer.turn();
        }
        play([&] {
            const Job job{256 * input_.below(6),
                          256,
                          static_cast<std::uint8_t>(1 + input_.below(10)),
                          static_cast<std::uint8_t>(1 + input_.below(4)),
                          input_.any<std::uint8_t>(),
                          0};
            std::vector<std::byte> bytes = copy_of(bytes_of(job));
            input_.garble(bytes, 6);
            send(peers_.front(), {.tag = key_ | tag::job, .space = work_space}, bytes);
        });
    }

private:
    void play(const std::function<void()>& begin_work) {
        for (int step = 0; step < 24 && !input_.empty(); ++step) {
            if (input_.one_in(3)) {
                begin_work();
            }
            for (ScriptedPeer& peer : peers_) {
                for (int count = 0; count < 8; ++count) {
                    answer(peer, peer.take().value_or(Packet()));
                }
                if (input_.one_in(32)) {
                    notify(peer,
                           {static_cast<std::uint32_t>(input_.below(5)),
                            static_cast<std::uint16_t>(input_.below(5)), input_.any<std::uint8_t>(),
                            static_cast<Notice::Kind>(input_.below(5))});
                }
                peer.turn();
            }
        }
        for (ScriptedPeer& peer : peers_) {
            peer.leave();
        }
        stage_.finish();
    }

    void post(weft_group* group, std::size_t ranks) {
        const std::size_t block = input_.among<std::size_t>({8, 256, 512, 0});
        const std::size_t whole = block * ranks;
        const std::size_t own = block * weft_group_rank(group);
        stage_.post(whole, {}, [&](std::byte* buffer, const weft_op_params* params) {
            switch (input_.below(5)) {
            case 0:
                return weft_allreduce(group, buffer, buffer, whole / 8, WEFT_TYPE_INT64,
                                      WEFT_REDUCE_SUM, params);
            case 1:
                return weft_allgather(group, buffer + own, buffer, block, params);
            case 2:
                return weft_reduce_scatter(group, buffer, buffer + own, block / 4, WEFT_TYPE_FLOAT,
                                           WEFT_REDUCE_MAX, params);
            case 3:
                return weft_broadcast(group, buffer, whole, static_cast<int>(input_.below(ranks)),
                                      params);
            default:
                return weft_barrier(group, params);
            }
        });
    }

    static void send(ScriptedPeer& peer, message::Label label, std::vector<std::byte> payload) {
        label.flags = message::has_immediate;
        peer.send(Packet::of(message_short, label, std::move(payload)));
    }

    void notify(ScriptedPeer& peer, const Notice& notice) const {
        send(peer, {.tag = key_, .immediate = notice.packed(), .space = notice_space}, {});
    }

    void answer(ScriptedPeer& peer, Packet packet) {
        message::Label label{};
        if (!packet.is(message_short, label) || label.space != work_space) {
            return;
        }
        key_ = label.tag & key_mask;
        const std::uint64_t kind = label.tag & ~key_mask;
        if (kind == tag::agreement) {
            input_.garble(packet.payload, 12);
            if (input_.one_in(24)) {
                label.immediate = disputed;
                packet.payload = copy_of(input_.bytes(sizeof(Signature) + sizeof(Dispute)));
            }
            send(peer, label, std::move(packet.payload));
        } else if (kind / slot_count == tag::ready / slot_count) {
            send(peer, label, {});
            std::vector<std::byte> slice(256, input_.any<std::byte>());
            input_.garble(slice);
            send(peer, {.tag = key_ | tag::data | kind % slot_count, .space = work_space}, slice);
        } else if ((kind & tag::data) != 0) {
            reach("a slice");
        }
    }

    Input& input_;
    Stage stage_;
    std::list<ScriptedPeer> peers_;
    std::uint64_t key_ = 0;
};

const bool added = add_target({"group",
                               [](Input& input) { Script(input).be_member(); },
                               150,
                               {"allreduce", "barrier", "a slice", "a failed operation"}}) &&
                   add_target({"aggregator",
                               [](Input& input) { Script(input).be_aggregator(); },
                               150,
                               {"a slice", "a peer that stays", "a peer that is dropped"}});

} // namespace weft::test::fuzz::collectives
