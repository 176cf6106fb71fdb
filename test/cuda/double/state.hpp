// What the parts of the driver's double share. The double follows what driver 580 was seen to do on
// an H200, and is stricter where that catches bugs. It never stands in for a run on a real GPU.
#pragma once

#include "cuda/double/machine.hpp"

#include <cuda.h>

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <vector>

struct CUctx_st {
    int device = 0;
    std::atomic<unsigned long long> id{0}; ///< Zero while it does not exist.
    std::atomic<CUresult> fault{CUDA_SUCCESS};
    int retained = 0;
    std::set<CUcontext> peers;
    CUstream default_stream = nullptr;
};

struct CUmemPoolHandle_st {
    int device = 0;
    bool exportable = false;
    bool imported = false;
    pid_t owner = 0;
    std::uint64_t serial = 0;
    unsigned accessors = 0; ///< A bit for each device.
    int references = 1;
};

namespace cuda_double {

/// Physical GPU memory: a sparse memfd. Importers hold a shared lock on it, by which the owner
/// knows that memory which it has freed is still occupied.
struct Backing {
    ~Backing();

    int file = -1;
    std::size_t size = 0;
    int device = 0;
    bool imported = false;
    bool exportable = false;
};

enum class Kind { plain, chunk, pooled, managed, pinned, registered };

/// An allocation, or a mapped chunk of virtual memory.
struct Block {
    Kind kind = Kind::plain;
    std::size_t size = 0;
    int device = 0;
    CUcontext context = nullptr;
    std::shared_ptr<Backing> backing{};
    CUmemoryPool pool = nullptr;
    unsigned accessors = 0; ///< Of a chunk: a bit for each device.
    int opens = 1;
    std::uint64_t buffer_id = 0;
    CUdeviceptr begin = 0;
};

struct State {
    std::atomic<bool> started{false};
    std::atomic<bool> forked{false};
    std::atomic<int> global_captures{0};
    std::atomic<bool> capture_spoiled{false};
    std::vector<int> visible; ///< The GPU behind each ordinal.
    std::array<CUctx_st, gpu_count> primaries;

    /// Guards the contexts' plain fields and all that follows. Running work holds it shared.
    std::shared_mutex mutex;
    std::map<CUdeviceptr, Block> blocks;
    std::map<CUdeviceptr, std::size_t> reservations;
    std::set<CUmemoryPool> pools;
    std::uint64_t serial = 0;
};
State& state();

enum Needs : unsigned {
    needs_start = 0,
    needs_context = 1,
    /// It is one of the calls that spoil another thread's capture in global mode.
    needs_no_capture = 2,
};

/// Counts the call, and returns why it may not go on.
CUresult admit(const char* function, unsigned needs);

#define DOUBLE_TRY(expression)                                            \
    do {                                                                  \
        if (const CUresult tried = (expression); tried != CUDA_SUCCESS) { \
            return tried;                                                 \
        }                                                                 \
    } while (false)
#define DOUBLE_ENTER(needs) DOUBLE_TRY(::cuda_double::admit(__func__, needs))
#define DOUBLE_REQUIRE(...) DOUBLE_TRY((__VA_ARGS__) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

CUcontext current_context();
bool is_device(int ordinal);
bool have_peer_access(int ordinal, int other);
/// -1 if this process does not see the GPU.
int ordinal_of(int gpu);
void wait_while_held();

// The callers of all that follows hold the state's mutex.

Block* block_at(CUdeviceptr address);
/// The lowest free addresses, so that they recur as real ones do.
CUdeviceptr reserve_addresses(std::size_t size, std::size_t alignment);
CUresult create_backing(int device, std::size_t size, std::shared_ptr<Backing>& backing);
/// With `begin` zero, it takes new addresses.
CUresult add_block(Block block, CUdeviceptr* address);
void remove_block(CUdeviceptr begin);
void release_pool(CUmemoryPool pool);

enum class Access { kernel, driver_copy, peer_copy };

/// Where the CPU finds a range that work in the context may touch; null if it may not.
unsigned char* resolve(CUdeviceptr address, std::size_t length, CUcontext context, Access access);

} // namespace cuda_double
