// Keyed digests, by which a secret is proved without being shown.
#pragma once

#include "resource/peer.hpp"

#include <weft/transport/parcel.hpp>

#include <array>
#include <initializer_list>
#include <string_view>

namespace weft {

using Digest = std::array<std::uint8_t, 32>;

/// HMAC-SHA-256 of `purpose`, a zero byte and the parts. Each use has a purpose of its own, so that
/// no digest can stand in for another.
Digest keyed_digest(const Secret& secret, std::string_view purpose,
                    std::initializer_list<Bytes> parts = {});

/// Takes the same time wherever they differ.
bool same_digest(const Digest& left, const Digest& right);

/// A context's public name. It derives from the secret, and does not give it away.
using Identity = std::array<std::uint8_t, 16>;

Identity identity_of(const Secret& secret);

/// The secret of a listener, from the text that people give it.
Secret secret_from(std::string_view text);

} // namespace weft
