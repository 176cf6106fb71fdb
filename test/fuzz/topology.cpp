// Topology files: any tree of PCI devices, and any facts about GPUs. The XML itself is always well
// formed, since reading that is hwloc's work.
#include "base/system.hpp"
#include "fuzz/fuzz.hpp"
#include "topology/answers.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>

namespace weft::test::fuzz::topologies {

class Writer {
public:
    explicit Writer(Input& input) : input_(input) {}

    std::string machine() {
        std::string inside = gpu_facts();
        for (const int package : {0, 1}) {
            const std::string place = concat(" os_index='", package, "'", sets(1 << package));
            std::string parts = object("NUMANode", place) + object("PU", place);
            parts += host_bridges();
            inside += object("Package", place, parts);
        }
        inside += host_bridges();
        std::string xml = concat(
            "<?xml version='1.0' encoding='UTF-8'?>\n<!DOCTYPE topology SYSTEM 'hwloc2.dtd'>\n"
            "<topology version='2.0'>\n",
            object("Machine", " os_index='0' allowed_cpuset='0x3' allowed_nodeset='0x3'" + sets(3),
                   inside),
            "</topology>\n");
        std::ranges::replace(xml, '\'', '"');
        return xml;
    }

private:
    static std::string sets(int bits) {
        std::string all;
        for (const char* name : {"cpuset", "complete_cpuset", "nodeset", "complete_nodeset"}) {
            all += concat(" ", name, "='0x", bits, "'");
        }
        return all;
    }

    std::string object(const char* type, const std::string& more, const std::string& inside = "") {
        return concat("<object type='", type, "' gp_index='", ++objects_, "'", more, ">\n", inside,
                      "</object>\n");
    }

    /// Few, so that facts meet devices, and devices each other.
    std::string bus_id() {
        const std::size_t number = input_.below(16);
        return concat("0000:0", number / 2, ":00.", number % 2);
    }

    std::string host_bridges() {
        std::string all;
        for (std::size_t left = input_.below(3); left > 0; --left) {
            all +=
                input_.one_in(4)
                    ? devices(0)
                    : object("Bridge", " bridge_type='0-1' bridge_pci='0000:[00-ff]'", devices(0));
        }
        return all;
    }

    std::string devices(int depth) {
        std::string all;
        for (std::size_t left = depth < 5 && objects_ < 40 ? input_.below(4) : 0; left > 0;
             --left) {
            const std::string_view type = input_.among(
                {"0302 [10de", "0604 [1000", "0604 [8086", "0207 [15b3", "0108 [144d"});
            std::string facts = concat(" pci_busid='", bus_id(), "' pci_type='", type,
                                       ":0001] [0000:0000] 00' pci_link_speed='");
            facts += concat(input_.among({"31.5", "0", "4", "-1", "1e30", "inf", "nan"}), "'");
            if (type.starts_with("0604")) {
                all += object("Bridge", " bridge_type='1-1' bridge_pci='0000:[00-ff]'" + facts,
                              devices(depth + 1));
            } else if (input_.one_in(3)) {
                all += object("PCIDev", facts, object("OSDev", " name='ib0' osdev_type='3'"));
            } else {
                all += object("PCIDev", facts);
            }
        }
        return all;
    }

    /// Now and then with a part replaced by any text that needs no escaping.
    std::string info(std::size_t gpu, const char* name, std::string value) {
        if (input_.one_in(8)) {
            std::string other(input_.text(input_.below(24)));
            std::erase_if(other, [](char letter) {
                return letter < ' ' || letter > '~' ||
                       std::string_view("<>&'\"").find(letter) != std::string_view::npos;
            });
            const std::size_t start = input_.below(value.size() + 1);
            value.replace(start, input_.below(value.size() + 1), other);
        }
        return concat("<info name='WeftGpu", gpu, name, "' value='", value, "'/>\n");
    }

    const char* number() { return input_.among({"50000", "0", "1", "18446744073709551615"}); }

    std::string gpu_facts() {
        std::string all;
        for (std::size_t gpu = 0, count = input_.below(5); gpu < count; ++gpu) {
            all += info(gpu, "BusId", bus_id());
            all += info(gpu, "Name", "H100");
            all += info(gpu, "MemoryBytes", number());
            all += info(gpu, "PciMBps", number());
            std::string links;
            for (std::size_t left = input_.below(4); left > 0; --left) {
                links += input_.one_in(2) ? "switch" : bus_id();
                links += concat("=", number(), left > 1 ? "," : "");
            }
            all += info(gpu, "NvlinkMBps", links);
        }
        return all;
    }

    Input& input_;
    int objects_ = 0;
};

/// The path stays valid until the next call.
std::string file_with(std::string_view text) {
    static Descriptor file;
    file = Descriptor(memfd_create("topology", MFD_CLOEXEC));
    CHECK_EQUAL(write(file.get(), text.data(), text.size()), static_cast<ssize_t>(text.size()));
    return concat("/proc/self/fd/", file.get());
}

void check_links(const Layout& layout) {
    for (const weft_node_info& node : layout.listed_nodes()) {
        const Layout::Node* device = layout.find(node.bus_id);
        for (const GpuSurvey& facts : layout.gpus) {
            const Layout::Node* gpu = layout.find(facts.bus_id);
            CHECK(gpu != nullptr && gpu->kind == WEFT_NODE_GPU);
            if (device != nullptr) {
                const Layout::Link there = layout.link(*device, *gpu);
                const Layout::Link back = layout.link(*gpu, *device);
                CHECK(std::isfinite(there.gb_s) && there.gb_s >= 0);
                CHECK(there.distance == back.distance && there.gb_s == back.gb_s);
                CHECK_EQUAL(there.distance == Distance::loc, device == gpu);
                reach(distance_name(there.distance));
            }
        }
    }
}

void run(Input& input) {
    Topology topology = from_file(file_with(Writer(input).machine()));
    if (const Status loaded = topology.load(); !loaded.ok()) {
        CHECK_EQUAL(loaded.code(), WEFT_ERR_INVALID_SETTING);
        CHECK_CONTAINS(loaded.message(), ": WeftGpu");
        reach("a refused fact");
        return;
    }
    check_links(layout_of(topology));
    const Result<const char*> dump = topology.xml();
    CHECK(dump.ok());
    Topology again = from_file(file_with(*dump));
    CHECK_EQUAL(all_answers(again), all_answers(topology));
}

const bool added =
    add_target({"topology", run, 1'000, {"a refused fact", "LOC", "NVL", "PIX", "PHB", "SYS"}});

} // namespace weft::test::fuzz::topologies
