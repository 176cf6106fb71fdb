#include "proxy/proxy.hpp"

#include "core/context.hpp"

#include <algorithm>

namespace weft::proxy {
namespace {

using namespace std::chrono_literals;

/// A look takes about 20 us of a core in a virtual machine, with its sleep and its waking.
constexpr Duration nap_time = 4ms;

/// Calls `step()`, each time in a turn of its own, until it returns anything but again or the time
/// is over. The progress thread does what is waited for.
template <typename Step>
Status retry_for(Worker& worker, Duration time, const Step& step) {
    const Instant deadline = after(Clock::now(), time);
    for (;; std::this_thread::sleep_for(100us)) {
        const Sharing::Turn turn(*worker.sharing(), false);
        worker.check_sound();
        if (worker.engine().in_handler) {
            return Status::error(WEFT_ERR_BUSY, "a handler cannot create or destroy a channel");
        }
        if (Status status = step(); !status.is_again() || Clock::now() >= deadline) {
            return status;
        }
    }
}

} // namespace

Proxy::Proxy(Worker& worker)
    : worker_(worker), store_(worker.engine().memory), cq_(worker, SIZE_MAX) {}

Result<Channel*> Proxy::create_channel(PeerHandle& endpoint, const weft_channel_params& params) {
    Worker& worker = endpoint.worker;
    if (worker.sharing() == nullptr || !worker.sharing()->has_background()) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                             "a channel's worker must go on while the program waits for the GPU: "
                             "create it with WEFT_WORKER_PROGRESS_THREAD");
    }
    auto channel = std::make_unique<Channel>(worker, params);
    WEFT_TRY(channel->ready_own_side());
    Channel* made = channel.get();
    const Duration patience(std::min<std::uint64_t>(made->handle().timeout_ns, INT64_MAX));
    const Status status = retry_for(worker, patience, [&] {
        if (worker.proxy == nullptr) {
            worker.proxy = std::make_unique<Proxy>(worker);
        }
        auto& proxy = static_cast<Proxy&>(*worker.proxy);
        // Whatever goes wrong, a channel that has begun to open ends in this turn.
        std::unique_ptr<Channel> opening = std::move(channel);
        Status opened = opening->open(endpoint.peer, proxy.store_, proxy.cq_);
        if (opened.ok()) {
            proxy.adopt(std::move(opening));
        } else if (opened.is_again()) {
            channel = std::move(opening);
        }
        return opened;
    });
    if (status.is_again()) {
        return Status::error(WEFT_ERR_TIMED_OUT, "the peer has not answered within the channel's "
                                                 "timeout_ns (is it stopped?)");
    }
    WEFT_TRY(status);
    return made;
}

Status Proxy::destroy_channel(Channel& channel) {
    Worker& worker = channel.worker();
    const Status status = retry_for(worker, 1s, [&] {
        if (channel.pump() != nullptr && channel.pump()->is_busy()) {
            return Status::again();
        }
        static_cast<Proxy&>(*worker.proxy).remove(channel);
        return Status();
    });
    return status.is_again() ? Status::error(WEFT_ERR_BUSY, "the channel's operations have not "
                                                            "ended: flush them in the kernel first")
                             : status;
}

void Proxy::adopt(std::unique_ptr<Channel> channel) {
    const std::lock_guard lock(mutex_);
    pumped_.reserve(pumped_.size() + 1);
    if (channel->pump() != nullptr && !thread_.joinable()) {
        const Result<std::string> bus_id =
            channel->device() < 0 ? Result<std::string>("")
                                  : worker_.engine().memory.gpu()->bus_id(channel->device());
        thread_ =
            start_thread("weft-proxy", [this, near = bus_id.ok() ? *bus_id : ""] { run(near); });
    }
    if (Channel& added = *channels_.emplace_back(std::move(channel)); added.pump() != nullptr) {
        pumped_.push_back(&added);
        changed_.notify_one();
    }
    keep_gpu_free();
}

void Proxy::remove(Channel& channel) {
    {
        const std::lock_guard lock(mutex_);
        std::erase(pumped_, &channel);
    }
    channels_.remove_if([&](const auto& each) { return each.get() == &channel; });
    keep_gpu_free();
}

/// Also without a pump here: a kernel may wait for what a peer's proxy sends through this worker.
void Proxy::keep_gpu_free() {
    Engine& engine = worker_.engine();
    if (engine.copier != nullptr) {
        engine.copier->keep_to_engines(!channels_.empty() &&
                                       engine.settings["WEFT_PROXY_FUSE"].number == 0);
    }
}

void Proxy::close() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    changed_.notify_one();
    if (thread_.joinable()) {
        thread_.join();
    }
    const Sharing::Turn turn(*worker_.sharing(), false);
    for (const auto& channel : channels_) {
        channel->close();
    }
}

void Proxy::abandon(const Status& why) {
    for (const auto& channel : channels_) {
        channel->abandon(why);
    }
}

void Proxy::run(const std::string& bus_id) {
    if (!bus_id.empty()) {
        worker_.context().topology().bind_thread_near(bus_id);
    }
    const Engine& engine = worker_.engine();
    const Duration yield_after = engine.settings.duration("WEFT_SPIN_TIME");
    const Duration nap_after = engine.settings.duration("WEFT_PROXY_SPIN_TIME");
    Instant last_work = Clock::now();
    while (!stopping_.load(std::memory_order_relaxed)) {
        try {
            if (take_turn() != 0) {
                last_work = Clock::now();
            } else if (const Duration idle = Clock::now() - last_work; idle >= nap_after) {
                nap();
            } else if (idle >= yield_after) {
                std::this_thread::yield(); // What it waits for may need this very CPU.
            }
        } catch (const Breakdown&) {
            return;
        }
    }
}

/// Returns how much the pumps did.
unsigned Proxy::take_turn() {
    const Sharing::Turn turn(*worker_.sharing(), true);
    worker_.check_sound();
    return worker_.or_break_down([this] { return poll(); });
}

unsigned Proxy::poll() {
    unsigned work = 0;
    const auto advance = [&] {
        for (Channel* channel : pumped_) {
            work += channel->advance();
        }
    };
    advance();
    worker_.progress();
    if (cq_.unread() == 0) {
        return work;
    }
    for (weft_completion entry; cq_.read(&entry, 1, sizeof entry) == 1; ++work) {
        static_cast<Completion*>(entry.context)
            ->complete(entry.status == WEFT_OK ? Status()
                                               : Status::error(entry.status, entry.error));
    }
    advance(); // In this turn, so that the callers hear of these ends before any later failure.
    return work;
}

/// Naps once, and then for as long as no pump is busy.
void Proxy::nap() {
    std::unique_lock lock(mutex_);
    do {
        if (pumped_.empty()) {
            changed_.wait(lock, [this] { return stopping_ || !pumped_.empty(); });
        } else if (!stopping_) {
            changed_.wait_for(lock, nap_time);
        }
    } while (!stopping_ && std::none_of(pumped_.begin(), pumped_.end(), [](const Channel* channel) {
        return channel->pump()->is_busy();
    }));
}

} // namespace weft::proxy
