#include "support/processes.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>
#include <thread>
#include <vector>

namespace weft::test {

/// Lies in memory that all the processes share, and starts as zeroes.
struct Team {
    static constexpr int most = 16;

    struct Member {
        std::atomic<int> pid;
        std::atomic<std::uint64_t> barriers;
        std::atomic<bool> finished;
        std::atomic<bool> doomed;
        /// These two are the watcher's word.
        std::atomic<bool> stopped;
        std::atomic<bool> ended;
        std::array<char, 400> skipped;
    };
    struct Pipe {
        std::atomic<std::size_t> written;
        std::atomic<std::size_t> read;
        std::array<std::byte, 65536> bytes;
    };

    Member& member(int index) { return members.at(static_cast<std::size_t>(index)); }
    Pipe& pipe(int from, int to) {
        return pipes.at(static_cast<std::size_t>(from)).at(static_cast<std::size_t>(to));
    }

    int count;
    std::array<Member, most> members;
    std::array<std::array<Pipe, most>, most> pipes;
};

namespace {

constexpr int skipped_status = 77;

/// A little less than a test's own limit, so that a hang is reported with what was awaited.
std::chrono::seconds wait_limit(default_seconds - 5);

std::vector<std::string> namespaces() {
    const char* listed = std::getenv("TEST_RANK_NETNS");
    std::istringstream list(listed != nullptr ? listed : "");
    std::vector<std::string> paths;
    for (std::string path; std::getline(list, path, ',');) {
        paths.push_back(path);
    }
    return paths;
}

void enter_namespace(int index) {
    const std::vector<std::string> paths = namespaces();
    if (paths.empty()) {
        return;
    }
    const std::string& path = paths[static_cast<std::size_t>(index) % paths.size()];
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0 || setns(fd, CLONE_NEWNET) != 0) {
        FAIL("cannot enter " + path + ": " + std::strerror(errno));
    }
    close(fd);
}

[[noreturn]] void play(Team& team, int index, const std::function<void(Process&)>& part) {
    int status = 0;
    try {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        enter_namespace(index);
        Process process(team, index);
        wait_until([&] { return team.member(team.count - 1).pid != 0; }, "the others to start");
        part(process);
        team.member(index).finished = true;
    } catch (const Skipped& skipped) {
        auto& reason = team.member(index).skipped;
        skipped.reason.copy(reason.data(), reason.size() - 1);
        status = skipped_status;
    } catch (const std::exception& error) {
        FAIL("exception in process " + show(index) + ": " + error.what());
    }
    std::fflush(nullptr);
    _exit(status);
}

std::string describe_end(int status) {
    return WIFSIGNALED(status) ? std::string("died of: ") + strsignal(WTERMSIG(status))
                               : "exited with " + show(WEXITSTATUS(status));
}

void end_all(Team& team) {
    for (int index = 0; index < team.count; ++index) {
        if (const Team::Member& member = team.member(index); !member.ended) {
            ::kill(member.pid, SIGKILL);
            waitpid(member.pid, nullptr, 0);
        }
    }
}

/// Takes note of what has become of a process. A bad end ends the test.
void watch(Team& team, int index, Where where) {
    Team::Member& member = team.member(index);
    int status = 0;
    if (member.ended || waitpid(member.pid, &status, WNOHANG | WUNTRACED | WCONTINUED) <= 0) {
        return;
    }
    member.stopped = WIFSTOPPED(status);
    if (WIFSTOPPED(status) || WIFCONTINUED(status)) {
        return;
    }
    member.ended = true;
    if (WIFEXITED(status) ? WEXITSTATUS(status) == 0
                          : member.doomed && WTERMSIG(status) == SIGKILL) {
        return;
    }
    end_all(team);
    if (WIFEXITED(status) && WEXITSTATUS(status) == skipped_status) {
        skip(member.skipped.data());
    }
    where.blame("process " + show(index) + ' ' + describe_end(status));
}

/// A field of a thread's stat file, from 3 on as proc(5) counts; empty if the thread has gone.
std::string thread_fact(const std::string& thread, int field) {
    std::string line;
    std::getline(std::ifstream("/proc/self/task/" + thread + "/stat"), line);
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    std::string fact;
    for (; field >= 3; --field) {
        fields >> fact;
    }
    return fact;
}

} // namespace

