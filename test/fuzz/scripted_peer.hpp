// A peer that exists only as two lanes which the input drives: one for messages, in tcp's place,
// and one for lent memory, in cma's. Nothing leaves the process, and no address is followed.
#pragma once

#include "fuzz/stage.hpp"
#include "protocol/loan.hpp"

#include <deque>

namespace weft::test::fuzz {

struct Packet {
    template <typename Header>
    static Packet of(MessageType type, const Header& header, std::vector<std::byte> payload = {}) {
        return {type, copy_of(bytes_of(header)), std::move(payload)};
    }

    template <typename Header>
    [[nodiscard]] bool is(MessageType wanted, Header& read) const {
        return type == wanted && read_exactly(header, read);
    }

    MessageType type{};
    std::vector<std::byte> header;
    std::vector<std::byte> payload;
    /// Unless 0, it is a bulk message that claims this length.
    std::uint64_t bulk_length = 0;
};

class ScriptedPeer {
public:
    /// What a context needs for it.
    static constexpr weft_setting transports{"TRANSPORTS", "tcp,cma"};
    /// The peer's own regions.
    static constexpr weft_key first_key = 1'000;
    static constexpr weft_key second_key = 1'001;

    ScriptedPeer(Stage& stage, Input& input);
    ScriptedPeer(const ScriptedPeer&) = delete;
    ~ScriptedPeer();

    [[nodiscard]] bool is_connected() const;

    /// These may garble the packet. They queue it behind any that the worker has refused.
    void send(Packet packet);
    void send_maybe_in_bulk(Packet packet);

    /// The terms of a loan of the peer's memory, after `before` other bytes.
    std::vector<std::byte> loan(std::uint64_t length, std::size_t before = 0);
    /// Answers the look-ups of its keys, as the service thread would.
    void grant_keys();
    /// Takes the oldest packet that the worker has sent.
    std::optional<Packet> take();

    /// Delivers what waits and polls the worker, whose lane may be full meanwhile.
    void turn();
    void leave();

    PackedAddress address;
    weft_ep* ep = nullptr;
    /// Sees each packet as it is sent, by the peer and by the worker.
    std::function<void(const Packet&)> on_inbound;
    std::function<void(const Packet&)> on_outbound;

private:
    class MessageLane;
    class MemoryLane;

    Stage& stage_;
    Input& input_;
    bool bulk_;
    bool full_ = false;
    std::uint16_t memory_slot_ = 0;
    /// Null once the worker has dropped it.
    MessageLane* lane_ = nullptr;
    std::deque<Packet> inbound_;
    std::deque<Packet> outbound_;
    std::vector<std::shared_ptr<RemoteRegion>> granted_;
};

} // namespace weft::test::fuzz
