#include "transport/cuda_common/stager.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

/// Enough small copies in flight to share a launch well, in 2 MiB.
constexpr std::size_t small_slot_size = std::size_t{8} << 10;
constexpr std::size_t small_slot_count = 256;

/// The link takes 20 us for a full slot, which hides the 7 us of the driver's calls for it.
constexpr std::size_t large_slot_size = std::size_t{1} << 20;
constexpr std::size_t fewest_large_slots = 4;

/// A copy is cut into this many portions, so that its two stages overlap, unless they would be too
/// small to pay for their launches.
constexpr std::size_t portions = 16;
constexpr std::size_t smallest_portion = std::size_t{256} << 10;

/// Bounds a slot's lists, however short the segments are.
constexpr std::size_t max_parts = 1024;

/// The most that one call copies on the caller's own thread, so that polling stays responsive.
constexpr std::size_t inline_budget = std::size_t{2} << 20;

constexpr std::size_t quad = sizeof(Quad);

} // namespace

Stager::Stager(Gpu& gpu, const Settings& settings, Lane& to_gpu, Lane& to_host)
    : gpu_(gpu), settings_(settings), to_gpu_(to_gpu),
      to_host_(to_host), small_{small_slot_size, small_slot_count}, large_{} {
    large_.slot_size =
        std::min(large_slot_size, settings.staging_size / fewest_large_slots / quad * quad);
    large_.slot_count = settings.staging_size / large_.slot_size;
}

Stager::~Stager() {
    helpers_.reset();
    while (const Slot* slot = with_helpers_.pop_front()) {
        if (Gate* gate = slot->job->host_gate()) {
            gate->retire();
        }
    }
}

Status Stager::add(const Copy& copy, Completion& completion) {
    std::size_t total = 0;
    for (const Segment& segment : copy.segments) {
        total += segment.length;
    }
    Shelf& shelf = total <= small_slot_size ? small_ : large_;
    if (!shelf.memory) [[unlikely]] {
        WEFT_TRY(stock(shelf));
    }
    if (total >= helper_threshold && !helpers_) [[unlikely]] {
        helpers_ = Helper::hire(gpu_, settings_, large_.slot_count);
    }

    Job& job = jobs_.take();
    job.copy = copy;
    job.taken = 0;
    job.portion = std::min(shelf.slot_size, std::max(smallest_portion, total / portions));
    job.completion = &completion;
    job.far_is_gpu = copy.far.on_gpu();
    job.to_gpu = job.far_is_gpu == (copy.direction == Direction::put);
    job.use_helpers = total >= helper_threshold && !helpers_->empty();
    const bool first = shelf.waiting.empty();
    shelf.waiting.push_back(job);
    if (first) {
        feed(shelf);
    }
    return Status::pending();
}

Status Stager::stock(Shelf& shelf) {
    auto memory = gpu_.pinned().take_buffer(shelf.slot_size * shelf.slot_count);
    WEFT_TRY(memory.status());
    shelf.memory = std::move(*memory);
    for (std::size_t index = 0; index < shelf.slot_count; ++index) {
        shelf.free.push_back(shelf.slots.emplace_back(
            *this, shelf, shelf.memory->address() + index * shelf.slot_size));
    }
    return {};
}

/// Gives free slots to the waiting jobs.
unsigned Stager::feed(Shelf& shelf) {
    unsigned started = 0;
    for (std::size_t copied = 0; copied < inline_budget && !shelf.waiting.empty(); ++started) {
        Job& job = *shelf.waiting.front();
        Slot* slot = shelf.free.pop_front();
        if (slot == nullptr) {
            break;
        }
        slot->job = &job;
        ++job.slots_out;
        const std::size_t length = pack(job, *slot);
        if (job.copy.segments.empty()) {
            List<Job>::remove(job);
        }
        if (job.to_gpu) {
            copied += job.use_helpers ? 0 : length;
            start_host_copy(*slot);
        } else {
            start_gpu_copy(*slot);
        }
    }
    return started;
}

/// Moves the job's next portion into the slot's lists. Returns its length.
std::size_t Stager::pack(Job& job, Slot& slot) {
    slot.gpu_parts.clear();
    slot.host_parts.clear();
    std::size_t used = 0;
    while (!job.copy.segments.empty() && used < job.portion && slot.gpu_parts.size() < max_parts) {
        const Segment& segment = job.copy.segments.front();
        const std::size_t length = std::min(segment.length - job.taken, job.portion - used);
        std::byte* local = segment.local + job.taken;
        std::byte* far = as_pointer(device_address(job.copy.far_base) + segment.offset + job.taken);
        std::byte* host = job.far_is_gpu ? local : far;
        std::byte* pinned = slot.memory + used;
        slot.gpu_parts.push_back({pinned, device_address(job.far_is_gpu ? far : local), length});
        slot.host_parts.push_back(job.to_gpu ? HostCopy{pinned, host, length}
                                             : HostCopy{host, pinned, length});
        used += (length + quad - 1) / quad * quad;
        job.taken += length;
        if (job.taken == segment.length) {
            job.copy.segments = job.copy.segments.subspan(1);
            job.taken = 0;
        }
    }
    return used;
}

