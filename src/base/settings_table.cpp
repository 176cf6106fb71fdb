// Weft's own settings. docs/settings.md is generated from this table and the modules'.
#include "base/settings.hpp"

#include <array>

namespace weft {
namespace {

constexpr std::uint64_t millisecond = 1'000'000;
constexpr std::uint64_t second = 1'000 * millisecond;
constexpr std::uint64_t day = 86'400 * second;

using enum SettingType;

// clang-format off
constexpr std::array table = std::to_array<SettingSpec>({
    {"WEFT_TRANSPORTS", text, "all",
     "The transports that may carry data: a list such as A,B, or ^A,B for all but those. "
     "weft-info shows the names. It never limits wire-up."},
    {"WEFT_STRICT", flag, "no",
     "Fail an operation, instead of warning once, when only a much slower path is left for it."},
    {"WEFT_CALIBRATION", text, "auto",
     "Where weft-info --calibrate saves measured times, and contexts look for them: a file, a "
     "folder with a file for each kind of machine, or off. auto is the folder weft/calibration in "
     "XDG_CACHE_HOME, or else in ~/.cache."},
    {"WEFT_FORCE_PROTOCOL", choice, "auto",
     "For experiments: puts, gets and messages take this protocol at every size for which it is "
     "usable, even if it needs the target to poll. Set it on both sides.",
     "auto|zcopy|mapped|staged|emulated|striped|eager|pipelined|read|write|halves|stream|bounce|"
     "striped-read|striped-write"},
    {"WEFT_FORCE_TRANSPORT", text, "",
     "The same for a transport, or TRANSPORT/DEVICE. Unlike with WEFT_TRANSPORTS, the others still "
     "carry what it cannot."},
    {"WEFT_P2P_LEVEL", choice, "SYS",
     "The greatest distance at which two GPUs reach each other's memory directly. Farther ones "
     "are staged through the host. weft-info --topology shows the distances.",
     "LOC|NVL|PIX|PXB|PHB|SYS"},
    {"WEFT_GDR_LEVEL", choice, "PXB",
     "The greatest distance at which a network adapter reaches a GPU's memory directly. Farther "
     "ones are staged through the host; LOC turns it off.",
     "LOC|NVL|PIX|PXB|PHB|SYS"},
    {"WEFT_MAX_RAILS", number, "4",
     "The adapters over which one large transfer is striped.",
     nullptr, 1, 8},
    {"WEFT_TOPOLOGY_FILE", text, "",
     "An hwloc XML file to use in place of this machine's topology."},
    {"WEFT_LOG", choice, "warn",
     "How much to log.",
     "off|error|warn|info|debug"},
    {"WEFT_STATS", flag, "no",
     "Print each worker's counters, by protocol and transport, on standard error when it closes."},
    {"WEFT_STATS_DIR", text, "",
     "A folder in which each context keeps a JSON file of its counters while it runs, so that a "
     "job that is killed leaves them too."},
    {"WEFT_STATS_INTERVAL", duration, "10s",
     "How often that file is brought up to date.",
     nullptr, 10 * millisecond, day},
    {"WEFT_CONFIG_FILE", text, "",
     "A file of NAME=value lines. The environment and the program win over it."},
    {"WEFT_MODULE_PATH", text, "",
     "Folders, separated by colons, in which to look for modules before Weft's own."},
    {"WEFT_PROGRESS", choice, "caller",
     "Who does a worker's work: the threads that call it, or also a thread of its own. That makes "
     "every worker thread-safe.",
     "caller|thread"},
    {"WEFT_SPIN_TIME", duration, "50us",
     "How long a wait polls before it sleeps.",
     nullptr, 0, 10 * second},
    {"WEFT_MAX_OPERATIONS", number, "65536",
     "Operations that a worker keeps in flight before posting returns WEFT_AGAIN. From 1024 up, silent inline puts that lie in an adapter's send queue do not count.",
     nullptr, 1},
    {"WEFT_RNDV_THRESHOLD", size, "auto",
     "Messages of this length or more wait for their receive, and then move without a copy where "
     "a transport can read or write. Shorter ones are sent at once.",
     "auto"},
    {"WEFT_RNDV_PROTOCOL", choice, "auto",
     "Who moves a message that has waited for its receive, where that way works: the receiver "
     "reads, the sender writes, each does half, or it is streamed in fragments. Set it on both "
     "sides.",
     "auto|read|write|halves|stream"},
    {"WEFT_RUNT_SIZE", size, "auto",
     "How much of a message that waits for its receive is sent at once all the same. auto is what "
     "a network carries in one round trip, and nothing within a host.",
     "auto"},
    {"WEFT_UNEXPECTED_BUDGET", size, "64MiB",
     "Memory in which a worker keeps the payloads of messages that have no receive yet. Past it, "
     "and about 1 MiB for each sender, sends wait for their receives."},
    {"WEFT_UNEXPECTED_LIMIT", number, "1000000",
     "Messages without a receive that a worker keeps track of. Past it, and 8,192 for each "
     "sender, later sends queue at the sender."},
    {"WEFT_PIN_REGIONS", flag, "yes",
     "Pin a host region, or a peer's shared one, when a GPU first copies to or from it. It stays "
     "pinned until it is deregistered."},
    {"WEFT_DEVICE_PATH", choice, "auto",
     "How the operations of kernels and streams travel. auto: the kernel copies where it can reach "
     "the peer's memory. proxy: always through the proxy thread.",
     "auto|proxy"},
    {"WEFT_PROXY_FIFO_SIZE", number, "8192",
     "Operations that one channel's kernels may have on their way through the proxy. It is rounded "
     "up to a power of two, and each takes 48 bytes of pinned memory.",
     nullptr, 64, 1U << 20U},
    {"WEFT_PROXY_SPIN_TIME", duration, "200ms",
     "How long an idle proxy polls. After that it sleeps, and looks every 4 ms.",
     nullptr, 0, day},
    {"WEFT_PROXY_FUSE", flag, "no",
     "Let a worker that has channels use Weft's copy kernel. Small copies to and from GPU memory "
     "are then much faster, but the program's waiting kernels must leave a multiprocessor free."},
    {"WEFT_COLLECTIVE_ALGORITHM", choice, "auto",
     "How collectives travel: by recursive doubling (up to 32 KiB), around a ring, or through "
     "aggregators, which are the ranks themselves if none is named. Set it on all members.",
     "auto|doubling|ring|offload"},
    {"WEFT_COLLECTIVE_SLICE", size, "auto",
     "The pieces in which long collectives move; a group's slots hold 16 of them. auto is 256 KiB, "
     "or 2 MiB if any member's data is on a GPU. Set it on all members.",
     "auto", 256, 16U << 20U},
    {"WEFT_GPU_REDUCE", choice, "auto",
     "Whether long collectives reduce GPU data by a kernel, or else on the host. auto takes what "
     "is predicted to be faster.",
     "auto|yes|no"},
    {"WEFT_AGGREGATORS", text, "",
     "Where weft-aggregator listens for this program's groups: a list of HOST:PORT, the same on "
     "all members. It needs WEFT_SECRET."},
    {"WEFT_MAX_CHANNELS", number, "128",
     "Wire-up connections that a context keeps open. The least used close, and reopen on need.",
     nullptr, 2, 1U << 20U},
    {"WEFT_CHANNEL_IDLE_TIME", duration, "30s",
     "How long an unused wire-up connection stays open.",
     nullptr, millisecond, day},
    {"WEFT_HANDSHAKE_TIMEOUT", duration, "5s",
     "How long a connection may take to prove itself before it is dropped. A peer that was only "
     "slow tries again.",
     nullptr, 10 * millisecond, day},
    {"WEFT_PEER_TIMEOUT", duration, "30s",
     "How long a peer's host may be unreachable or silent before the peer counts as lost. A busy "
     "or stopped process on a host that answers is never lost.",
     nullptr, 2 * second, day},
    {"WEFT_TCP_INTERFACES", text, "all",
     "The network interfaces on which a context listens, best first: a list such as eth0,ib0, or "
     "^docker0 for all but those. Peers on the same host always use loopback."},
    {"WEFT_TCP_PORTS", text, "any",
     "The ports of which a context takes one: a number, or a range such as 7000-7099."},
    {"WEFT_TCP_ADVERTISE", text, "",
     "What a worker's address tells peers to dial, where that is not what the context listens on, "
     "as behind NAT: a list of IP addresses, IP:PORT, or :PORT."},
    {"WEFT_SECRET", secret, "",
     "The secret that a listener and its clients share. Make it long and random."},
});
// clang-format on

} // namespace

std::span<const SettingSpec> core_settings() {
    return table;
}

} // namespace weft
