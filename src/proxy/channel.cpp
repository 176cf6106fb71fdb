#include "proxy/channel.hpp"

#include "base/text.hpp"

#include <bit>

namespace weft::proxy {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t word_size = sizeof(std::uint64_t);

Status check_words(const char* whose, const RegionBounds& bounds) {
    if (bounds.length < word_size || !bounds.is_aligned(bounds.base, word_size)) {
        return Status::error(
            WEFT_ERR_INVALID_ARGUMENT, whose,
            " region of signals must begin with a word that is aligned to 8 bytes");
    }
    if (bounds.length / word_size > WEFT_SIGNALS_MAX) {
        return Status::error(WEFT_ERR_LIMIT, whose, " region of signals has more than ",
                             WEFT_SIGNALS_MAX, " words (register the words by themselves)");
    }
    return {};
}

/// Leaves `region` null for a key of 0.
Status look_up(RemoteKeys& keys, weft_key key, std::shared_ptr<RemoteRegion>& region) {
    if (key == 0) {
        return {};
    }
    const Result<RemoteKey*> found = keys.look_up(key);
    WEFT_TRY(found.status());
    region = (*found)->region;
    return region != nullptr ? Status() : Status::again();
}

Status explain_refusal(weft_status code, const StreamOperation& operation) {
    using Kind = StreamOperation::Kind;
    const weft_device_channel& handle = operation.channel;
    if (operation.kind != Kind::put && operation.kind != Kind::get) {
        const bool waits = operation.kind == Kind::wait || operation.kind == Kind::wait_next;
        return Status::error(code, "there is no signal word ", operation.word, ": ",
                             waits ? "this side" : "the peer", " has ",
                             waits ? handle.signal_count : handle.remote_signal_count);
    }
    if (code == WEFT_ERR_ACCESS_DENIED) {
        return Status::error(code, "the channel has no region of the peer's that it may ",
                             operation.kind == Kind::put ? "write" : "read");
    }
    return Status::error(code, operation.amount, " bytes at offset ", operation.local_offset,
                         " of the local region's ", handle.local_length, ", or at ",
                         operation.remote_offset, " of the peer's ", handle.remote_length,
                         ", are out of range");
}

} // namespace

Channel::Channel(Worker& worker, const weft_channel_params& params)
    : worker_(worker), params_(params), local_(static_cast<Region*>(params.local)),
      signals_(static_cast<Region*>(params.signals)) {
    for (Region* region : {local_, signals_}) {
        if (region != nullptr) {
            ++region->channels;
        }
    }
    handle_.version = WEFT_DEVICE_VERSION;
    handle_.timeout_ns = params.timeout_ns != 0 ? params.timeout_ns : Duration(60s).count();
}

Status Channel::ready_own_side() {
    const Engine& engine = worker_.engine();
    if (signals_ != nullptr) {
        WEFT_TRY(check_words("this side's", signals_->bounds));
    }
    if ((params_.flags & WEFT_CHANNEL_HOST) == 0) {
        callers_ = {WEFT_MEMORY_CUDA, static_cast<std::int16_t>(params_.device)};
        for (const Region* region : {signals_, local_}) {
            if (region != nullptr && region->range.memory.on_gpu()) {
                callers_.device = region->range.memory.device;
            }
        }
        WEFT_TRY(engine.memory.check_possible(callers_.kind));
        WEFT_TRY(engine.memory.gpu()->load_kernels(callers_.device));
    }
    if (local_ != nullptr) {
        handle_.local = reach_own(local_, engine.pin_regions);
        handle_.local_length = local_->range.length;
    }
    if (signals_ != nullptr) {
        handle_.signals = reach_own(signals_, true);
        handle_.signal_count = static_cast<std::uint32_t>(signals_->range.length / word_size);
        if (handle_.signals == nullptr) {
            return Status::error(
                WEFT_ERR_UNSUPPORTED, "the channel's callers cannot read its ", "signals in ",
                kind_name(signals_->range.memory.kind), " memory (put them in ",
                callers_.on_gpu() ? "pinned memory, or the GPU's own)" : "host memory)");
        }
    }
    return {};
}

