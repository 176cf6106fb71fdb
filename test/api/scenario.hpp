// What the tests of the public API share: a scenario that runs once for each kind of memory, and
// the steps that several of them take.
//
// The name of every test that needs a GPU starts with "gpu_". A CUDA context takes up to a second
// to make, so such a test goes through all its kinds in one set of processes.
#pragma once

#include "cuda/gpu.hpp"
#include "support/rank.hpp"

#include <cstdlib>
#include <map>
#include <span>

namespace weft::test {

inline constexpr std::span<const weft_memory_kind> gpu_kinds = std::span(all_kinds).subspan(2);

/// How often to repeat something: `usual`, or a tenth of that under TEST_BRIEF, which is for
/// emulated machines.
inline std::size_t repeats(std::size_t usual) {
    return std::getenv("TEST_BRIEF") == nullptr ? usual : (usual + 9) / 10;
}

/// Whether the environment forces all traffic through a transport for network adapters.
inline bool on_adapters() {
    return transports_forced() && (transport_allowed("verbs") || transport_allowed("ofi"));
}

using Scenario = void (*)(Rank&, weft_memory_kind);

using Scenarios = std::vector<std::pair<std::string, Scenario>>;

/// A scenario that skips does so on both ranks. The others still run, and the skip comes last.
inline void run_scenarios(const Scenarios& scenarios, std::span<const weft_memory_kind> kinds) {
    run_processes(2, [&](Process& process) {
        std::string left_out;
        for (const auto& [name, scenario] : scenarios) {
            Rank rank(process);
            try {
                for (const weft_memory_kind kind : kinds) {
                    set_subject(name + " in " + weft_memory_kind_name(kind) + " memory");
                    scenario(rank, kind);
                    rank.barrier();
                }
            } catch (const Skipped& skipped) {
                if (scenarios.size() == 1) {
                    throw;
                }
                left_out += name + ": " + skipped.reason + "; ";
                rank.barrier();
            }
        }
        if (!left_out.empty()) {
            skip(left_out + "any other scenario passed");
        }
    });
}

/// Registers the test `name` for host and shared memory, on two ranks. For the other kinds, all the
/// scenarios of TOPIC_test.cpp make up the one test "gpu_TOPIC_scenarios".
inline bool add_for_each_kind(const std::string& name, Scenario scenario, std::string file) {
    static std::map<std::string, Scenarios> by_topic;
    file.erase(0, file.rfind('/') + 1);
    const std::string topic = file.substr(0, file.rfind('_'));
    by_topic[topic].emplace_back(name, scenario);
    if (by_topic[topic].size() == 1) {
        const auto run_on_gpu = [topic] {
            need_gpus();
            run_scenarios(by_topic[topic], gpu_kinds);
        };
        add_test("gpu_" + topic + "_scenarios", run_on_gpu, 4 * default_seconds);
    }
    return add_test(name, [=] { run_scenarios({{name, scenario}}, plain_kinds); });
}

/// A number as an operation's context, and back.
inline void* as_context(std::size_t number) {
    return reinterpret_cast<void*>(number);
}
inline std::size_t number_of(const weft_completion& entry) {
    return reinterpret_cast<std::size_t>(entry.context);
}

inline weft_op_params with_flags(std::uint32_t flags, std::size_t context = 0) {
    return sized(weft_op_params{.flags = flags, .context = as_context(context)});
}

/// The way that a put of `length` bytes from this buffer to this region takes.
inline Way chosen(Side& side, weft_ep* ep, const void* buffer, weft_key key, std::uint64_t length,
                  Where where = {}) {
    Way way = side.explain(ep, {.buffer = buffer, .key = key, .length = length}, where)[0];
    if ((way.flags & WEFT_CANDIDATE_CHOSEN) == 0) {
        where.blame("there is no way: " + way.reason);
    }
    return way;
}

/// Shows that the worker is usable: data makes a round trip through the start of the region.
inline void round_trip(Side& side, weft_ep* ep, weft_key key, std::size_t length = 64,
                       std::uint64_t seed = 77, Where where = {}) {
    const Buffer source(WEFT_MEMORY_HOST, length);
    const Buffer copy(WEFT_MEMORY_HOST, length);
    source.fill(seed);
    copy.fill(seed + 1);
    side.put(ep, source.data(), length, key, 0, where);
    side.get(ep, copy.data(), length, key, 0, where);
    copy.check_all(seed, {}, where);
}

} // namespace weft::test

#define WEFT_TEST_EACH_KIND(name)                                                 \
    static void scenario_##name(::weft::test::Rank& rank, weft_memory_kind kind); \
    static const bool added_##name =                                              \
        ::weft::test::add_for_each_kind(#name, scenario_##name, __FILE__);        \
    static void scenario_##name(::weft::test::Rank& rank, weft_memory_kind kind)
