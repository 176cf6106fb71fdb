// What a run does, as the environment and the seed decide it.
//
//   CHAOS_SEED     The first round's seed; each round takes the next number (1)
//   CHAOS_ROUNDS   How many rounds (10), unless
//   CHAOS_SECONDS  says for how long to begin new ones
//   CHAOS_FAULTS   A list of the names in `fault_names`, or "all" or "none" (`usual_faults`)
//   CHAOS_HISTORY  How many lines of history a failure prints (80)
//   CHAOS_LINK     The interface to cut. Only for the RDMA guest, whose interfaces are the test's.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace weft::test::chaos {

enum Fault : std::size_t {
    killing,    ///< SIGKILL, and a new process in its place.
    stopping,   ///< SIGSTOP, and later SIGCONT.
    closing,    ///< The context is destroyed with work pending, and a new one is made.
    withdrawal, ///< A region is deregistered while peers use it.
    outage,     ///< The link loses all packets, for less than the peers wait.
    cut,        ///< The same, for longer.
    reset,      ///< A TCP connection ends.
    hiccup,     ///< A system call is interrupted or does a part of its work, which is no error.
    refusal,    ///< A system call fails for lack of descriptors or memory.
    allocation, ///< operator new fails for a large block, or in a call that creates something.
    exhaustion, ///< It fails for any block.
    fault_count
};

inline constexpr std::array<const char*, fault_count> fault_names = {
    "kill",  "stop",   "close",   "withdrawal", "outage",    "cut",
    "reset", "hiccup", "refusal", "allocation", "exhaustion"};

inline constexpr const char* usual_faults =
    "kill,stop,close,withdrawal,outage,cut,reset,hiccup,refusal,allocation";

using Faults = std::bitset<fault_count>;

/// SplitMix64, so that a seed means the same with every standard library.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : state_(seed) { state_ = next(); }

    std::uint64_t next() {
        std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
        bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
        return bits ^ (bits >> 31U);
    }
    std::size_t below(std::size_t limit) { return next() % limit; }
    std::size_t between(std::size_t least, std::size_t most) {
        return least + below(most - least + 1);
    }
    bool one_in(std::size_t cases) { return below(cases) == 0; }

    template <typename Value>
    Value pick(std::initializer_list<Value> values) {
        return values.begin()[below(values.size())];
    }

    /// Up to `most`: all orders of magnitude alike, and often next to a power of two.
    std::size_t length(std::size_t most);

private:
    std::uint64_t state_;
};

struct Run {
    static Run from_environment();

    std::uint64_t seed;
    std::uint64_t rounds;
    std::uint64_t seconds;
    std::uint64_t history;
    Faults faults;
    std::string link;
    bool gpu = false;
};

/// One round. Each takes only some of the kinds of fault, since one that excuses errors would hide
/// those that another must not cause.
struct Plan {
    Plan(const Run& run, std::uint64_t its_seed);

    [[nodiscard]] std::string describe() const;

    std::uint64_t seed;
    bool gpu;
    Faults faults;
    std::size_t longest;
    bool collectives;
    std::vector<std::pair<std::string, std::string>> settings;
};

} // namespace weft::test::chaos
