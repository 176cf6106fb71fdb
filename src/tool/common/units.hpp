// Figures in the units that people read, to three digits or so.
#pragma once

#include <cstdint>
#include <string>

namespace weft::tool {

/// "8 B", "4 KiB", "1.5 MiB". A size that is no whole number of its unit always shows a decimal.
std::string format_size(std::uint64_t bytes);
/// "85.0 ns", "12.3 us", "4.10 ms", "2.00 s".
std::string format_microseconds(double microseconds);
/// "0.052 GB/s", "31.5 GB/s", "1432 GB/s": always in GB/s, so that a column can be compared.
std::string format_bandwidth(double gb_per_second);
/// "850 /s", "150 k/s", "25.1 M/s".
std::string format_rate(double per_second);

} // namespace weft::tool
