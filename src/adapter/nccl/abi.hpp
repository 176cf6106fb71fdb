// Version 10 of NCCL's interface to network plug-ins, for which NCCL installs no header. Only the
// layouts, the numbers and the names of the two tables are NCCL's.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::nccl {

enum class Result : int {
    success = 0,
    system_error = 2,
    internal_error = 3,
    invalid_argument = 4,
    invalid_usage = 5,
    remote_error = 6,
};

enum class Datatype : int {
    int8,
    uint8,
    int32,
    uint32,
    int64,
    uint64,
    float16,
    float32,
    float64,
    bfloat16,
};

enum class Reduction : int { sum, product, max, min };

enum class LogLevel : int { warn = 2, info = 3 };
inline constexpr unsigned long log_init = 0x1;
inline constexpr unsigned long log_net = 0x10;
using Logger = void (*)(LogLevel level, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);

inline constexpr int host_pointer = 0x1;
inline constexpr int cuda_pointer = 0x2;
inline constexpr std::size_t handle_size = 128;
inline constexpr std::size_t most_net_requests = 32;

struct Properties {
    const char* name;
    /// The device's folder in /sys/devices, or null.
    const char* pci_path;
    /// Equal for the ports of one adapter.
    std::uint64_t guid;
    int pointer_support;
    int registration_is_global;
    int force_flush;
    int speed_mbit_s;
    int port;
    float latency_us;
    int max_comms;
    int max_grouped_receives;
    /// For plug-ins that have code in NCCL's kernels.
    int device_code_type;
    int device_code_version;
    /// The physical devices behind this one.
    int member_count;
    int members[4];
    std::size_t max_message_bytes;
    std::size_t max_collective_bytes;
};
static_assert(sizeof(Properties) == 104);

/// A piece of the window of an allgather or reduce-scatter.
struct Part {
    void* memory;
    void* address;
    std::size_t size;
};

/// A null comm from `connect` or `accept`, or a null request, means "call again".
struct NetTable {
    const char* name;
    Result (*init)(Logger logger, void* profiler);
    Result (*devices)(int* count);
    Result (*get_properties)(int device, Properties* properties);
    Result (*listen)(int device, void* handle, void** listener);
    Result (*connect)(int device, void* config, void* handle, void** comm, void** device_comm);
    Result (*accept)(void* listener, void** comm, void** device_comm);
    Result (*register_memory)(void* comm, void* data, std::size_t size, int type, void** memory);
    void* register_dmabuf;
    Result (*deregister_memory)(void* comm, void* memory);
    Result (*isend)(void* comm, void* data, std::size_t size, int tag, void* memory, void* profiled,
                    void** request);
    Result (*irecv)(void* comm, int count, void** data, std::size_t* sizes, int* tags,
                    void** memories, void** profiled, void** request);
    Result (*iflush)(void* comm, int count, void** data, int* sizes, void** memories,
                     void** request);
    Result (*test)(void* request, int* done, int* size);
    Result (*close_send)(void* comm);
    Result (*close_receive)(void* comm);
    Result (*close_listen)(void* listener);
    void* get_device_memory;
    void* irecv_consumed;
    void* make_virtual_device;
};
static_assert(sizeof(NetTable) == 20 * sizeof(void*));

/// A window is a range of all ranks' blocks, laid one behind the other. The single buffer of an
/// allgather or reduce-scatter is what lies in the window of this rank's block.
struct CollNetTable {
    const char* name;
    Result (*init)(Logger logger);
    Result (*devices)(int* count);
    Result (*get_properties)(int device, Properties* properties);
    Result (*listen)(int device, void* handle, void** listener);
    /// It may block.
    Result (*connect)(void** handles, int ranks, int rank, void* listener, void** comm);
    Result (*reduce_support)(Datatype type, Reduction reduction, int* supported);
    Result (*register_memory)(void* comm, void* data, std::size_t size, int type, void** memory);
    void* register_dmabuf;
    Result (*deregister_memory)(void* comm, void* memory);
    Result (*iallreduce)(void* comm, void* source, void* result, std::size_t count, Datatype type,
                         Reduction reduction, void* source_memory, void* result_memory,
                         void** request);
    Result (*iallgather)(void* comm, void* source, int part_count, Part* parts,
                         std::size_t bytes_per_rank, std::size_t window_offset,
                         std::size_t window_bytes, void* source_memory, void** request);
    Result (*ireducescatter)(void* comm, int part_count, Part* parts, void* result,
                             std::size_t bytes_per_rank, std::size_t window_offset,
                             std::size_t window_bytes, Datatype type, Reduction reduction,
                             void* result_memory, void** request);
    Result (*iflush)(void* comm, void* data, int size, void* memory, void** request);
    Result (*test)(void* request, int* done, int* size);
    Result (*close)(void* comm);
    Result (*close_listen)(void* listener);
    void* make_virtual_device;
};
static_assert(sizeof(CollNetTable) == 18 * sizeof(void*));

} // namespace weft::nccl
