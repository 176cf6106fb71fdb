// Distances, bandwidths and the tree, on the machines that machines/README.md describes.

#include "base/topology/bus_id.hpp"
#include "base/topology/cpu.hpp"
#include "topology/machines.hpp"

using namespace weft;
using namespace weft::test;

namespace {

constexpr double pcie3_x16 = 15.754;
constexpr double pcie4_x16 = 31.508;
constexpr double pcie5_x16 = 63.015;

std::string gpu(Topology& topology, std::size_t index) {
    return layout_of(topology).gpus.at(index).bus_id;
}

} // namespace

WEFT_TEST(pci_machine_shows_every_distance) {
    Topology topology = machine("pci-8gpu");
    CHECK_EQUAL(distance_matrix(topology), "LOC PIX PXB PHB SYS SYS SYS SYS\n"
                                           "PIX LOC PXB PHB SYS SYS SYS SYS\n"
                                           "PXB PXB LOC PHB SYS SYS SYS SYS\n"
                                           "PHB PHB PHB LOC SYS SYS SYS SYS\n"
                                           "SYS SYS SYS SYS LOC NVL PHB PHB\n"
                                           "SYS SYS SYS SYS NVL LOC PHB PHB\n"
                                           "SYS SYS SYS SYS PHB PHB LOC NVL\n"
                                           "SYS SYS SYS SYS PHB PHB NVL LOC\n");
}

WEFT_TEST(host_bandwidth_is_the_narrowest_link_on_the_way_up) {
    Topology topology = machine("pci-8gpu");
    CHECK_EQUAL(topology.host_bandwidth(gpu(topology, 1)), pcie4_x16);
    CHECK_EQUAL(topology.host_bandwidth(gpu(topology, 2)), pcie3_x16);
    CHECK_EQUAL(topology.host_bandwidth(gpu(topology, 4)), pcie3_x16);
}

WEFT_TEST(idle_gpu_counts_with_the_speed_that_its_driver_gives) {
    Topology topology = machine("pci-8gpu");
    CHECK_EQUAL(topology.host_bandwidth(gpu(topology, 0)), pcie4_x16);
}

WEFT_TEST(peer_bandwidth_counts_only_the_links_between_the_two) {
    Topology topology = machine("pci-8gpu");
    CHECK_EQUAL(topology.peer_bandwidth(gpu(topology, 0), gpu(topology, 2)), pcie3_x16);
    CHECK_EQUAL(topology.peer_bandwidth(gpu(topology, 0), gpu(topology, 7)), pcie4_x16);
    CHECK_EQUAL(topology.peer_bandwidth(gpu(topology, 4), gpu(topology, 5)), 300.0);
    // Their switch's slow link to the host is not on the way.
    CHECK_EQUAL(topology.peer_bandwidth(gpu(topology, 4), "mlx5_1"), pcie4_x16);
}

WEFT_TEST(adapters_have_a_distance_to_gpus) {
    Topology topology = machine("pci-8gpu");
    CHECK_EQUAL(topology.distance("0000:15:00.0", gpu(topology, 0)), Distance::pix);
    CHECK_EQUAL(topology.distance("mlx5_0", gpu(topology, 2)), Distance::pxb);
    CHECK_EQUAL(topology.distance("ib0", gpu(topology, 3)), Distance::phb);
    CHECK_EQUAL(topology.distance("mlx5_0", gpu(topology, 4)), Distance::sys);
    CHECK_EQUAL(topology.distance("mlx5_0", "ib0"), Distance::loc);
}

WEFT_TEST(functions_of_one_card_are_near_and_share_its_link) {
    Topology topology = machine("pci-8gpu");
    CHECK_EQUAL(topology.distance("mlx5_2", "mlx5_3"), Distance::pix);
    CHECK_EQUAL(topology.host_bandwidth("mlx5_3"), pcie3_x16);
}

WEFT_TEST(tree_has_chips_for_bridges_and_leaves_out_the_disk) {
    Topology topology = machine("pci-8gpu");
    const std::vector<weft_node_info> nodes = layout_of(topology).listed_nodes();
    std::string shape; // A letter for each node's kind, then its parent.
    for (const weft_node_info& node : nodes) {
        shape += concat(std::string(1, "?MPNHSGA"[node.kind]), node.parent, " ");
    }
    CHECK_EQUAL(shape, "M-1 P0 N1 H2 S3 G4 G4 A4 S4 G8 H2 G10 "
                       "P0 N12 H13 S14 G15 G15 A15 S14 G19 G19 A14 A14 ");
    CHECK_EQUAL(std::string(nodes[7].name), "ib0,mlx5_0");
    CHECK_EQUAL(std::string(nodes[16].cpus), "4-7");
    CHECK_EQUAL(nodes[16].numa_node, 1);
    CHECK_EQUAL(nodes[16].index, 4);
    CHECK_EQUAL(topology.distance("0000:01:00.0", gpu(topology, 0)), Distance::phb);
}