void Stager::start_host_copy(Slot& slot) {
    const Job& job = *slot.job;
    Gate* gate = job.host_gate();
    if (gate != nullptr && !gate->enter()) {
        release(slot, gate->refusal());
        return;
    }
    std::unique_ptr<Gate, void (*)(Gate*)> inside(gate, [](Gate* entered) { entered->leave(); });
    if (job.use_helpers) {
        Helper& helper = **std::min_element(
            helpers_->begin(), helpers_->end(),
            [](const auto& one, const auto& other) { return one->backlog() < other->backlog(); });
        slot.helper = &helper;
        slot.helper_task = helper.give(slot.host_parts);
        with_helpers_.push_back(slot);
        if (gate != nullptr) {
            gate->launch(helper.counter(), slot.helper_task);
        }
    } else {
        copy_on_host(slot.host_parts);
    }
    inside.reset();
    if (!job.use_helpers) {
        after_host_copy(slot);
    }
}

void Stager::after_host_copy(Slot& slot) {
    if (slot.job->to_gpu && slot.job->status.ok()) {
        start_gpu_copy(slot);
    } else {
        release(slot, {});
    }
}

void Stager::start_gpu_copy(Slot& slot) {
    const Job& job = *slot.job;
    // The parts' offsets are whole GPU addresses.
    const Copy copy{.direction = job.to_gpu ? Direction::put : Direction::get,
                    .segments = slot.gpu_parts,
                    .local = {WEFT_MEMORY_PINNED},
                    .far = job.far_is_gpu ? job.copy.far : job.copy.local,
                    .gate = job.far_is_gpu ? job.copy.gate : nullptr,
                    .more = job.copy.more,
                    .avoid_switch = job.copy.avoid_switch};
    if (Status added = (job.to_gpu ? to_gpu_ : to_host_).add(copy, slot); added.failed()) {
        release(slot, std::move(added));
    }
}

void Stager::Slot::complete(Status status) {
    if (status.ok() && !job->to_gpu && job->status.ok()) {
        stager.start_host_copy(*this);
    } else {
        stager.release(*this, std::move(status));
    }
}

void Stager::release(Slot& slot, Status status) {
    Job& job = *slot.job;
    slot.shelf.free.push_front(slot); // The next to be used, while it is in the cache.
    if (!status.ok() && job.status.ok()) {
        job.status = std::move(status);
        job.copy.segments = {};
        List<Job>::remove(job);
    }
    if (--job.slots_out == 0 && job.copy.segments.empty()) {
        ended_.push_back(job);
    }
}

unsigned Stager::collect_from_helpers() {
    unsigned done = 0;
    for (Slot* next = with_helpers_.front(); next != nullptr;) {
        Slot& slot = *std::exchange(next, with_helpers_.next(*next));
        if (slot.helper->last_ended() >= slot.helper_task) {
            List<Slot>::remove(slot);
            if (Gate* gate = slot.job->host_gate()) {
                gate->retire();
            }
            after_host_copy(slot);
            ++done;
        }
    }
    return done;
}

unsigned Stager::progress() {
    unsigned done = collect_from_helpers();
    done += feed(small_);
    done += feed(large_);
    List<Job> ended; // Completions may add jobs that end at once; those wait for the next call.
    ended.take_all(ended_);
    while (Job* job = ended.pop_front()) {
        Completion& completion = *job->completion;
        Status status = std::exchange(job->status, Status());
        jobs_.give_back(*job);
        completion.complete(std::move(status));
        ++done;
    }
    return done;
}

bool Stager::ready() const {
    for (const Slot* slot = with_helpers_.front(); slot != nullptr;
         slot = with_helpers_.next(*slot)) {
        if (slot->helper->last_ended() >= slot->helper_task) {
            return true;
        }
    }
    const auto can_feed = [](const Shelf& shelf) {
        return !shelf.waiting.empty() && !shelf.free.empty();
    };
    return !ended_.empty() || can_feed(small_) || can_feed(large_);
}

} // namespace weft::cuda