/// The region's first byte as the callers see it, or null.
void* Channel::reach_own(Region* region, bool may_pin) const {
    const MemoryInfo& memory = region->range.memory;
    bool reached = !memory.on_gpu();
    if (callers_.on_gpu() && memory.on_gpu()) {
        reached = memory.device == callers_.device && !memory.driver_copies_only;
    } else if (callers_.on_gpu() && memory.kind != WEFT_MEMORY_PINNED) {
        reached = may_pin && region->range.length != 0 &&
                  region->pin(*worker_.engine().memory.gpu(), callers_.device);
    }
    return reached ? region->range.address : nullptr;
}

Status Channel::open(Peer& peer, Store& store, CompletionQueue& cq) {
    Connection& connection = worker_.connections().use(peer);
    WEFT_TRY(connection.loss());
    std::shared_ptr<RemoteRegion> data;
    std::shared_ptr<RemoteRegion> signals;
    RemoteKeys& keys = connection.part<RemoteKeys>(); // Now, or closing would have to make it.
    WEFT_TRY(look_up(keys, params_.key, data));
    WEFT_TRY(look_up(keys, params_.signal_key, signals));
    if (!connection.is_ready()) {
        return Status::again();
    }
    endpoint_ = &worker_.create_endpoint(peer, cq);
    WEFT_TRY(choose_paths(connection, data, signals));
    WEFT_TRY(make_memory(connection, store, cq));
    keys.watch(*this);
    return {};
}

Status Channel::choose_paths(Connection& connection, const std::shared_ptr<RemoteRegion>& data,
                             const std::shared_ptr<RemoteRegion>& signals) {
    const MemoryInfo own{callers_.on_gpu() ? WEFT_MEMORY_PINNED : WEFT_MEMORY_HOST};
    Question question{callers_, local_ != nullptr ? local_->range.memory : own};
    if (worker_.engine().settings["WEFT_DEVICE_PATH"].number != 0) {
        question.needs_proxy = "WEFT_DEVICE_PATH is proxy";
    } else if (data != nullptr && local_ != nullptr && handle_.local == nullptr) {
        question.needs_proxy = "the callers cannot reach the local region";
    }
    Candidate nothing;
    nothing.protocol = "direct";
    nothing.transport = "none";
    choice_ = {"a channel that only waits", rank({nothing}, true)};

    if (data != nullptr) {
        Result<Choice> chosen = hold(connection, data, question, data_);
        WEFT_TRY(chosen.status());
        choice_ = std::move(*chosen);
        handle_.remote = choice_.address;
        handle_.remote_base = data->bounds.base;
        handle_.remote_length = data->bounds.length;
        handle_.rights = data->bounds.flags & (WEFT_REGION_READ | WEFT_REGION_WRITE);
        crosses_bus_ = !data->memory.on_gpu() || !question.local.on_gpu();
        if (handle_.remote == nullptr && question.needs_proxy.empty()) {
            question.needs_proxy = "a signal must follow the data, which the proxy moves";
        }
    }
    if (signals == nullptr) {
        return {};
    }
    WEFT_TRY(check_words("the peer's", signals->bounds));
    const std::uint32_t needed =
        WEFT_REGION_WRITE | (signals->memory.on_gpu() ? WEFT_REGION_READ : 0);
    if ((signals->bounds.flags & needed) != needed) {
        return Status::error(WEFT_ERR_ACCESS_DENIED, "the peer's region of signals ",
                             format_hex(signals->key),
                             " must be writable and, in GPU memory, readable too");
    }
    Result<Choice> chosen =
        hold(connection, signals, {callers_, own, true, question.needs_proxy}, far_signals_);
    WEFT_TRY(chosen.status());
    handle_.remote_signals = chosen->address;
    handle_.remote_signal_count = static_cast<std::uint32_t>(signals->bounds.length / word_size);
    handle_.rights |= wire::may_signal;
    if (!signals->memory.on_gpu()) {
        handle_.rights |= wire::signals_to_host;
    }
    if (data == nullptr) {
        choice_ = std::move(*chosen);
    }
    return {};
}

