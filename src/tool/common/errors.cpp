#include "common/errors.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace weft::tool {

void throw_system_error(const std::string& what) {
    throw std::system_error(errno, std::generic_category(), what);
}

int run_tool(const std::string& name, const std::function<int()>& body) {
    try {
        const int status = body();
        if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
            throw std::runtime_error("cannot write to standard output");
        }
        return status;
    } catch (const UsageError& error) {
        std::fprintf(stderr, "%s: %s\nSee %s --help.\n", name.c_str(), error.what(), name.c_str());
        return exit_usage;
    } catch (const std::exception& error) {
        std::fflush(stdout);
        std::fprintf(stderr, "%s: %s\n", name.c_str(), error.what());
        return exit_error;
    }
}

} // namespace weft::tool
