// weft-perf: finds the test, starts or meets the peer, and sees that a failure is told once.
#include "common/errors.hpp"
#include "common/peer.hpp"
#include "perf/flags.hpp"
#include "perf/message_channel.hpp"
#include "perf/runner.hpp"

#include <cstdlib>

namespace weft::perf {
namespace {

std::vector<TestEntry> all_tests() {
    std::vector<TestEntry> tests;
    for (const std::span<const TestEntry> family :
         {rma_tests(), message_tests(), atomic_tests(), device_tests()}) {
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
    if (method.op != WEFT_OP_SEND && (plan.posted != 0 || plan.unexpected != 0)) {
        throw tool::UsageError("--posted and --unexpected are for tag_lat and tag_bw");
    }
    return {plan, method};
}

void play(const Job& job, const Context& context, Side side, SideChannel& channel) {
    try {
        run_plan(job.plan, job.method, context, side, &channel);
    } catch (const Error& error) {
        // Weft may notice that the peer is leaving before the peer has said why.
        if (error.status() == WEFT_ERR_PEER_LOST) {
            channel.check_peer(1000);
        }
        throw;
    }
}

void run_with_child(const Job& job) {
    tool::PeerProcess peer("weft-perf's peer", [&](tool::Channel& socket) {
        SocketChannel channel(socket);
        try {
            run_plan(job.plan, job.method, Context(), remote_side, &channel);
        } catch (const std::exception& error) {
            channel.send_failure(error.what());
        }
    });
    try {
        SocketChannel channel(peer.channel());
        play(job, Context(), local_side, channel);
    } catch (const tool::PeerGone&) {
        peer.join(); // It knows the signal or the exit status.
        throw;
    }
    peer.join();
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
    MessageChannel channel(context, listens, flags.at(listens ? "--listen" : "--connect"));
    channel.send(shared_flags(flags));
    add_shared_flags(flags, channel.receive());
    try {
        play(make_job(flags), context, listens ? remote_side : local_side, channel);
    } catch (const std::exception& error) {
        try {
            channel.send_failure(error.what());
        } catch (const tool::PeerGone&) { // It has gone first.
        }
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
    if (job.plan.same_process) {
        setenv("WEFT_TCP_INTERFACES", "lo", 0); // Nobody is to connect.
        run_plan(job.plan, job.method, Context(), local_side, nullptr);
    } else {
        run_with_child(job);
    }
    return 0;
}

} // namespace
} // namespace weft::perf

int main(int argc, char** argv) {
    return weft::tool::run_tool("weft-perf", [&] { return weft::perf::run(argc, argv); });
}
