#include "resource/completion_queue.hpp"

#include <cstring>
#include <new>

namespace weft {
namespace {

constexpr std::size_t first_ring_size = 64;

} // namespace

CompletionQueue::CompletionQueue(weft_worker& worker, std::size_t capacity)
    : worker_(worker), capacity_(capacity == 0 ? default_capacity : capacity),
      ring_(first_ring_size), mask_(first_ring_size - 1),
      room_without_growing_(std::min(capacity_, first_ring_size)) {}

void CompletionQueue::grow() {
    std::vector<weft_completion> larger(2 * ring_.size());
    const std::size_t count = unread();
    for (std::size_t index = 0; index < count; ++index) {
        larger[index] = ring_[(head_ + index) & mask_];
    }
    ring_ = std::move(larger);
    mask_ = ring_.size() - 1;
    room_without_growing_ = std::min(capacity_, ring_.size());
    head_ = 0;
    tail_ = count;
}

void CompletionQueue::add_failure(weft_completion entry, Status why) {
    entry.status = why.code();
    try {
        failures_.push_back(std::move(why));
        entry.error = failures_.back().message();
    } catch (const std::bad_alloc&) {
        entry.error = "there was no memory for the reason";
    }
    add() = entry;
}

std::size_t CompletionQueue::read_slowly(std::byte* entries, std::size_t count,
                                         std::size_t entry_size) {
    std::vector<Status>& kept = read_failures_[std::this_thread::get_id()];
    kept.clear();
    kept.reserve(std::min(count, failures_.size())); // So that no entry is lost half way.
    for (std::size_t index = 0; index < count; ++index, ++head_) {
        const weft_completion& entry = ring_[head_ & mask_];
        if (!failures_.empty() && entry.error == failures_.front().message()) {
            kept.push_back(std::move(failures_.front()));
            failures_.pop_front();
        }
        std::byte* out = entries + index * entry_size;
        std::memset(out, 0, entry_size);
        std::memcpy(out, &entry, std::min(entry_size, sizeof entry));
    }
    return count;
}

} // namespace weft
