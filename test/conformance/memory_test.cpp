// The contract's rules for capabilities, offers, and reaching a peer's memory.
#include "conformance/end.hpp"
#include "cuda/gpu.hpp"

using namespace weft;
using namespace weft::test;

namespace {

constexpr std::size_t size = 3 * mib;
constexpr weft_key key = 42;

/// Those of the set that can be had here.
std::vector<weft_memory_kind> available(MemoryKinds kinds) {
    std::vector<weft_memory_kind> found;
    for (const weft_memory_kind kind : all_kinds) {
        if ((kinds & kind_bit(kind)) != 0 && (!needs_gpu(kind) || gpu_count() > 0)) {
            found.push_back(kind);
        }
    }
    return found;
}

RemoteRange remote_range(const MemoryRange& range) {
    return {range.length, range.memory, range.writable};
}

/// The other end's memory, and the way to it. Both ends' memory is alike.
class Reach {
public:
    explicit Reach(End& end) : end_(end) { words.open_for = key; }
    Reach(const Reach&) = delete;
    Reach& operator=(const Reach&) = delete;
    ~Reach() {
        CHECK(words.quiet());
        imported_.reset();
        end_.barrier(); // Before the registration and the memory go.
    }

    /// False if the transport cannot export this memory, for which it must have a reason.
    bool import(const MemoryRange& own) {
        Result<std::unique_ptr<Registration>> made = end_.domain.register_memory(own);
        Parcel parcel;
        const Status exported = made.ok() ? (*made)->export_to(end_.peer, parcel) : made.status();
        if (!end_.agree(exported.ok())) {
            CHECK(own.memory.on_gpu() && *exported.message() != '\0');
            return false;
        }
        registration_ = std::move(*made);
        parcel = end_.exchange(std::move(parcel));
        auto imported = end_.domain.import_memory(end_.peer, remote_range(own), parcel);
        check_ok(imported.status());
        imported_ = std::move(*imported);
        remote = imported_.get();
        return true;
    }

    /// This end's own memory is no longer open to the other.
    void withdraw() { registration_.reset(); }

    /// False if the transport says that it is not for this pair.
    bool prepare(MemoryInfo local, MemoryInfo far) {
        const Estimate estimate = end_.iface->estimate({Direction::put, local, far, remote});
        if (estimate.verdict != Estimate::Verdict::usable) {
            CHECK(!estimate.reason.empty());
            return false;
        }
        CHECK(!estimate.cost.pieces.empty());
        CHECK(gate.enter());
        check_ok(end_.endpoint->prepare(*remote, local));
        gate.leave();
        return true;
    }

    void start(Direction direction, std::span<const Segment> segments, MemoryInfo local, bool more,
               Outcome& outcome, std::optional<std::uint32_t> immediate = {}) {
        end_.poll_until(
            [&] {
                CHECK(gate.enter());
                Status status = end_.endpoint->transfer(
                    direction,
                    {segments, local, remote, &gate, more, local_registration, immediate}, outcome);
                gate.leave();
                return outcome.started(std::move(status));
            },
            "room for a transfer");
    }

    /// In calls of one segment, of two, and of as many as the transport takes. The last says that
    /// more will follow, though only a poll does.
    void transfer(Direction direction, std::span<const Segment> segments, MemoryInfo local) {
        std::deque<Outcome> outcomes;
        while (!segments.empty()) {
            const std::size_t wanted = outcomes.size() < 6 ? 1 + outcomes.size() % 2 : SIZE_MAX;
            const std::size_t count =
                std::min({wanted, segments.size(), end_.capabilities.max_segments});
            start(direction, segments.first(count), local, outcomes.size() > 2,
                  outcomes.emplace_back());
            segments = segments.subspan(count);
        }
        for (const Outcome& outcome : outcomes) {
            end_.poll_until([&] { return outcome.ended; }, "a transfer");
            check_ok(outcome.status);
        }
    }

