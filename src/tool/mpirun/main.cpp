// weft-mpirun: runs a stock MPI's launcher so that the job's messages go through Weft.
#include "common/errors.hpp"
#include "mpirun/recipe.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>

namespace weft::mpirun {
namespace {

namespace files = std::filesystem;
using tool::UsageError;

constexpr const char* usage = R"(Usage: weft-mpirun [--launcher PROGRAM] [--show] ARGUMENT...

Runs the launcher of Open MPI 4.1 or 5, or of MPICH, with these arguments, and with the variables
that make the job use Weft. Every WEFT_* variable reaches every rank.

  --launcher PROGRAM  The launcher, if it is not the mpirun or mpiexec on PATH
  --show              Print the command instead of running it. Without arguments, print the
                      line of variables that a Slurm script needs before srun.
  -h, --help          Print this and exit
  --version           Print the version and exit

These come first. All that follows them is the launcher's.

Example: WEFT_STATS=y weft-mpirun -n 2 ./program
)";

struct Request {
    /// To --help or --version. With one, nothing else is to be done.
    const char* answer = nullptr;
    std::string launcher;
    bool shows = false;
    Words arguments;
};

Request parse(Words words) {
    Request request;
    auto word = words.begin();
    for (; word != words.end(); ++word) {
        if (*word == "--help" || *word == "-h" || *word == "--version") {
            request.answer = *word == "--version" ? "weft-mpirun " WEFT_RELEASE "\n" : usage;
            return request;
        }
        if (*word == "--show") {
            request.shows = true;
        } else if (word->starts_with("--launcher=")) {
            request.launcher = word->substr(word->find('=') + 1);
        } else if (*word != "--launcher") {
            break;
        } else if (++word == words.end()) {
            throw UsageError("--launcher needs a program");
        } else {
            request.launcher = *word;
        }
    }
    request.arguments.assign(word, words.end());
    if (request.arguments.empty() && !request.shows) {
        throw UsageError("there is no program to run");
    }
    return request;
}

std::string find_launcher(const std::string& given) {
    for (const std::string& name : given.empty() ? Words{"mpirun", "mpiexec"} : Words{given}) {
        if (std::string file = find_program(name); !file.empty()) {
            return file;
        }
    }
    throw std::runtime_error(given.empty()
                                 ? "there is no mpirun or mpiexec on PATH (install an MPI, "
                                   "or name its launcher with --launcher)"
                                 : "there is no program " + given);
}

/// Weft's settings and libfabric's, but for those that the recipe sets.
void add_settings(Variables& variables) {
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string text = *entry;
        const std::size_t sign = text.find('=');
        const std::string name = text.substr(0, sign);
        const bool is_new = std::none_of(variables.begin(), variables.end(),
                                         [&](const auto& known) { return known.first == name; });
        if ((name.starts_with("WEFT_") || name.starts_with("FI_")) && is_new &&
            sign != std::string::npos) {
            variables.emplace_back(name, text.substr(sign + 1));
        }
    }
}

std::string for_shell(const std::string& word) {
    constexpr const char* plain =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (!word.empty() && word.find_first_not_of(plain) == std::string::npos) {
        return word;
    }
    std::string text = "'";
    for (const char letter : word) {
        text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    }
    return text + "'";
}

void show(const Variables& variables, const Words& command) {
    std::cout << (command.empty() ? "export" : "env");
    for (const auto& [name, value] : variables) {
        if (name != "WEFT_SECRET") { // It must not end up in a script.
            std::cout << ' ' << name << '=' << for_shell(value);
        }
    }
    for (const std::string& word : command) {
        std::cout << ' ' << for_shell(word);
    }
    std::cout << '\n';
}

/// An empty file, to which the provider in the job's first rank adds a line.
class Receipt {
public:
    Receipt() {
        // That rank may run on another host, which is more likely to share the home folder.
        for (const char* variable : {"HOME", "TMPDIR", ""}) {
            const char* folder = *variable != '\0' ? std::getenv(variable) : "/tmp";
            std::string name =
                std::string(folder != nullptr ? folder : "") + "/.weft-mpirun-XXXXXX";
            if (const int fd = name.starts_with("/.weft") ? -1 : mkstemp(name.data()); fd >= 0) {
                close(fd);
                file_ = files::absolute(name);
                return;
            }
        }
    }
    Receipt(const Receipt&) = delete;
    Receipt& operator=(const Receipt&) = delete;
    ~Receipt() { unlink(file_.c_str()); }

    /// Empty if no folder was writable.
    [[nodiscard]] const files::path& file() const { return file_; }

    [[nodiscard]] bool is_unsigned() const {
        // Only opening it makes an NFS client forget the size that it has cached.
        FILE* stream = std::fopen(file_.c_str(), "re");
        if (stream == nullptr) {
            return false;
        }
        const bool is_empty = std::fgetc(stream) == EOF;
        (void)std::fclose(stream);
        return is_empty;
    }

private:
    files::path file_;
};

int launch(const Request& request) {
    if (request.answer != nullptr) {
        std::cout << request.answer;
        return 0;
    }
    const std::string launcher = find_launcher(request.launcher);
    const Mpi mpi = recognise(launcher);
    Variables variables = variables_for(mpi);
    if (request.shows) {
        add_settings(variables);
        show(variables, request.arguments.empty()
                            ? Words()
                            : command_for(mpi, launcher, request.arguments, variables));
        return 0;
    }
    const Receipt receipt;
    variables.emplace_back("FI_WEFT_RECEIPT", receipt.file());
    add_settings(variables);
    for (const auto& [name, value] : variables) {
        setenv(name.c_str(), value.c_str(), 1);
    }
    const Ending ending = run(command_for(mpi, launcher, request.arguments, variables));
    if (!ending.was_interrupted && receipt.is_unsigned()) {
        std::cerr << "weft-mpirun: Weft was not selected: the job's first rank did not open the "
                     "provider.\n"
                     "  The job may not have got as far as MPI_Init, an argument may have chosen "
                     "another transport, or\n"
                     "  its MPI may lack libfabric support or not be that of "
                  << launcher << ". FI_LOG_LEVEL=info says more.\n"
                  << "  (If that rank ran on a host that does not share "
                  << receipt.file().parent_path().string() << ", check with WEFT_STATS=y.)\n";
    }
    return ending.status;
}

} // namespace
} // namespace weft::mpirun

int main(int argc, char** argv) {
    return weft::tool::run_tool("weft-mpirun", [&] {
        return weft::mpirun::launch(weft::mpirun::parse({argv + 1, argv + argc}));
    });
}
