#include "perf/plan.hpp"

#include "common/arguments.hpp"

#include <weft/weft.h>

#include <sched.h>

#include <algorithm>

namespace weft::perf {
namespace {

using tool::parse_number;
using tool::quoted;
using tool::split;
using tool::UsageError;

/// Far more than any machine has, and small enough that a window of such slots cannot overflow.
constexpr std::uint64_t largest_size = std::uint64_t{1} << 40;

Placement parse_placement(std::string_view text) {
    const std::size_t colon = text.find(':');
    Placement placement{tool::parse_memory_pair(text.substr(0, colon)).local};
    if (colon == std::string_view::npos) {
        return placement;
    }
    if (!tool::needs_gpu(placement.kind)) {
        throw UsageError(quoted(text) + ": only pinned and GPU memory take a device");
    }
    placement.device =
        static_cast<std::int32_t>(parse_number(text.substr(colon + 1), "a device", 0, 1023));
    return placement;
}

} // namespace

std::string Placement::name() const {
    return weft_memory_kind_name(kind) + (device == 0 ? "" : ':' + std::to_string(device));
}

std::vector<std::uint64_t> parse_sizes(std::string_view text) {
    std::vector<std::uint64_t> sizes;
    for (const std::string_view item : split(text, ',')) {
        const std::vector<std::string_view> ends = split(item, ':');
        const std::uint64_t first = tool::parse_size(ends.front());
        const std::uint64_t last = tool::parse_size(ends.back());
        if (ends.size() > 2 || first > last) {
            throw UsageError(quoted(item) + " is not a range of sizes (try 8:16M)");
        }
        if (last > largest_size) {
            throw UsageError("the size " + quoted(ends.back()) + " is over the limit of 1 TiB");
        }
        for (std::uint64_t size = first; size < last; size = std::max<std::uint64_t>(2 * size, 1)) {
            sizes.push_back(size);
        }
        sizes.push_back(last);
    }
    return sizes;
}

std::array<Placement, 2> parse_placements(std::string_view text) {
    const std::vector<std::string_view> sides = split(text, ',');
    if (sides.size() > 2) {
        throw UsageError("--mem takes one or two kinds of memory, not " + quoted(text));
    }
    return {parse_placement(sides.front()), parse_placement(sides.back())};
}

std::vector<unsigned> parse_cpus(std::string_view text, std::size_t processes) {
    std::vector<unsigned> cpus;
    for (const std::string_view item : split(text, ',')) {
        cpus.push_back(static_cast<unsigned>(parse_number(item, "a CPU", 0, CPU_SETSIZE - 1)));
    }
    if (processes > 2 && (cpus.size() < 2 || cpus.size() > processes)) {
        throw UsageError("--cpus takes from 2 to " + std::to_string(processes) +
                         " CPUs, which the ranks take in turn, not " + quoted(text));
    }
    if (processes <= 2 && (cpus.size() < processes || cpus.size() > 2)) {
        throw UsageError("--cpus takes one CPU for each side, such as 0,1, not " + quoted(text));
    }
    return cpus;
}

} // namespace weft::perf
