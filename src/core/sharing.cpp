#include "core/sharing.hpp"

#include "core/worker.hpp"

#include <poll.h>

namespace weft {
namespace {

using namespace std::chrono_literals;

/// While others poll this often in this time, a driver would only get in their way, so it dozes for
/// as long. That is also the longest that work can wait once they have stopped.
constexpr std::uint64_t busy_polls = 64;
constexpr Duration doze_time = 500us;

constexpr int no_sources = -1;

} // namespace

/// One call that waits, for as long as it does.
class Sharing::Waiter : public ListNode<Waiter> {
public:
    Waiter(Sharing& sharing, const CompletionQueue* its_cq)
        : cq(its_cq), sharing_(sharing),
          work_seen_(cq == nullptr ? &sharing.work_seen_[std::this_thread::get_id()] : nullptr) {
        sharing.waiters_.push_back(*this);
    }

    ~Waiter() {
        if (work_seen_ != nullptr) {
            *work_seen_ = sharing_.worker_.work_done();
        }
        if (sharing_.leader_ == this) {
            sharing_.leader_ = nullptr;
        }
    }

    [[nodiscard]] bool is_satisfied() const {
        const Worker& worker = sharing_.worker_;
        return cq != nullptr ? cq->unread() > 0
                             : worker.work_done() != *work_seen_ || worker.has_entries();
    }

    void follow(Instant deadline) {
        is_told_ = false;
        sharing_.lock_.sleep_on(told_, deadline);
    }

    void tell() {
        if (sharing_.leader_ == this) {
            sharing_.leading_.rouse();
        } else if (!std::exchange(is_told_, true)) {
            told_.notify_one();
        }
    }

