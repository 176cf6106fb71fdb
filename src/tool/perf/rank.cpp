#include "perf/rank.hpp"

#include "common/arguments.hpp"
#include "common/errors.hpp"
#include "perf/pattern.hpp"

#include <poll.h>
#include <sched.h>

#include <chrono>
#include <fstream>

namespace weft::perf {
namespace {

/// How long a waiting rank polls after its last work, before it sleeps. Longer than the gaps within
/// a stream of operations, even those in which a GPU switches between processes.
constexpr std::chrono::milliseconds wakeful_time{2};

/// A program that talks to GPU memory has started its GPU, even if its own buffer is on the host.
/// A kernel's peer has not: with a context on the same GPU, it would take turns with that kernel.
Memory touch_gpu(const Context& context, const Plan& plan, Side side, Traffic traffic) {
    const Side far = traffic.from_kernels ? side : other(side);
    for (const Placement& placement : {plan.memory[side], plan.memory[far]}) {
        if (tool::needs_gpu(placement.kind)) {
            return {context, 256, WEFT_MEMORY_CUDA, placement.device};
        }
    }
    return {};
}

void pin_this_thread(unsigned cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0) {
        tool::throw_system_error("cannot run on CPU " + std::to_string(cpu));
    }
}

/// Where a thread may run.
struct Seat {
    std::array<char, 40> boot_id{}; ///< The same for all processes that share the machine's CPUs.
    cpu_set_t cpus{};

    static Seat of_this_thread() {
        Seat seat;
        std::ifstream("/proc/sys/kernel/random/boot_id")
            .read(seat.boot_id.data(), seat.boot_id.size());
        sched_getaffinity(0, sizeof(seat.cpus), &seat.cpus);
        return seat;
    }

    [[nodiscard]] bool lies_within(const Seat& other) const {
        cpu_set_t common;
        CPU_AND(&common, &cpus, &other.cpus);
        return boot_id == other.boot_id && CPU_COUNT(&cpus) != 0 && CPU_EQUAL(&common, &cpus);
    }
};

} // namespace

Rank::Rank(const Plan& plan, const Context& context, std::size_t index, SideChannels channels,
           Traffic traffic, std::size_t buffer_length)
    : index_(index), ranks_(plan.ranks), channels_(channels), plays_both_(plan.same_process),
      names_regions_(plan.register_local), always_polls_(plan.polled), context_(context),
      gpu_in_use_(touch_gpu(context_, plan, side(), traffic)) {
    // After the threads of Weft and the driver have started, so that they stay free; before the
    // buffers are touched, so that they lie on this CPU's NUMA node.
    if (!plan.cpus.empty()) {
        pin_this_thread(plan.cpus[index % plan.cpus.size()]);
    }
    for (const Side each : {local_side, remote_side}) {
        if (plays(each)) {
            allocate(plan, each, traffic, buffer_length);
        }
    }
    worker_ = Worker(context_,
                     traffic.from_kernels && plays(local_side) ? WEFT_WORKER_PROGRESS_THREAD : 0);
    connect(traffic.in_group);
}

void Rank::allocate(const Plan& plan, Side side, Traffic traffic, std::size_t length) {
    // Both are written even without --verify: untouched pages would all be the one zero page.
    Buffers& buffers = buffers_[side];
    if (traffic.sends[side]) {
        buffers.source = Buffer(context_, plan.memory[side], length);
        write_pattern(context_, buffers.source, length, odd_bytes(0));
    }
    if (traffic.sends[other(side)]) {
        buffers.destination = Buffer(context_, plan.memory[side], length);
        write_poison(context_, buffers.destination, length);
    }

    const auto offer = [&](Buffer& buffer, Traffic::Exposed role) {
        const bool exposed = traffic.exposed == role;
        if (buffer && (exposed || plan.register_local)) {
            buffer.register_region(context_, plan.polled ? WEFT_REGION_POLLED : 0);
        }
        if (exposed) {
            keys_[side] = buffer.key();
        }
    };
    offer(buffers.source, Traffic::Exposed::sources);
    offer(buffers.destination, Traffic::Exposed::destinations);
}

