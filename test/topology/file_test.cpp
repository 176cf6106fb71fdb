// Dumping a topology, injecting it, and refusing bad files.

#include "topology/machines.hpp"

#include <cstdlib>

using namespace weft;
using namespace weft::test;

namespace {

std::string refusal(const std::string& path) {
    Topology topology = from_file(path);
    const Status status = topology.load();
    CHECK_EQUAL(status.code(), WEFT_ERR_INVALID_SETTING);
    CHECK_CONTAINS(status.message(), "WEFT_TOPOLOGY_FILE");
    CHECK_CONTAINS(status.message(), path);
    CHECK_EQUAL(std::string(topology.load().message()), status.message());
    return status.message();
}

std::string pci_machine_with(const std::string& old_text, const std::string& new_text) {
    std::string text = machine_text("pci-8gpu");
    return scratch_file(text.replace(text.find(old_text), old_text.size(), new_text));
}

void check_dumps() {
    for (const char* name : {"pci-8gpu", "nvswitch-8gpu", "arm-sandbox-3gpu", "guest-4gpu"}) {
        Topology original = machine(name);
        Topology copy = from_file(scratch_file(*original.xml()));
        CHECK_EQUAL(all_answers(copy), all_answers(original));
        CHECK_EQUAL(std::string(*copy.xml()), *original.xml());
    }
}

void check_cut_files() {
    const std::string text = machine_text("nvswitch-8gpu");
    for (std::size_t tenths = 0; tenths < 10; ++tenths) {
        CHECK_CONTAINS(refusal(scratch_file(text.substr(0, text.size() * tenths / 10))), "XML");
    }
}

/// hwloc parses with libxml2 where that plug-in is installed, and by itself elsewhere.
void use_hwlocs_own_parser() {
    setenv("HWLOC_LIBXML", "0", 1);
}

} // namespace

WEFT_TEST(dump_then_inject_gives_the_same_answers) {
    check_dumps();
}

WEFT_TEST(dump_then_inject_gives_the_same_answers_without_libxml) {
    use_hwlocs_own_parser();
    check_dumps();
}

WEFT_TEST(cut_file_is_refused) {
    check_cut_files();
}

WEFT_TEST(cut_file_is_refused_without_libxml) {
    use_hwlocs_own_parser();
    check_cut_files();
}

WEFT_TEST(unreadable_file_is_refused_with_the_cause) {
    CHECK_CONTAINS(refusal(machine_file("absent")), "No such file");
    CHECK_CONTAINS(refusal(TOPOLOGY_MACHINES), "Is a directory");
    CHECK_CONTAINS(refusal("/dev/zero"), "larger than 64 MiB");
}

WEFT_TEST(other_xml_is_refused_with_the_remedy) {
    const std::string nccl_style = "<system version=\"1\"><cpu numaid=\"0\"/></system>\n";
    CHECK_CONTAINS(refusal(scratch_file(nccl_style)), "weft-info --topology --xml");
}

WEFT_TEST(garbled_gpu_fact_is_refused_by_name) {
    CHECK_CONTAINS(refusal(pci_machine_with("0000:14:00.0", "14")), "WeftGpu1BusId is '14'");
    CHECK_CONTAINS(refusal(pci_machine_with("\"31508\"", "\"31.5\"")), "WeftGpu0PciMBps");
    CHECK_CONTAINS(refusal(pci_machine_with("85899345920", "80G")), "WeftGpu0MemoryBytes");
    CHECK_CONTAINS(refusal(pci_machine_with("=300000", "")), "WeftGpu4NvlinkMBps");
    CHECK_CONTAINS(refusal(pci_machine_with("0000:84:00.0=", "hub=")), "WeftGpu4NvlinkMBps");
}

WEFT_TEST(after_a_bad_file_nothing_is_known) {
    Topology topology = machine("absent");
    CHECK_EQUAL(topology.cpu_kind(), CpuKind::other);
    CHECK_EQUAL(topology.distance("0000:13:00.0", "0000:14:00.0"), Distance::sys);
    CHECK_EQUAL(topology.host_bandwidth("0000:13:00.0"), 0.0);
    CHECK(!topology.xml().ok());
}
