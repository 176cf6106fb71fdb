#include "mpirun/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <sstream>
#include <system_error>

namespace weft::mpirun {
namespace {

/// `prepare` runs in the child.
pid_t start(const Words& command, const std::function<void()>& prepare) {
    std::vector<char*> arguments;
    for (const std::string& word : command) {
        arguments.push_back(const_cast<char*>(word.c_str()));
    }
    arguments.push_back(nullptr);
    const pid_t child = fork();
    if (child < 0) {
        throw std::system_error(errno, std::generic_category(), "cannot start " + command[0]);
    }
    if (child == 0) {
        prepare();
        // If this process is killed, the launcher still gets to end its ranks.
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        execvp(arguments[0], arguments.data());
        std::perror(("weft-mpirun: cannot run " + command[0]).c_str());
        _exit(127);
    }
    return child;
}

bool is_program(const std::string& file) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
}

} // namespace

std::string find_program(const std::string& name) {
    if (name.find('/') != std::string::npos) {
        return is_program(name) ? name : "";
    }
    const char* path = std::getenv("PATH");
    std::istringstream folders(path != nullptr ? path : "/usr/bin:/bin");
    for (std::string folder; std::getline(folders, folder, ':');) {
        if (std::string file = (folder.empty() ? "." : folder) + "/" + name; is_program(file)) {
            return file;
        }
    }
    return "";
}

std::string output_of(const Words& command) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw std::system_error(errno, std::generic_category(), "cannot start " + command[0]);
    }
    const pid_t child = start(command, [&] {
        // What is on standard input belongs to the job.
        if (const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC); nothing >= 0) {
            dup2(nothing, STDIN_FILENO);
        }
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
    });
    close(ends[1]);
    std::string output;
    std::array<char, 4096> chunk{};
    for (ssize_t length = 0; (length = read(ends[0], chunk.data(), chunk.size())) > 0;) {
        output.append(chunk.data(), static_cast<std::size_t>(length));
    }
    close(ends[0]);
    waitpid(child, nullptr, 0);
    return output;
}

Ending run(const Words& command) {
    sigset_t awaited;
    sigset_t before;
    sigemptyset(&awaited);
    for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
        sigaddset(&awaited, signal);
    }
    (void)std::signal(SIGCHLD, SIG_DFL); // If it were ignored, there would be no status to collect.
    sigprocmask(SIG_BLOCK, &awaited, &before);
    const pid_t child = start(command, [&] { sigprocmask(SIG_SETMASK, &before, nullptr); });

    bool was_interrupted = false;
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info{};
        const int signal = sigwaitinfo(&awaited, &info);
        if (signal < 0 || signal == SIGCHLD) {
            continue;
        }
        was_interrupted = true;
        // The terminal's have reached the launcher already, and a second would make it give up.
        if (info.si_code != SI_KERNEL) {
            kill(child, signal);
        }
    }
    return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), was_interrupted};
}

} // namespace weft::mpirun