void set_patience(std::chrono::seconds patience) {
    wait_limit = patience;
}

void wait_until(const std::function<bool()>& done, const std::string& what,
                const std::function<void()>& idle, Where where) {
    const char* stretch = std::getenv("CK_TIMEOUT_MULTIPLIER");
    const auto deadline = std::chrono::steady_clock::now() +
                          wait_limit * std::max(1.0, stretch != nullptr ? std::atof(stretch) : 1);
    while (!done()) {
        if (std::chrono::steady_clock::now() > deadline) {
            where.blame("gave up waiting for " + what);
        }
        if (idle) {
            idle();
        } else {
            std::this_thread::sleep_for(100us);
        }
    }
}

bool processes_share_host() {
    return namespaces().size() < 2;
}

int Process::count() const {
    return team_.count;
}

int Process::pid_of(int process) const {
    return team_.member(process).pid;
}

void Process::send_bytes(int to, const void* bytes, std::size_t length, Where where) {
    Team::Pipe& pipe = team_.pipe(index_, to);
    const auto* next = static_cast<const std::byte*>(bytes);
    const auto send_what_fits = [&] {
        for (; length > 0 && pipe.written - pipe.read < pipe.bytes.size(); --length) {
            pipe.bytes[pipe.written % pipe.bytes.size()] = *next++;
            ++pipe.written;
        }
        return length == 0;
    };
    wait_until(send_what_fits, "process " + show(to) + " to receive", idle, where);
}

void Process::receive_bytes(int from, void* bytes, std::size_t length, Where where) {
    Team::Pipe& pipe = team_.pipe(from, index_);
    auto* next = static_cast<std::byte*>(bytes);
    const auto take_what_came = [&] {
        for (; length > 0 && pipe.read != pipe.written; --length) {
            *next++ = pipe.bytes[pipe.read % pipe.bytes.size()];
            ++pipe.read;
        }
        return length == 0;
    };
    wait_until(take_what_came, "a value from process " + show(from), idle, where);
}

bool Process::has_mail(int from) const {
    const Team::Pipe& pipe = team_.pipe(from, index_);
    return pipe.read != pipe.written;
}

void Process::meet(const std::function<void()>& meanwhile, Where where) {
    const std::uint64_t number = ++team_.member(index_).barriers;
    for (int index = 0; index < count(); ++index) {
        const Team::Member& member = team_.member(index);
        // One that is only about to die can still be read from.
        const auto is_dead = [&] { return member.doomed && member.ended; };
        wait_until([&] { return member.finished || is_dead() || member.barriers >= number; },
                   "process " + show(index) + " at barrier " + show(number), meanwhile, where);
        if (!member.doomed && member.barriers < number) {
            where.blame("process " + show(index) + " ended before barrier " + show(number));
        }
    }
}

void Process::barrier(Where where) {
    meet(idle, where);
}

void Process::quiet_barrier(Where where) {
    meet({}, where);
}

void Process::finish(Where where) {
    team_.member(index_).finished = true;
    for (int index = 0; index < count(); ++index) {
        const Team::Member& member = team_.member(index);
        wait_until([&] { return member.finished || member.doomed; },
                   "process " + show(index) + " to finish", idle, where);
    }
}

void Process::kill(int process, Where where) {
    Team::Member& member = team_.member(process);
    member.doomed = true;
    CHECK(::kill(member.pid, SIGKILL) == 0);
    wait_until([&] { return member.ended.load(); }, "a process to die", {}, where);
}

void Process::stop(int process, Where where) {
    const Team::Member& member = team_.member(process);
    CHECK(::kill(member.pid, SIGSTOP) == 0);
    wait_until([&] { return member.stopped.load(); }, "a process to stop", {}, where);
}