Result<Choice> Channel::hold(Connection& connection, const std::shared_ptr<RemoteRegion>& region,
                             const Question& question, Far& far) {
    if (!region->gate.enter()) {
        return closed_gate(connection, *region);
    }
    ++region->channels;
    far = {region, true};
    Result<Choice> choice = choose_path(connection, *region, question);
    if (choice.ok() && choice->address == nullptr) {
        far.leave();
    }
    return choice;
}

Status Channel::make_memory(Connection& connection, Store& store, CompletionQueue& cq) {
    Result<Store::Taken> near =
        store.take(callers_, sizeof(wire::Near) + handle_.signal_count * word_size);
    WEFT_TRY(near.status());
    near_memory_ = std::move(*near);
    handle_.near = near_memory_->hold->address();

    constexpr std::size_t fifo_offset = sizeof(wire::Shared) + most_round_words * word_size;
    const bool needs_proxy = (data_.region != nullptr && !data_.is_inside) ||
                             (far_signals_.region != nullptr && !far_signals_.is_inside);
    const std::uint64_t slots =
        needs_proxy ? std::bit_ceil(worker_.engine().settings["WEFT_PROXY_FIFO_SIZE"].number) : 0;
    const weft_memory_kind kind = callers_.on_gpu() ? WEFT_MEMORY_PINNED : WEFT_MEMORY_HOST;
    Result<Store::Taken> taken =
        store.take({kind, callers_.device}, fifo_offset + Fifo::bytes_for(slots));
    WEFT_TRY(taken.status());
    shared_memory_ = std::move(*taken);
    std::byte* memory = shared_memory_->hold->address();
    handle_.shared = memory;
    if (needs_proxy) {
        handle_.fifo = memory + fifo_offset;
        handle_.fifo_slots = slots;
        pump_.emplace(Plumbing{worker_.rma(), endpoint_->peer, cq, local_, params_.key,
                               far_signals_.region.get(), kind,
                               reinterpret_cast<std::uint64_t*>(memory + sizeof(wire::Shared)),
                               connection.can_send() ? connection.max_payload : SIZE_MAX},
                      Fifo(memory + fifo_offset, slots, shared().done));
    }
    return {};
}

unsigned Channel::advance() {
    const unsigned work = pump_->advance();
    if (!pump_->failure().ok() || !failure_.ok()) [[unlikely]] {
        end(failure_.ok() ? pump_->failure() : Status());
    }
    return work;
}

void Channel::withdrawn(weft_key key) {
    for (const Far* far : {&data_, &far_signals_}) {
        if (far->region != nullptr && far->region->key == key && !far->region->gate.is_open()) {
            end(closed_gate(*Connection::of(endpoint_->peer), *far->region));
        }
    }
}

/// It is called again as the operations on their way end. Those that succeed still count, so a
/// peer may leave as soon as it has seen the last signal.
void Channel::end(Status why) {
    const bool first = failure_.ok();
    if (first) {
        failure_ = std::move(why);
    }
    if (pump_) {
        pump_->halt();
    }
    if (!pump_ || pump_->is_quiet()) {
        tell_callers();
    }
    if (first && (data_.is_inside || far_signals_.is_inside) && shut_out_callers()) {
        data_.leave();
        far_signals_.leave();
    }
}

void Channel::tell_callers() {
    // Releases the text to `status`, and `done` to the callers.
    std::atomic_ref(shared().alerts).fetch_or(wire::as_high_half(failure_.code()));
}

/// Closes the callers' gate, and returns whether they have all left it.
bool Channel::shut_out_callers() const try {
    // For a single call that copies for this long; the gates then stay held until `close`.
    const Instant deadline = Clock::now() + 10s;
    std::uint64_t& gate = static_cast<wire::Near*>(handle_.near)->gate;
    const std::uint64_t closed = wire::as_high_half(failure_.code());
    std::uint64_t seen = 0;
    if (!callers_.on_gpu()) {
        while (wire::failure_in(seen) == WEFT_OK &&
               !std::atomic_ref(gate).compare_exchange_weak(seen, seen | closed)) {
        }
    }
    MemoryProvider* gpu = worker_.engine().memory.gpu();
    static_assert(std::endian::native == std::endian::little);
    // A GPU on which a copy fails runs no kernel any more.
    if (callers_.on_gpu() && !gpu->copy_now(reinterpret_cast<std::byte*>(&gate) + 4, callers_,
                                            bytes_of(closed).data() + 4, {}, 4)
                                  .ok()) {
        return true;
    }
    for (; Clock::now() < deadline; std::this_thread::yield()) {
        if (!callers_.on_gpu()) {
            seen = std::atomic_ref(gate).load();
        } else if (!gpu->copy_now(&seen, {}, &gate, callers_, sizeof seen).ok()) {
            return true;
        }
        if (static_cast<std::uint32_t>(seen) == 0) {
            return true;
        }
    }
    return false;
} catch (const std::bad_alloc&) {
    return false; // A copy needs a little memory, and the destructor comes here too.
}

