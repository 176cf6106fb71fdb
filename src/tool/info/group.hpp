// The group that --explain asks about a collective. Its first member is weft-info, and all others
// are workers of one peer process.
#pragma once

#include "common/peer.hpp"
#include "info/reports.hpp"

#include <weft/collective.hpp>

namespace weft::tool {

/// In the peer process. Returns when the first member closes the channel.
void play_other_members(const Context& context, const Question& question, const Channel& channel);

/// In weft-info itself. The members meet as the worker is driven.
Group join_as_first_member(const Worker& worker, const Question& question, const Channel& channel);

} // namespace weft::tool
