// Numbers for objects that outsiders name: found in constant time, and never reused.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace weft {

/// It does not own its items. No id is 0.
template <typename Item>
class SlotTable {
public:
    std::uint64_t add(Item& item) {
        if (free_.empty()) [[unlikely]] {
            grow();
        }
        Slot& slot = slots_[free_.back()];
        free_.pop_back();
        slot.id += index_mask + 1;
        slot.item = &item;
        return slot.id;
    }

    /// Null for any number that is not a present item's id.
    [[nodiscard]] Item* find(std::uint64_t id) const {
        const std::uint64_t index = id & index_mask;
        return index < slots_.size() && slots_[index].id == id ? slots_[index].item : nullptr;
    }

    void remove(std::uint64_t id) {
        slots_[id & index_mask].item = nullptr;
        if (id < ~index_mask) { // A slot that has used up its ids stays empty.
            free_.push_back(static_cast<std::uint32_t>(id & index_mask));
        }
    }

    /// `visit` may remove items.
    template <typename Visit>
    void for_each(const Visit& visit) const {
        for (std::size_t index = 0; index < slots_.size(); ++index) {
            if (Item* item = slots_[index].item) {
                visit(*item);
            }
        }
    }

private:
    static constexpr std::uint64_t index_mask = (std::uint64_t{1} << 24U) - 1;

    struct Slot {
        std::uint64_t id;
        Item* item;
    };

    [[gnu::noinline]] void grow() {
        if (slots_.size() > index_mask) {
            throw std::length_error("more than 16 million peers or requests at once");
        }
        slots_.push_back({slots_.size(), nullptr});
        free_.reserve(slots_.capacity()); // So that removing cannot fail.
        free_.push_back(static_cast<std::uint32_t>(slots_.size() - 1));
    }

    std::vector<Slot> slots_;
    std::vector<std::uint32_t> free_;
};

} // namespace weft
