#include "chaos/actor.hpp"

#include "chaos/injector.hpp"
#include "support/side.hpp"

#include <algorithm>
#include <bit>

namespace weft::test::chaos {
namespace {

constexpr std::uint64_t idle_seed = 0x69646c65;
/// How much behind a loan is watched.
constexpr std::size_t margin = 64;
/// In one read of a queue.
constexpr int most_entries = 16;

std::string describe(const Operation& operation) {
    return '#' + show(operation.number) + ' ' + weft_op_name(operation.kind) + ' ' + operation.text;
}

void keep_line(void* actor, weft_log_level /*level*/, const char* line) {
    const auto& self = *static_cast<Actor*>(actor);
    self.board.note("rank %zu logs: %s", self.rank, line);
}

void throw_if_broken(int status) {
    if (status == WEFT_ERR_BROKEN) {
        throw BrokenDown();
    }
}

} // namespace

bool is_misfortune(weft_status status) {
    return status == WEFT_ERR_PEER_LOST || status == WEFT_ERR_NO_MEMORY ||
           status == WEFT_ERR_LIMIT || status == WEFT_ERR_SYSTEM || status == WEFT_ERR_NO_PATH ||
           status == WEFT_ERR_DEVICE;
}

bool runs_over(std::string_view transport) {
    return transports_forced() && transport_allowed(transport);
}

Loan::Loan(Slot& slot, Totals& totals, std::size_t offset, std::size_t length)
    : slot_(slot), totals_(totals), offset_(offset), length_(length) {
    check_idle(slot);
    const std::size_t used = offset + length + margin;
    if (used > slot.used) {
        slot.buffer.fill({slot.used, used - slot.used, idle_seed, slot.used});
    }
    slot.used = used;
    slot.lent = true;
}

Loan::~Loan() {
    slot_.buffer.fill({offset_, length_, idle_seed, offset_});
    slot_.lent = false;
}

void Loan::check_idle(const Slot& slot) {
    if (!slot.buffer.holds({0, slot.used, idle_seed})) {
        FAIL("a buffer of kind " + show(slot.buffer.kind()) +
             " was written outside an operation's range, or after its end");
    }
}

void Loan::check(const Patch& patch, Where where) const {
    CHECK(patch.offset + patch.length <= length_);
    slot_.buffer.check({offset_ + patch.offset, patch.length, patch.seed, patch.from}, where);
    totals_.bytes_checked += patch.length;
}

void Loan::check(std::span<const std::byte> expected, Where where) const {
    std::vector<std::byte> bytes(length_);
    if (length_ > 0) {
        read(bytes.data());
    }
    if (!std::ranges::equal(bytes, expected)) {
        where.blame("byte " + show(std::ranges::mismatch(bytes, expected).in1 - bytes.begin()) +
                    " of " + show(length_) + " is not the model's");
    }
    totals_.bytes_checked += length_;
}

void Loan::check_untouched(std::size_t from, Where where) const {
    slot_.buffer.check({offset_ + from, length_ - from, idle_seed, offset_ + from}, where);
}

Actor::Actor(Board& its_board, const Plan& its_plan, std::size_t its_rank, std::uint64_t generation)
    : board(its_board), plan(its_plan), rank(its_rank), life(board.lives.add()),
      dice(plan.seed << 16U ^ generation << 40U ^ rank << 8U ^
           (board.lives.index_of(life) < ranks ? 0 : board.lives.index_of(life))) {
    life.rank = rank;
    life.generation = generation;
}

void Actor::open() {
    std::vector<weft_setting> settings;
    for (const auto& [name, value] : plan.settings) {
        settings.push_back({name.c_str(), value.c_str()});
    }
    const auto params = sized(weft_context_params{.settings = settings.data(),
                                                  .setting_count = settings.size(),
                                                  .setting_size = sizeof(weft_setting),
                                                  .log = keep_line,
                                                  .log_argument = this});
    insist("weft_context_create", CALL(SETTING_UP(weft_context_create(&params, &context))));
    const auto worker_params = sized(weft_worker_params{
        .flags = dice.pick<std::uint32_t>({0, WEFT_WORKER_PEER_EVENTS, WEFT_WORKER_THREAD_SAFE})});
    insist("weft_worker_create",
           CALL(SETTING_UP(weft_worker_create(context, &worker_params, &worker))));
    const auto cq_params = sized(weft_cq_params{.capacity = dice.pick<std::size_t>({0, 0, 4})});
    insist("weft_cq_create", CALL(SETTING_UP(weft_cq_create(worker, &cq_params, &cq_))));
    std::size_t length = life.address.size();
    insist("weft_worker_address", CALL(weft_worker_address(worker, life.address.data(), &length)));
}

void Actor::appear() {
    board.note("rank %zu begins life %zu", rank, board.lives.index_of(life));
    board.seats.at(rank).life = &life;
}

void Actor::end_worker() {
    life.closing = true;
    board.note("rank %zu closes, with %zu pending", rank, pending_.size());
    insist("weft_worker_destroy", CALL(weft_worker_destroy(worker)));
    worker = nullptr;
    for (const Operation& operation : operations_) {
        if (operation.over && operation.counter != operation.counted) {
            FAIL("the counter rose after the end of " + describe(operation));
        }
    }
    pending_.clear();
    operations_.clear();
    std::ranges::for_each(slots_, Loan::check_idle);
}

void Actor::end_context() {
    insist("weft_context_destroy", CALL(weft_context_destroy(context)));
    context = nullptr;
    for (const Loan::Slot& slot : slots_) {
        if (slot.buffer.kind() != WEFT_MEMORY_SHARED) {
            Loan::check_idle(slot);
        }
    }
}

void Actor::tidy_up() {
    for (std::size_t peer = 0; peer < ranks; ++peer) {
        drop_contact(peer);
    }
    poll(false);
    CHECK_OK(weft_cq_destroy(cq_));
    for (const Loan::Slot& slot : slots_) {
        Loan::check_idle(slot);
        if (slot.region != nullptr) {
            CHECK_OK(weft_region_deregister(slot.region, nullptr));
        }
    }
    slots_.clear();
}

Operation* Actor::post(Operation given, const Call& call) {
    Operation& operation = operations_.emplace_back(std::move(given));
    operation.number = operations_.size();
    operation.past_withdrawal = std::ranges::any_of(
        operation.windows, [](const Window* window) { return window->state == Window::withdrawn; });
    weft_op_params& params = operation.params;
    params.struct_size = sizeof params;
    params.context = &operation;
    params.cq = cq_;
    // A receive's entry says what has come.
    if ((params.flags & WEFT_SILENT) == 0 && operation.kind != WEFT_OP_RECV && dice.one_in(4)) {
        params.flags |= dice.pick<std::uint32_t>({0, WEFT_SILENT});
        params.counter = &operation.counter;
    }
    board.note("rank %zu posts %s, flags %#x", rank, describe(operation).c_str(), params.flags);
    // A call in which the worker breaks down may have begun its operation.
    if (const weft_status status = call(&params);
        status != WEFT_OK && (status != WEFT_ERR_BROKEN || !board.seats.at(rank).hurt)) {
        operation.refused = true;
        end(operation, {.status = status, .error = status == WEFT_AGAIN ? "" : weft_last_error()});
        return nullptr;
    }
    ++board.totals.operations.at(static_cast<std::size_t>(operation.kind));
    pending_.insert(&operation);
    return &operation;
}

void Actor::presume_success(Operation& operation) {
    if (!operation.over) {
        end(operation, {.op = operation.kind, .length = operation.length.value_or(0)});
    }
}

void Actor::poll(bool patient) {
    if (patient) {
        succeeds(weft_worker_wait(worker, 2), "weft_worker_wait");
    }
    // A counter is believed only once the queue is empty, since an earlier operation's error, which
    // the model must hear of first, may lie there.
    std::vector<Operation*> counted;
    std::ranges::copy_if(pending_, std::back_inserter(counted), [](Operation* operation) {
        return (operation->params.flags & WEFT_SILENT) != 0 &&
               std::atomic_ref(operation->counter).load() != 0;
    });
    std::array<weft_completion, most_entries> entries{};
    for (weft_cq* queue : {cq_, weft_worker_cq(worker)}) {
        for (int count = most_entries; count == most_entries;) {
            count = weft_cq_poll(queue, entries.data(), entries.size(), sizeof entries[0]);
            if (!succeeds(count, "weft_cq_poll")) {
                throw_if_broken(count);
                return;
            }
            std::for_each_n(entries.begin(), count, [&](const weft_completion& entry) {
                queue == cq_ ? take(entry) : take_event(entry);
            });
        }
    }
    for (Operation* operation : counted) {
        presume_success(*operation);
    }
}

void Actor::take(const weft_completion& entry) {
    CHECK(entry.context != nullptr);
    auto& operation = *static_cast<Operation*>(entry.context);
    if (operation.over) {
        FAIL(std::string("an entry (") + weft_status_string(entry.status) + ") came after the " +
             (operation.refused ? "refusal of " : "end of ") + describe(operation));
    }
    if (entry.op == WEFT_OP_RECV_PART && operation.part_arrived) {
        if (entry.status != WEFT_OK && !is_excused(operation, entry.status)) {
            FAIL("no fault explains the failure of a part of " + describe(operation) + ": " +
                 entry.error);
        }
        operation.part_arrived(entry);
        return;
    }
    CHECK_EQUAL(entry.op, operation.kind);
    CHECK((entry.status == WEFT_OK) == (entry.error == nullptr));
    CHECK(entry.status != WEFT_OK || (operation.params.flags & WEFT_SILENT) == 0);
    CHECK(entry.status == WEFT_OK || entry.status == WEFT_ERR_TRUNCATED || entry.length == 0 ||
          operation.part_arrived);
    end(operation, entry);
}

void Actor::take_event(const weft_completion& entry) {
    if (entry.op == WEFT_OP_NOTIFICATION) {
        notified(entry);
    } else if (entry.op == WEFT_OP_PEER_LOST) {
        CHECK(lost_.insert(entry.peer).second);
    } else {
        CHECK_EQUAL(entry.op, WEFT_OP_PEER_CONNECTED);
    }
}

void Actor::end(Operation& operation, const weft_completion& entry) {
    const bool ok = entry.status == WEFT_OK;
    board.note("rank %zu %s #%zu: %s %s", rank, operation.refused ? "is refused" : "ends",
               operation.number, weft_status_string(entry.status), ok ? "" : entry.error);
    operation.over = true;
    pending_.erase(&operation);
    operation.counted = ok && operation.params.counter != nullptr ? 1 : 0;
    CHECK_EQUAL(std::atomic_ref(operation.counter).load(), operation.counted);
    if (ok) {
        CHECK_EQUAL(entry.length, operation.length.value_or(entry.length));
        // Preparing is no access, and succeeds until the news of the key's end has come.
        if (operation.past_withdrawal && operation.kind != WEFT_OP_PREPARE) {
            FAIL("a withdrawn key has served " + describe(operation));
        }
    } else if (!is_excused(operation, entry.status)) {
        FAIL("no fault explains the failure of " + describe(operation) + ": " +
             weft_status_string(entry.status) + ": " + entry.error);
    } else if (!operation.refused && !operation.canceled && entry.status != WEFT_ERR_TRUNCATED) {
        ++board.totals.failed;
    }
    if (is_misfortune(entry.status) && operation.peer != nullptr) {
        contacts_.at(operation.peer->rank).failed = true;
    }
    if (operation.parcel != nullptr) {
        operation.parcel->status = entry.status;
        operation.parcel->fate = ok                  ? Parcel::succeeded
                                 : operation.refused ? Parcel::refused
                                                     : Parcel::failed;
    }
    operation.part_arrived = {};
    if (const auto ended = std::exchange(operation.ended, {})) {
        ended(entry);
    }
}

bool Actor::is_excused(const Operation& operation, weft_status status) const {
    const auto is_withdrawn = [](const Window* window) { return window->state != Window::live; };
    const bool troubled =
        operation.peer != nullptr ? is_troubled(*operation.peer) : board.has_seen_harm();
    switch (status) {
    case WEFT_AGAIN:
        return operation.refused;
    case WEFT_ERR_TRUNCATED:
        return operation.kind == WEFT_OP_RECV;
    case WEFT_ERR_CANCELED:
        return operation.canceled;
    case WEFT_ERR_INVALID_KEY:
        // A closing peer withdraws all its keys, and a flush reports the failures of others.
        return std::ranges::any_of(operation.windows, is_withdrawn) ||
               (operation.peer != nullptr && board.has_ended(*operation.peer)) ||
               (operation.kind == WEFT_OP_FLUSH && (troubled || plan.faults[withdrawal]));
    default:
        return is_misfortune(status) && troubled;
    }
}

bool Actor::is_troubled(const Life& peer) const {
    // One peer's end may close libfabric's endpoint for all, and silent peers shorten the probes of
    // a verbs port that has never been answered; see docs/transports.md.
    const bool losses_spread = runs_over("ofi") || runs_over("verbs");
    return board.has_ended(peer) || board.seats.at(rank).hurt || board.seats.at(peer.rank).hurt ||
           (losses_spread && board.has_seen_harm());
}

bool Actor::succeeds(int status, const char* call, Where where) {
    if (status < WEFT_AGAIN) {
        board.note("rank %zu is refused: %s", rank, weft_last_error());
        if (!(is_misfortune(static_cast<weft_status>(status)) || status == WEFT_ERR_BROKEN) ||
            !board.seats.at(rank).hurt) {
            check_ok(status, call, where);
        }
    }
    return status >= 0;
}

void Actor::insist(const char* name, const std::function<int()>& call, Where where) {
    const auto attempt = [&] {
        const int status = call();
        return succeeds(status, name, where) || (throw_if_broken(status), false);
    };
    wait_until(attempt, name, {}, where);
}

void Actor::receive(Parcel& parcel, Where where) {
    const std::size_t index = board.parcels.index_of(parcel);
    board.note("rank %zu sees parcel %zu", rank, index);
    if (parcel.to != &life) {
        where.blame("parcel " + show(index) + " is for another");
    }
    if (parcel.seen.exchange(true)) {
        where.blame("parcel " + show(index) + " has come twice");
    }
}

std::size_t Actor::pending(weft_op kind) const {
    return static_cast<std::size_t>(std::ranges::count_if(
        pending_, [&](const Operation* operation) { return operation->kind == kind; }));
}

std::string Actor::describe_pending() const {
    std::string text;
    for (const bool receives : {false, true}) {
        for (const Operation* operation : pending_) {
            text +=
                (operation->kind == WEFT_OP_RECV) == receives ? "; " + describe(*operation) : "";
        }
    }
    return text;
}

Contact* Actor::contact(std::size_t peer) {
    Contact& known = contacts_.at(peer);
    const Life* latest = board.seats.at(peer).life;
    if ((known.life != latest || known.failed) && dice.one_in(4)) {
        drop_contact(peer);
    }
    if (known.ep == nullptr && latest != nullptr) {
        const auto params = sized(weft_ep_params{
            .flags = dice.pick<std::uint32_t>({0, WEFT_EP_ORDERED_ATOMICS}), .cq = cq_});
        known = {latest};
        succeeds(SETTING_UP(weft_ep_create(worker, latest->address.data(), latest->address.size(),
                                           &params, &known.ep)),
                 "weft_ep_create");
    }
    return known.ep != nullptr ? &known : nullptr;
}

void Actor::drop_contact(std::size_t peer) {
    if (Contact& known = contacts_.at(peer); known.ep != nullptr) {
        board.note("rank %zu destroys its endpoint to rank %zu", rank, peer);
        insist("weft_ep_destroy", CALL(weft_ep_destroy(known.ep)));
        known = {};
    }
}

weft_memory_kind Actor::any_kind() {
    if (plan.gpu && !dice.one_in(3)) {
        return dice.pick({WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, WEFT_MEMORY_PINNED,
                          WEFT_MEMORY_CUDA_VMM, WEFT_MEMORY_CUDA_POOL, WEFT_MEMORY_CUDA_MANAGED});
    }
    return dice.pick({WEFT_MEMORY_HOST, WEFT_MEMORY_HOST, WEFT_MEMORY_SHARED});
}

Buffer Actor::allocate(weft_memory_kind kind, std::size_t size) {
    if (kind != WEFT_MEMORY_SHARED) {
        return {kind, size};
    }
    void* memory = nullptr;
    if (!succeeds(SETTING_UP(weft_mem_alloc(context, size + 2 * Buffer::guard, nullptr, &memory)),
                  "weft_mem_alloc")) {
        return {WEFT_MEMORY_HOST, size};
    }
    const auto release = [this](void* old) {
        if (context != nullptr) {
            insist("weft_mem_free", CALL(weft_mem_free(context, old)));
        }
    };
    return {kind, size, std::shared_ptr<void>(memory, release)};
}

std::shared_ptr<Loan> Actor::borrow(std::size_t length, std::size_t alignment) {
    const weft_memory_kind kind = any_kind();
    const std::size_t size = std::bit_ceil(std::max(length, 32 * kib)) + 2 * margin;
    auto slot = std::ranges::find_if(slots_, [&](const Loan::Slot& one) {
        return !one.lent && one.buffer.kind() == kind && one.buffer.size() >= size;
    });
    if (slot == slots_.end()) {
        slot = slots_.insert(slot, {allocate(kind, size)});
        if (dice.one_in(3)) {
            succeeds(SETTING_UP(weft_region_register(context, slot->buffer.data(), size, nullptr,
                                                     &slot->region)),
                     "weft_region_register");
        }
    }
    const std::size_t offset = dice.one_in(2) ? 0 : dice.below(margin / alignment) * alignment;
    return std::make_shared<Loan>(*slot, board.totals, offset, length);
}

void Actor::hint(weft_op_params& params, const Loan& loan) {
    params.region = dice.one_in(4) ? nullptr : loan.region();
    if (params.region == nullptr && dice.one_in(4)) {
        params.memory = loan.kind();
    }
}

} // namespace weft::test::chaos
