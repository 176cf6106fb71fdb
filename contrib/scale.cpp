// The memory and scale rows of contrib/bench. Each run measures one case, and prints it as JSON:
//
//     $ weft-scale peers 100 200 0 1
//     {"shared_kib": 656, "poll_ns": 7.1, "latency_us": 0.14, "waiting_percent": 0.01}
//
// That is a case, its number of endpoints or peers, the milliseconds to measure, and two CPUs.
#include "common/arguments.hpp"
#include "common/errors.hpp"
#include "common/peer.hpp"
#include "raw/loop.hpp"
#include "wireup/address.hpp"

#include <weft/weft.hpp>

#include <unistd.h>

#include <bit>
#include <ctime>
#include <deque>
#include <fstream>

namespace {

using namespace weft;
using Stopwatch = std::chrono::steady_clock;

double seconds_since(Stopwatch::time_point start) {
    return std::chrono::duration<double>(Stopwatch::now() - start).count();
}

double resident_bytes() {
    double all_pages = 0;
    double resident_pages = 0;
    std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
    return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// Resident or not, and in both directions.
double shared_bytes() {
    std::ifstream maps("/proc/self/maps");
    double total = 0;
    for (std::string line; std::getline(maps, line);) {
        if (line.find(" rw-s ") != std::string::npos) {
            total += static_cast<double>(std::stoull(line.substr(line.find('-') + 1), nullptr, 16) -
                                         std::stoull(line, nullptr, 16));
        }
    }
    return total;
}

void measure_start() {
    const double before = resident_bytes();
    const auto start = Stopwatch::now();
    const Context context;
    const Worker worker(context);
    const double seconds = seconds_since(start);
    std::printf("{\"time_ms\": %g, \"resident_mib\": %g}\n", seconds * 1e3,
                (resident_bytes() - before) / (1 << 20));
}

/// Each leads to another worker of this context. None exists, and none is dialled.
void measure_endpoints(std::size_t count) {
    const Context context;
    const Worker worker(context);
    const auto own = std::bit_cast<PackedAddress>(worker.address());
    std::vector<Address> addresses;
    addresses.reserve(count);
    for (std::uint32_t index = 1; index <= count; ++index) {
        addresses.push_back(std::bit_cast<Address>(worker_address(own, own.worker + index)));
    }
    std::vector<Ep> endpoints(count);
    const double before = resident_bytes();
    const auto start = Stopwatch::now();
    for (std::size_t index = 0; index < count; ++index) {
        endpoints[index] = Ep(worker, addresses[index]);
    }
    const double seconds = seconds_since(start);
    std::printf("{\"time_ms\": %g, \"bytes_each\": %g}\n", seconds * 1e3,
                (resident_bytes() - before) / static_cast<double>(count));
}

/// One end of a ping-pong of 8 bytes. A word of 0 asks for no answer.
class Player {
public:
    Player(const Worker& worker, const Address& peer) : worker_(worker), ep_(worker, peer) {}

    void send(std::uint64_t word) {
        out_ = word;
        see_through([&] { return ep_.send(&out_, sizeof out_, 0, options_); });
    }
    std::uint64_t receive() {
        see_through([&] { return worker_.recv(&in_, sizeof in_, {0, 0, ep_.peer()}, options_); });
        return in_;
    }

private:
    template <typename Post>
    void see_through(Post post) {
        const std::uint64_t before = ended_;
        while (!post()) {
            worker_.progress();
        }
        for (weft_completion failure{}; ended_ == before;) {
            if (worker_.cq().poll(&failure) != 0) {
                throw_if_failed(failure);
            }
        }
    }

    const Worker& worker_;
    Ep ep_;
    std::uint64_t out_ = 0;
    std::uint64_t in_ = 0;
    std::uint64_t ended_ = 0;
    Options options_ = Options().silent().counter(&ended_);
};

/// Each of its workers answers once. Then the first goes on, and the others stay quiet.
void be_peers(tool::Channel& channel, const raw::Request& request) {
    const auto hub = channel.receive<Address>();
    const Context context;
    raw::pin_this_thread(request.peer_cpu);
    std::deque<Worker> workers;
    std::deque<Player> players;
    while (players.size() < request.size) {
        Player& player = players.emplace_back(workers.emplace_back(context), hub);
        channel.send(workers.back().address());
        player.send(player.receive());
    }
    while (const std::uint64_t word = players.front().receive()) {
        players.front().send(word);
    }
}

void measure_peers(const raw::Request& request) {
    tool::PeerProcess peers("the peers", [&](tool::Channel& way) { be_peers(way, request); });
    const Context context;
    raw::pin_this_thread(request.cpu);
    const Worker worker(context);
    peers.channel().send(worker.address());
    const double unconnected = shared_bytes();
    std::deque<Player> players;
    const auto round_trip = [](Player& player) {
        player.send(1);
        player.receive();
    };
    while (players.size() < request.size) {
        round_trip(players.emplace_back(worker, peers.channel().receive<Address>()));
    }
    const double shared = (shared_bytes() - unconnected) / static_cast<double>(request.size);

    const double trip = raw::seconds_per_call(
        request, [&] { round_trip(players.front()); }, [] {});
    const double poll = raw::seconds_per_call(
        request, [&] { worker.progress(); }, [] {});
    // All threads count.
    const std::clock_t used = std::clock();
    const auto start = Stopwatch::now();
    while (seconds_since(start) * 1e3 < request.milliseconds) {
        worker.wait(static_cast<int>(request.milliseconds));
    }
    const double busy = static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC;
    std::printf(
        "{\"shared_kib\": %g, \"poll_ns\": %g, \"latency_us\": %g, \"waiting_percent\": %g}\n",
        shared / 1024, poll * 1e9, trip / 2 * 1e6, busy / seconds_since(start) * 100);
    players.front().send(0);
    peers.join();
}

int run(const std::vector<std::string>& words) {
    if (words.size() != 5) {
        throw tool::UsageError("it takes start|endpoints|peers COUNT MILLISECONDS CPU CPU");
    }
    const raw::Request request{
        words[0], tool::parse_number(words[1], "COUNT", 1, 10'000'000),
        static_cast<double>(tool::parse_number(words[2], "MILLISECONDS", 1, 3'600'000)), words[3],
        words[4]};
    if (request.name == "start") {
        measure_start();
    } else if (request.name == "endpoints") {
        measure_endpoints(request.size);
    } else if (request.name == "peers") {
        measure_peers(request);
    } else {
        throw tool::UsageError("no case is named " + request.name);
    }
    return 0;
}

} // namespace

int main(int argc, char** argv) {
    return weft::tool::run_tool("weft-scale", [&] { return run({argv + 1, argv + argc}); });
}
