// weft-perf's command line. All of these throw tool::UsageError.
#pragma once

#include "perf/plan.hpp"
#include "perf/test.hpp"

#include <map>
#include <optional>

namespace weft::perf {

/// The flags that were given, with their values as they were written. The test is under "TEST".
using Flags = std::map<std::string, std::string>;

/// Nothing, if it has answered --help or --version.
std::optional<Flags> read_flags(int argc, const char* const* argv,
                                std::span<const TestEntry> tests);

/// `default_sizes` stands in for a missing --size.
Plan make_plan(const Flags& flags, const char* default_sizes);

/// The flags that both processes of a test must share, as text to send.
std::string shared_flags(const Flags& flags);

/// Adds the peer's shared flags. One that both were given must have the same value.
void add_shared_flags(Flags& flags, const std::string& theirs);

} // namespace weft::perf
