// Kinds of memory, and the interface behind which a module hides a GPU's driver.
#pragma once

#include <weft/transport/cost.hpp>
#include <weft/transport/gate.hpp>
#include <weft/transport/machine.hpp>
#include <weft/transport/status.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace weft {

/// A set of memory kinds.
using MemoryKinds = std::uint32_t;

constexpr MemoryKinds kind_bit(weft_memory_kind kind) {
    return MemoryKinds{1} << static_cast<unsigned>(kind);
}

inline constexpr MemoryKinds host_kinds =
    kind_bit(WEFT_MEMORY_HOST) | kind_bit(WEFT_MEMORY_SHARED) | kind_bit(WEFT_MEMORY_PINNED);
inline constexpr MemoryKinds gpu_kinds =
    kind_bit(WEFT_MEMORY_CUDA) | kind_bit(WEFT_MEMORY_CUDA_VMM) | kind_bit(WEFT_MEMORY_CUDA_POOL) |
    kind_bit(WEFT_MEMORY_CUDA_MANAGED);

constexpr bool is_memory_kind(int value) {
    return value >= WEFT_MEMORY_HOST && value <= WEFT_MEMORY_CUDA_MANAGED;
}

constexpr const char* kind_name(weft_memory_kind kind) {
    constexpr const char* names[] = {"host",     "shared",    "pinned",      "cuda",
                                     "cuda-vmm", "cuda-pool", "cuda-managed"};
    return is_memory_kind(kind) ? names[kind - WEFT_MEMORY_HOST] : nullptr;
}

struct MemoryInfo {
    weft_memory_kind kind = WEFT_MEMORY_HOST;
    /// The GPU's ordinal in the process that owns the memory; -1 for host memory.
    std::int16_t device = -1;
    /// Set by the provider for memory that its kernels must not touch, such as another context's.
    bool driver_copies_only = false;
    /// Seven bytes would be copied in two overlapping parts, which stalls the processor.
    std::uint8_t unused = 0;

    [[nodiscard]] bool on_gpu() const { return (kind_bit(kind) & gpu_kinds) != 0; }
    bool operator==(const MemoryInfo&) const = default;
};

/// What a driver knows of a pointer.
struct Identified {
    MemoryInfo memory;
    /// A range around the buffer of which the same holds just now. Empty for ordinary host memory.
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
};

/// The same in every process, whatever ordinals they use.
using GpuUuid = std::array<std::uint8_t, 16>;

/// One contiguous part of a transfer.
struct Segment {
    std::byte* local = nullptr;
    std::uint64_t offset = 0; ///< From the start of the far side.
    std::size_t length = 0;
};

enum class Direction { put, get };

/// Copies between local buffers and one far range, all in this process's address space. At least
/// one side is GPU memory; the other may be of any kind.
struct Copy {
    Direction direction = Direction::put; ///< A put copies from local to far.
    std::span<const Segment> segments;    ///< None is empty. Valid until completion.
    MemoryInfo local;
    std::byte* far_base = nullptr;
    MemoryInfo far;
    /// If set, the far side is touched only through this gate, also by work that starts later.
    Gate* gate = nullptr;
    /// More copies follow at once, so this one may wait for the next call or `progress`.
    bool more = false;
    /// Another process uses the same GPU and is waiting for this, so a copy between host and GPU
    /// must not make the GPU switch between processes.
    bool avoid_switch = false;
};

/// One atomic operation on an aligned word. A 32-bit one uses the low halves.
struct Atomic {
    weft_atomic_op op = WEFT_ATOMIC_ADD;
    weft_datatype type = WEFT_TYPE_UINT64;
    std::uint64_t operand = 0;
    std::uint64_t compare = 0;

    [[nodiscard]] std::size_t width() const {
        return type == WEFT_TYPE_UINT32 || type == WEFT_TYPE_INT32 ? 4 : 8;
    }
};

/// to[i] = left[i] combined with right[i]. `to` may be either of the others.
struct Reduction {
    void* to = nullptr;
    const void* left = nullptr;
    const void* right = nullptr;
    std::uint64_t count = 0;
    weft_datatype type = WEFT_TYPE_FLOAT;
    weft_reduction op = WEFT_REDUCE_SUM;
};

/// One worker's copy queues. Used by one thread at a time, not always the same one; it leaves that
/// thread's current GPU context as it was. Destroying it waits for work that a device or helper has
/// begun, retires its gates, drops the rest and calls no completion.
class Copier : Immovable {
public:
    enum class Marker { stream, event };

    virtual ~Copier() = default;

    /// Returns pending or an error, never again: a backlog is the copier's to keep and to fuse.
    /// Copies are unordered. Completion means that the data is visible to the host and to kernels.
    virtual Status copy(const Copy& copy, Completion& completion) = 0;

