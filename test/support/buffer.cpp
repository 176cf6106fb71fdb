#include "support/buffer.hpp"

#include "cuda/gpu.hpp"

#include <algorithm>
#include <cstring>

namespace weft::test {
namespace {

constexpr std::uint64_t guard_seed = 0x6775617264;

/// How much of a GPU buffer passes through the host at a time.
constexpr std::size_t window = 8 * mib;

constexpr std::uint64_t stride = 0x9e3779b97f4a7c15;

constexpr std::uint64_t state_at(std::uint64_t seed, std::uint64_t word) {
    return (seed + 1) * 0xd1342543de82ef95 + word * stride;
}

constexpr std::uint64_t word_of(std::uint64_t state) {
    return state ^ (state >> 29U);
}

std::byte byte_at(std::uint64_t seed, std::uint64_t position) {
    const std::uint64_t word = word_of(state_at(seed, position / 8));
    return reinterpret_cast<const std::byte*>(&word)[position % 8];
}

} // namespace

void write_pattern(void* bytes, std::size_t length, std::uint64_t seed, std::uint64_t from) {
    auto* out = static_cast<std::byte*>(bytes);
    std::size_t index = 0;
    for (; index < length && (from + index) % 8 != 0; ++index) {
        out[index] = byte_at(seed, from + index);
    }
    for (std::uint64_t state = state_at(seed, (from + index) / 8); index + 8 <= length;
         index += 8, state += stride) {
        const std::uint64_t word = word_of(state);
        std::memcpy(out + index, &word, 8);
    }
    for (; index < length; ++index) {
        out[index] = byte_at(seed, from + index);
    }
}

std::size_t match_pattern(const void* bytes, std::size_t length, std::uint64_t seed,
                          std::uint64_t from) {
    const auto* in = static_cast<const std::byte*>(bytes);
    std::array<std::byte, 16 * kib> expected;
    for (std::size_t done = 0; done < length; done += expected.size()) {
        const std::size_t piece = std::min(expected.size(), length - done);
        write_pattern(expected.data(), piece, seed, from + done);
        if (std::memcmp(expected.data(), in + done, piece) != 0) {
            // Bounded, since a transfer may still be changing the bytes.
            const std::byte* last = in + done + piece - 1;
            return static_cast<std::size_t>(std::mismatch(in + done, last, expected.data()).first -
                                            in);
        }
    }
    return length;
}

Buffer::Buffer(weft_memory_kind kind, std::size_t size, Placement placement)
    : kind_(kind), size_(size),
      gpu_(std::make_shared<GpuBuffer>(kind, size + 2 * guard, placement.device,
                                       placement.exportable)),
      base_(gpu_->data()) {
    for (const Patch& patch : guards()) {
        fill_raw(patch);
    }
}

Buffer::Buffer(weft_memory_kind kind, std::size_t size, std::shared_ptr<void> memory)
    : kind_(kind), size_(size), adopted_(std::move(memory)),
      base_(static_cast<std::byte*>(adopted_.get())) {
    for (const Patch& patch : guards()) {
        fill_raw(patch);
    }
}

std::array<Patch, 2> Buffer::guards() const {
    return {Patch{0, guard, guard_seed}, Patch{guard + size_, guard, guard_seed, guard}};
}

void Buffer::fill_raw(const Patch& patch) const {
    if (on_host()) {
        write_pattern(base_ + patch.offset, patch.length, patch.seed, patch.from);
        return;
    }
    std::vector<std::byte> bytes(std::min(window, patch.length));
    for (std::size_t done = 0; done < patch.length; done += window) {
        const std::size_t piece = std::min(window, patch.length - done);
        write_pattern(bytes.data(), piece, patch.seed, patch.from + done);
        gpu_->write(patch.offset + done, bytes.data(), piece);
    }
}

std::size_t Buffer::match_raw(const Patch& patch) const {
    if (on_host()) {
        return match_pattern(base_ + patch.offset, patch.length, patch.seed, patch.from);
    }
    std::vector<std::byte> bytes(std::min(window, patch.length));
    for (std::size_t done = 0; done < patch.length; done += window) {
        const std::size_t piece = std::min(window, patch.length - done);
        gpu_->read(patch.offset + done, bytes.data(), piece);
        const std::size_t right = match_pattern(bytes.data(), piece, patch.seed, patch.from + done);
        if (right < piece) {
            return done + right;
        }
    }
    return patch.length;
}

void Buffer::fill(const Patch& patch) const {
    CHECK(patch.offset <= size_ && patch.length <= size_ - patch.offset);
    fill_raw({guard + patch.offset, patch.length, patch.seed, patch.from});
}

void Buffer::write(std::size_t offset, const void* bytes, std::size_t length) const {
    CHECK(offset <= size_ && length <= size_ - offset);
    if (on_host()) {
        std::memcpy(data() + offset, bytes, length);
    } else {
        gpu_->write(guard + offset, bytes, length);
    }
}

void Buffer::read(std::size_t offset, void* bytes, std::size_t length) const {
    CHECK(offset <= size_ && length <= size_ - offset);
    if (on_host()) {
        std::memcpy(bytes, data() + offset, length);
    } else {
        gpu_->read(guard + offset, bytes, length);
    }
}

bool Buffer::holds(const Patch& patch) const {
    CHECK(patch.offset <= size_ && patch.length <= size_ - patch.offset);
    return match_raw({guard + patch.offset, patch.length, patch.seed, patch.from}) == patch.length;
}

void Buffer::check(const Patch& patch, Where where) const {
    CHECK(patch.offset <= size_ && patch.length <= size_ - patch.offset);
    const std::size_t right =
        match_raw({guard + patch.offset, patch.length, patch.seed, patch.from});
    if (right < patch.length) {
        where.blame("byte " + show(right) + " of the " + show(patch.length) + " at offset " +
                    show(patch.offset) + " is not of pattern " + show(patch.seed) +
                    " (memory kind " + show(kind_) + ')');
    }
}

void Buffer::check_guards(Where where) const {
    for (const Patch& patch : guards()) {
        if (match_raw(patch) < patch.length) {
            where.blame(std::string("a byte ") + (patch.offset == 0 ? "before" : "after") +
                        " the buffer has changed (memory kind " + show(kind_) + ')');
        }
    }
}

void Buffer::check_all(std::uint64_t seed, std::vector<Patch> patches, Where where) const {
    std::erase_if(patches, [](const Patch& patch) { return patch.length == 0; });
    std::sort(patches.begin(), patches.end(),
              [](const Patch& left, const Patch& right) { return left.offset < right.offset; });
    std::size_t checked = 0;
    for (const Patch& patch : patches) {
        check({checked, patch.offset - checked, seed, checked}, where);
        check(patch, where);
        checked = patch.offset + patch.length;
    }
    check({checked, size_ - checked, seed, checked}, where);
    check_guards(where);
}

} // namespace weft::test
