// The pieces from which requests are built: joining parts, and waiting in line.
#pragma once

#include "base/list.hpp"

#include <weft/transport/status.hpp>

#include <cstdint>

namespace weft {

/// Ends when all its parts have, with the first failure among them.
class Joint : public Completion {
public:
    /// The caller counts as one part, so that the end cannot come while it is adding others.
    void begin() {
        parts_ = 1;
        status_ = {};
    }

    void add_part() { ++parts_; }

    /// Accounts for a call that was given this as its completion.
    void add_part(Status started) {
        if (started.is_pending()) {
            add_part();
        } else {
            note(std::move(started));
        }
    }

    /// Remembers a failure without ending a part.
    void note(Status status) {
        if (!status.ok() && status_.ok()) [[unlikely]] {
            status_ = std::move(status);
        }
    }

    void complete(Status status) final {
        note(std::move(status));
        if (--parts_ == 0) {
            finished(std::move(status_));
        }
    }

    [[nodiscard]] const Status& status() const { return status_; }

protected:
    ~Joint() = default;
    virtual void finished(Status status) = 0;

private:
    std::uint32_t parts_ = 0;
    Status status_;
};

/// Work that may have to wait for room.
class Task : public ListNode<Task> {
public:
    /// Does what it can. True when it needs no more turns; it may have been reused by then.
    virtual bool advance() = 0;
    /// In place of further turns.
    virtual void abandon(const Status& why) = 0;

protected:
    ~Task() = default;
};

/// Tasks that take their turns strictly in order.
class TaskQueue {
public:
    /// Whether a new task would be first.
    [[nodiscard]] bool is_idle() const { return tasks_.empty() && !advancing_; }

    void push(Task& task) { tasks_.push_back(task); }

    /// Returns how many tasks left the queue.
    unsigned advance() {
        unsigned finished = 0;
        if (std::exchange(advancing_, true)) {
            return finished;
        }
        for (; Task* task = tasks_.pop_front(); ++finished) {
            if (!task->advance()) {
                tasks_.push_front(*task);
                break;
            }
        }
        advancing_ = false;
        return finished;
    }

    void abandon(const Status& why) {
        while (Task* task = tasks_.pop_front()) {
            task->abandon(why);
        }
    }

private:
    List<Task, Task> tasks_;
    bool advancing_ = false;
};

} // namespace weft
