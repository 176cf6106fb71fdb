// What one block of the copy kernel does. It is plain C++ too, so that the driver's test double
// runs the very same logic.
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define WEFT_HOST_DEVICE __host__ __device__
#else
#define WEFT_HOST_DEVICE
#endif

namespace weft {
namespace cuda {

/// The kernel takes a pointer to an array of pieces, and is launched with one block for each.
constexpr char copy_kernel_name[] = "weft_copy_pieces";
constexpr unsigned copy_kernel_threads = 256;

/// Aligned so that a block fetches its piece from host memory in one PCI read.
struct alignas(32) Piece {
    uint64_t to;
    uint64_t from;
    uint64_t length;
};

struct alignas(16) Quad {
    uint32_t words[4];
};

/// Reads 16 bytes that start `shift` bits into an aligned word; a fifth word only if shift > 0.
WEFT_HOST_DEVICE inline Quad load_shifted(const uint32_t* from, unsigned shift) {
    Quad quad = {{from[0], from[1], from[2], from[3]}};
    if (shift != 0) {
        for (unsigned index = 0; index < 4; ++index) {
            const uint32_t next = index < 3 ? quad.words[index + 1] : from[4];
            quad.words[index] = quad.words[index] >> shift | next << (32 - shift);
        }
    }
    return quad;
}

WEFT_HOST_DEVICE inline void copy_aligned(Quad* to, const Quad* from, uint32_t count,
                                          unsigned thread) {
    constexpr uint32_t step = copy_kernel_threads;
    uint32_t index = thread;
    // Four loads before the first store, to have enough of them in flight.
    for (; index + 3 * step < count; index += 4 * step) {
        const Quad first = from[index];
        const Quad second = from[index + step];
        const Quad third = from[index + 2 * step];
        const Quad fourth = from[index + 3 * step];
        to[index] = first;
        to[index + step] = second;
        to[index + 2 * step] = third;
        to[index + 3 * step] = fourth;
    }
    for (; index < count; index += step) {
        to[index] = from[index];
    }
}

/// One thread's share of a copy at any alignment. It neither reads nor writes a byte outside the
/// two ranges: a head and a tail go byte by byte, and the body in aligned 16-byte stores.
WEFT_HOST_DEVICE inline void copy_share(unsigned char* to, const unsigned char* from,
                                        uint32_t length, unsigned thread) {
    constexpr uint32_t quad = sizeof(Quad);
    uint32_t head = static_cast<uint32_t>(-reinterpret_cast<uintptr_t>(to) % quad);
    const uint32_t skew = static_cast<uint32_t>((reinterpret_cast<uintptr_t>(from) + head) % 4);
    // A skewed body is read in whole words, which reach into the head and the tail.
    const uint32_t overhang = skew == 0 ? 0 : 4 - skew;
    if (head < skew) {
        head += quad;
    }
    const uint32_t count = length >= head + overhang ? (length - head - overhang) / quad : 0;
    if (count == 0) {
        head = 0;
    }

    Quad* body = reinterpret_cast<Quad*>(to + head);
    if (reinterpret_cast<uintptr_t>(from + head) % quad == 0) {
        copy_aligned(body, reinterpret_cast<const Quad*>(from + head), count, thread);
    } else {
        for (uint32_t index = thread; index < count; index += copy_kernel_threads) {
            const unsigned char* words = from + (head - skew + index * quad);
            body[index] = load_shifted(reinterpret_cast<const uint32_t*>(words), skew * 8);
        }
    }

    // The head and the tail are each shorter than a block has threads.
    if (thread < head) {
        to[thread] = from[thread];
    }
    const uint32_t tail = head + count * quad + thread;
    if (tail < length) {
        to[tail] = from[tail];
    }
}

} // namespace cuda
} // namespace weft
