// Where the operations of one row lie in their buffers. Source and destination look alike:
//
//   | margin | slot 0 | gap | slot 1 | gap | ... | margin |
#pragma once

#include <cstdint>
#include <vector>

namespace weft::perf {

class Layout {
public:
    /// A page, so that the first slot is aligned as well as the buffer is.
    static constexpr std::uint64_t margin = 4096;

    /// Source slot i goes to destination slot i, or to a slot of its own elsewhere if `shuffled`.
    /// The shuffle is the same in every process.
    Layout(std::uint64_t size, std::uint64_t slots, bool shuffled);

    [[nodiscard]] std::uint64_t size() const { return size_; }
    [[nodiscard]] std::uint64_t slots() const { return slots_; }
    /// From the start of one slot to that of the next. It keeps the alignment that cudaMalloc
    /// gives, and leaves a gap of a cache line or more.
    [[nodiscard]] std::uint64_t stride() const { return (size_ + 64 + 255) / 256 * 256; }
    [[nodiscard]] std::uint64_t offset(std::uint64_t slot) const {
        return margin + slot * stride();
    }
    /// The bytes that a buffer needs.
    [[nodiscard]] std::uint64_t extent() const { return offset(slots_) + margin; }

    /// The source slot whose data belongs in this slot of the destination.
    [[nodiscard]] std::uint64_t source_of(std::uint64_t slot) const {
        return sources_.empty() ? slot : sources_[slot];
    }

private:
    std::uint64_t size_;
    std::uint64_t slots_;
    std::vector<std::uint64_t> sources_;
};

} // namespace weft::perf
