// The way out for a put or get that its transport refuses to start, although the path has worked or
// was proved: the right to trace the peer has gone, or the local buffer cannot be locked. Nothing
// of it is under way then, so it goes in messages.
#pragma once

#include "protocol/rma/direct.hpp"

namespace weft {

/// Whether messages could do what `Endpoint::transfer` has refused with this error.
bool has_detour(const Run& run, const Status& refusal);

/// Adds the run to `whole` as a part, with a warning; or under WEFT_STRICT, the failure.
void start_detour(EmulatedInitiator& emulated, const Run& run, const Status& refusal, Joint& whole);

} // namespace weft
