// The machine as plain data, and the distances and bandwidths that follow from it.
#pragma once

#include <weft/topology.h>
#include <weft/transport/machine.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct Layout {
    /// The kind of a PCI device that is neither GPU nor adapter. It can be asked about, but the C
    /// API does not list it.
    static constexpr auto other_device = static_cast<weft_node_kind>(0);

    /// The fields are those of weft_node_info.
    struct Node {
        weft_node_kind kind = other_device;
        int parent = -1;
        int index = -1;
        int numa_node = -1;
        std::string name;
        std::string bus_id;
        std::string cpus;
        std::uint64_t memory_bytes = 0;
        double link_gb_s = 0;
        /// Equal for devices behind one port, such as the functions of one card.
        std::string slot;
    };

    struct Cpu {
        CpuKind kind = CpuKind::other;
        std::string model;
        std::string architecture;
        std::uint32_t packages = 0;
        std::uint32_t numa_nodes = 0;
        std::uint32_t cores = 0;
        std::uint32_t threads = 0;
    };

    struct Link {
        Distance distance = Distance::sys;
        double gb_s = 0;
    };

    Cpu cpu;
    std::vector<Node> nodes;     ///< Each after its parent.
    std::vector<GpuSurvey> gpus; ///< Tidied. Each has a node.

    /// A PCI device by its bus id in any spelling, or by an adapter's interface; null if none.
    [[nodiscard]] const Node* find(std::string_view device) const;

    /// The narrowest link on the way up.
    [[nodiscard]] double host_gb_s(const Node& device) const;
    [[nodiscard]] Link link(const Node& device, const Node& other) const;

    /// The tree depth first, without branches of PCI that lead to no GPU or adapter. It points into
    /// this object.
    [[nodiscard]] std::vector<weft_node_info> listed_nodes() const;
    [[nodiscard]] std::vector<weft_gpu_info> listed_gpus() const;
};

} // namespace weft
