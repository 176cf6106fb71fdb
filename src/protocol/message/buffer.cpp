#include "protocol/message/buffer.hpp"

#include <algorithm>

namespace weft::message {

Status Buffer::assign(const Engine& engine, PieceArray pieces, const weft_op_params& params) {
    assign(nullptr, 0);
    region = static_cast<const Region*>(params.region);
    for (std::size_t index = 0; index < pieces.count; ++index) {
        weft_piece piece;
        std::memcpy(&piece, pieces.data + index * pieces.stride, sizeof piece);
        auto* bytes = static_cast<std::byte*>(piece.buffer);
        if (piece.length == 0) {
            start = length == 0 ? bytes : start;
            continue;
        }
        Identified found;
        WEFT_TRY(engine.locate(params, bytes, piece.length, found));
        if (length == 0) {
            start = bytes;
            memory = found.memory;
        } else if (found.memory.on_gpu() != memory.on_gpu() ||
                   (memory.on_gpu() && found.memory.device != memory.device)) {
            return Status::error(WEFT_ERR_INVALID_ARGUMENT, "piece ", index,
                                 " is not where the earlier ones are: a message's pieces must all "
                                 "be host memory, or all on one GPU");
        } else {
            if (found.memory != memory) {
                // What holds for all of them.
                memory =
                    memory.on_gpu() ? MemoryInfo{memory.kind, memory.device, true} : MemoryInfo();
            }
            if (pieces_.empty()) {
                pieces_.push_back({start, 0, length});
            }
            pieces_.push_back({bytes, length, piece.length});
        }
        if (__builtin_add_overflow(length, piece.length, &length) || length > INT64_MAX) {
            return Status::error(WEFT_ERR_INVALID_ARGUMENT, "the length is more than 63 bits");
        }
    }
    return {};
}

Segment Buffer::in_list(std::uint64_t position, std::uint64_t most) const {
    const Segment& piece = *std::prev(
        std::upper_bound(pieces_.begin(), pieces_.end(), position,
                         [](std::uint64_t at, const Segment& next) { return at < next.offset; }));
    const std::uint64_t skipped = position - piece.offset;
    return {piece.local + skipped, position, std::min(most, piece.length - skipped)};
}

void Buffer::slice(std::uint64_t position, std::uint64_t size,
                   std::vector<Segment>& segments) const {
    segments.clear();
    for (std::uint64_t done = 0; done < size; done += segments.back().length) {
        segments.push_back(at(position + done, size - done));
    }
}

void Buffer::write(std::uint64_t position, Bytes bytes) const {
    for (std::size_t done = 0; done < bytes.size();) {
        const Segment piece = at(position + done, bytes.size() - done);
        std::memcpy(piece.local, bytes.data() + done, piece.length);
        done += piece.length;
    }
}

void Buffer::read_all(std::byte* to) const {
    if (is_contiguous()) {
        std::copy_n(start, length, to);
    }
    for (const Segment& piece : pieces_) {
        std::memcpy(to + piece.offset, piece.local, piece.length);
    }
}

} // namespace weft::message
