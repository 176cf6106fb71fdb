// A worker's address: 64 bytes that name one incarnation of it and let their holder connect.
// The layout is `PackedAddress`. Like the whole wire protocol, it is little-endian.
#pragma once

#include "resource/peer.hpp"

#include <weft/transport/parcel.hpp>

#include <string>

namespace weft {

/// The address of a new context, with a fresh secret.
PackedAddress new_context_address();

/// The address of one of that context's workers.
PackedAddress worker_address(PackedAddress context, std::uint32_t worker);

/// Checks bytes from outside. It only reads them: nothing is dialled.
Result<PackedAddress> parse_address(Bytes bytes);

/// For logs and errors, such as "3fa9c2d1/0". It never shows the secret.
std::string describe_address(const PackedAddress& address);

} // namespace weft
