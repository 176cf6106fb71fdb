// What weft-info --check can tell without moving data.
#include "common/units.hpp"
#include "info/finding.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace weft::tool {
namespace {

/// A worker that talks to a thousand peers on other hosts has room within this.
constexpr rlim_t ample_descriptors = 4096;

rlimit limit_of(int resource) {
    rlimit limit{};
    getrlimit(resource, &limit);
    return limit;
}

Finding examine_descriptors() {
    const rlimit limit = limit_of(RLIMIT_NOFILE);
    const std::string text = "a process may have " + std::to_string(limit.rlim_cur) + " open";
    if (limit.rlim_cur >= ample_descriptors) {
        return {Finding::ok, "descriptors", text};
    }
    return {Finding::warning, "descriptors",
            text + ", and each peer in use takes up to two (raise it with " +
                (limit.rlim_max >= ample_descriptors ? "ulimit -n " + std::to_string(limit.rlim_max)
                                                     : "nofile in /etc/security/limits.conf") +
                ")"};
}

Finding examine_locked_memory(bool has_adapter) {
    const rlim_t most = limit_of(RLIMIT_MEMLOCK).rlim_cur;
    if (most == RLIM_INFINITY) {
        return {Finding::ok, "locked memory", "there is no limit"};
    }
    const std::string text = "a process may lock " + format_size(most);
    if (!has_adapter) {
        return {Finding::ok, "locked memory", text + ", which only adapters need"};
    }
    return {Finding::warning, "locked memory",
            text + ", and adapters lock all that they transfer (set memlock to unlimited in "
                   "/etc/security/limits.conf, and for the batch system's daemon)"};
}

bool has_flag(const weft_transport_info& transport, std::uint32_t flag) {
    return (transport.flags & flag) != 0;
}

} // namespace

std::vector<Finding> examine_machine(const Context& context) {
    const std::vector<weft_transport_info> transports = context.transports();
    const bool has_adapter = std::ranges::any_of(transports, [](const weft_transport_info& one) {
        return has_flag(one, WEFT_TRANSPORT_ADAPTER);
    });
    std::vector<Finding> findings{examine_descriptors(), examine_locked_memory(has_adapter)};
    bool reaches_gpus = false;
    for (const weft_transport_info& one : transports) {
        if (one.missing != nullptr) {
            findings.push_back(
                {has_flag(one, WEFT_TRANSPORT_FAULTY) ? Finding::warning : Finding::note,
                 one.transport + std::string(*one.device == '\0' ? "" : "/") + one.device,
                 one.missing});
        } else if (!has_flag(one, WEFT_TRANSPORT_ADAPTER)) {
            reaches_gpus = reaches_gpus || (one.local_kinds & 1U << WEFT_MEMORY_CUDA) != 0;
        }
    }
    if (const std::size_t gpus = context.topology_gpus().size(); gpus > 0 && !reaches_gpus) {
        findings.push_back({Finding::warning, "GPUs",
                            "this machine has " + std::to_string(gpus) +
                                ", and no transport reaches them (mend what a note above names, or "
                                "build Weft with the CUDA Toolkit)"});
    }
    for (const weft_transport_info& one : transports) {
        if (reaches_gpus && one.missing == nullptr && has_flag(one, WEFT_TRANSPORT_ADAPTER) &&
            (one.remote_kinds & 1U << WEFT_MEMORY_CUDA) == 0) {
            findings.push_back(
                {Finding::note, std::string(one.transport) + "/" + one.device,
                 "it offers no GPUDirect RDMA, so GPU memory passes through the host"});
        }
    }
    return findings;
}

} // namespace weft::tool
