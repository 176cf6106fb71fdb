// The user's buffer for one message: one piece or a list, all of one kind of memory.
#pragma once

#include "protocol/engine.hpp"

#include <span>
#include <vector>

namespace weft::message {

/// The user's array of pieces, whose elements may be longer than this version's.
struct PieceArray {
    const std::byte* data;
    std::size_t count;
    std::size_t stride;

    static PieceArray of(const weft_piece& piece) {
        return {reinterpret_cast<const std::byte*>(&piece), 1, sizeof piece};
    }
};

class Buffer {
public:
    Status assign(const Engine& engine, PieceArray pieces, const weft_op_params& params);

    void assign(std::byte* bytes, std::uint64_t size, MemoryInfo kind = {}) {
        start = bytes;
        length = size;
        memory = kind;
        region = nullptr;
        pieces_.clear();
    }

    [[nodiscard]] bool is_contiguous() const { return pieces_.empty(); }

    /// Up to `most` of the bytes from `position`, within one piece. Its offset is the position.
    [[nodiscard]] Segment at(std::uint64_t position, std::uint64_t most) const {
        return is_contiguous()
                   ? Segment{start + position, position, std::min(most, length - position)}
                   : in_list(position, most);
    }

    /// The same for a whole range.
    void slice(std::uint64_t position, std::uint64_t size, std::vector<Segment>& segments) const;

    /// For host memory.
    void write(std::uint64_t position, Bytes bytes) const;
    void read_all(std::byte* to) const;

    /// For a contiguous one.
    [[nodiscard]] MemoryRange range(bool writable) const {
        return {start, length, memory, writable};
    }

    /// Null without a region.
    [[nodiscard]] Registrations* registrations() const {
        return region == nullptr ? nullptr : &region->registrations;
    }
    /// Whether it lies in a region that gives peers this right.
    [[nodiscard]] bool is_open_to(std::uint32_t right) const {
        return region != nullptr && (region->bounds.flags & right) != 0;
    }

    std::byte* start = nullptr;
    std::uint64_t length = 0;
    MemoryInfo memory;
    /// If the user has named one.
    const Region* region = nullptr;

private:
    [[nodiscard]] Segment in_list(std::uint64_t position, std::uint64_t most) const;

    /// None, or at least two; none of them is empty.
    std::vector<Segment> pieces_;
};

} // namespace weft::message
