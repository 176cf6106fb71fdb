// The group that --explain asks about a collective. Its first member is weft-info, and all others
// are workers of one peer process.
#pragma once

#include "common/peer.hpp"
#include "info/reports.hpp"

#include <weft/collective.hpp>

namespace weft::tool {

/// In the peer process. Returns when the first member closes the channel.
void play_other_members(const Context& context, const Question& question, const Channel& channel);

class FirstMember {
public:
    FirstMember(const Context& context, const Question& question, const Channel& channel);

    /// Drives the worker until the members have met.
    [[nodiscard]] Explanation explain(const Question& question) const;

private:
    Worker worker_;
    Group group_;
};

} // namespace weft::tool
