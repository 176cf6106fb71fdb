// The topology of the machine that runs the tests, with made-up surveys: loading and binding.

#include "topology/machines.hpp"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstdlib>
#include <thread>

using namespace weft;
using namespace weft::test;

namespace {

// In a domain that no machine has.
constexpr const char* first_gpu = "ffe0:0a:00.0";
constexpr const char* second_gpu = "ffe0:0b:00.0";

/// As NVML gives them: long upper-case ids, in its own order, and each link by itself.
std::vector<GpuSurvey> two_gpus() {
    const GpuSurvey::Link link = {"0000FFE0:0A:00.0", 26.5625};
    return {{"0000FFE0:0B:00.0", "Second <&\"> GPU", "GPU-b", 2 << 20, 31.507692, {link, link}},
            {"0000FFE0:0A:00.0", "First GPU", "GPU-a", 1 << 20, 63.015385, {}},
            {"", "A GPU without a bus id", "GPU-c", 0, 0, {}}};
}

cpu_set_t own_cpus() {
    cpu_set_t cpus;
    CHECK_EQUAL(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
    return cpus;
}

int own_cpu_count() {
    const cpu_set_t cpus = own_cpus();
    return CPU_COUNT(&cpus);
}

void pin_to_one_cpu() {
    if (own_cpu_count() < 2) {
        skip("this process has only one CPU");
    }
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQUAL(sched_setaffinity(0, sizeof(one), &one), 0);
}

int memory_policy(void* address) {
    int policy = -1;
    if (syscall(SYS_get_mempolicy, &policy, nullptr, 0, address, MPOL_F_ADDR) != 0) {
        skip("this kernel or container has no memory policies");
    }
    return policy;
}

char* fresh_pages(std::size_t length) {
    return static_cast<char*>(
        mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

/// Makes hwloc discover a file's machine, and bind on the real one as if it were that.
void pretend_to_be(const std::string& path) {
    setenv("HWLOC_XMLFILE", path.c_str(), 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
}

} // namespace

WEFT_TEST(cpu_kind_loads_nothing_and_agrees_with_the_kernel) {
    int surveys = 0;
    Topology topology(
        "", [&] { return ++surveys, two_gpus(); }, nullptr);
    const CpuKind kind = topology.cpu_kind();
    CHECK_EQUAL(surveys, 0);
    CHECK_EQUAL(kind, layout_of(topology).cpu.kind);
    CHECK_EQUAL(surveys, 1);
}

WEFT_TEST(many_threads_load_it_once) {
    std::atomic<int> surveys = 0;
    Topology topology(
        "", [&] { return ++surveys, two_gpus(); }, nullptr);
    std::vector<std::thread> threads(8);
    for (std::thread& thread : threads) {
        thread = std::thread([&] {
            CHECK_EQUAL(topology.distance(first_gpu, second_gpu), Distance::nvl);
            CHECK_CONTAINS(*topology.xml(), "First GPU");
        });
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
    CHECK_EQUAL(surveys.load(), 1);
}

WEFT_TEST(surveyed_gpus_count_though_sysfs_lacks_them) {
    Topology topology("", two_gpus, nullptr);
    const std::vector<weft_gpu_info> gpus = layout_of(topology).listed_gpus();
    CHECK_EQUAL(gpus.size(), 2U);
    CHECK_EQUAL(std::string(gpus[0].bus_id), first_gpu);
    CHECK_EQUAL(std::string(gpus[1].uuid), "GPU-b");
    CHECK_EQUAL(topology.host_bandwidth(first_gpu), 63.015);
    // Only the second GPU told of the links.
    CHECK_EQUAL(topology.peer_bandwidth(first_gpu, second_gpu), 53.125);
    CHECK_EQUAL(topology.peer_bandwidth(second_gpu, first_gpu), 53.125);
}

WEFT_TEST(dump_of_this_machine_carries_the_survey) {
    Topology live("", two_gpus, nullptr);
    Topology copy = from_file(scratch_file(*live.xml()));
    CHECK_EQUAL(all_answers(copy), all_answers(live));
    CHECK_EQUAL(layout_of(copy).gpus.at(1).name, "Second <&\"> GPU");
}

WEFT_TEST(gpus_that_the_survey_leaves_out_stay_in_the_tree_only) {
    pretend_to_be(machine_file("guest-4gpu"));
    const auto survey = [] {
        return std::vector<GpuSurvey>{{"0000:03:00.0", "Mine", "", 0, 0, {}}};
    };
    Topology topology("", survey, nullptr);
    CHECK_EQUAL(layout_of(topology).gpus.size(), 1U);
    CHECK_EQUAL(topology.distance("0000:03:00.0", "0000:02:00.0"), Distance::pix);
}

WEFT_TEST(helper_of_a_pinned_thread_gets_more_cpus_and_its_maker_stays_pinned) {
    pin_to_one_cpu();
    Topology topology("", two_gpus, nullptr);
    CHECK(topology.load().ok());
    for (const char* device : {first_gpu, "an unknown device"}) {
        std::thread([&] {
            CHECK_EQUAL(own_cpu_count(), 1);
            topology.bind_thread_near(device);
            CHECK(own_cpu_count() > 1);
        }).join();
    }
    CHECK_EQUAL(own_cpu_count(), 1);
}

WEFT_TEST(helper_that_finds_no_memory_stays_where_it_is_and_the_next_one_moves) {
    pin_to_one_cpu();
    bool starved = true;
    Topology topology(
        "", [&] { return std::exchange(starved, false) ? throw std::bad_alloc() : two_gpus(); },
        nullptr);
    topology.bind_thread_near(first_gpu);
    CHECK(!starved);
    CHECK_EQUAL(own_cpu_count(), 1);
    topology.bind_thread_near(first_gpu);
    CHECK(own_cpu_count() > 1);
}

WEFT_TEST(helper_takes_the_near_cpus_that_are_allowed_or_else_all_allowed) {
    const cpu_set_t cpus = own_cpus();
    if (!CPU_ISSET(0, &cpus) || !CPU_ISSET(1, &cpus)) {
        skip("this process may not use CPUs 0 and 1");
    }
    // GPU 0 is near CPUs 0 to 3, and GPU 7 near 4 to 7.
    const auto bound_to = [](const char* allowed, const char* gpu) {
        std::string text = machine_text("pci-8gpu");
        const std::string all = "allowed_cpuset=\"0xff";
        text.replace(text.find(all), all.size(), concat("allowed_cpuset=\"", allowed));
        pretend_to_be(scratch_file(text));
        Topology("", nullptr, nullptr).bind_thread_near(gpu);
        const cpu_set_t now = own_cpus();
        return concat(CPU_COUNT(&now), " with ", CPU_ISSET(1, &now) ? "CPU 1" : "others");
    };
    CHECK_EQUAL(bound_to("0xf2", "0000:13:00.0"), "1 with CPU 1");
    CHECK_EQUAL(bound_to("0x03", "0000:8d:00.0"), "2 with CPU 1");
}

WEFT_TEST(memory_is_placed_in_whole_pages_only) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    char* pages = fresh_pages(3 * page);
    CHECK_EQUAL(memory_policy(pages), MPOL_DEFAULT);
    pretend_to_be(machine_file("pci-8gpu"));
    std::string log;
    Topology topology("", nullptr, [&](weft_log_level, std::string_view line) { log += line; });
    topology.place_memory_near("0000:13:00.0", pages + 1, 3 * page - 2);
    if (log.find("cannot place") != std::string::npos) {
        skip("this process may not place memory on NUMA node 0");
    }
    CHECK_EQUAL(memory_policy(pages), MPOL_DEFAULT);
    CHECK(memory_policy(pages + page) != MPOL_DEFAULT);
    CHECK(memory_policy(pages + page) != MPOL_BIND); // Which would fail when the node is full.
    CHECK_EQUAL(memory_policy(pages + 2 * page), MPOL_DEFAULT);
}

WEFT_TEST(injected_topology_binds_nothing) {
    pin_to_one_cpu();
    setenv("HWLOC_THISSYSTEM", "1", 1);
    Topology topology = machine("pci-8gpu");
    topology.bind_thread_near("0000:13:00.0");
    CHECK_EQUAL(own_cpu_count(), 1);
    char* pages = fresh_pages(1 << 20);
    topology.place_memory_near("0000:13:00.0", pages, 1 << 20);
    CHECK_EQUAL(memory_policy(pages), MPOL_DEFAULT);
}