void Process::resume(int process, Where where) {
    const Team::Member& member = team_.member(process);
    CHECK(::kill(member.pid, SIGCONT) == 0);
    wait_until([&] { return !member.stopped; }, "a process to go on", {}, where);
}

void Process::await_death(Where where) {
    wait_until([] { return false; }, "its death", idle, where);
    std::abort();
}

void run_processes(int count, const std::function<void(Process&)>& part, Where where) {
    CHECK(count >= 1 && count <= Team::most);
    void* memory =
        mmap(nullptr, sizeof(Team), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    const std::unique_ptr<Team, void (*)(Team*)> team(static_cast<Team*>(memory),
                                                      [](Team* old) { munmap(old, sizeof *old); });
    team->count = count;
    std::fflush(nullptr);
    for (int index = 0; index < count; ++index) {
        const pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid == 0) {
            play(*team, index, part);
        }
        team->member(index).pid = pid;
    }
    for (int running = count; running > 0;) {
        std::this_thread::sleep_for(1ms);
        running = 0;
        for (int index = 0; index < count; ++index) {
            watch(*team, index, where);
            running += team->member(index).ended ? 0 : 1;
        }
    }
}

void run_in_child(const std::function<void()>& part, Where where) {
    std::fflush(nullptr);
    const pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        try {
            part();
        } catch (...) {
            where.blame("the child threw an exception");
        }
        _exit(0);
    }
    int status = 0;
    CHECK(waitpid(pid, &status, 0) == pid);
    if (status != 0) {
        where.blame("the child " + describe_end(status));
    }
}

void enter_new_namespaces(int flags) {
    const std::array<std::pair<const char*, std::string>, 3> identity = {{
        {"/proc/self/setgroups", "deny"},
        {"/proc/self/uid_map", "0 " + show(geteuid()) + " 1"},
        {"/proc/self/gid_map", "0 " + show(getegid()) + " 1"},
    }};
    if (unshare(CLONE_NEWUSER | flags) != 0) {
        skip(std::string("cannot make namespaces: ") + std::strerror(errno));
    }
    for (const auto& [file, line] : identity) {
        if (!(std::ofstream(file) << line << std::flush)) {
            skip(std::string("cannot write ") + file);
        }
    }
}

void mount_own_shm(std::size_t bytes) {
    if (!processes_share_host()) {
        skip("a new user namespace could not enter the network namespaces");
    }
    enter_new_namespaces(CLONE_NEWNS);
    if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("none", "/dev/shm", "tmpfs", 0, ("size=" + show(bytes)).c_str()) != 0) {
        skip(std::string("cannot mount /dev/shm: ") + std::strerror(errno));
    }
    setenv("TMPDIR", "/dev/shm", 1);
}

std::size_t open_descriptors() {
    const auto listed = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    return static_cast<std::size_t>(listed) - 1; // The listing has one of its own.
}

std::size_t memory_mappings() {
    std::ifstream maps("/proc/self/maps");
    return static_cast<std::size_t>(std::count(std::istreambuf_iterator<char>(maps), {}, '\n'));
}

std::size_t running_threads() {
    // A thread that has been joined may still be listed, with the kernel's PF_EXITING.
    constexpr unsigned exiting = 4;
    std::size_t count = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        const std::string flags = thread_fact(task.path().filename(), 9);
        count += !flags.empty() && (std::stoul(flags) & exiting) == 0 ? 1 : 0;
    }
    return count;
}

bool thread_sleeps(int thread) {
    return thread_fact(show(thread), 3) == "S";
}

std::size_t allocated_bytes() {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

std::size_t resident_bytes() {
    std::size_t total = 0;
    std::size_t resident = 0;
    CHECK(std::ifstream("/proc/self/statm") >> total >> resident);
    return resident * static_cast<std::size_t>(getpagesize());
}

} // namespace weft::test
