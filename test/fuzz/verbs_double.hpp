// Takes the place of libibverbs in this program. Its one device has no fabric behind it: whoever
// calls these functions is the peer, and no address is followed. It answers each datagram that asks
// for something, and checks every local buffer against its registration.
#pragma once

#include "transport/verbs/wire.hpp"

#include <infiniband/verbs.h>

#include <optional>

namespace weft::test::fuzz::verbs_double {

inline constexpr const char* port_name = "double:1";

/// A send, or with `immediate` a write, arrives. False if the queue pair cannot take it.
bool deliver(std::uint32_t qp, Bytes bytes, std::optional<std::uint32_t> immediate = {});

/// Returns once the attendant has dealt with it.
void deliver_datagram(Bytes bytes);
/// Waits until it has dealt with the double's own answers too.
void await_attendant();

struct Carried {
    ibv_wr_opcode opcode;
    std::vector<std::byte> bytes;
};

/// Ends the oldest request of a queue pair, if there is one. A failure stops the queue pair.
std::optional<Carried> carry_out(std::uint32_t qp, ibv_wc_status status);

/// While this is on, every request succeeds at the next poll.
void be_prompt(bool on);

} // namespace weft::test::fuzz::verbs_double