    GateWords words;
    Gate gate{words, key};
    RemoteMemory* remote = nullptr;
    Registration* local_registration = nullptr;

private:
    End& end_;
    std::unique_ptr<Registration> registration_;
    std::unique_ptr<RemoteMemory> imported_;
};

/// Puts pieces of many lengths and alignments, and gets them back.
void put_and_get(End& end, Reach& reach, const Memory& exposed, const Memory& local) {
    std::vector<Segment> segments;
    std::vector<Patch> landed;
    std::vector<Patch> returned;
    std::vector<std::size_t> lengths = {1, 4096, 7, mib + 13, 65'537, 300'000, 8, 64, 16'385};
    for (std::size_t length = 2; length < 200; ++length) {
        lengths.push_back(length);
    }
    std::size_t at = 0;
    for (std::size_t length : lengths) {
        length = std::min(length, end.capabilities.max_segment_length);
        // The first ends at the last byte of the range.
        const std::size_t offset = size - at - length;
        segments.push_back({local.data() + at, offset, length});
        landed.push_back({offset, length, 10 + end.other, at});
        returned.push_back({at, length, 10 + end.self, at});
        at += length + 3;
    }
    local.fill(10 + end.self);
    exposed.fill(end.self);
    end.barrier();
    reach.transfer(Direction::put, segments, local.range.memory);
    end.barrier();
    exposed.check_all(end.self, landed);
    local.fill(20);
    reach.transfer(Direction::get, segments, local.range.memory);
    local.check_all(20, returned);
    end.barrier();
}

/// Calls `use` for the pairs of kinds that the transport can do, or only for the first.
bool for_pairs(End& end, bool all,
               const std::function<void(Reach&, const Memory&, const Memory&)>& use) {
    bool found = false;
    for (const weft_memory_kind remote : available(end.capabilities.remote_kinds)) {
        const Memory exposed = end.memory(remote, size, end.self);
        Reach reach(end);
        if (!reach.import(exposed.range)) {
            continue;
        }
        for (const weft_memory_kind kind : available(end.capabilities.local_kinds)) {
            const Memory local = end.memory(kind, size, 10 + end.self);
            if (end.agree(reach.prepare(local.range.memory, exposed.range.memory))) {
                use(reach, exposed, local);
                found = true;
                if (!all) {
                    return true;
                }
            }
        }
    }
    return found;
}

void check_cost(const Cost& cost) {
    CHECK(!cost.pieces.empty() && cost.pieces[0].from == 0);
    for (std::size_t index = 0; index < cost.pieces.size(); ++index) {
        const CostPiece& piece = cost.pieces[index];
        CHECK(piece.bandwidth_gb_s > 0 && piece.latency_ns >= 0 && piece.overhead_ns >= 0);
        CHECK(index == 0 || piece.from > cost.pieces[index - 1].from);
    }
}

/// The start of a parcel, with copies of its descriptors.
Parcel cut(const Parcel& whole, std::size_t length) {
    Parcel part;
    part.bytes.assign(whole.bytes.begin(),
                      whole.bytes.begin() + static_cast<std::ptrdiff_t>(length));
    for (const Descriptor& descriptor : whole.descriptors) {
        part.descriptors.emplace_back(dup(descriptor.get()));
    }
    return part;
}

} // namespace

WEFT_RULE(states_sound_capabilities_and_refuses_the_rest, 0) {
    const Capabilities& stated = end.capabilities;
    CHECK((stated.operations & (can_put | can_get | can_message)) != 0);
    const auto is_refused = [](const Status& status) {
        return status.code() == WEFT_ERR_UNSUPPORTED;
    };
    Outcome outcome;
    if ((stated.operations & (can_put | can_get)) != 0) {
        CHECK(stated.local_kinds != 0 && stated.remote_kinds != 0);
        CHECK(stated.max_segments > 0 && stated.max_segment_length > 0);
        check_cost(stated.transfer_cost);
    } else {
        CHECK(is_refused(end.endpoint->transfer(Direction::put, {}, outcome)));
    }
    if ((stated.operations & can_message) != 0) {
        CHECK(stated.max_payload >= kib && end.iface->needs_progress());
        check_cost(stated.message_cost);
    } else {
        CHECK(is_refused(end.endpoint->send({})));
    }
    if ((stated.operations & can_bulk) == 0) {
        CHECK(is_refused(end.endpoint->send_bulk({}, nullptr, outcome)));
    }
    if (Loan loan; (stated.operations & can_lend) == 0) {
        CHECK(is_refused(end.endpoint->lend({}, loan)));
    }
    return true;
}

WEFT_RULE(refuses_a_cut_offer, 0) {
    Parcel offer;
    const auto first = end.iface->accept_peer(end.peer, offer);
    check_ok(first.status());
    const Parcel theirs = end.exchange(std::move(offer));
    for (std::size_t length = 0; length < theirs.bytes.size(); ++length) {
        Parcel unused;
        Parcel part = cut(theirs, length);
        CHECK((*end.iface->accept_peer(end.peer, unused))->connect(part).failed());
    }
    end.barrier();
    return !theirs.bytes.empty();
}

WEFT_RULE(refuses_a_cut_key, can_put) {
    return for_pairs(
        end, false, [&](Reach& /*reach*/, const Memory& exposed, const Memory& /*local*/) {
            const auto registration = end.domain.register_memory(exposed.range);
            Parcel parcel;
            check_ok((*registration)->export_to(end.peer, parcel));
            parcel = end.exchange(std::move(parcel));
            CHECK(!parcel.bytes.empty());
            for (std::size_t length = 0; length < parcel.bytes.size(); ++length) {
                Parcel part = cut(parcel, length);
                CHECK(end.domain.import_memory(end.peer, remote_range(exposed.range), part)
                          .status()
                          .failed());
            }
            end.barrier();
        });
}

WEFT_RULE(puts_and_gets_between_all_its_kinds, can_put | can_get) {
    return for_pairs(end, true, [&](Reach& reach, const Memory& exposed, const Memory& local) {
        put_and_get(end, reach, exposed, local);
    });
}

WEFT_RULE(needs_no_polling_at_the_target_unless_it_says_so, can_put) {
    return !end.capabilities.target_polls &&
           for_pairs(end, false, [&](Reach& reach, const Memory& exposed, const Memory& local) {
               const Segment segment{local.data(), 5,
                                     std::min(mib, end.capabilities.max_segment_length)};
               for (const std::uint64_t turn : {0, 1}) {
                   if (turn == end.self) {
                       reach.transfer(Direction::put, {&segment, 1}, local.range.memory);
                   }
                   end.quiet_barrier();
               }
               exposed.check_all(end.self, {{5, segment.length, 10 + end.other}});
           });
}

WEFT_RULE(maps_the_peers_memory, can_map) {
    return for_pairs(end, false, [&](Reach& reach, const Memory& exposed, const Memory& /*local*/) {
        CHECK_EQUAL(match_pattern(reach.remote->mapped, size, end.other), size);
        end.quiet_barrier();
        write_pattern(reach.remote->mapped + size - 9, 9, 30);
        end.quiet_barrier();
        exposed.check_all(end.self, {{size - 9, 9, 30}});
    });
}

WEFT_RULE(lends_unregistered_buffers, can_lend | can_put | can_get) {
    return for_pairs(
        end, false, [&](Reach& /*reach*/, const Memory& registered, const Memory& local) {
            // A later buffer is likely to lie where an earlier one did.
            for (int round = 0; round < 3; ++round) {
                const Memory lent = end.memory(registered.kind(), size, end.self);
                Loan loan;
                check_ok(end.endpoint->lend(lent.range, loan));
                Parcel parcel;
                parcel.bytes.assign(loan.view().begin(), loan.view().end());
                parcel = end.exchange(std::move(parcel));
                const Bytes theirs = parcel.bytes;
                const RemoteRange range = remote_range(lent.range);
                CHECK(
                    end.endpoint->borrow(theirs.first(theirs.size() - 1), range, local.range.memory)
                        .status()
                        .failed());
                const Result<RemoteMemory*> borrowed =
                    end.endpoint->borrow(theirs, range, local.range.memory);
                check_ok(borrowed.status());
                Reach reach(end);
                reach.remote = *borrowed;
                put_and_get(end, reach, lent, local);
                end.endpoint->give_back(**borrowed);
            }
        });
}

WEFT_RULE(lands_nothing_once_its_gate_has_drained, can_put) {
    return for_pairs(end, false, [&](Reach& reach, const Memory& exposed, const Memory& local) {
        const Segment segment{local.data(), 0, std::min(size, end.capabilities.max_segment_length)};
        std::array<Outcome, 8> outcomes;
        for (Outcome& outcome : outcomes) {
            reach.start(Direction::put, {&segment, 1}, local.range.memory, &outcome > &outcomes[3],
                        outcome);
        }
        reach.gate.close(GateWords::withdrawn);
        wait_until([&] { return reach.gate.drained(); }, "the gate to drain without a poll");
        end.quiet_barrier();
        if (end.capabilities.is_adapter) {
            reach.withdraw(); // It is the owner's adapter that keeps out what is on its way.
        }
        exposed.fill(7);
        end.quiet_barrier();
        for (const Outcome& outcome : outcomes) {
            end.poll_until([&] { return outcome.ended; }, "a transfer");
            CHECK(outcome.status.ok() || outcome.status.code() == WEFT_ERR_INVALID_KEY);
        }
        end.barrier();
        exposed.check_all(7);
    });
}

WEFT_RULE(ends_each_transfer_after_an_abort, can_get) {
    return for_pairs(end, false, [&](Reach& reach, const Memory& /*exposed*/, const Memory& local) {
        const Segment segment{local.data(), 0, std::min(size, end.capabilities.max_segment_length)};
        std::array<Outcome, 4> outcomes;
        for (Outcome& outcome : outcomes) {
            reach.start(Direction::get, {&segment, 1}, local.range.memory, true, outcome);
        }
        end.endpoint->abort(Status::error(WEFT_ERR_CANCELED, "a test"));
        for (const Outcome& outcome : outcomes) {
            end.poll_until([&] { return outcome.ended; }, "a transfer");
            CHECK(outcome.status.ok() ? local.holds({0, segment.length, end.other})
                                      : outcome.status.code() == WEFT_ERR_CANCELED);
        }
    });
}

WEFT_RULE(moves_registered_local_buffers, can_put | can_get) {
    return end.capabilities.is_adapter &&
           for_pairs(end, false, [&](Reach& reach, const Memory& exposed, const Memory& local) {
               MemoryRange range = local.range;
               range.readable = false;
               const auto registration = end.domain.register_memory(range);
               check_ok(registration.status());
               reach.local_registration = registration->get();
               put_and_get(end, reach, exposed, local);
           });
}

WEFT_RULE(notifies_of_each_put_once_it_has_landed, can_put | can_notify) {
    return for_pairs(end, false, [&](Reach& reach, const Memory& exposed, const Memory& local) {
        constexpr std::uint32_t count = 200;
        constexpr std::size_t stride = size / count;
        const auto length_of = [](std::uint32_t number) { return 1 + number * 997 % stride; };
        std::vector<bool> heard(count);
        end.inbox.hear = [&](std::uint32_t immediate, std::uint64_t length) {
            const std::uint32_t number = ~immediate;
            CHECK(number < count && !heard[number] && length == length_of(number));
            exposed.check({number * stride, length, 10 + end.other, number * stride});
            heard[number] = true;
        };
        end.quiet_barrier();
        std::deque<Segment> segments;
        std::deque<Outcome> outcomes;
        for (std::uint32_t number = 0; number < count; ++number) {
            segments.push_back(
                {local.data() + number * stride, number * stride, length_of(number)});
            reach.start(Direction::put, {&segments.back(), 1}, local.range.memory, number % 3 == 0,
                        outcomes.emplace_back(), ~number);
        }
        for (std::uint32_t number = 0; number < count; ++number) {
            end.poll_until([&] { return outcomes[number].ended && heard[number]; }, "a put");
            check_ok(outcomes[number].status);
        }
        end.inbox.hear = {};
    });
}

WEFT_RULE(adds_and_compare_swaps, can_atomic) {
    return for_pairs(end, false, [&](Reach& reach, const Memory& exposed, const Memory& /*local*/) {
        constexpr std::uint64_t step = 0x0100'0000'0003; // Shows a wrong byte order.
        constexpr std::size_t offset = 24;
        const auto apply = [&](const Atomic& atomic) {
            std::uint64_t old_value = 1;
            Outcome outcome;
            end.poll_until(
                [&] {
                    return outcome.started(
                        end.endpoint->atomic(*reach.remote, offset, atomic, old_value, outcome));
                },
                "room for an atomic");
            end.poll_until([&] { return outcome.ended; }, "an atomic");
            check_ok(outcome.status);
            return old_value;
        };
        exposed.write(offset, &step, sizeof step);
        end.barrier();
        CHECK(reach.gate.enter());
        CHECK_EQUAL(apply({WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, step, 0}), step);
        CHECK_EQUAL(apply({WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_UINT64, 5, step}), 2 * step);
        CHECK_EQUAL(apply({WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_UINT64, 7 * step, 2 * step}),
                    2 * step);
        reach.gate.leave();
        end.barrier();
        std::uint64_t word = 0;
        exposed.read(offset, &word, sizeof word);
        CHECK_EQUAL(word, 7 * step);
    });
}

// The owner withdraws a key without waiting for anybody, so its peer may not have heard yet.
WEFT_RULE(fails_only_the_accesses_by_a_withdrawn_key, can_put | can_get | can_message) {
    if (!end.capabilities.is_adapter || end.capabilities.target_polls) {
        return false;
    }
    return for_pairs(end, false, [&](Reach& good, const Memory& exposed, const Memory& local) {
        constexpr std::size_t length = 3000;
        std::vector<Patch> landed;
        for (const Direction direction : {Direction::put, Direction::get}) {
            const Memory withdrawn = end.memory(WEFT_MEMORY_HOST, size, 5);
            Reach bad(end);
            CHECK(bad.import(withdrawn.range));
            bad.withdraw();
            end.barrier();
            std::array<Segment, 6> segments;
            std::array<Outcome, 6> outcomes;
            for (std::size_t index = 0; index < segments.size(); ++index) {
                const std::size_t at = (2 * landed.size() + index % 2) * length;
                segments[index] = {local.data() + at, at, length};
                if (index % 2 == 0) {
                    landed.push_back({at, length, 10 + end.other, at});
                }
            }
            // In turns, so that the owner does not poll.
            for (const std::uint64_t turn : {0, 1}) {
                for (std::size_t index = 0; turn == end.self && index < 6; ++index) {
                    (index % 2 == 0 ? good : bad)
                        .start(index % 2 == 0 ? Direction::put : direction, {&segments[index], 1},
                               local.range.memory, index < 3, outcomes[index]);
                }
                for (std::size_t index = 0; turn == end.self && index < 6; ++index) {
                    end.poll_until([&] { return outcomes[index].ended; }, "a transfer");
                    CHECK_EQUAL(outcomes[index].status.code(),
                                index % 2 == 0 ? WEFT_OK : WEFT_ERR_INVALID_KEY);
                }
                end.quiet_barrier();
            }
            withdrawn.check_all(5);
            exposed.check_all(end.self, landed);
            end.barrier();
        }
        check_ok(end.endpoint->send({1, Urgency::now, {}, {}}));
        end.poll_until([&] { return !end.inbox.messages.empty(); }, "a message");
    });
}
