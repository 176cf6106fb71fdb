// The gate through which a worker reaches memory that somebody else may withdraw.
//
// Deregistration must wait for accesses in flight, but never for an idle worker to poll. So every
// access passes a gate. The memory's owner closes it; after that the accesses are over when
//  - the gate's words, which may lie in a page shared with the owner, show nobody inside and
//    nothing launched (the owner can see this even while the accessing process is stopped), or
//  - `drained()` says so, which any thread of the accessing process can ask while the worker
//    sleeps.
#pragma once

#include <weft/transport/status.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

namespace weft {

struct GateWords {
    /// Values of `open_for` that no key has.
    static constexpr std::uint64_t withdrawn = 0;
    static constexpr std::uint64_t owner_lost = 1;

    /// The key that may pass. Written by whoever closes the gate.
    std::atomic<std::uint64_t> open_for{withdrawn};
    /// These two are written by the accessing worker alone.
    std::atomic<std::uint32_t> inside{0};
    std::atomic<std::uint32_t> launched{0};

    /// After closing: whether all accesses have provably ended.
    [[nodiscard]] bool quiet() const {
        return inside.load() == 0 && launched.load(std::memory_order_acquire) == 0;
    }
};
static_assert(sizeof(GateWords) == 16);

/// A number that a device or helper thread raises as it finishes work. It never falls, and it lives
/// as long as the context, since other threads read it.
using ProgressCounter = std::atomic<std::uint64_t>;

class Gate : Immovable {
public:
    Gate(GateWords& words, std::uint64_t key) : words_(words), key_(key) {}

    /// Begins an access, unless the gate is closed. Calls may nest.
    [[nodiscard]] bool enter() {
        // Both are sequentially consistent, as are the closer's store to `open_for` and its load of
        // `inside`: either it sees us inside, or we see the gate closed.
        words_.inside.store(words_.inside.load(std::memory_order_relaxed) + 1);
        if (words_.open_for.load() == key_) [[likely]] {
            return true;
        }
        leave();
        return false;
    }

    /// Releases the accesses, and the marks, to the closer's load of `inside`.
    void leave() { add(words_.inside, -1); }

    /// From inside: the access goes on in the background until `counter` reaches `value`. The
    /// worker calls `retire` once for each call of this, when it has seen that.
    void launch(const ProgressCounter& counter, std::uint64_t value) {
        const auto mark = std::find_if(marks_.begin(), marks_.end(), [&](const Mark& known) {
            return known.counter == &counter;
        });
        if (mark == marks_.end()) {
            marks_.push_back({&counter, value});
        } else {
            mark->value = value;
        }
        add(words_.launched, 1);
    }

    void retire() { add(words_.launched, -1); }

    [[nodiscard]] bool is_open() const {
        return words_.open_for.load(std::memory_order_acquire) == key_;
    }

    /// The error for an access that found the gate closed.
    [[nodiscard]] Status refusal() const {
        if (words_.open_for.load() == GateWords::owner_lost) {
            return Status::error(WEFT_ERR_PEER_LOST, "the peer that owns the memory has gone");
        }
        return Status::error(WEFT_ERR_INVALID_KEY, "the region has been deregistered");
    }

    /// For any thread. `why` is GateWords::withdrawn or GateWords::owner_lost.
    void close(std::uint64_t why) {
        std::uint64_t open = key_; // The words may serve another key by now.
        words_.open_for.compare_exchange_strong(open, why);
    }

    /// For any thread, once the gate is closed: whether all accesses have ended.
    [[nodiscard]] bool drained() const {
        return words_.inside.load() == 0 &&
               std::all_of(marks_.begin(), marks_.end(), [](const Mark& mark) {
                   return mark.counter->load(std::memory_order_acquire) >= mark.value;
               });
    }

private:
    struct Mark {
        const ProgressCounter* counter;
        std::uint64_t value;
    };

    static void add(std::atomic<std::uint32_t>& word, int change) {
        word.store(word.load(std::memory_order_relaxed) + static_cast<std::uint32_t>(change),
                   std::memory_order_release);
    }

    GateWords& words_;
    std::uint64_t key_;
    std::vector<Mark> marks_;
};

} // namespace weft
