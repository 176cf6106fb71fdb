#include "mpirun/recipe.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <stdexcept>

namespace weft::mpirun {
namespace {

namespace files = std::filesystem;

constexpr const char* provider_file = "libweft-fi.so";

bool contains(const std::string& text, const char* part) {
    return text.find(part) != std::string::npos;
}

bool has_provider(const files::path& folder) {
    std::error_code ignored;
    return files::is_regular_file(folder / provider_file, ignored);
}

/// FI_PROVIDER_PATH, with the provider's folder in it.
std::string provider_path() {
    const char* variable = std::getenv("FI_PROVIDER_PATH");
    std::string given = variable != nullptr ? variable : "";
    std::istringstream folders(given);
    for (std::string folder; std::getline(folders, folder, ':');) {
        if (!folder.empty() && has_provider(folder)) {
            return given;
        }
    }
    // An installation may have been moved, and a build has not been installed.
    std::error_code ignored;
    const files::path own = files::read_symlink("/proc/self/exe", ignored).parent_path();
    for (const files::path& folder :
         {own / "provider/.libs", (own / BINDIR_TO_LIBDIR / "libfabric").lexically_normal(),
          files::path(PROVIDER_FOLDER)}) {
        if (has_provider(folder)) {
            return given.empty() ? folder.string() : folder.string() + ":" + given;
        }
    }
    throw std::runtime_error(std::string(provider_file) + " is not in " PROVIDER_FOLDER
                                                          " (name its folder in FI_PROVIDER_PATH)");
}

/// FI_PROVIDER, which hides the providers that it does not list. Empty if it need not be set.
std::string provider_filter(Mpi mpi) {
    const char* variable = std::getenv("FI_PROVIDER");
    std::string given = variable != nullptr ? variable : "";
    const bool excludes = given.starts_with('^');
    if (!excludes && contains("," + given + ",", ",weft,")) {
        return given;
    }
    if (mpi == Mpi::mpich) { // It has no other way to choose.
        return "weft";
    }
    return given.empty() || excludes ? given : "weft," + given;
}

/// The number after "(Open MPI) " or the like.
long major_version(const std::string& text, const char* label) {
    const std::size_t found = text.find(label);
    return found == std::string::npos
               ? 0
               : std::strtol(&text[found + std::string_view(label).size()], nullptr, 10);
}

} // namespace

Mpi recognise(const std::string& launcher) {
    const std::string text = output_of({launcher, "--version"});
    const long open_mpi =
        std::max(major_version(text, "(Open MPI) "), major_version(text, "(OpenRTE) "));
    if (open_mpi >= 4) {
        return open_mpi == 4 ? Mpi::open_mpi_4 : Mpi::open_mpi_5;
    }
    if (!contains(text, "HYDRA")) {
        throw std::runtime_error(launcher +
                                 " is not the launcher of Open MPI 4 or later, or of MPICH (name "
                                 "one with --launcher); its --version says: " +
                                 text.substr(0, text.find('\n')));
    }
    const std::size_t option = text.find("--with-device=");
    if (option != std::string::npos) {
        const std::string device = text.substr(option, text.find_first_of("' \n", option) - option);
        if (contains(device, "ch3") || (contains(device, "ucx") && !contains(device, "ofi"))) {
            throw std::runtime_error("this MPICH cannot run on Weft: it was built with " + device +
                                     ", and only ch4:ofi uses libfabric");
        }
    }
    return Mpi::mpich;
}

Variables variables_for(Mpi mpi) {
    Variables variables{{"FI_PROVIDER_PATH", provider_path()}};
    if (const std::string filter = provider_filter(mpi); !filter.empty()) {
        variables.emplace_back("FI_PROVIDER", filter);
    }
    const auto add = [&](const Variables& more) {
        variables.insert(variables.end(), more.begin(), more.end());
    };
    if (mpi == Mpi::mpich) {
        // Without the second, ranks of one host would pass the provider by.
        add({{"MPIR_CVAR_CH4_NETMOD", "ofi"}, {"MPIR_CVAR_NOLOCAL", "1"}});
        return variables;
    }
    add({{"OMPI_MCA_pml", "cm"}, {"OMPI_MCA_mtl", "ofi"}});
    // osc sm is there for MPI_Win_allocate_shared.
    if (mpi == Mpi::open_mpi_4) {
        // Windows go over messages: 4.1's btl ofi crashes in MPI_Compare_and_swap.
        add({{"OMPI_MCA_btl", "self"},
             {"OMPI_MCA_osc", "pt2pt,sm"},
             {"OMPI_MCA_mtl_ofi_provider_include", "weft"}});
    } else {
        // Its btl ofi calls every integer unsigned, so MPI_MIN and MPI_MAX by atomics go wrong for
        // negative ones. Accumulates take the window's lock instead.
        add({{"OMPI_MCA_btl", "self,ofi"},
             {"OMPI_MCA_osc", "rdma,sm"},
             {"OMPI_MCA_osc_rdma_acc_use_amo", "0"},
             {"OMPI_MCA_opal_common_ofi_provider_include", "weft"}});
    }
    return variables;
}

Words command_for(Mpi mpi, const std::string& launcher, const Words& arguments,
                  const Variables& variables) {
    Words exports;
    for (const auto& [name, value] : variables) {
        // Hydra passes its whole environment on, and Open MPI its own variables.
        if (mpi != Mpi::mpich && !name.starts_with("OMPI_")) {
            exports.insert(exports.end(), {"-x", name});
        }
    }
    Words command{launcher};
    command.insert(command.end(), exports.begin(), exports.end());
    for (const std::string& argument : arguments) {
        command.push_back(argument);
        if (argument == ":") { // Another program of the same job, with an environment of its own.
            command.insert(command.end(), exports.begin(), exports.end());
        }
    }
    return command;
}

} // namespace weft::mpirun
