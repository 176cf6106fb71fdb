// The checking provider does catch what it is there to catch.
#include "ofi/set_up.hpp"
#include "transport/ofi/devices.hpp"

#include <sys/wait.h>

#include <csignal>

using namespace weft::ofi;
using namespace weft::test;

namespace {

/// An efa-direct endpoint that talks to itself through libfabric alone. It is never closed.
struct Bare {
    explicit Bare(std::size_t queue_size = 1024) {
        use_checker();
        const Library library = *Library::load("libfabric.so.1");
        const auto devices = find_devices(library, {"efa", "efa-direct", "all", "all"});
        CHECK(devices.ok());
        fi_info* info = devices->front().info.get();
        fid_fabric* fabric = nullptr;
        fi_cq_attr queue{.size = queue_size, .format = FI_CQ_FORMAT_DATA};
        CHECK(library.open_fabric(*info, fabric) == 0 && fi_domain(fabric, info, &domain, {}) == 0);
        CHECK(fi_cq_open(domain, &queue, &cq, {}) == 0 && fi_av_open(domain, {}, &av, {}) == 0);
        CHECK(fi_eq_open(fabric, {}, &eq, {}) == 0);
        ep = open_endpoint(info);
        std::array<char, 64> name{};
        std::size_t length = name.size();
        CHECK(fi_getname(&ep->fid, name.data(), &length) == 0);
        CHECK(fi_av_insert(av, name.data(), 1, &self, 0, {}) == 1);
        const iovec span{bytes.data(), bytes.size()};
        const fi_mr_attr attr{.mr_iov = &span,
                              .iov_count = 1,
                              .access = FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE};
        CHECK(fi_mr_regattr(domain, &attr, 0, &mr) == 0);
        descriptor = fi_mr_desc(mr);
        remote = {reinterpret_cast<std::uintptr_t>(bytes.data()) + 1'000, 8, fi_mr_key(mr)};
    }

    fid_ep* open_endpoint(fi_info* info) const {
        fid_ep* made = nullptr;
        CHECK(fi_endpoint(domain, info, &made, {}) == 0 && fi_ep_bind(made, &av->fid, 0) == 0);
        CHECK(fi_ep_bind(made, &eq->fid, 0) == 0);
        CHECK(fi_ep_bind(made, &cq->fid, FI_TRANSMIT | FI_RECV) == 0 && fi_enable(made) == 0);
        return made;
    }

    void post(const std::function<ssize_t()>& call) const {
        wait_until([&] { return call() == 0; }, "room", [this] { fi_cq_read(cq, nullptr, 0); });
    }

    void send(std::size_t length, void* context, std::size_t offset = 0) {
        const iovec span{&bytes[offset], length};
        const fi_msg message{&span, &descriptor, 1, self, context, 0};
        post([&] { return fi_sendmsg(ep, &message, 0); });
    }

    void write(void* context, std::uint64_t data = 0) {
        const iovec span{bytes.data(), remote.len};
        const fi_msg_rma message{&span, &descriptor, 1, self, &remote, 1, context, data};
        post([&] { return fi_writemsg(ep, &message, FI_DELIVERY_COMPLETE); });
    }

    /// The error of the next entry, or 0.
    [[nodiscard]] int outcome() const {
        fi_cq_err_entry entry{};
        wait_until(
            [&] { return fi_cq_readerr(cq, &entry, 0) == 1 || fi_cq_read(cq, &entry, 1) == 1; },
            "an entry");
        return entry.err;
    }

    fid_domain* domain = nullptr;
    fid_cq* cq = nullptr;
    fid_eq* eq = nullptr;
    fid_av* av = nullptr;
    fid_ep* ep = nullptr;
    fid_mr* mr = nullptr;
    fi_addr_t self = 0;
    void* descriptor = nullptr;
    fi_rma_iov remote{};
    std::vector<char> bytes = std::vector<char>(20'000);
    std::array<fi_context2, 64> contexts{};
};

void check_caught(const std::string& rule, const std::function<void(Bare&)>& breach,
                  std::size_t queue_size = 1024) {
    set_subject(rule);
    std::array<int, 2> ends{};
    CHECK(pipe(ends.data()) == 0);
    const pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        setenv("CHECKER_DELAY", "20000", 1); // So that an operation is still pending at the breach.
        Bare bare(queue_size);
        breach(bare);
        sleep(10);
        _exit(0);
    }
    close(ends[1]);
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
          WTERMSIG(status) == SIGABRT);
    std::array<char, 512> said{};
    CHECK(read(ends[0], said.data(), said.size() - 1) > 0);
    close(ends[0]);
    CHECK_CONTAINS(said.data(), rule);
}

} // namespace

WEFT_TEST(the_checker_ends_a_process_that_breaks_a_rule) {
    use_checker();
    // Started once here, libfabric is ready in every child.
    CHECK(find_devices(*Library::load("libfabric.so.1"), {"efa", "auto", "all", "all"}).ok());
    check_caught("one packet at most", [](Bare& bare) { bare.send(9'000, &bare.contexts); });
    check_caught("a context of its own", [](Bare& bare) { bare.send(8, nullptr); });
    check_caught("must cover its buffer", [](Bare& bare) { bare.send(8, &bare.contexts, 19'999); });
    check_caught("needs a descriptor", [](Bare& bare) {
        bare.descriptor = nullptr;
        bare.send(8, &bare.contexts);
    });
    check_caught("four bytes", [](Bare& bare) { bare.write(&bare.contexts, 1ULL << 32U); });
    check_caught("must be in the address vector", [](Bare& bare) {
        ++bare.self;
        bare.write(&bare.contexts);
    });
    check_caught("an address must outlast", [](Bare& bare) {
        bare.send(8, &bare.contexts); // It never ends, since there is no receive.
        fi_av_remove(bare.av, &bare.self, 1, 0);
    });
    check_caught("a registration must outlast", [](Bare& bare) {
        bare.send(8, &bare.contexts);
        fi_close(&bare.mr->fid);
    });
    check_caught(
        "overrunning",
        [](Bare& bare) {
            for (fi_context2& context : bare.contexts) {
                bare.write(&context);
            }
        },
        8);
}

WEFT_TEST(the_checker_refuses_a_wrong_key_and_reorders) {
    Bare bare;
    for (fi_context2& context : bare.contexts) {
        bare.write(&context);
    }
    std::vector<void*> order;
    wait_until(
        [&] {
            if (fi_cq_data_entry entry{}; fi_cq_read(bare.cq, &entry, 1) == 1) {
                order.push_back(entry.op_context);
            }
            return order.size() == bare.contexts.size();
        },
        "the writes");
    CHECK(!std::is_sorted(order.begin(), order.end()));
    ++bare.remote.key;
    bare.write(&bare.contexts);
    CHECK_EQUAL(bare.outcome(), FI_EINVAL);
    CHECK(fi_close(&bare.ep->fid) == 0);
}
