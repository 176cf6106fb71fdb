// What device.cuh needs of the processor that runs it: ordered accesses, a clock, and groups of
// threads. Under nvcc that is the GPU; under any other compiler, the host.
#pragma once

#include <weft/device/wire.hpp>

// Each processor has a namespace, since both sets of definitions may meet in one program.
#ifdef __CUDACC__
#define WEFT_CALLER __device__ __forceinline__
#define WEFT_PROCESSOR on_gpu
#define WEFT_KEEP_ROLLED _Pragma("unroll 1")
#else
#include <chrono>
#include <thread>
#define WEFT_CALLER inline
#define WEFT_PROCESSOR on_host
#define WEFT_KEEP_ROLLED
#endif

namespace weft {
namespace device {
inline namespace WEFT_PROCESSOR {

/// All of these are atomic, and relaxed unless their names say otherwise. Their scope is the
/// system; for those on `wire::Near`, the callers' GPU.
namespace machine {

#ifdef __CUDACC__

WEFT_CALLER std::uint64_t load(const std::uint64_t* word) {
    std::uint64_t value;
    asm volatile("ld.relaxed.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

WEFT_CALLER std::uint64_t load_acquire(const std::uint64_t* word) {
    std::uint64_t value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

WEFT_CALLER void store(std::uint64_t* word, std::uint64_t value) {
    asm volatile("st.relaxed.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

/// One access to two aligned words, each of which is atomic by itself.
WEFT_CALLER void load_pair(const std::uint64_t* words, std::uint64_t& first,
                           std::uint64_t& second) {
    asm volatile("ld.relaxed.sys.v2.u64 {%0, %1}, [%2];"
                 : "=l"(first), "=l"(second)
                 : "l"(words)
                 : "memory");
}

WEFT_CALLER void store_pair(std::uint64_t* words, std::uint64_t first, std::uint64_t second) {
    asm volatile("st.relaxed.sys.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(words), "l"(first), "l"(second)
                 : "memory");
}

WEFT_CALLER void add(std::uint64_t* word, std::uint64_t amount) {
    asm volatile("red.relaxed.sys.add.u64 [%0], %1;" : : "l"(word), "l"(amount) : "memory");
}

/// For host memory, which has no atomics across the PCI bus: it is atomic among this GPU's threads,
/// and the host sees it after a fence.
WEFT_CALLER void add_on_host(std::uint64_t* word, std::uint64_t amount) {
    asm volatile("red.relaxed.gpu.add.u64 [%0], %1;" : : "l"(word), "l"(amount) : "memory");
}

WEFT_CALLER std::uint64_t near_add(std::uint64_t* word, std::uint64_t amount) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(word), amount);
}

WEFT_CALLER void near_raise(std::uint64_t* word, std::uint64_t value) {
    atomicMax(reinterpret_cast<unsigned long long*>(word), value);
}

WEFT_CALLER std::uint64_t near_swap_if(std::uint64_t* word, std::uint64_t expected,
                                       std::uint64_t value) {
    return atomicCAS(reinterpret_cast<unsigned long long*>(word), expected, value);
}

/// Both acquire and release.
WEFT_CALLER void fence() {
    asm volatile("fence.acq_rel.sys;" : : : "memory");
}

WEFT_CALLER void near_fence() {
    asm volatile("fence.acq_rel.gpu;" : : : "memory");
}

WEFT_CALLER std::uint64_t now_ns() {
    std::uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

WEFT_CALLER void pause(std::uint32_t nanoseconds) {
    if (nanoseconds != 0) {
        __nanosleep(nanoseconds);
    }
}

#else

inline std::uint64_t load(const std::uint64_t* word) {
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

inline std::uint64_t load_acquire(const std::uint64_t* word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

inline void store(std::uint64_t* word, std::uint64_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

inline void load_pair(const std::uint64_t* words, std::uint64_t& first, std::uint64_t& second) {
    first = load(words);
    second = load(words + 1);
}

inline void store_pair(std::uint64_t* words, std::uint64_t first, std::uint64_t second) {
    store(words, first);
    store(words + 1, second);
}

inline std::uint64_t near_add(std::uint64_t* word, std::uint64_t amount) {
    return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
}

inline void add(std::uint64_t* word, std::uint64_t amount) {
    near_add(word, amount);
}

inline void add_on_host(std::uint64_t* word, std::uint64_t amount) {
    near_add(word, amount);
}

inline std::uint64_t near_swap_if(std::uint64_t* word, std::uint64_t expected,
                                  std::uint64_t value) {
    __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

inline void near_raise(std::uint64_t* word, std::uint64_t value) {
    for (std::uint64_t seen = load(word); seen < value;) {
        seen = near_swap_if(word, seen, value);
    }
}

inline void fence() {
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

inline void near_fence() {
    fence();
}

inline std::uint64_t now_ns() {
    const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
    return static_cast<std::uint64_t>(time.count());
}

/// What is waited for may need this very CPU.
inline void pause(std::uint32_t /*nanoseconds*/) {
    std::this_thread::yield();
}

#endif

} // namespace machine

/// The threads that make a call together, all with the same arguments. A group has:
///   rank(), size()   this thread's number, and how many there are;
///   lead(step)       a barrier, then `step()` on one thread, whose result all get, then a barrier;
///   any(condition)   a barrier that tells whether the condition holds for any thread.
struct Thread {
    WEFT_CALLER unsigned rank() const { return 0; }
    WEFT_CALLER unsigned size() const { return 1; }
    template <typename Step>
    WEFT_CALLER auto lead(Step step) const {
        return step();
    }
    WEFT_CALLER bool any(bool condition) const { return condition; }
};

#ifdef __CUDACC__

struct Block {
    WEFT_CALLER unsigned rank() const {
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }
    WEFT_CALLER unsigned size() const { return blockDim.x * blockDim.y * blockDim.z; }
    template <typename Step>
    WEFT_CALLER auto lead(Step step) const {
        __shared__ std::int64_t result;
        __syncthreads();
        if (rank() == 0) {
            result = static_cast<std::int64_t>(step());
        }
        __syncthreads();
        return static_cast<decltype(step())>(result);
    }
    WEFT_CALLER bool any(bool condition) const { return __syncthreads_or(condition) != 0; }
};

/// All 32 threads of one.
struct Warp {
    WEFT_CALLER unsigned rank() const { return Block().rank() % size(); }
    WEFT_CALLER unsigned size() const { return 32; }
    template <typename Step>
    WEFT_CALLER auto lead(Step step) const {
        __syncwarp();
        const long long result = rank() == 0 ? static_cast<long long>(step()) : 0;
        __syncwarp();
        return static_cast<decltype(step())>(__shfl_sync(~0U, result, 0));
    }
    WEFT_CALLER bool any(bool condition) const {
        __syncwarp();
        return __any_sync(~0U, condition) != 0;
    }
};

#endif

} // namespace WEFT_PROCESSOR
} // namespace device
} // namespace weft
