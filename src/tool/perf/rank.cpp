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

/// The one CPU on which this thread may run, or -1 if it has several.
int only_cpu() {
    cpu_set_t cpus;
    const bool one = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 && CPU_COUNT(&cpus) == 1;
    return one ? sched_getcpu() : -1;
}

/// The same for all processes that share the machine's CPUs.
using BootId = std::array<char, 40>;

BootId boot_id() {
    BootId id{};
    std::ifstream("/proc/sys/kernel/random/boot_id").read(id.data(), id.size());
    return id;
}

} // namespace

Rank::Rank(const Plan& plan, const Context& context, Side side, SideChannel* channel,
           Traffic traffic, std::size_t buffer_length)
    : side_(side), channel_(channel), names_regions_(plan.register_local),
      always_polls_(plan.polled), context_(context),
      gpu_in_use_(touch_gpu(context_, plan, side, traffic)) {
    // After the threads of Weft and the driver have started, so that they stay free; before the
    // buffers are touched, so that they lie on this CPU's NUMA node.
    if (!plan.cpus.empty()) {
        pin_this_thread(plan.cpus[side]);
    }
    for (const Side each : {local_side, remote_side}) {
        if (plays(each)) {
            allocate(plan, each, traffic, buffer_length);
        }
    }
    worker_ = Worker(context_,
                     traffic.from_kernels && plays(local_side) ? WEFT_WORKER_PROGRESS_THREAD : 0);
    connect();
}

void Rank::allocate(const Plan& plan, Side side, Traffic traffic, std::size_t length) {
    // Both are written even without --verify: untouched pages would all be the one zero page.
    Buffers& buffers = buffers_[side];
    if (traffic.sends[side]) {
        buffers.source = Buffer(context_, plan.memory[side], length);
        write_pattern(context_, buffers.source, length, 0);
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

void Rank::connect() {
    struct Greeting {
        Address address;
        weft_key key;
        std::int64_t only_cpu;
        BootId boot;
    };
    const Greeting mine{worker_.address(), keys_[side_], only_cpu(), boot_id()};
    const Greeting theirs = exchange(mine);
    if (channel_ != nullptr) {
        keys_[other(side_)] = theirs.key;
        shares_cpu_ =
            mine.only_cpu >= 0 && mine.only_cpu == theirs.only_cpu && mine.boot == theirs.boot;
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
    if (channel_ != nullptr) {
        channel_->check_peer();
    }
}

void Rank::pause() const {
    check_health();
    sched_yield(); // What is waited for may need this very CPU.
}

void Rank::exchange_bytes(void* data, std::size_t length) {
    if (channel_ == nullptr) {
        return;
    }
    channel_->send({static_cast<const char*>(data), length});
    serve_until_message();
    const std::string answer = channel_->receive();
    if (answer.size() != length) {
        throw PeerFailure("the peer process is out of step with this one");
    }
    answer.copy(static_cast<char*>(data), length);
}

// This is where the target of a test spends its time. On a path that needs its help it polls
// without a break. On a direct one it finds no work and sleeps, which leaves its core to others.
void Rank::serve_until_message() {
    using Clock = std::chrono::steady_clock;
    const unsigned polls_between_looks = shares_cpu_ ? 1 : polls_between_pauses;
    std::array<pollfd, 2> watched{{{worker_.fd(), POLLIN, 0}, {channel_->fd(), POLLIN, 0}}};
    Clock::time_point last_work = Clock::now();
    while (!channel_->readable()) {
        std::size_t work = 0;
        for (unsigned polls = 0; polls < polls_between_looks; ++polls) {
            work += worker_.progress();
        }
        if (work != 0) {
            last_work = Clock::now();
        } else if (!shares_cpu_ && (always_polls_ || Clock::now() - last_work < wakeful_time)) {
            sched_yield();
        } else if (worker_.arm() && channel_->arm()) {
            poll(watched.data(), watched.size(), -1);
        } else {
            check_operations(); // An unread entry would keep the worker from arming for good.
            sched_yield();
        }
    }
}

} // namespace weft::perf
