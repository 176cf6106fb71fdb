/* The machine as Weft sees it: CPUs, NUMA nodes, PCI switches, GPUs and network adapters, and how
 * far apart they are. Include <weft/weft.h>.
 *
 * The first of these calls loads the topology, which takes milliseconds and asks the GPUs' driver;
 * with WEFT_TOPOLOGY_FILE they describe that file's machine. They are thread-safe. Listing calls
 * work as in inspect.h. Strings are never null, and live as long as the context. A bandwidth is in
 * GB/s in one direction, and 0 if it is not known.
 */
#ifndef WEFT_TOPOLOGY_H
#define WEFT_TOPOLOGY_H

#include <weft/types.h>

WEFT_BEGIN_DECLARATIONS

/* clang-format off */
typedef WEFT_ENUM(weft_cpu_kind) {
    WEFT_CPU_OTHER = 0,
    WEFT_CPU_INTEL = 1,
    WEFT_CPU_AMD   = 2,
    WEFT_CPU_ARM   = 3
} weft_cpu_kind;

/** Nearest first. */
typedef WEFT_ENUM(weft_distance) {
    WEFT_DISTANCE_LOC = 0, /**< The same device. */
    WEFT_DISTANCE_NVL = 1, /**< Joined by NVLink, directly or through switches. */
    WEFT_DISTANCE_PIX = 2, /**< Under one PCI switch. */
    WEFT_DISTANCE_PXB = 3, /**< Under several PCI switches, without passing a host bridge. */
    WEFT_DISTANCE_PHB = 4, /**< Through a host bridge, within one NUMA node. */
    WEFT_DISTANCE_SYS = 5  /**< Across NUMA nodes, or not known. */
} weft_distance;

typedef WEFT_ENUM(weft_node_kind) {
    WEFT_NODE_MACHINE     = 1,
    WEFT_NODE_PACKAGE     = 2, /**< A CPU socket. */
    WEFT_NODE_NUMA        = 3,
    WEFT_NODE_HOST_BRIDGE = 4, /**< With its root ports. */
    WEFT_NODE_PCI_SWITCH  = 5, /**< With its upstream and downstream ports. */
    WEFT_NODE_GPU         = 6,
    WEFT_NODE_ADAPTER     = 7  /**< A network adapter. */
} weft_node_kind;
/* clang-format on */

/** "other", "Intel", "AMD", "Arm"; null for an unknown value. */
WEFT_API const char* weft_cpu_kind_name(weft_cpu_kind kind);

/** "LOC", "NVL", "PIX", "PXB", "PHB", "SYS"; null for an unknown value. */
WEFT_API const char* weft_distance_name(weft_distance distance);

/** "machine", "package", "numa", "host-bridge", "pci-switch", "gpu", "adapter"; null for others. */
WEFT_API const char* weft_node_kind_name(weft_node_kind kind);

typedef struct weft_cpu_info {
    weft_cpu_kind kind;
    uint32_t reserved;
    const char* model;
    const char* architecture; /**< As uname gives it. */
    uint32_t packages;
    uint32_t numa_nodes;
    uint32_t cores;
    uint32_t threads;
} weft_cpu_info;

/** Describes the machine's processors. */
WEFT_API weft_status weft_topology_cpu(weft_context* context, weft_cpu_info* cpu, size_t info_size);

typedef struct weft_node_info {
    weft_node_kind kind;
    int32_t parent; /**< Its position in the list; -1 for the machine. */
    /** A package's or NUMA node's number, or a position in weft_topology_gpus; else -1. */
    int32_t index;
    int32_t numa_node; /**< That it lies in; -1 for several or not known. */
    /** The host's name, a CPU's or GPU's model, or an adapter's interfaces, as in "ib0,mlx5_0". */
    const char* name;
    const char* bus_id;    /**< Of a GPU, an adapter, or a switch's upstream port. */
    const char* cpus;      /**< Those nearest to it, as in "0-15,32-47". */
    uint64_t memory_bytes; /**< Of the machine, a NUMA node or a GPU. */
    double link_gb_s;      /**< Of the PCI link to its parent. */
} weft_node_info;

/** Lists the tree depth first. Of PCI it holds the GPUs and adapters, and what leads to them. */
WEFT_API int weft_topology_nodes(weft_context* context, weft_node_info* nodes, size_t capacity,
                                 size_t element_size);

typedef struct weft_gpu_info {
    const char* bus_id; /**< As in "0000:3b:00.0". */
    const char* name;
    const char* uuid;
    uint64_t memory_bytes;
    double host_gb_s;   /**< The narrowest PCI link on the way to the host. */
    double nvlink_gb_s; /**< All its NVLinks together. */
    int32_t numa_node;  /**< -1 if not known. */
    uint32_t reserved;
} weft_gpu_info;

/** Lists the machine's GPUs by bus id, whether or not this process may use them. So a position in
 *  the list is no CUDA ordinal: match by UUID or bus id. */
WEFT_API int weft_topology_gpus(weft_context* context, weft_gpu_info* gpus, size_t capacity,
                                size_t element_size);

typedef struct weft_link_info {
    weft_distance distance;
    uint32_t reserved;
    /** Of the NVLinks between the two, else of the narrowest PCI link on the way; 0 for LOC. */
    double bandwidth_gb_s;
} weft_link_info;

/** The way between two PCI devices. Each is named by its bus id (in either case, with a domain of 4
 *  or 8 digits) or by one of an adapter's interfaces. One that the machine lacks is an error. */
WEFT_API weft_status weft_topology_link(weft_context* context, const char* device,
                                        const char* other_device, weft_link_info* link,
                                        size_t info_size);

/** The topology as hwloc XML with the GPUs' facts added: the text that WEFT_TOPOLOGY_FILE takes. */
WEFT_API weft_status weft_topology_xml(weft_context* context, const char** xml);

WEFT_END_DECLARATIONS

#endif