    /// One atomic on an aligned word of this process's GPU memory, by a kernel, at system scope.
    /// Returns pending or an error. Atomics on one GPU take effect in call order, but are unordered
    /// with copies. `old_value` is ordinary host memory or null; it is filled, zero-extended,
    /// before a successful completion. If `gate` is set, the word is touched only through it.
    virtual Status atomic(std::byte* /*word*/, MemoryInfo memory, const Atomic& /*atomic*/,
                          std::uint64_t* /*old_value*/, Gate* /*gate*/,
                          Completion& /*completion*/) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "no atomics on ", kind_name(memory.kind),
                             " memory");
    }

    /// Whether `reduce` works on this GPU just now.
    virtual bool can_reduce(int /*device*/) { return false; }

    /// Reduces this GPU's own memory by a kernel, to the same bits as the host would. Returns
    /// pending or an error.
    virtual Status reduce(const Reduction& /*reduction*/, int device, Completion& /*completion*/) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "no reductions on GPU ", device);
    }

    /// Completes when the work now queued on the user's stream, or before their event, has ended.
    /// Returns pending or an error.
    virtual Status follow(Marker marker, void* handle, Completion& completion) = 0;

    /// While this is on, a kernel that fills the GPU may be waiting for the copies, so they must
    /// need no multiprocessor.
    virtual void keep_to_engines(bool /*on*/) {}

    /// Returns how many things it did. Cheap when idle.
    virtual unsigned progress() = 0;

    /// How long the worker may sleep before it must call `progress` again.
    virtual Duration arm() = 0;
};

/// Owns memory that a provider allocated, or its hold on memory that it pinned.
class MemoryHold : Immovable {
public:
    virtual ~MemoryHold() = default;
    [[nodiscard]] virtual std::byte* address() const = 0;

    /// Destroying a hold may wait for the program's running kernels. This begins to give it up
    /// without waiting, and says whether that is over; call it until then.
    virtual bool let_go() { return true; }
};

/// In <weft/device/wire.hpp>.
struct StreamOperation;

/// All that Weft knows of GPUs. One per context; thread-safe. It starts no driver and creates no
/// GPU context for a program that has not, except in `allocate`.
class MemoryProvider : Immovable {
public:
    virtual ~MemoryProvider() = default;

    /// Why no GPU memory can ever appear in this process (there is no driver), or success. After a
    /// failure only `survey` is called.
    virtual Status available() = 0;

    /// On the hot path. Anything that the driver does not know, or knows only a part of as pinned,
    /// is host memory. A buffer that runs past the end of its GPU allocation is an error.
    virtual Status identify(const void* address, std::size_t length, Identified& result) = 0;

    /// Pinned memory near the device, or GPU memory that can be exported if its kind ever can.
    virtual Result<std::unique_ptr<MemoryHold>> allocate(MemoryInfo memory, std::size_t length) = 0;

    /// Makes host memory pinned, for all GPUs, while the hold lives. `device` is one that is in
    /// use.
    virtual Result<std::unique_ptr<MemoryHold>> pin(std::byte* address, std::size_t length,
                                                    int device) = 0;

    /// One plain driver copy, waited for. At least one side is GPU memory.
    virtual Status copy_now(void* to, MemoryInfo to_memory, const void* from,
                            MemoryInfo from_memory, std::size_t length) = 0;

    /// Cheap: a copier makes its streams and buffers on first use.
    virtual std::unique_ptr<Copier> open_copier() = 0;

    /// The cost of `Copier::copy`. It answers even if there is no such device.
    virtual Cost copy_cost(MemoryInfo to, MemoryInfo from) = 0;

    virtual Result<GpuUuid> uuid(int device) = 0;

    /// Where the GPU is on the PCI bus.
    virtual Result<std::string> bus_id(int /*device*/) { return no_adapters(); }

    /// Readies GPU memory for an adapter to register. With `dmabuf` it also exports the range,
    /// whose ends are then multiples of the host's page size, and returns the caller's descriptor;
    /// else -1.
    virtual Result<int> open_to_adapter(std::byte* /*address*/, std::size_t /*length*/,
                                        MemoryInfo /*memory*/, bool /*dmabuf*/) {
        return no_adapters();
    }

    /// Makes what adapters have written to the GPU visible to its kernels. Cheap where the hardware
    /// sees to that.
    virtual Status flush_adapter_writes(int /*device*/) { return no_adapters(); }

    /// Loads all of Weft's kernels now, since that waits for the program's running ones. It fails
    /// if kernels on this GPU cannot use a channel.
    virtual Status load_kernels(int /*device*/) { return no_kernels(); }

    /// After `load_kernels`: queues the operation on the user's stream, which may be capturing.
    virtual Status enqueue(int /*device*/, const StreamOperation& /*operation*/, void* /*stream*/) {
        return no_kernels();
    }

    /// Every GPU of the machine, visible to this process or not, for the topology.
    virtual std::vector<GpuSurvey> survey() = 0;

private:
    static Status no_adapters() {
        return Status::error(WEFT_ERR_UNSUPPORTED, "adapters cannot reach this kind of GPU");
    }
    static Status no_kernels() {
        return Status::error(WEFT_ERR_UNSUPPORTED, "this kind of GPU has no channels");
    }
};

} // namespace weft