void Channel::Far::leave() {
    if (std::exchange(is_inside, false)) {
        region->gate.leave();
    }
}

void Channel::abandon(Status why) {
    if (handle_.shared != nullptr) {
        end(std::move(why));
        tell_callers();
    }
}

void Channel::close() {
    stamp.erase();
    unlink();
    if (handle_.shared != nullptr) {
        abandon(std::move(closing_));
        handle_.shared = nullptr;
    }
    for (Far* far : {&data_, &far_signals_}) {
        if (far->region != nullptr) {
            far->leave();
            --std::exchange(far->region, nullptr)->channels;
        }
    }
    if (endpoint_ != nullptr) {
        worker_.destroy_endpoint(*std::exchange(endpoint_, nullptr));
    }
}

Channel::~Channel() {
    close();
    for (Region* region : {local_, signals_}) {
        if (region != nullptr) {
            --region->channels;
        }
    }
}

Status Channel::status() const {
    const weft_status own = wire::failure_in(std::atomic_ref(shared().failure).load());
    const weft_status hosts = wire::failure_in(std::atomic_ref(shared().alerts).load());
    if (own != WEFT_OK && own != hosts) {
        return Status::error(own < WEFT_AGAIN ? own : WEFT_ERR_PROTOCOL,
                             "a kernel or stream has ended the channel: ",
                             own == WEFT_ERR_TIMED_OUT  ? "it timed out waiting for the peer"
                             : own == WEFT_ERR_CANCELED ? "it was told to stop"
                                                        : concat("it gave the status ", int{own}));
    }
    return hosts != WEFT_OK ? failure_ : Status();
}

std::uint64_t Channel::counter() const {
    return std::atomic_ref(shared().counter).load();
}

void Channel::request_stop(bool stop) const {
    if (stop) {
        std::atomic_ref(shared().alerts).fetch_or(wire::stop_alert);
    } else {
        std::atomic_ref(shared().alerts).fetch_and(~wire::stop_alert);
    }
}

Status Channel::enqueue(StreamOperation operation, void* stream) const {
    using Kind = StreamOperation::Kind;
    if (!callers_.on_gpu()) {
        return Status::error(WEFT_ERR_UNSUPPORTED,
                             "a stream cannot use a channel made with WEFT_CHANNEL_HOST");
    }
    operation.channel = handle_;
    operation.crosses_bus = crosses_bus_;
    weft_status checked = WEFT_OK;
    if (operation.kind == Kind::put || operation.kind == Kind::get) {
        operation.timeout_ns = handle_.timeout_ns;
        checked = wire::check_transfer(
            handle_, operation.kind == Kind::put ? WEFT_REGION_WRITE : WEFT_REGION_READ,
            operation.local_offset, operation.remote_offset, operation.amount);
    } else if (operation.kind == Kind::wait || operation.kind == Kind::wait_next) {
        checked = wire::check_wait(handle_, operation.word);
    } else {
        checked = wire::check_signal(handle_, operation.word);
    }
    if (checked != WEFT_OK) {
        return explain_refusal(checked, operation);
    }
    // A wait may be for a signal that the peer gave before it went.
    if (operation.kind != Kind::wait && operation.kind != Kind::wait_next) {
        WEFT_TRY(status());
    }
    return worker_.engine().memory.gpu()->enqueue(callers_.device, operation, stream);
}

} // namespace weft::proxy