WEFT_TEST(nvswitch_joins_all_gpus_at_the_slower_ones_speed) {
    Topology topology = machine("nvswitch-8gpu");
    CHECK_EQUAL(layout_of(topology).gpus.size(), 8U);
    for (std::size_t from = 0; from < 8; ++from) {
        for (std::size_t to = 0; to < from; ++to) {
            CHECK_EQUAL(topology.distance(gpu(topology, from), gpu(topology, to)), Distance::nvl);
            CHECK_EQUAL(topology.peer_bandwidth(gpu(topology, from), gpu(topology, to)),
                        from == 7 ? 400.0 : 450.0);
        }
    }
}

WEFT_TEST(two_numa_nodes_of_one_socket_are_far_apart) {
    Topology topology = machine("nvswitch-8gpu");
    for (std::size_t index = 0; index < 8; ++index) {
        for (std::size_t adapter = 0; adapter < 4; ++adapter) {
            CHECK_EQUAL(topology.distance(gpu(topology, index), concat("mlx5_", adapter)),
                        index / 2 == adapter ? Distance::pix : Distance::sys);
        }
    }
}

WEFT_TEST(lstopo_file_names_its_gpus) {
    Topology topology = machine("nvswitch-8gpu");
    const weft_gpu_info info = layout_of(topology).listed_gpus().at(5);
    CHECK_EQUAL(std::string(info.name), "NVIDIA H100 80GB HBM3");
    CHECK_EQUAL(std::string(info.uuid), "GPU-00000000-0000-0000-0000-000000000005");
    CHECK_EQUAL(info.memory_bytes, std::uint64_t{80} << 30);
    CHECK_EQUAL(info.numa_node, 2);
    CHECK_EQUAL(info.host_gb_s, pcie5_x16);
    CHECK_EQUAL(info.nvlink_gb_s, 450.0);
}

WEFT_TEST(gpus_without_a_pci_tree_lie_in_the_only_numa_node) {
    Topology topology = machine("arm-sandbox-3gpu");
    CHECK_EQUAL(distance_matrix(topology), "LOC NVL PHB\nNVL LOC PHB\nPHB PHB LOC\n");
    CHECK_EQUAL(layout_of(topology).listed_gpus().at(0).numa_node, 0);
    CHECK_EQUAL(topology.host_bandwidth(gpu(topology, 0)), pcie5_x16);
    CHECK_EQUAL(topology.peer_bandwidth(gpu(topology, 0), gpu(topology, 2)), 0.0);
}

WEFT_TEST(guest_without_numa_facts_assumes_the_worst) {
    Topology topology = machine("guest-4gpu");
    CHECK_EQUAL(distance_matrix(topology), "LOC PHB PHB SYS\n"
                                           "PHB LOC PIX SYS\n"
                                           "PHB PIX LOC SYS\n"
                                           "SYS SYS SYS LOC\n");
    CHECK_EQUAL(layout_of(topology).listed_gpus().at(1).numa_node, -1);
    CHECK_EQUAL(topology.host_bandwidth(gpu(topology, 0)), 0.0);
}

WEFT_TEST(unknown_device_is_far_from_all_but_itself) {
    Topology topology = machine("pci-8gpu");
    CHECK_EQUAL(topology.distance("0000:ee:00.0", gpu(topology, 0)), Distance::sys);
    CHECK_EQUAL(topology.distance("0000:ee:00.0", "00000000:EE:00.0"), Distance::loc);
    CHECK_EQUAL(topology.distance("", ""), Distance::sys);
    CHECK_EQUAL(topology.host_bandwidth("mlx5"), 0.0);
    CHECK_EQUAL(topology.peer_bandwidth(gpu(topology, 0), "nonsense"), 0.0);
}

WEFT_TEST(bus_ids_are_read_in_every_spelling) {
    for (const char* text : {"0000:3b:00.0", "0000:3B:00.0", "00000000:3B:00.0", " 3b:00.0\n"}) {
        CHECK_EQUAL(canonical_bus_id(text), "0000:3b:00.0");
    }
    CHECK_EQUAL(canonical_bus_id("00010000:E1:1F.7"), "10000:e1:1f.7");
    for (const char* text : {"", "3b", "00.0", "0000:3b:00", "0000:3b:20.0", "0000:100:00.0",
                             "0000:3b:00.8", "0:0:3b:00.0", "0000:3g:00.0", "0000:-1:00.0"}) {
        CHECK_EQUAL(canonical_bus_id(text), "");
    }
    CHECK_EQUAL(machine("pci-8gpu").distance("00000000:8C:00.0", "8d:00.0"), Distance::nvl);
}

WEFT_TEST(cpu_kind_comes_from_the_file) {
    CHECK_EQUAL(machine("pci-8gpu").cpu_kind(), CpuKind::intel);
    CHECK_EQUAL(machine("nvswitch-8gpu").cpu_kind(), CpuKind::amd);
    CHECK_EQUAL(machine("arm-sandbox-3gpu").cpu_kind(), CpuKind::arm);
    CHECK_EQUAL(cpu_kind_of("", "ppc64le"), CpuKind::other);
}
