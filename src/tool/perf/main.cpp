// weft-perf: finds the test, starts or meets the peers, and sees that a failure is told once.
#include "common/errors.hpp"
#include "common/peer.hpp"
#include "perf/flags.hpp"
#include "perf/message_channel.hpp"
#include "perf/runner.hpp"

#include <cstdlib>
#include <deque>

namespace weft::perf {
namespace {

std::vector<TestEntry> all_tests() {
    std::vector<TestEntry> tests;
    for (const std::span<const TestEntry> family :
         {rma_tests(), message_tests(), atomic_tests(), device_tests(), collective_tests()}) {
        tests.insert(tests.end(), family.begin(), family.end());
    }
    return tests;
}

TestEntry find_test(const Flags& flags) {
    const auto wanted = flags.find("TEST");
    std::string names;
    for (const TestEntry& test : all_tests()) {
        if (wanted != flags.end() && wanted->second == test.name) {
            return test;
        }
        names += (names.empty() ? "" : ", ") + std::string(test.name);
    }
    const std::string problem =
        wanted == flags.end() ? "no test is named" : "'" + wanted->second + "' is not a test";
    throw tool::UsageError(problem + " (choose from " + names + ")");
}

struct Job {
    Plan plan;
    Method method;
};

Job make_job(const Flags& flags) {
    const TestEntry test = find_test(flags);
    const Plan plan = make_plan(flags, test.default_sizes);
    const Method method = test.method(plan);
    if (method.window == Window::none && plan.window > 1) {
        throw tool::UsageError(plan.test + " has one operation in flight, and takes no --window");
    }
    if (plan.rotate != 0 && (method.window != Window::in_flight || plan.verify)) {
        throw tool::UsageError("--rotate is for streams, such as put_bw, without --verify");
    }
    if (method.op != WEFT_OP_SEND && (plan.posted != 0 || plan.unexpected != 0)) {
        throw tool::UsageError("--posted and --unexpected are for tag_lat and tag_bw");
    }
    for (const char* flag : {"--ranks", "--type", "--reduce"}) {
        if (!method.traffic.in_group && flags.contains(flag)) {
            throw tool::UsageError(std::string(flag) + " is for allreduce, not " + plan.test);
        }
    }
    return {plan, method};
}

void play(const Job& job, const Context& context, std::size_t index, SideChannels channels) {
    try {
        run_plan(job.plan, job.method, context, index, channels);
    } catch (const Error& error) {
        // Weft may notice that a peer is leaving before that peer has said why. Since every rank
        // that only suffers from it waits here for a second, the first channel to close is the
        // culprit's.
        const bool second_hand =
            error.status() == WEFT_ERR_PEER_LOST || error.status() == WEFT_ERR_CANCELED;
        for (int waited_ms = 0; second_hand && waited_ms < 1000; waited_ms += 10) {
            for (SideChannel* channel : channels) {
                channel->check_peer(channel == channels.front() ? 10 : 0);
            }
        }
        throw;
    }
}

void play_as_child(const Job& job, std::size_t index, const tool::Channel& socket) {
    SocketChannel channel(socket);
    try {
        play(job, Context(), index, std::array<SideChannel*, 1>{&channel});
    } catch (const std::exception& error) {
        channel.send_failure(error.what());
    }
}

/// A rank that this process has started.
class Child {
public:
    Child(const Job& job, std::size_t index)
        : name_(job.plan.ranks == 2 ? "the peer process" : "rank " + std::to_string(index)),
          process_("weft-perf's peer",
                   [&](tool::Channel& socket) { play_as_child(job, index, socket); }),
          channel_(process_.channel(), name_) {}

    [[nodiscard]] SideChannel& channel() { return channel_; }
    [[nodiscard]] bool has_gone() { return process_.channel().closed(); }
    void join() { process_.join(name_); }

private:
    std::string name_;
    tool::PeerProcess process_;
    SocketChannel channel_;
};

void run_with_children(const Job& job) {
    std::deque<Child> children;
    std::vector<SideChannel*> channels;
    for (std::size_t index = 1; index < job.plan.ranks; ++index) {
        channels.push_back(&children.emplace_back(job, index).channel());
    }
    try {
        play(job, Context(), 0, channels);
    } catch (const tool::PeerGone&) {
        for (Child& child : children) {
            if (child.has_gone()) {
                child.join(); // It knows the signal or the exit status.
            }
        }
        throw;
    }
    for (Child& child : children) {
        child.join();
    }
}

/// Each process has a user of its own, so a failure is told by both.
void run_with_other_program(Flags flags) {
    const bool listens = flags.contains("--listen");
    // What can be found wrong alone is found before any waiting.
    if (flags.contains("TEST")) {
        make_job(flags);
    } else {
        make_plan(flags, "8");
    }
    const Context context;
    MessageChannel channel("weft-perf", context, listens,
                           flags.at(listens ? "--listen" : "--connect"));
    channel.send(shared_flags(flags));
    add_shared_flags(flags, channel.receive());
    try {
        play(make_job(flags), context, listens ? 1 : 0, std::array<SideChannel*, 1>{&channel});
    } catch (const std::exception& error) {
        channel.send_failure(error.what());
        throw;
    }
}

int run(int argc, const char* const* argv) {
    const std::optional<Flags> flags = read_flags(argc, argv, all_tests());
    if (!flags) {
        return 0;
    }
    if (flags->contains("--listen") || flags->contains("--connect")) {
        run_with_other_program(*flags);
        return 0;
    }
    const Job job = make_job(*flags);
    if (job.plan.ranks == 1) {
        setenv("WEFT_TCP_INTERFACES", "lo", 0); // Nobody is to connect.
        run_plan(job.plan, job.method, Context(), 0, {});
    } else {
        run_with_children(job);
    }
    return 0;
}

} // namespace
} // namespace weft::perf

int main(int argc, char** argv) {
    return weft::tool::run_tool("weft-perf", [&] { return weft::perf::run(argc, argv); });
}
