#include "chaos/messages.hpp"

#include "support/side.hpp"

#include <algorithm>

namespace weft::test::chaos {
namespace {

/// A tag is its parcel's index, above these bits of chance.
constexpr unsigned loose_bits = 2;
constexpr std::size_t most_receives = 12;
/// How many earlier matches each is compared with.
constexpr std::size_t remembered_matches = 128;

enum Handler : std::uint32_t { with_payload, with_claim };

bool has_arrived(const weft_completion& entry) {
    return entry.status == WEFT_OK || entry.status == WEFT_ERR_TRUNCATED;
}

} // namespace

void Messages::set_handlers() {
    const auto handler = [](void* self, const weft_am* message) {
        static_cast<Messages*>(self)->handle(*message);
    };
    const auto claiming = sized(weft_am_params{.flags = WEFT_AM_CLAIM});
    actor_.insist("weft_am_set_handler",
                  CALL(weft_am_set_handler(actor_.worker, with_payload, handler, this, nullptr)));
    actor_.insist("weft_am_set_handler",
                  CALL(weft_am_set_handler(actor_.worker, with_claim, handler, this, &claiming)));
}

Parcel& Messages::address(const Contact& contact, Parcel::Kind kind) {
    Dice& dice = actor_.dice;
    Parcel& parcel = actor_.board.parcels.add();
    parcel.from = &actor_.life;
    parcel.to = contact.life;
    parcel.seed = dice.next();
    parcel.length = dice.length(actor_.plan.longest);
    parcel.tag = actor_.board.parcels.index_of(parcel) << loose_bits | dice.below(1U << loose_bits);
    parcel.space = static_cast<std::uint32_t>(dice.below(spaces));
    parcel.immediate = kind == Parcel::tagged && dice.one_in(3);
    parcel.header_length = std::max(sizeof parcel.tag, dice.length(WEFT_AM_HEADER_MAX));
    parcel.kind = kind;
    return parcel;
}

Operation Messages::describe(weft_op kind, Parcel& parcel, const std::shared_ptr<Loan>& loan,
                             std::uint32_t flags) {
    Dice& dice = actor_.dice;
    loan->fill(parcel.seed);
    Operation operation{kind,
                        "of parcel " + show(parcel.tag >> loose_bits) + " to rank " +
                            show(parcel.to->rank) + ", " + show(parcel.length) + " bytes of kind " +
                            show(loan->kind()),
                        parcel.to, parcel.length};
    operation.parcel = &parcel;
    operation.params.flags =
        flags | dice.pick<std::uint32_t>({0, 0, 0, 0, WEFT_MORE, WEFT_SYNCHRONOUS, WEFT_DELIVERED});
    actor_.hint(operation.params, *loan);
    if (parcel.length <= WEFT_INJECT_MAX && !needs_gpu(loan->kind()) && dice.one_in(3)) {
        operation.params.flags |= WEFT_INJECT;
    } else {
        operation.ended = [loan](const weft_completion& /*entry*/) {};
    }
    return operation;
}

/// Often there is just one piece.
std::vector<weft_piece> Messages::cut_up(const Loan& loan) {
    std::vector<weft_piece> pieces;
    std::size_t done = 0;
    for (std::size_t more = actor_.dice.pick<std::size_t>({0, 0, 0, 1, 4}); more > 0; --more) {
        pieces.push_back({loan.data() + done, actor_.dice.between(0, loan.size() - done)});
        done += pieces.back().length;
    }
    pieces.push_back({loan.data() + done, loan.size() - done});
    return pieces;
}

const Parcel& Messages::send(const Contact& contact, std::uint32_t flags) {
    Parcel& parcel = address(contact, Parcel::tagged);
    const auto loan = actor_.borrow(parcel.length);
    Operation operation = describe(WEFT_OP_SEND, parcel, loan, flags);
    operation.params.tag_space = parcel.space;
    if (parcel.immediate) {
        operation.params.flags |= WEFT_IMMEDIATE;
        operation.params.immediate = parcel.seed;
    }
    const std::vector<weft_piece> pieces = cut_up(*loan);
    actor_.post(std::move(operation), [&](const weft_op_params* params) {
        return pieces.size() == 1
                   ? weft_send(contact.ep, loan->data(), loan->size(), parcel.tag, params)
                   : weft_send_list(contact.ep, pieces.data(), pieces.size(), sizeof pieces[0],
                                    parcel.tag, params);
    });
    return parcel;
}

void Messages::send_active(const Contact& contact) {
    Parcel& parcel = address(contact, Parcel::active);
    const auto loan = actor_.borrow(parcel.length);
    std::vector<std::byte> header(parcel.header_length);
    write_pattern(header.data(), header.size(), ~parcel.seed);
    std::memcpy(header.data(), &parcel.tag, sizeof parcel.tag);
    const Handler id = actor_.dice.pick({with_payload, with_claim});
    actor_.post(describe(WEFT_OP_AM, parcel, loan, 0), [&](const weft_op_params* params) {
        return weft_am_send(contact.ep, id, header.data(), header.size(), loan->data(),
                            loan->size(), params);
    });
}

void Messages::handle(const weft_am& message) {
    std::uint64_t tag = 0;
    CHECK(message.header_length >= sizeof tag);
    std::memcpy(&tag, message.header, sizeof tag);
    const std::size_t index = tag >> loose_bits;
    CHECK(index < actor_.board.parcels.size());
    Parcel& parcel = actor_.board.parcels[index];
    CHECK(parcel.kind == Parcel::active && parcel.tag == tag);
    CHECK_EQUAL(message.length, parcel.length);
    CHECK_EQUAL(message.header_length, parcel.header_length);
    const std::size_t rest = message.header_length - sizeof tag;
    CHECK_EQUAL(match_pattern(static_cast<const std::byte*>(message.header) + sizeof tag, rest,
                              ~parcel.seed, sizeof tag),
                rest);

    const std::lock_guard lock(mutex_);
    if (std::exchange(last_handled_[message.peer], index) > index) {
        FAIL("a later active message has overtaken parcel " + show(index));
    }
    if (message.id == with_claim) {
        claims_.push_back({message.claim, &parcel});
        return;
    }
    CHECK_EQUAL(match_pattern(message.payload, parcel.length, parcel.seed), parcel.length);
    actor_.board.totals.bytes_checked += parcel.length;
    actor_.receive(parcel);
}

Messages::Pattern Messages::any_pattern() {
    Dice& dice = actor_.dice;
    Pattern pattern{static_cast<std::uint32_t>(dice.below(spaces)), dice.next(),
                    dice.below(1U << loose_bits)};
    auto& parcels = actor_.board.parcels;
    const std::size_t count = dice.one_in(4) ? parcels.size() : 0;
    for (std::size_t back = 1; back <= std::min<std::size_t>(count, 64); ++back) {
        const Parcel& parcel = parcels[count - back];
        if (parcel.kind == Parcel::tagged && parcel.to == &actor_.life && !parcel.seen) {
            pattern = {parcel.space, parcel.tag, WEFT_EXACT_TAG};
            break;
        }
    }
    if (const Contact* contact = dice.one_in(3) ? actor_.contact(dice.below(ranks)) : nullptr) {
        pattern.life = contact->life;
        pattern.source = weft_ep_peer(contact->ep);
    }
    return pattern;
}

Parcel& Messages::matched(const Pattern& pattern, std::uint64_t tag, weft_peer_id peer) {
    const auto accepts = [](const Pattern& one, const Parcel& parcel) {
        return one.space == parcel.space && ((one.tag ^ parcel.tag) & one.mask) == 0;
    };
    CHECK(tag >> loose_bits < actor_.board.parcels.size());
    Parcel& parcel = actor_.board.parcels[tag >> loose_bits];
    CHECK(parcel.kind == Parcel::tagged && parcel.tag == tag && accepts(pattern, parcel));
    CHECK(pattern.life == nullptr || (pattern.life == parcel.from && pattern.source == peer));

    const Match match{pattern, &parcel, peer};
    for (const Match& other : matches_) {
        const auto& [earlier, later] =
            other.pattern.number < pattern.number ? std::tie(other, match) : std::tie(match, other);
        if (other.peer == peer && other.pattern.number != pattern.number &&
            later.parcel < earlier.parcel && accepts(earlier.pattern, *later.parcel)) {
            FAIL("parcel " + show(earlier.parcel->tag >> loose_bits) + " has overtaken parcel " +
                 show(later.parcel->tag >> loose_bits));
        }
    }
    matches_.push_back(match);
    if (matches_.size() > remembered_matches) {
        matches_.pop_front();
    }
    return parcel;
}

void Messages::check_arrival(Parcel& parcel, const Loan& loan, std::size_t offset,
                             const weft_completion& entry) {
    CHECK_EQUAL(entry.sent_length, parcel.length);
    CHECK_EQUAL(entry.length, std::min(parcel.length, loan.size() - offset));
    CHECK_EQUAL(entry.status, entry.length < parcel.length ? WEFT_ERR_TRUNCATED : WEFT_OK);
    CHECK_EQUAL((entry.flags & WEFT_ENTRY_IMMEDIATE) != 0, parcel.immediate);
    CHECK(!parcel.immediate || entry.immediate == parcel.seed);
    actor_.receive(parcel);
    loan.check(Patch{offset, entry.length, parcel.seed});
}

Operation* Messages::post_receive(Pattern pattern, std::size_t length, bool multi) {
    pattern.number = ++receives_;
    const auto loan = actor_.borrow(length);
    Operation operation{WEFT_OP_RECV,
                        "from " +
                            (pattern.life != nullptr ? "rank " + show(pattern.life->rank) : "any") +
                            ", " + show(length) + " bytes of kind " + show(loan->kind()),
                        pattern.life};
    operation.params.tag_space = pattern.space;
    actor_.hint(operation.params, *loan);
    if (multi) {
        operation.params.flags = WEFT_MULTI_RECV;
        operation.params.min_free = actor_.dice.length(length);
        operation.part_arrived = [=, this](const weft_completion& entry) {
            if (has_arrived(entry)) {
                const auto offset =
                    static_cast<std::size_t>(static_cast<std::byte*>(entry.buffer) - loan->data());
                CHECK(offset <= length);
                check_arrival(matched(pattern, entry.tag, entry.peer), *loan, offset, entry);
            }
        };
    } else {
        operation.ended = [=, this](const weft_completion& entry) {
            if (has_arrived(entry)) {
                check_arrival(matched(pattern, entry.tag, entry.peer), *loan, 0, entry);
                loan->check_untouched(entry.length);
            }
        };
    }
    const std::vector<weft_piece> pieces = cut_up(*loan);
    return actor_.post(std::move(operation), [&](const weft_op_params* params) {
        return multi || pieces.size() == 1
                   ? weft_recv(actor_.worker, loan->data(), length, pattern.source, pattern.tag,
                               pattern.mask, params)
                   : weft_recv_list(actor_.worker, pieces.data(), pieces.size(), sizeof pieces[0],
                                    pattern.source, pattern.tag, pattern.mask, params);
    });
}

void Messages::receive() {
    Dice& dice = actor_.dice;
    if (actor_.pending(WEFT_OP_RECV) >= most_receives) {
        cancel_one();
        return;
    }
    const std::size_t longest = actor_.plan.longest;
    post_receive(any_pattern(),
                 dice.one_in(2) ? std::max<std::size_t>(1, dice.length(longest))
                                : longest / dice.pick<std::size_t>({1, 8}),
                 dice.one_in(8));
}

void Messages::drain() {
    for (std::uint32_t space = 0; space < spaces; ++space) {
        if (const Operation*& last = draining_.at(space); last == nullptr || last->over) {
            last = post_receive({space}, std::min(actor_.plan.longest, 256 * kib), false);
        }
    }
}

void Messages::claim() {
    Pattern pattern = any_pattern();
    pattern.number = ++receives_;
    const auto params =
        sized(weft_peek_params{.flags = WEFT_PEEK_CLAIM, .tag_space = pattern.space});
    weft_message_info info{};
    const int found = weft_peek(actor_.worker, pattern.source, pattern.tag, pattern.mask, &params,
                                &info, sizeof info);
    if ((found < 0 && pattern.life != nullptr && actor_.is_troubled(*pattern.life)) ||
        !actor_.succeeds(found, "weft_peek") || found == 0) {
        return;
    }
    Parcel& parcel = matched(pattern, info.tag, info.peer);
    CHECK_EQUAL(info.length, parcel.length);
    const std::lock_guard lock(mutex_);
    claims_.push_back({info.claim, &parcel});
}

void Messages::redeem() {
    std::unique_lock lock(mutex_);
    const std::deque<Claim> claims = std::exchange(claims_, {});
    lock.unlock();
    for (const Claim& claim : claims) {
        Parcel& parcel = *claim.parcel;
        if (actor_.dice.one_in(5) &&
            actor_.succeeds(weft_discard(actor_.worker, claim.claim), "weft_discard")) {
            actor_.receive(parcel);
            continue;
        }
        const auto loan = actor_.borrow(parcel.length);
        const auto ended = [this, &parcel, loan](const weft_completion& entry) {
            if (has_arrived(entry)) {
                check_arrival(parcel, *loan, 0, entry);
            }
        };
        const auto call = [&](const weft_op_params* params) {
            return weft_recv_claimed(actor_.worker, claim.claim, loan->data(), loan->size(),
                                     params);
        };
        if (actor_.post({.kind = WEFT_OP_RECV,
                         .text = "of claimed parcel " + show(parcel.tag >> loose_bits),
                         .peer = parcel.from,
                         .ended = ended},
                        call) == nullptr) {
            const std::lock_guard again(mutex_);
            claims_.push_back(claim);
        }
    }
}

void Messages::cancel(Operation& operation) {
    const weft_status status = weft_cancel(actor_.worker, &operation);
    if (status != WEFT_ERR_NOT_FOUND && actor_.succeeds(status, "weft_cancel")) {
        actor_.board.note("rank %zu cancels #%zu", actor_.rank, operation.number);
        CHECK(!std::exchange(operation.canceled, true));
    }
}

void Messages::cancel_one() {
    Operation* oldest = nullptr;
    for (Operation* operation : actor_.pending()) {
        if (operation->kind == WEFT_OP_RECV && actor_.dice.one_in(2) &&
            (oldest == nullptr || operation->number < oldest->number)) {
            oldest = operation;
        }
    }
    if (oldest != nullptr) {
        cancel(*oldest);
    }
}

void Messages::cancel_all() {
    for (Operation* operation : actor_.pending()) {
        if (operation->kind == WEFT_OP_RECV &&
            (operation->peer == nullptr || !actor_.board.has_ended(*operation->peer))) {
            cancel(*operation);
        }
    }
}

} // namespace weft::test::chaos
