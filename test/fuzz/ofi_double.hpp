// Makes this program a libfabric, for the ofi module to load. Its one provider has no fabric behind
// it: whoever calls these functions is the peer, and no address is followed. It has one endpoint at
// a time, whose sends end at once.
#pragma once

#include <weft/transport/parcel.hpp>

#include <functional>

namespace weft::test::fuzz::ofi_double {

/// Of the provider, and of its device.
inline constexpr const char* name = "double";

/// Sees each frame that is sent, on any thread, and returns one to arrive in answer, or no bytes.
using Answerer = std::function<std::vector<std::byte>(Bytes)>;
void answer_with(Answerer answerer);

/// A frame waits for a receive, and is cut to its length.
void deliver(Bytes frame);
void deliver_mark(std::uint32_t mark);

/// Ends a read or write, if that many are pending. `error` is 0 or positive.
bool end_access(std::size_t index, int error);

} // namespace weft::test::fuzz::ofi_double
