// weft/topology.h, through the shared library.

#include "support/harness.hpp"

// Both, since they share a namespace and must not clash.
#include <weft/transport.hpp>
#include <weft/weft.hpp>

using namespace weft;

namespace {

Context pci_machine() {
    return Context({{"TOPOLOGY_FILE", TOPOLOGY_MACHINES "/pci-8gpu.xml"}});
}

} // namespace

WEFT_TEST(context_describes_the_injected_machine) {
    const Context context = pci_machine();
    const weft_cpu_info cpu = context.topology_cpu();
    CHECK_EQUAL(std::string(weft_cpu_kind_name(cpu.kind)), "Intel");
    CHECK_CONTAINS(cpu.model, "Xeon");
    CHECK_EQUAL(cpu.packages, 2U);
    CHECK_EQUAL(context.topology_nodes().size(), 24U);
    CHECK_CONTAINS(context.topology_xml(), "WeftGpu7BusId");

    const std::vector<weft_gpu_info> gpus = context.topology_gpus();
    CHECK_EQUAL(gpus.size(), 8U);
    CHECK_EQUAL(context.topology_link(gpus[6].bus_id, "00000000:8D:00.0").distance,
                WEFT_DISTANCE_NVL);
    CHECK_EQUAL(context.topology_link(gpus[6].bus_id, gpus[7].bus_id).bandwidth_gb_s, 300.0);
    CHECK_EQUAL(context.topology_link("mlx5_0", gpus[2].bus_id).distance, WEFT_DISTANCE_PXB);
}

WEFT_TEST(context_describes_this_machine) {
    const Context context;
    CHECK(context.topology_cpu().threads >= 1);
    CHECK_EQUAL(context.topology_nodes().at(0).kind, WEFT_NODE_MACHINE);
}

WEFT_TEST(missing_file_fails_the_context_by_name) {
    const weft_setting setting = {"WEFT_TOPOLOGY_FILE", TOPOLOGY_MACHINES "/absent.xml"};
    const weft_context_params params = {sizeof(params), 0, &setting, 1, sizeof(setting), {}, {}};
    weft_context* context = nullptr;
    CHECK_EQUAL(weft_context_create(&params, &context), WEFT_ERR_INVALID_SETTING);
    CHECK_CONTAINS(weft_last_error(), "WEFT_TOPOLOGY_FILE");
    CHECK_CONTAINS(weft_last_error(), "absent.xml");
}

WEFT_TEST(listing_keeps_to_capacity_and_element_size) {
    struct Newer {
        weft_gpu_info known;
        std::uint64_t added;
    };
    const Context context = pci_machine();
    CHECK_EQUAL(weft_topology_gpus(context.get(), nullptr, 0, sizeof(weft_gpu_info)), 8);
    std::array<Newer, 3> gpus{};
    gpus[2].known.numa_node = 77;
    CHECK_EQUAL(weft_topology_gpus(context.get(), &gpus[0].known, 2, sizeof(Newer)), 8);
    CHECK_EQUAL(std::string(gpus[1].known.bus_id), "0000:14:00.0");
    CHECK_EQUAL(gpus[2].known.numa_node, 77);
}

WEFT_TEST(bad_arguments_are_named) {
    const Context owner = pci_machine();
    weft_context* context = owner.get();
    weft_link_info link = {WEFT_DISTANCE_LOC, 0, -1};
    CHECK_EQUAL(weft_topology_link(context, "mlx5_0", "mlx5_9", &link, sizeof link),
                WEFT_ERR_INVALID_ARGUMENT);
    CHECK_CONTAINS(weft_last_error(), "mlx5_9");
    CHECK_EQUAL(link.bandwidth_gb_s, -1.0);
    CHECK_EQUAL(weft_topology_link(context, nullptr, "ib0", &link, sizeof link),
                WEFT_ERR_INVALID_ARGUMENT);
    CHECK_EQUAL(weft_topology_link(context, "ib0", "ib1", nullptr, sizeof link),
                WEFT_ERR_INVALID_ARGUMENT);

    weft_cpu_info cpu{};
    CHECK_EQUAL(weft_topology_cpu(context, &cpu, 0), WEFT_ERR_INVALID_ARGUMENT);
    CHECK_CONTAINS(weft_last_error(), "size");
    CHECK_EQUAL(weft_topology_xml(context, nullptr), WEFT_ERR_INVALID_ARGUMENT);
    CHECK_EQUAL(weft_topology_nodes(context, nullptr, 4, sizeof(weft_node_info)),
                WEFT_ERR_INVALID_ARGUMENT);
    CHECK_EQUAL(weft_topology_gpus(nullptr, nullptr, 0, sizeof(weft_gpu_info)),
                WEFT_ERR_INVALID_HANDLE);
}

WEFT_TEST(unknown_values_have_no_name) {
    CHECK_EQUAL(std::string(weft_distance_name(WEFT_DISTANCE_SYS)), "SYS");
    CHECK_EQUAL(std::string(weft_node_kind_name(WEFT_NODE_ADAPTER)), "adapter");
    for (const int value : {-1, 8}) {
        CHECK(weft_distance_name(static_cast<weft_distance>(value)) == nullptr);
        CHECK(weft_node_kind_name(static_cast<weft_node_kind>(value)) == nullptr);
        CHECK(weft_cpu_kind_name(static_cast<weft_cpu_kind>(value)) == nullptr);
    }
}
