// A libfabric endpoint on Weft's provider, with all that it needs, as a program would open it.
#pragma once

#include "support/processes.hpp"

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <memory>
#include <utility>
#include <vector>

#define CHECK_OK(...) CHECK_EQUAL(static_cast<long>(__VA_ARGS__), 0L)
#define CHECK_FAILS(error, ...) \
    CHECK_EQUAL(static_cast<long>(__VA_ARGS__), -static_cast<long>(error))
/// Posts, with progress on all nodes for as long as the answer is -FI_EAGAIN.
#define POST(...) CHECK_OK(::weft::test::retry([&] { return __VA_ARGS__; }))

namespace weft::test {

using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;
using Name = std::array<char, 64>;
using Data = std::vector<unsigned char>;

constexpr std::uint64_t usual_caps =
    FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE | FI_FENCE;

/// Hints that name the provider, and nothing else.
Info hints();
/// Null if the provider refuses.
Info offer(const fi_info* hints);

Data pattern(std::size_t length, unsigned seed);

struct Options {
    std::uint64_t caps = usual_caps;
    int mr_mode = FI_MR_PROV_KEY;
    fi_threading threading = FI_THREAD_DOMAIN;
    fi_progress progress = FI_PROGRESS_MANUAL;
    fi_av_type av_type = FI_AV_TABLE;
    fi_cq_format format = FI_CQ_FORMAT_TAGGED;
    fi_wait_obj wait = FI_WAIT_UNSPEC;
    fi_cq_wait_cond condition = FI_CQ_COND_NONE;
    std::uint64_t cq_binding = 0;
    std::uint64_t counted = 0; ///< What the counter is bound for.
    bool enabled = true;
};

class Node {
public:
    explicit Node(const Options& options = {});
    Node(const Node&) = delete;
    ~Node();

    [[nodiscard]] Name name() const;
    fi_addr_t insert(const Name& name);
    /// It is closed with the node, or by `close`.
    fid_mr* expose(void* buffer, std::size_t length, std::uint64_t key = 0,
                   std::uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE);
    void close(fid_mr* region);
    void close_endpoint();

    /// The next entry, which must be a success; or a failure. All nodes make progress meanwhile.
    fi_cq_tagged_entry next(Where where = {});
    fi_cq_err_entry next_failure(Where where = {});
    /// Fails if an entry comes within some rounds of progress.
    void check_quiet(Where where = {});

    Info info;
    fid_fabric* fabric = nullptr;
    fid_domain* domain = nullptr;
    fid_av* av = nullptr;
    fid_cq* cq = nullptr;
    fid_cntr* counter = nullptr;
    fid_ep* ep = nullptr;
    /// Of the entry that `next` returned last.
    fi_addr_t source = 0;
    /// Whether `progress_all` drives it.
    bool polls = true;

private:
    std::vector<fid_mr*> regions_;
};

void progress_all();
ssize_t retry(const std::function<ssize_t()>& post, Where where = {});

/// Two nodes, each of which has the other at address 0.
struct Pair {
    explicit Pair(const Options& options = {}) : Pair(options, options) {}
    Pair(const Options& first, const Options& second);

    Node one;
    Node two;
};

ssize_t send_tagged(Node& node, const Data& data, std::uint64_t tag, std::uint64_t flags,
                    void* context = nullptr);
ssize_t receive_tagged(Node& node, Data& room, std::uint64_t tag, std::uint64_t flags,
                       void* context = nullptr);

} // namespace weft::test
