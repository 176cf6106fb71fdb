#include "chaos/windows.hpp"

#include "chaos/injector.hpp"
#include "support/side.hpp"

#include <algorithm>

namespace weft::test::chaos {
namespace {

constexpr std::uint64_t withdrawn_seed = 0x676f6e65;

using Words = std::array<std::uint64_t, Window::constant / 8>;

Words words_of(const Buffer& buffer) {
    Words words{};
    buffer.read(0, words.data(), sizeof words);
    std::atomic_thread_fence(
        std::memory_order_acquire); // Pairs with the signal, which follows its data.
    return words;
}

} // namespace

Windows::Windows(Actor& actor) : actor_(actor) {
    actor.notified = [this](const weft_completion& entry) {
        CHECK(entry.immediate < actor_.board.parcels.size());
        Parcel& parcel = actor_.board.parcels[entry.immediate];
        CHECK(parcel.kind == Parcel::notification);
        check_landed(parcel);
    };
}

void Windows::replenish() {
    Dice& dice = actor_.dice;
    for (std::atomic<Window*>& place : actor_.life.windows) {
        if ((place != nullptr && place.load()->state == Window::live) ||
            actor_.board.windows.is_nearly_full()) {
            continue;
        }
        Window& window = actor_.board.windows.add();
        window.seed = dice.next();
        window.cell_size = std::min(
            actor_.plan.longest, dice.one_in(8) ? 320 * kib : dice.pick({kib, 16 * kib, 80 * kib}));
        const Buffer buffer = actor_.allocate(actor_.any_kind(), window.size());
        buffer.fill(window.seed);
        buffer.write(0, Words{}.data(), sizeof(Words));
        const auto params = sized(weft_region_params{
            .flags = dice.pick<std::uint32_t>({0, 0, WEFT_REGION_VIRTUAL_ADDRESSES,
                                               WEFT_REGION_POLLED, WEFT_REGION_ADAPTER_ATOMICS})});
        weft_region* region = nullptr;
        if (!actor_.succeeds(SETTING_UP(weft_region_register(actor_.context, buffer.data(),
                                                             buffer.size(), &params, &region)),
                             "weft_region_register")) {
            continue;
        }
        window.key = weft_region_key(region);
        if (params.flags == WEFT_REGION_VIRTUAL_ADDRESSES) {
            window.base = reinterpret_cast<std::uintptr_t>(buffer.data());
        }
        actor_.board.note("rank %zu registers window %zu: memory kind %d, flags %#x", actor_.rank,
                          actor_.board.windows.index_of(window), buffer.kind(), params.flags);
        all_.push_back({window, buffer, region});
        place = &window;
    }
}

void Windows::withdraw_one() {
    const Window* chosen = actor_.life.windows.at(actor_.dice.below(actor_.life.windows.size()));
    for (Own& own : all_) {
        if (&own.window == chosen && own.region != nullptr) {
            if (runs_over("ofi")) { // Its providers drop the connection.
                actor_.board.seats.at(actor_.rank).hurt = true;
            }
            ++actor_.board.totals.faults[withdrawal];
            withdraw(own);
        }
    }
    free_withdrawn(2);
}

void Windows::withdraw_all() {
    for (Own& own : all_) {
        if (own.region != nullptr) {
            withdraw(own);
        }
    }
}

void Windows::withdraw(Own& own) {
    own.window.state = Window::withdrawing;
    const std::size_t index = actor_.board.windows.index_of(own.window);
    if (actor_.dice.one_in(2)) {
        actor_.board.note("rank %zu deregisters window %zu", actor_.rank, index);
        if (actor_.succeeds(weft_region_deregister(own.region, nullptr),
                            "weft_region_deregister")) {
            own.region = nullptr;
            seal(own);
        }
        return;
    }
    const auto ended = [this, &own](const weft_completion& entry) {
        if (entry.status == WEFT_OK) {
            seal(own);
        }
    };
    const auto call = [&](const weft_op_params* params) {
        return weft_region_deregister(own.region, params);
    };
    if (actor_.post({.kind = WEFT_OP_DEREGISTER,
                     .text = "of window " + show(index),
                     .peer = &actor_.life,
                     .ended = ended},
                    call) != nullptr) {
        own.region = nullptr;
    }
}

void Windows::seal(Own& own) {
    Window& window = own.window;
    look_at_signals(own);
    const std::uint64_t least = window.adds_succeeded;
    const std::uint64_t counter = words_of(own.buffer)[Window::counter / 8];
    if (counter < least || counter > window.adds_begun) {
        FAIL("a counter is " + show(counter) + " after " + show(least) + " of " +
             show(window.adds_begun.load()) + " adds have succeeded");
    }
    own.buffer.check({Window::constant, window.cell_size, window.seed, Window::constant});
    window.state = Window::withdrawn;
    own.buffer.fill(withdrawn_seed);
}

void Windows::free_withdrawn(std::size_t kept) {
    const auto is_withdrawn = [](const Own& own) { return own.window.state == Window::withdrawn; };
    while (static_cast<std::size_t>(std::ranges::count_if(all_, is_withdrawn)) > kept) {
        const auto oldest = std::ranges::find_if(all_, is_withdrawn);
        if (!oldest->buffer.holds({0, oldest->buffer.size(), withdrawn_seed})) {
            FAIL("window " + show(actor_.board.windows.index_of(oldest->window)) +
                 " was written after its deregistration");
        }
        oldest->buffer.check_guards();
        all_.erase(oldest);
    }
}

void Windows::look_at_signals() {
    for (const Own& own : all_) {
        if (own.window.state != Window::withdrawn) {
            look_at_signals(own);
        }
    }
}

/// A signal's value is one more than the index of its parcel.
void Windows::look_at_signals(const Own& own) {
    const Words words = words_of(own.buffer);
    for (std::size_t cell = 0; cell < Window::lanes * Window::cells; ++cell) {
        const std::size_t at = Window::signal(cell) / 8;
        const std::uint64_t value = words.at(at);
        const bool known = value > 0 && value <= actor_.board.parcels.size();
        // A copy is no atomic load, so a new value counts once it has been read twice.
        if (value == 0 || (known && actor_.board.parcels[value - 1].seen) ||
            words_of(own.buffer).at(at) != value) {
            continue;
        }
        CHECK(known);
        Parcel& parcel = actor_.board.parcels[value - 1];
        CHECK(parcel.kind == Parcel::signal && parcel.window == &own.window);
        check_landed(parcel);
    }
}

/// The writer leaves the cell alone until the parcel has been seen.
void Windows::check_landed(Parcel& parcel) {
    for (const Own& own : all_) {
        if (&own.window == parcel.window && own.window.state != Window::withdrawn) {
            own.buffer.check({parcel.offset, parcel.length, parcel.seed});
            actor_.board.totals.bytes_checked += parcel.length;
        }
    }
    actor_.receive(parcel);
}

} // namespace weft::test::chaos
