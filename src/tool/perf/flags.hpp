// weft-perf's command line.
#pragma once

#include "perf/plan.hpp"
#include "perf/test.hpp"

#include <optional>

namespace weft::perf {

/// Nothing, if it has answered --help or --version. Throws tool::UsageError.
std::optional<Plan> read_flags(int argc, const char* const* argv, std::span<const TestEntry> tests);

} // namespace weft::perf
