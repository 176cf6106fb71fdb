// Prints what the trials have found.
#pragma once

#include "info/reports.hpp"
#include "info/trials.hpp"

namespace weft::tool {

/// As text, the fastest path by size; as JSON, every timing.
void print_calibration(const std::vector<Contender>& contenders, const std::string& path,
                       Format format);

/// The selector's choice beside the fastest path, at each size.
void print_audit(const std::vector<Contender>& contenders, Format format);

} // namespace weft::tool
