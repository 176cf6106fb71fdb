// weft-aggregator: a worker that listens for groups. The library reduces their slices as it is
// polled.
#include "common/arguments.hpp"
#include "common/errors.hpp"

#include <weft/weft.hpp>

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <thread>

namespace weft::tool {
namespace {

constexpr const char* help =
    R"(Reduces the allreduces of Weft's groups, so that each rank sends its data only once.
Usage: weft-aggregator --listen HOST:PORT

Options:
  --listen HOST:PORT  Where groups reach it. Port 0 takes a free one. Without a host, it listens on
                      the interfaces of WEFT_TCP_INTERFACES
  -h, --help          Print this and exit
  --version           Print the version and exit

It needs the same WEFT_SECRET as the ranks. It prints its port once it listens, and serves up to
1,024 groups at a time until SIGTERM or SIGINT. With WEFT_STATS=y it then prints its counters.

Example:
  WEFT_SECRET=... weft-aggregator --listen :7000                     on node7,
  WEFT_SECRET=... WEFT_AGGREGATORS=node7:7000 ./my_program           and for each rank)";

/// The place to listen at; nothing, if it has answered --help or --version.
std::optional<std::string> read_flags(int argc, const char* const* argv) {
    constexpr std::string_view joined = "--listen=";
    std::optional<std::string> place;
    for (int index = 1; index < argc; ++index) {
        const std::string word = argv[index];
        if (word == "--help" || word == "-h") {
            std::puts(help);
            return std::nullopt;
        }
        if (word == "--version") {
            std::printf("weft-aggregator %s\n", weft_version());
            return std::nullopt;
        }
        if (word != "--listen" && !word.starts_with(joined)) {
            throw UsageError("'" + word + "' is not a flag (try --listen HOST:PORT)");
        }
        if (place) {
            throw UsageError("--listen is given more than once");
        }
        if (word.starts_with(joined)) {
            place = word.substr(joined.size());
        } else {
            place = ++index < argc ? argv[index] : "";
        }
    }
    if (!place || place->find(':') == std::string::npos) {
        throw UsageError("it needs --listen HOST:PORT, such as --listen :7000");
    }
    parse_number(place->substr(place->rfind(':') + 1), "a port", 0, UINT16_MAX);
    return place;
}

/// Takes one of the signals, which every thread must block, and then wakes the worker. A handler
/// could not call Weft.
class StopWatcher {
public:
    StopWatcher(const sigset_t& signals, const Worker& worker)
        : thread_([this, signals, &worker] {
              int signal = 0;
              sigwait(&signals, &signal);
              stopped_ = true;
              weft_worker_wake(worker.get());
          }) {}
    ~StopWatcher() {
        if (!stopped_) {
            pthread_kill(thread_.native_handle(), SIGINT);
        }
        thread_.join();
    }

    [[nodiscard]] bool stopped() const { return stopped_; }

private:
    std::atomic<bool> stopped_ = false;
    std::thread thread_;
};

void serve(const std::string& place) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr); // Before any other thread starts.

    const Context context;
    const Worker worker(context);
    const Listener listener(worker, place, nullptr, WEFT_LISTENER_AGGREGATOR);
    const StopWatcher watcher(signals, worker);

    const std::string host = place.substr(0, place.rfind(':'));
    std::printf("weft-aggregator: listening %son port %u\n",
                (host.empty() ? "" : "at " + host + ' ').c_str(), unsigned{listener.port()});
    if (std::fflush(stdout) != 0) {
        throw_system_error("cannot write to standard output");
    }
    // This program posts nothing, and a group's failure is told to its members.
    for (weft_completion entry{}; !watcher.stopped();) {
        worker.cq().wait(&entry);
    }
}

} // namespace
} // namespace weft::tool

int main(int argc, char** argv) {
    return weft::tool::run_tool("weft-aggregator", [&] {
        if (const auto place = weft::tool::read_flags(argc, argv)) {
            weft::tool::serve(*place);
        }
        return 0;
    });
}
