// A pool of objects for the hot path: after warm-up, taking one does not allocate.
#pragma once

#include <weft/transport/status.hpp>

#include <cstddef>
#include <memory>
#include <vector>

namespace weft {

/// Objects are constructed once and then reused as they were left, so their vectors keep their
/// capacity. All are destroyed with the pool, whether given back or not.
template <typename Item>
class Pool : Immovable {
public:
    Pool() = default;

    /// The arguments go to the constructor, if a new object is needed.
    template <typename... Arguments>
    Item& take(Arguments&... arguments) {
        if (free_.empty()) [[unlikely]] {
            grow(arguments...);
        }
        Item* item = free_.back();
        free_.pop_back();
        return *item;
    }

    void give_back(Item& item) { free_.push_back(&item); }

    [[nodiscard]] std::size_t in_use() const { return all_.size() - free_.size(); }

private:
    template <typename... Arguments>
    [[gnu::noinline]] void grow(Arguments&... arguments) {
        if (free_.capacity() <= all_.size()) {
            free_.reserve(2 * all_.size() + 1); // So that giving back cannot fail.
        }
        all_.push_back(std::make_unique<Item>(arguments...));
        free_.push_back(all_.back().get());
    }

    std::vector<std::unique_ptr<Item>> all_;
    std::vector<Item*> free_;
};

} // namespace weft
