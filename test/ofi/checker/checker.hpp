// A libfabric provider that stands in for EFA and enforces its rules, which no software provider
// does. It is named "efa" and has both of its fabrics, so the code under test takes the very paths
// that it takes on the hardware. A broken rule ends the process with a line on standard error.
//
// A thread for each endpoint plays the adapter. It cuts operations into fragments, delays each by
// seed, and sends them over Unix sockets; so nothing is ordered, not even the bytes of one write.
// Unlike an adapter, it stops when its process is stopped.
//
//   CHECKER_SEED         Of the delays, the order of entries, and bursts of -FI_EAGAIN (1)
//   CHECKER_DELAY        The longest delay of a fragment, in microseconds (60)
//   CHECKER_RDMA         What the adapter does itself: read,write (the default), read, or none
//   CHECKER_MAX_RMA      The longest read or write, in bytes (1 GiB)
//   CHECKER_MAX_LOCKED   The longest registration, in bytes
//   CHECKER_MAX_REGIONS  How many registrations succeed
//   CHECKER_LINK_DOWN    If set, the device says that its link is down
//   CHECKER_UNREACHABLE  No packet arrives: with 1 the adapter says so, and with 2 it is silent
//   CHECKER_DROP_FIRST   The first send to a peer is lost: with 1 it fails, and with 2 it completes
//   CHECKER_NO_WAIT_FD   If set, a queue has no descriptor, as in older releases
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <array>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace checker {

using Clock = std::chrono::steady_clock;
using Name = std::array<std::uint64_t, 4>;

inline constexpr std::size_t mtu = 8928;
inline constexpr std::size_t queue_depth = 256;

[[noreturn]] void violation(const char* rule);

inline void require(bool holds, const char* rule) {
    if (!holds) {
        violation(rule);
    }
}

struct Options {
    Options();

    std::uint64_t seed;
    std::uint64_t delay_us;
    bool device_reads;
    bool device_writes;
    std::size_t max_rma;
    std::size_t max_locked;
    std::size_t max_regions;
    std::uint64_t unreachable;
    std::uint64_t drop_first;
    bool wait_fd;
};

class Adapter;
struct Domain;

struct Region : fid_mr {
    [[nodiscard]] bool covers(std::uint64_t from, std::size_t size, std::uint64_t right) const {
        return (access & right) != 0 && from >= address && size <= length &&
               from - address <= length - size;
    }

    Domain* domain;
    std::uint64_t address;
    std::size_t length;
    std::uint64_t access;
    /// Where the adapter finds the first byte, which differs for GPU memory.
    char* bytes;
};

/// Its mutex guards everything that is made from it.
struct Domain : fid_domain {
    std::mutex mutex;
    Options options;
    std::mt19937_64 random{options.seed};
    bool direct;
    bool hmem;
    std::uint32_t api;
    std::map<std::uint64_t, Region*> regions;
    std::uint32_t last_key = 0x1000;
    std::size_t registrations = 0;
    unsigned children = 0;
};

struct Table : fid_av {
    [[nodiscard]] bool knows(const Name& name) const;

    Domain* domain;
    std::map<fi_addr_t, Name> names;
    fi_addr_t next = 0;
    Adapter* adapter = nullptr;
};

struct Queue : fid_cq {
    /// Not always at the end.
    void add(const fi_cq_err_entry& entry);
    /// Like a completion channel, it fires once for each fi_trywait.
    void ring();

    Domain* domain;
    std::size_t size;
    std::deque<fi_cq_err_entry> entries;
    int bell = -1;
    bool armed = false;
    Adapter* adapter = nullptr;
};

/// One endpoint. Every call but the destructor holds the domain's mutex.
class Adapter : public fid_ep {
public:
    Adapter(Domain& its_domain, const fi_info& info);
    ~Adapter();

    int enable();
    ssize_t receive(const fi_msg& message);
    ssize_t send(const fi_msg& message, std::uint64_t flags);
    ssize_t access(const fi_msg_rma& message, std::uint64_t flags, bool is_write);
    /// The queue is being read: the efa fabric matches messages only then.
    void progress();
    [[nodiscard]] bool needs_progress() const { return !unexpected_.empty() && !receives_.empty(); }
    [[nodiscard]] bool is_enabled() const { return thread_.joinable(); }
    [[nodiscard]] bool is_sending_to(const Name& peer) const;
    /// Closes the socket to a peer that has left the address vector.
    void forget(const Name& peer) { lose(peer, FI_ECANCELED); }

    Domain& domain;
    bool has_event_queue = false;
    Table* table = nullptr;
    Queue* queue = nullptr;
    Name name{};
    const bool has_rma;
    const bool writes_take_receives;

private:
    enum class Type : std::uint8_t { send, write, mark, read, data, answer, not_ready, probe };

    struct Packet {
        Type type;
        int error;
        std::uint64_t operation;
        /// Of the fragment in its operation.
        std::uint64_t offset;
        std::uint64_t length;
        std::uint64_t address;
        std::uint64_t key;
        std::uint32_t data;
        Name from;
    };
    /// A local buffer. The adapter touches it as late as it can, through its registration.
    struct Local {
        void* context;
        std::uint64_t address;
        std::size_t length;
        std::uint64_t key;
    };
    struct Operation {
        Packet whole;
        Local local;
        Name to;
        std::uint64_t flags;
        std::size_t fragments_left;
        int error;
    };
    struct Link {
        int socket = -1;
        std::deque<Packet> waiting;
    };

    Local claim(const iovec* spans, void** descriptors, std::size_t count, void* context,
                std::uint64_t right);
    char* bytes_of(const Local& local) const;
    char* bytes_of(const Packet& packet, std::uint64_t right) const;
    void complete(const Local& local, std::uint64_t flags, std::size_t length, int error,
                  std::uint32_t data = 0);
    bool refuses_now();
    void start(Packet whole, const Local& local, fi_addr_t to, std::uint64_t flags);
    void schedule(const Name& to, const Packet& packet, std::uint64_t least_delay_us = 0);

    void run();
    void transmit(const Name& to, Link& link);
    void lose(const Name& peer, int error);
    void arrived(Packet packet, const char* payload);
    bool deliver(const Packet& packet, const char* payload);
    void answered(const Packet& packet, const char* payload);

    int socket_ = -1;
    int bell_ = -1;
    bool stopping_ = false;
    std::thread thread_;
    unsigned reads_until_room_ = 0;
    std::uint64_t last_operation_ = 0;
    std::set<void*> contexts_;
    std::set<Name> greeted_;
    std::deque<Local> receives_;
    std::deque<std::pair<Packet, std::string>> unexpected_;
    std::map<std::uint64_t, Operation> operations_;
    std::multimap<Clock::time_point, std::pair<Name, Packet>> delayed_;
    std::map<Name, Link> links_;
    std::set<Name> dropped_;
};

} // namespace checker
