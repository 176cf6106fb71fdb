#include "select/striping.hpp"

#include <algorithm>
#include <map>

namespace weft {
namespace {

/// Splitting, and waiting for the slowest part.
constexpr double per_rail_ns = 300;

double bytes_per_ns(const Candidate& candidate) {
    return 1 / std::max(candidate.time.lines().back().ns_per_byte, 1e-9);
}

Candidate join(std::vector<const Candidate*> parts, const char* name) {
    Candidate joined = *parts.front();
    joined.protocol = name;
    joined.device.clear();
    double total = 0;
    for (const Candidate* part : parts) {
        total += bytes_per_ns(*part);
    }
    double fixed_ns = 0;
    for (const Candidate* part : parts) {
        joined.device += (joined.device.empty() ? "" : "+") + part->device;
        joined.rails.push_back({part->slot, bytes_per_ns(*part) / total, part->device});
        joined.direct = joined.direct && part->direct;
        fixed_ns = std::max(fixed_ns, part->time.lines().back().fixed_ns);
    }
    joined.time =
        Curve::of({{{0, fixed_ns, per_rail_ns * static_cast<double>(parts.size()), total}}});
    joined.least = std::max(joined.least, least_striped);
    joined.limit = "it is too short to be worth splitting";
    return joined;
}

} // namespace

void add_striped(std::vector<Candidate>& candidates, std::uint8_t protocol_id, const char* name,
                 std::size_t most_rails, std::size_t rotation) {
    std::map<std::string, std::vector<const Candidate*>> by_transport;
    for (const Candidate& candidate : candidates) {
        if (candidate.usable() && candidate.on_adapter && candidate.protocol_id == protocol_id &&
            candidate.rails.empty()) {
            by_transport[candidate.transport].push_back(&candidate);
        }
    }
    std::vector<Candidate> striped;
    for (auto& [transport, parts] : by_transport) {
        const int nearest =
            (*std::min_element(parts.begin(), parts.end(), [](auto* one, auto* other) {
                return one->distance < other->distance;
            }))->distance;
        std::erase_if(parts, [&](const Candidate* part) { return part->distance > nearest; });
        if (parts.size() > most_rails) {
            std::rotate(parts.begin(),
                        parts.begin() + static_cast<std::ptrdiff_t>(rotation % parts.size()),
                        parts.end());
            std::stable_sort(parts.begin(), parts.end(), [](auto* one, auto* other) {
                return bytes_per_ns(*one) > bytes_per_ns(*other);
            });
            parts.resize(most_rails);
        }
        if (parts.size() > 1) {
            striped.push_back(join(parts, name));
        }
    }
    candidates.insert(candidates.end(), striped.begin(), striped.end());
}

std::uint64_t stripe_end(const std::vector<Rail>& rails, std::size_t index, std::uint64_t length) {
    constexpr std::uint64_t page = 4096;
    if (index + 1 == rails.size()) {
        return length;
    }
    double share = 0;
    for (std::size_t rail = 0; rail <= index; ++rail) {
        share += rails[rail].share;
    }
    return std::min(length,
                    static_cast<std::uint64_t>(share * static_cast<double>(length)) / page * page);
}

} // namespace weft