void Rank::connect(bool in_group) {
    struct Greeting {
        Address address;
        weft_key key;
        Seat seat;
    };
    const Greeting mine{worker_.address(), keys_[side()], Seat::of_this_thread()};
    const std::vector<Greeting> all = share(mine);
    std::vector<Address> addresses;
    int rivals = 0;
    for (const Greeting& each : all) {
        addresses.push_back(each.address);
        rivals += each.seat.lies_within(mine.seat) ? 1 : 0;
    }
    shares_cpu_ = rivals > CPU_COUNT(&mine.seat.cpus);

    if (in_group) {
        sleeps_ = shares_cpu_;
        group_ = Group(worker_, addresses);
        complete([&](const Options& options) { return group_.barrier(options); });
        return;
    }
    const Greeting& theirs = all[ranks_ - 1 - index_];
    if (!plays_both_) {
        keys_[other(side())] = theirs.key;
    }
    ep_ = Ep(worker_, theirs.address);

    std::vector<weft_key> far_keys;
    for (const Side each : {local_side, remote_side}) {
        if (plays(other(each)) && keys_[each] != 0) {
            far_keys.push_back(keys_[each]);
        }
    }
    complete([&](const Options& options) {
        return ep_.prepare(far_keys.data(), far_keys.size(), options);
    });
}

Options Rank::options(const Buffer& buffer) {
    return Options()
        .silent()
        .counter(&completed_)
        .region(names_regions_ ? buffer.region() : nullptr);
}

// Every operation is silent, so an entry is a failure.
void Rank::check_operations() const {
    if (weft_completion entry{}; worker_.cq().poll(&entry) != 0) {
        throw_if_failed(entry);
    }
}

void Rank::check_health() const {
    check_operations();
    for (SideChannel* channel : channels_) {
        channel->check_peer();
    }
}

void Rank::pause() const {
    check_health();
    sched_yield(); // What is waited for may need this very CPU.
}

std::string Rank::share_bytes(const std::string& own, Heed heed) {
    // Two ranks send at the same time, so that neither leaves before the other.
    if (ranks_ == 2) {
        channels_.front()->send(own);
        const std::string theirs = receive(*channels_.front(), own.size(), heed);
        return index_ == 0 ? own + theirs : theirs + own;
    }
    if (index_ != 0) {
        channels_.front()->send(own);
        return receive(*channels_.front(), ranks_ * own.size(), heed);
    }
    std::string all = own;
    for (SideChannel* channel : channels_) {
        all += receive(*channel, own.size(), heed);
    }
    for (SideChannel* channel : channels_) {
        channel->send(all);
    }
    return all;
}

std::string Rank::receive(SideChannel& channel, std::size_t length, Heed heed) {
    serve_until_message(channel, heed);
    std::string message = channel.receive();
    if (message.size() != length) {
        throw PeerFailure("the peer process is out of step with this one");
    }
    return message;
}

// This is where the target of a test spends its time. On a path that needs its help it polls
// without a break. On a direct one it finds no work and sleeps, which leaves its core to others.
void Rank::serve_until_message(SideChannel& channel, Heed heed) {
    using Clock = std::chrono::steady_clock;
    const unsigned polls_between_looks =
        shares_cpu_ || heed == Heed::channel ? 1 : polls_between_pauses;
    std::array<pollfd, 2> watched{{{worker_.fd(), POLLIN, 0}, {channel.fd(), POLLIN, 0}}};
    Clock::time_point last_work = Clock::now();
    while (!channel.readable()) {
        std::size_t work = 0;
        for (unsigned polls = 0; polls < polls_between_looks; ++polls) {
            work += worker_.progress();
        }
        if (work != 0) {
            last_work = Clock::now();
        } else if (!shares_cpu_ && (always_polls_ || Clock::now() - last_work < wakeful_time)) {
            sched_yield();
        } else if (worker_.arm() && channel.arm()) {
            // The rank that is awaited may itself be waiting for a third, which has gone.
            if (poll(watched.data(), watched.size(),
                     channels_.size() > 1 ? longest_sleep_ms : -1) == 0) {
                check_health();
            }
        } else {
            check_operations(); // An unread entry would keep the worker from arming for good.
            sched_yield();
        }
    }
}

} // namespace weft::perf
