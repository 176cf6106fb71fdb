// weft-perf: finds the test, starts the peer, and sees that one message tells of a failure.
#include "common/errors.hpp"
#include "common/peer.hpp"
#include "perf/flags.hpp"
#include "perf/runner.hpp"

namespace weft::perf {
namespace {

std::vector<TestEntry> all_tests() {
    std::vector<TestEntry> tests;
    for (const std::span<const TestEntry> family : {rma_tests()}) {
        tests.insert(tests.end(), family.begin(), family.end());
    }
    return tests;
}

Method find_method(const Plan& plan, std::span<const TestEntry> tests) {
    std::string names;
    for (const TestEntry& test : tests) {
        if (plan.test == test.name) {
            return test.method(plan);
        }
        names += (names.empty() ? "" : ", ") + std::string(test.name);
    }
    const std::string problem =
        plan.test.empty() ? "no test is named" : "'" + plan.test + "' is not a test";
    throw tool::UsageError(problem + " (choose from " + names + ")");
}

void play_remote(const Plan& plan, const Method& method, const SideChannel& channel) {
    try {
        run_plan(plan, method, remote_side, &channel);
    } catch (const std::exception& error) {
        channel.send_failure(error.what());
    }
}

void play_local(const Plan& plan, const Method& method, const SideChannel& channel) {
    try {
        run_plan(plan, method, local_side, &channel);
    } catch (const Error& error) {
        // Weft may notice that the peer is leaving before the peer has said why.
        if (error.status() == WEFT_ERR_PEER_LOST) {
            channel.check_peer(1000);
        }
        throw;
    }
}

void run_with_child(const Plan& plan, const Method& method) {
    tool::PeerProcess peer("weft-perf's peer", [&](tool::Channel& channel) {
        play_remote(plan, method, SideChannel(channel));
    });
    try {
        play_local(plan, method, SideChannel(peer.channel()));
    } catch (const tool::PeerGone&) {
        peer.join(); // It knows the signal or the exit status.
        throw;
    }
    peer.join();
}

int run(int argc, const char* const* argv) {
    const std::vector<TestEntry> tests = all_tests();
    const std::optional<Plan> plan = read_flags(argc, argv, tests);
    if (!plan) {
        return 0;
    }
    const Method method = find_method(*plan, tests);
    if (method.window == Window::none && plan->window > 1) {
        throw tool::UsageError(plan->test + " has one operation in flight, and takes no --window");
    }
    if (plan->same_process) {
        run_plan(*plan, method, local_side, nullptr);
    } else {
        run_with_child(*plan, method);
    }
    return 0;
}

} // namespace
} // namespace weft::perf

int main(int argc, char** argv) {
    return weft::tool::run_tool("weft-perf", [&] { return weft::perf::run(argc, argv); });
}
