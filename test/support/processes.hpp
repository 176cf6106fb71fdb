// Runs the parts of a test in real processes, with a side channel between them that owes nothing to
// Weft and holds no descriptor. The test's own process only watches: when one part fails, crashes
// or skips, it ends the others and reports that.
//
// TEST_RANK_NETNS=PATH0,PATH1,... puts process i in the network namespace PATH(i modulo the count).
#pragma once

#include "support/harness.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <type_traits>

namespace weft::test {

using namespace std::chrono_literals;

/// How long any one wait may take before it fails the test. CK_TIMEOUT_MULTIPLIER stretches it.
void set_patience(std::chrono::seconds patience);

/// Runs `idle`, or naps if it is empty, until `done`. `what` completes "gave up waiting for".
void wait_until(const std::function<bool()>& done, const std::string& what,
                const std::function<void()>& idle = {}, Where where = {});

/// False if the processes are in namespaces of their own, where they share no memory through Weft.
bool processes_share_host();

struct Team;

/// One process's view of them all.
class Process {
public:
    Process(Team& team, int index) : team_(team), index_(index) {}

    [[nodiscard]] int index() const { return index_; }
    [[nodiscard]] int count() const;
    /// Of two processes, the one that this is not.
    [[nodiscard]] int other() const { return 1 - index_; }
    [[nodiscard]] int pid_of(int process) const;

    /// What this process does while it waits for another. By default it naps.
    std::function<void()> idle;

    /// Values arrive in order. Sending waits only once 64 KiB are unread.
    template <typename Value>
    void send(int to, const Value& value, Where where = {}) {
        static_assert(std::is_trivially_copyable_v<Value>);
        send_bytes(to, &value, sizeof value, where);
    }
    template <typename Value>
    Value receive(int from, Where where = {}) {
        Value value{};
        receive_bytes(from, &value, sizeof value, where);
        return value;
    }
    /// Between two processes: gives the other one this value, and returns its.
    template <typename Value>
    Value exchange(const Value& value, Where where = {}) {
        send(other(), value, where);
        return receive<Value>(other(), where);
    }
    void send_bytes(int to, const void* bytes, std::size_t length, Where where = {});
    void receive_bytes(int from, void* bytes, std::size_t length, Where where = {});
    [[nodiscard]] bool has_mail(int from) const;

    /// Waits for all that have not been killed. The quiet one naps, whatever `idle` is.
    void barrier(Where where = {});
    void quiet_barrier(Where where = {});

    /// Says that this process's part is done, and waits until all the others' are.
    void finish(Where where = {});

    /// Each returns once it has taken effect. A process may kill itself.
    void kill(int process, Where where = {});
    void stop(int process, Where where = {});
    void resume(int process, Where where = {});

    /// For a process that another will kill.
    [[noreturn]] void await_death(Where where = {});

private:
    void meet(const std::function<void()>& meanwhile, Where where);

    Team& team_;
    int index_;
};

/// Forks `count` processes that run `part`, and waits for them. Call it before the test's own
/// process has started the GPU's driver.
void run_processes(int count, const std::function<void(Process&)>& part, Where where = {});

/// Runs `part` in a child of this process, whatever state that is in, and waits for its success.
void run_in_child(const std::function<void()>& part, Where where = {});

/// Moves this process, or for a PID namespace its children, into new namespaces (CLONE_NEW*),
/// within a new user namespace. Skips the test where the system does not allow that.
void enter_new_namespaces(int flags);

/// Gives this process and its children an empty /dev/shm of their own, which is also their TMPDIR.
void mount_own_shm(std::size_t bytes);

/// How many descriptors, mappings and threads this process has, and its memory.
std::size_t open_descriptors();
std::size_t memory_mappings();
std::size_t running_threads();
std::size_t allocated_bytes();
std::size_t resident_bytes();

/// Whether the thread of this process that has this id waits in the kernel.
bool thread_sleeps(int thread);

} // namespace weft::test
