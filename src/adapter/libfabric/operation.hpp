// What the provider remembers of an operation until it ends.
#pragma once

#include "entry.hpp"

#include <deque>
#include <memory>
#include <vector>

namespace weft::fi {

class Counter;

/// What only one-sided operations need. It stays with its record, so its vectors keep their room.
struct OneSided {
    /// With the keys that the program gave.
    std::vector<weft_segment> segments;
    /// What was injected.
    std::vector<std::byte> copy;
    /// Where an atomic's earlier values go.
    std::vector<iovec> results;
    std::uint64_t data = 0;
    std::uint32_t weft_flags = 0;
    /// It was posted with keys from the cache, which may be stale.
    bool used_cache = false;
};

struct Operation {
    /// The program's.
    void* context = nullptr;
    /// Those of its completion entry. Zero while the record is free.
    std::uint64_t flags = 0;
    Counter* counter = nullptr;
    /// Where a transmit goes.
    fi_addr_t destination = 0;
    /// The peer whose answer it waits for, or zero.
    weft_peer_id awaits = 0;
    /// Its success gives an entry.
    bool reports = false;
    /// The program takes it for done, so it is part of the endpoint's backlog.
    bool is_injected = false;
    /// A send that must still ask for a receipt, once Weft is done with it.
    bool needs_receipt = false;
    std::uint32_t index = 0;
    std::uint32_t requests = 0; ///< Ever made for this record, so that a late answer finds none.
    Operation* next_free = nullptr;
    std::unique_ptr<OneSided> one_sided;

    /// Names it, and its latest request, to a peer.
    [[nodiscard]] std::uint64_t token() const { return std::uint64_t{requests} << 32 | index; }

    OneSided& details() {
        if (one_sided == nullptr) {
            one_sided = std::make_unique<OneSided>();
        }
        return *one_sided;
    }
};

class OperationPool {
public:
    Operation& take() {
        if (free_ == nullptr) [[unlikely]] {
            grow();
        }
        return *std::exchange(free_, free_->next_free);
    }

    void give_back(Operation& operation) {
        operation.flags = 0;
        operation.next_free = std::exchange(free_, &operation);
    }

    /// Null unless it waits for this very answer.
    Operation* find(std::uint64_t token, weft_peer_id peer) {
        const auto index = static_cast<std::uint32_t>(token);
        Operation* found = index < all_.size() ? &all_[index] : nullptr;
        return found != nullptr && found->awaits == peer && found->token() == token ? found
                                                                                    : nullptr;
    }

    /// The free ones too.
    std::deque<Operation>& all() { return all_; }

private:
    [[gnu::noinline]] void grow() {
        free_ = &all_.emplace_back();
        free_->index = static_cast<std::uint32_t>(all_.size() - 1);
    }

    std::deque<Operation> all_;
    Operation* free_ = nullptr;
};

} // namespace weft::fi