    const CompletionQueue* const cq;
    bool is_woken = false;

private:
    Sharing& sharing_;
    std::uint64_t* work_seen_;
    bool is_told_ = false;
    std::condition_variable told_;
};

Result<std::unique_ptr<Sharing>> Sharing::create(Worker& worker, int sources, Duration spin_time) {
    Result<Sleeper> descriptor = Sleeper::create();
    WEFT_TRY(descriptor.status());
    Result<Wakeup> bell = Wakeup::create();
    WEFT_TRY(bell.status());
    Result<Wakeup> for_leader = Wakeup::create();
    WEFT_TRY(for_leader.status());
    WEFT_TRY(descriptor->add(sources));
    WEFT_TRY(descriptor->add(bell->fd()));
    return std::unique_ptr<Sharing>(new Sharing(worker, sources, spin_time, std::move(*descriptor),
                                                std::move(*bell), std::move(*for_leader)));
}

Sharing::Sharing(Worker& worker, int sources, Duration spin_time, Sleeper descriptor, Wakeup bell,
                 Wakeup for_leader)
    : worker_(worker), sources_(sources), spin_time_(spin_time), leading_(std::move(for_leader)),
      descriptor_(std::move(descriptor)), bell_(std::move(bell)) {}

Sharing::Turn::Turn(Sharing& sharing, bool polls) : sharing_(sharing) {
    if (polls) {
        sharing.lock_.lock_after_others();
    } else {
        sharing.lock_.lock();
    }
}

Sharing::Turn::~Turn() {
    if (!sharing_.lock_.is_nested() && !std::exchange(sharing_.turn_has_armed_, false)) {
        sharing_.hand_over();
    }
    sharing_.lock_.unlock();
}

void Sharing::tell_waiters() {
    for (Waiter* waiter = waiters_.front(); waiter != nullptr; waiter = waiters_.next(*waiter)) {
        if (waiter->is_woken || waiter->is_satisfied()) {
            waiter->tell();
        }
    }
    if (descriptor_is_armed_ && (worker_.work_done() != work_at_arm_ || worker_.has_entries())) {
        ring();
    }
}

void Sharing::hand_over() {
    tell_waiters();
    if (leader_ != nullptr) {
        if (leading_.state == Driver::State::asleep) {
            leading_.rouse();
        }
    } else if (!waiters_.empty()) {
        waiters_.front()->tell();
    } else if (!background_) {
        ring();
    } else if (background_->state == Driver::State::asleep) {
        background_->rouse();
    }
}

void Sharing::ring() {
    if (std::exchange(descriptor_is_armed_, false)) {
        bell_.signal();
    }
}

void Sharing::Driver::rouse() {
    if (std::exchange(state, State::awake) != State::awake) {
        wakeup.signal();
    }
}

bool Sharing::wait(const CompletionQueue* cq, int timeout_ms) {
    const Instant start = Clock::now();
    const Instant deadline = timeout_ms < 0 ? never : start + std::chrono::milliseconds(timeout_ms);
    Waiter self(*this, cq);
    for (;;) {
        worker_.check_sound();
        if (leader_ == nullptr) {
            leader_ = &self;
            leading_.spin_until = start + spin_time_;
            leading_.others_polls = 0;
        }
        // A wait without time is a poll, whoever leads.
        const bool worked = (leader_ == &self || timeout_ms == 0) && worker_.progress() > 0;
        if (self.is_satisfied()) {
            return true;
        }
        if (wait_is_woken_.load() && wait_is_woken_.exchange(false)) {
            for (Waiter* any = waiters_.front(); any != nullptr; any = waiters_.next(*any)) {
                any->is_woken = true;
            }
        }
        if (self.is_woken || Clock::now() >= deadline) {
            return false;
        }
        if (leader_ == &self) {
            rest(leading_, worked, deadline);
        } else {
            hand_over();
            self.follow(deadline);
        }
    }
}

/// Lets go of the lock between two polls: for a moment, or to doze or sleep.
void Sharing::rest(Driver& driver, bool worked, Instant deadline) {
    tell_waiters();
    const Instant now = Clock::now();
    const std::uint64_t polls_before = worker_.polls();
    const bool others_are_busy = driver.others_polls >= busy_polls;
    if (others_are_busy || now >= driver.count_until) {
        driver.others_polls = 0;
        driver.count_until = now + doze_time;
    }
    if (worked) {
        driver.spin_until = now + spin_time_;
    }
    if (others_are_busy) {
        sleep(driver, Driver::State::dozing, no_sources, std::min(deadline, now + doze_time));
    } else if (!worked && now >= driver.spin_until && worker_.arm_sources()) {
        sleep(driver, Driver::State::asleep, sources_, deadline);
    } else {
        lock_.unlock();
        spin_pause();
        lock_.lock_after_others();
    }
    driver.others_polls += worker_.polls() - polls_before;
}

void Sharing::sleep(Driver& driver, Driver::State state, int sources, Instant deadline) {
    driver.state = state;
    lock_.unlock();
    std::array<pollfd, 2> watched{{{driver.wakeup.fd(), POLLIN, 0}, {sources, POLLIN, 0}}};
    const timespec left = to_timespec(deadline - Clock::now());
    ppoll(watched.data(), watched.size(), deadline == never ? nullptr : &left, nullptr);
    const bool roused = watched[0].revents != 0;
    if (roused) {
        driver.wakeup.clear(); // Before the look at why.
    }
    lock_.lock();
    driver.state = Driver::State::awake;
    if (roused) {
        // More calls are likely to follow, and this spares each of them a system call.
        driver.spin_until = Clock::now() + spin_time_;
    }
}

Status Sharing::arm() {
    worker_.progress();
    tell_waiters();
    if (std::exchange(work_at_arm_, worker_.work_done()) != worker_.work_done() ||
        worker_.has_entries()) {
        return Status::again();
    }
    bell_.clear(); // First: whoever wakes after the check below rings it again.
    descriptor_is_armed_ = true;
    if (arm_is_woken_.exchange(false) || !worker_.arm_sources()) {
        ring();
        return Status::again();
    }
    turn_has_armed_ = true;
    return {};
}

void Sharing::wake() {
    wait_is_woken_ = true;
    arm_is_woken_ = true;
    leading_.wakeup.signal();
    bell_.signal();
}

bool Sharing::is_waited_on(const CompletionQueue* cq) const {
    for (const Waiter* waiter = waiters_.front(); waiter != nullptr;
         waiter = waiters_.next(*waiter)) {
        if (cq == nullptr || waiter->cq == cq) {
            return true;
        }
    }
    return false;
}

Status Sharing::start_background() {
    Result<Wakeup> wakeup = Wakeup::create();
    WEFT_TRY(wakeup.status());
    background_.emplace(std::move(*wakeup));
    thread_ = start_thread("weft-progress", [this] { run_background(); });
    return {};
}

void Sharing::stop_background() {
    if (!thread_.joinable()) {
        return;
    }
    {
        const std::lock_guard lock(lock_);
        stopping_ = true;
        background_->rouse();
    }
    thread_.join();
}

void Sharing::run_background() {
    Driver& self = *background_;
    const std::lock_guard lock(lock_);
    while (!stopping_) {
        if (leader_ == nullptr) {
            try {
                worker_.check_sound();
                worker_.or_break_down([&] { rest(self, worker_.progress() > 0, never); });
            } catch (const Breakdown&) {
                tell_waiters();
                return;
            }
        } else if (leading_.state == Driver::State::asleep) {
            sleep(self, Driver::State::asleep, no_sources, never);
        } else {
            // So that a run of short waits need not wake it after each.
            sleep(self, Driver::State::dozing, no_sources, Clock::now() + doze_time);
        }
    }
}

} // namespace weft
