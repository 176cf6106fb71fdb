// Test data: a buffer of any kind of memory between guard bytes, filled and checked without Weft.
// Each byte of a pattern depends on its seed and its position, so a stale, shifted or repeated
// piece shows.
#pragma once

#include "support/harness.hpp"

#include <weft/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace weft::test {

class GpuBuffer;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
inline constexpr std::size_t gib = 1024 * mib;

inline constexpr std::array plain_kinds = {WEFT_MEMORY_HOST, WEFT_MEMORY_SHARED};
inline constexpr std::array all_kinds = {
    WEFT_MEMORY_HOST,     WEFT_MEMORY_SHARED,    WEFT_MEMORY_PINNED,      WEFT_MEMORY_CUDA,
    WEFT_MEMORY_CUDA_VMM, WEFT_MEMORY_CUDA_POOL, WEFT_MEMORY_CUDA_MANAGED};

constexpr bool needs_gpu(weft_memory_kind kind) {
    return kind != WEFT_MEMORY_HOST && kind != WEFT_MEMORY_SHARED;
}

/// Writes the pattern's bytes from position `from` on.
void write_pattern(void* bytes, std::size_t length, std::uint64_t seed, std::uint64_t from = 0);

/// The index of the first byte that is not the pattern's, or `length`.
std::size_t match_pattern(const void* bytes, std::size_t length, std::uint64_t seed,
                          std::uint64_t from = 0);

/// A range of a buffer that holds the pattern `seed` from its position `from` on.
struct Patch {
    std::size_t offset;
    std::size_t length;
    std::uint64_t seed;
    std::uint64_t from = 0;
};

struct Placement {
    int device = 0;
    /// Matters for virtual and pool memory.
    bool exportable = true;
};

class Buffer {
public:
    /// On each side. It keeps the data as aligned as cudaMalloc's.
    static constexpr std::size_t guard = 256;

    /// Any kind but shared, which Side::buffer makes. The contents are undefined.
    Buffer(weft_memory_kind kind, std::size_t size, Placement placement = {});
    /// Takes over `size + 2 * guard` bytes of host memory.
    Buffer(weft_memory_kind kind, std::size_t size, std::shared_ptr<void> memory);

    [[nodiscard]] std::byte* data() const { return base_ + guard; }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] weft_memory_kind kind() const { return kind_; }
    /// For its streams' sake. It includes the guards, and is null for shared memory.
    [[nodiscard]] GpuBuffer* gpu_buffer() const { return gpu_.get(); }

    void fill(std::uint64_t seed) const { fill({0, size_, seed}); }
    void fill(const Patch& patch) const;

    void write(std::size_t offset, const void* bytes, std::size_t length) const;
    void read(std::size_t offset, void* bytes, std::size_t length) const;

    [[nodiscard]] bool holds(const Patch& patch) const;
    void check(const Patch& patch, Where where = {}) const;
    void check_guards(Where where = {}) const;

    /// Checks every byte: the guards, the patches, which do not overlap, and `fill(seed)`
    /// elsewhere.
    void check_all(std::uint64_t seed, std::vector<Patch> patches = {}, Where where = {}) const;

private:
    /// In these, offsets count from the first guard byte.
    void fill_raw(const Patch& patch) const;
    [[nodiscard]] std::size_t match_raw(const Patch& patch) const;
    [[nodiscard]] std::array<Patch, 2> guards() const;
    [[nodiscard]] bool on_host() const { return kind_ <= WEFT_MEMORY_PINNED; }

    weft_memory_kind kind_;
    std::size_t size_;
    std::shared_ptr<GpuBuffer> gpu_;
    std::shared_ptr<void> adopted_;
    std::byte* base_;
};

} // namespace weft::test
