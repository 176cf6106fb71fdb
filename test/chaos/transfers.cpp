#include "chaos/transfers.hpp"

#include <algorithm>

namespace weft::test::chaos {
namespace {

std::string place_of(Board& board, const Window& window, std::size_t offset) {
    return " at " + show(offset) + " of window " + show(board.windows.index_of(window));
}

std::string of_rank(const Contact& contact) {
    return "with rank " + show(contact.life->rank);
}

template <typename Word>
Word combine(weft_atomic_op op, Word old, Word operand, Word compare) {
    using Bits = std::make_unsigned_t<Word>;
    switch (op) {
    case WEFT_ATOMIC_ADD:
        return static_cast<Word>(static_cast<Bits>(old) + static_cast<Bits>(operand));
    case WEFT_ATOMIC_SWAP:
        return operand;
    case WEFT_ATOMIC_COMPARE_SWAP:
        return old == compare ? operand : old;
    case WEFT_ATOMIC_AND:
        return old & operand;
    case WEFT_ATOMIC_OR:
        return old | operand;
    case WEFT_ATOMIC_XOR:
        return old ^ operand;
    case WEFT_ATOMIC_MIN:
        return std::min(old, operand);
    default:
        return std::max(old, operand);
    }
}

/// A narrow type changes the word's first bytes.
template <typename Word>
std::uint64_t apply(weft_atomic_op op, std::uint64_t word, std::uint64_t operand,
                    std::uint64_t compare) {
    Word part = 0;
    std::memcpy(&part, &word, sizeof part);
    part = combine(op, part, static_cast<Word>(operand), static_cast<Word>(compare));
    std::memcpy(&word, &part, sizeof part);
    return word;
}

constexpr std::array atomic_types = {WEFT_TYPE_UINT64, WEFT_TYPE_INT64, WEFT_TYPE_UINT32,
                                     WEFT_TYPE_INT32};
/// In the same order.
constexpr std::array appliers = {apply<std::uint64_t>, apply<std::int64_t>, apply<std::uint32_t>,
                                 apply<std::int32_t>};

} // namespace

Transfers::Range::Range(std::shared_ptr<Lane> its_lane, std::size_t cell_in_lane, Dice& dice)
    : lane(std::move(its_lane)), cell(lane->cells.at(cell_in_lane)),
      index(lane->index * Window::cells + cell_in_lane),
      length(dice.one_in(8) ? cell.bytes.size()
                            : std::max<std::size_t>(1, dice.length(cell.bytes.size()))),
      offset(dice.length(cell.bytes.size() - length)) {
    cell.busy = true;
}

Window* Transfers::any_window(const Contact& contact) {
    return contact.life->windows.at(actor_.dice.below(contact.life->windows.size()));
}

std::shared_ptr<Transfers::Lane> Transfers::any_lane(const Contact& contact) {
    Window* window = any_window(contact);
    if (window == nullptr) {
        return nullptr;
    }
    std::shared_ptr<Lane>& lane = lanes_[window];
    if (lane != nullptr && !lane->spoilt) {
        return lane;
    }
    const std::size_t index = window->lanes_taken++;
    if (index >= Window::lanes) {
        return nullptr;
    }
    lane = std::make_shared<Lane>(Lane{*window, index});
    std::size_t at = window->cell(index * Window::cells);
    for (Cell& cell : lane->cells) {
        cell.bytes.resize(window->cell_size);
        write_pattern(cell.bytes.data(), cell.bytes.size(), window->seed, at);
        at += window->cell_size;
    }
    return lane;
}

Transfers::Ranges Transfers::reserve(const Contact& contact, std::size_t most) {
    Ranges ranges;
    for (std::size_t tries = 0; tries < 4 && ranges.size() < most; ++tries) {
        const std::shared_ptr<Lane> lane = any_lane(contact);
        const std::size_t index = actor_.dice.below(Window::cells);
        const Cell* cell = lane == nullptr ? nullptr : &lane->cells.at(index);
        if (cell != nullptr && !cell->busy && (cell->unseen == nullptr || cell->unseen->seen)) {
            ranges.push_back(std::make_shared<Range>(lane, index, actor_.dice));
        }
    }
    return ranges;
}

void Transfers::spoil(const Ranges& ranges) {
    for (const auto& range : ranges) {
        range->lane->spoilt = true;
    }
}

/// Borrows a buffer for each range.
Operation Transfers::describe(weft_op kind, const Contact& contact, const Ranges& ranges,
                              Loans& loans) {
    Operation operation{kind, of_rank(contact), contact.life, 0};
    for (const auto& range : ranges) {
        loans.push_back(actor_.borrow(range->length));
        *operation.length += range->length;
        operation.windows.push_back(&range->lane->window);
        operation.text += ", " + show(range->length) + " bytes of kind " +
                          show(loans.back()->kind()) +
                          place_of(actor_.board, range->lane->window, range->start());
    }
    if (loans.size() == 1) {
        actor_.hint(operation.params, *loans[0]);
    }
    operation.params.flags = actor_.dice.one_in(6) ? WEFT_MORE : 0;
    return operation;
}

/// As a single operation, or cut into the segments of a batch.
Operation* Transfers::post(const Contact& contact, Operation operation, const Ranges& ranges,
                           const Loans& loans) {
    Dice& dice = actor_.dice;
    const bool batch = ranges.size() > 1 || dice.one_in(4);
    std::vector<weft_segment> segments;
    for (std::size_t index = 0; index < ranges.size(); ++index) {
        const Range& range = *ranges[index];
        const Window& window = range.lane->window;
        for (std::size_t done = 0, part = 0; done < range.length; done += part) {
            part = batch ? dice.between(1, range.length - done) : range.length;
            segments.push_back({loans[index]->data() + done, window.key,
                                window.base + range.start() + done, part});
            std::swap(segments.back(), segments[dice.below(segments.size())]);
        }
    }
    const bool puts = operation.kind == WEFT_OP_PUT;
    operation.text += batch ? ", in " + show(segments.size()) + " segments" : "";
    return actor_.post(std::move(operation), [&](const weft_op_params* params) {
        const weft_segment& one = segments[0];
        if (batch) {
            return (puts ? weft_put_batch : weft_get_batch)(contact.ep, segments.data(),
                                                            segments.size(), sizeof one, params);
        }
        return puts ? weft_put(contact.ep, one.buffer, one.length, one.key, one.offset, params)
                    : weft_get(contact.ep, one.buffer, one.length, one.key, one.offset, params);
    });
}

/// Adds a signal or a notification, at which the target checks the range.
void Transfers::announce(Operation& operation, const Range& range, std::uint64_t seed) {
    Parcel& parcel = actor_.board.parcels.add();
    const std::size_t index = actor_.board.parcels.index_of(parcel);
    const Window& window = range.lane->window;
    parcel.from = &actor_.life;
    parcel.to = operation.peer;
    parcel.seed = seed;
    parcel.length = range.length;
    parcel.window = &window;
    parcel.offset = range.start();
    weft_op_params& params = operation.params;
    const auto flag =
        actor_.dice.pick<std::uint32_t>({WEFT_IMMEDIATE, WEFT_SIGNAL_SET, WEFT_SIGNAL_ADD});
    params.flags |= flag;
    if (flag == WEFT_IMMEDIATE) {
        params.immediate = index;
    } else {
        params.signal_key = window.key;
        params.signal_offset = window.base + Window::signal(range.index);
        params.signal_value = index + 1 - (flag == WEFT_SIGNAL_ADD ? range.cell.signal : 0);
    }
    parcel.kind = flag == WEFT_IMMEDIATE ? Parcel::notification : Parcel::signal;
    operation.parcel = &parcel;
    operation.text += ", parcel " + show(index);
}

void Transfers::put(const Contact& contact) {
    enum Proof { delivered, announced, flushed, fenced };
    Dice& dice = actor_.dice;
    const Ranges ranges = reserve(contact, dice.pick<std::size_t>({1, 1, 1, 3}));
    if (ranges.empty()) {
        return;
    }
    Loans loans;
    Operation operation = describe(WEFT_OP_PUT, contact, ranges, loans);
    const std::uint64_t seed = dice.next();
    for (std::size_t index = 0; index < loans.size(); ++index) {
        loans[index]->fill(seed + index);
    }
    const Proof proof = dice.pick({delivered, announced, flushed, fenced});
    if (proof == delivered) {
        operation.params.flags |= WEFT_DELIVERED;
    } else if (proof == announced) {
        announce(operation, *ranges.back(), seed + ranges.size() - 1);
    }
    const bool injects = *operation.length <= WEFT_INJECT_MAX && loans.size() == 1 &&
                         !needs_gpu(loans[0]->kind()) && dice.one_in(3);
    operation.params.flags |= injects ? WEFT_INJECT : 0;
    operation.ended = [ranges, kept = injects ? Loans() : loans](const weft_completion& entry) {
        if (entry.status != WEFT_OK && entry.op == WEFT_OP_PUT) { // A refusal has no `op`.
            spoil(ranges);
        }
    };
    const Operation* posted = post(contact, std::move(operation), ranges, loans);
    loans.clear();
    if (posted == nullptr) {
        return;
    }
    for (std::size_t index = 0; index < ranges.size(); ++index) {
        write_pattern(ranges[index]->bytes().data(), ranges[index]->length, seed + index);
    }
    if (proof == announced) {
        Cell& last = ranges.back()->cell;
        for (const auto& range : ranges) {
            range->cell.unseen = posted->parcel;
        }
        if (posted->parcel->kind == Parcel::signal) {
            last.signal = actor_.board.parcels.index_of(*posted->parcel) + 1;
        }
    } else if (proof == flushed) {
        flush(contact, ranges);
    } else if (proof == fenced) {
        const auto fence = weft_ep_fence(contact.ep);
        CHECK(fence >= WEFT_AGAIN || actor_.is_troubled(*contact.life));
        if (fence != WEFT_OK || !read_back(contact, ranges)) {
            flush(contact, ranges);
        }
    }
}

/// If it is refused, nothing will say when the ranges' puts have landed.
void Transfers::flush(const Contact& contact, const Ranges& ranges,
                      const std::vector<Operation*>& silent) {
    const auto ended = [this, ranges, silent](const weft_completion& entry) {
        if (entry.status != WEFT_OK) {
            spoil(ranges);
        }
        for (Operation* put : silent) {
            if (entry.op == WEFT_OP_FLUSH) {
                actor_.presume_success(*put);
            } else {
                actor_.stop_awaiting(*put);
            }
        }
    };
    actor_.post(
        {.kind = WEFT_OP_FLUSH, .text = of_rank(contact), .peer = contact.life, .ended = ended},
        [&](const weft_op_params* params) { return weft_ep_flush(contact.ep, params); });
}

bool Transfers::flush_all() {
    return nullptr != actor_.post({WEFT_OP_FLUSH, "with all"}, [&](const weft_op_params* params) {
        return weft_worker_flush(actor_.worker, params);
    });
}

void Transfers::burst(const Contact& contact) {
    const Ranges ranges = reserve(contact, 1);
    if (ranges.empty()) {
        return;
    }
    const Range& range = *ranges[0];
    const Window& window = range.lane->window;
    std::array<std::byte, 24> bytes{};
    std::vector<Operation*> silent;
    const auto ended = [ranges](const weft_completion& entry) {
        if (entry.status != WEFT_OK && entry.op == WEFT_OP_PUT) {
            spoil(ranges);
        }
    };
    for (std::size_t at = 0; at + bytes.size() <= range.length && at < 8 * bytes.size();
         at += bytes.size()) {
        write_pattern(bytes.data(), bytes.size(), actor_.dice.next());
        Operation* put = actor_.post(
            {.kind = WEFT_OP_PUT,
             .text = of_rank(contact) + place_of(actor_.board, window, range.start() + at),
             .peer = contact.life,
             .windows = {&window},
             .params = {.flags = WEFT_SILENT | WEFT_INJECT},
             .ended = ended},
            [&](const weft_op_params* params) {
                return weft_put(contact.ep, bytes.data(), bytes.size(), window.key,
                                window.base + range.start() + at, params);
            });
        if (put != nullptr) {
            std::ranges::copy(bytes, &range.bytes()[at]);
            silent.push_back(put);
        }
    }
    flush(contact, ranges, silent);
}

bool Transfers::read_back(const Contact& contact, const Ranges& ranges) {
    Loans loans;
    Operation operation = describe(WEFT_OP_GET, contact, ranges, loans);
    operation.ended = [ranges, loans](const weft_completion& entry) {
        for (std::size_t index = 0; entry.status == WEFT_OK && index < ranges.size(); ++index) {
            if (!ranges[index]->lane->spoilt) {
                loans[index]->check(ranges[index]->bytes());
            }
        }
    };
    return post(contact, std::move(operation), ranges, loans) != nullptr;
}

void Transfers::get(const Contact& contact) {
    const Ranges ranges = reserve(contact, actor_.dice.pick<std::size_t>({0, 1, 1, 3}));
    if (ranges.empty()) {
        read_constant(contact);
    } else {
        read_back(contact, ranges);
    }
}

void Transfers::read_constant(const Contact& contact) {
    const Window* window = any_window(contact);
    if (window == nullptr) {
        return;
    }
    const auto loan =
        actor_.borrow(std::max<std::size_t>(1, actor_.dice.length(window->cell_size)));
    const std::size_t at = Window::constant + actor_.dice.length(window->cell_size - loan->size());
    Operation operation{WEFT_OP_GET,
                        of_rank(contact) + ", " + show(loan->size()) + " bytes of kind " +
                            show(loan->kind()) + place_of(actor_.board, *window, at),
                        contact.life,
                        loan->size(),
                        {window}};
    actor_.hint(operation.params, *loan);
    operation.ended = [=](const weft_completion& entry) {
        if (entry.status == WEFT_OK) {
            loan->check(Patch{0, loan->size(), window->seed, at});
        }
    };
    actor_.post(std::move(operation), [&](const weft_op_params* params) {
        return weft_get(contact.ep, loan->data(), loan->size(), window->key, window->base + at,
                        params);
    });
}

void Transfers::change_word(const Contact& contact) {
    Dice& dice = actor_.dice;
    const std::shared_ptr<Lane> lane = any_lane(contact);
    if (lane == nullptr || std::exchange(lane->word_busy, true)) {
        return;
    }
    const auto op = static_cast<weft_atomic_op>(dice.below(WEFT_ATOMIC_MAX + 1));
    const std::size_t type = dice.below(appliers.size());
    const std::uint64_t operand = dice.next();
    const std::uint64_t compare = lane->word + dice.below(2);
    const auto result =
        dice.one_in(4) ? nullptr : actor_.borrow(weft_datatype_size(atomic_types.at(type)), 8);
    const Window& window = lane->window;
    const std::size_t at = Window::word(lane->index);
    const auto ended = [=](const weft_completion& entry) {
        lane->word_busy = false;
        if (entry.status != WEFT_OK) {
            lane->spoilt |= entry.op == WEFT_OP_ATOMIC;
            return;
        }
        if (result != nullptr) {
            result->check(std::as_bytes(std::span(&lane->word, 1)).first(result->size()));
        }
        lane->word = appliers.at(type)(op, lane->word, operand, compare);
    };
    actor_.post({.kind = WEFT_OP_ATOMIC,
                 .text = show(op) + " on type " + show(type) + ' ' + of_rank(contact) +
                         place_of(actor_.board, window, at),
                 .peer = contact.life,
                 .windows = {&window},
                 .ended = ended},
                [&](const weft_op_params* params) {
                    return weft_atomic(contact.ep, op, atomic_types.at(type), operand, compare,
                                       result == nullptr ? nullptr : result->data(), window.key,
                                       window.base + at, params);
                });
}

void Transfers::draw_ticket(const Contact& contact) {
    Window* window = any_window(contact);
    if (window == nullptr || window->adds_begun > Window::most_tickets - ranks) {
        return;
    }
    const auto result = actor_.borrow(8, 8);
    const auto ended = [=](const weft_completion& entry) {
        if (entry.status == WEFT_OK) {
            std::uint64_t ticket = 0;
            result->read(&ticket);
            if (ticket >= window->adds_begun || window->tickets.at(ticket).exchange(true)) {
                FAIL("an add has fetched " + show(ticket) + ", which is too much or another's");
            }
            ++window->adds_succeeded;
        }
    };
    ++window->adds_begun;
    actor_.post(
        {.kind = WEFT_OP_ATOMIC,
         .text = "add " + of_rank(contact) + place_of(actor_.board, *window, Window::counter),
         .peer = contact.life,
         .windows = {window},
         .ended = ended},
        [&](const weft_op_params* params) {
            return weft_atomic(contact.ep, WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, 1, 0, result->data(),
                               window->key, window->base + Window::counter, params);
        });
}

void Transfers::prepare(const Contact& contact) {
    const Window* window = any_window(contact);
    if (window != nullptr) {
        actor_.post({WEFT_OP_PREPARE, of_rank(contact), contact.life, {}, {window}},
                    [&](const weft_op_params* params) {
                        return weft_ep_prepare(contact.ep, &window->key, 1, params);
                    });
    }
}

} // namespace weft::test::chaos
