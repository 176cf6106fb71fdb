// How the tools end: errors go to stderr with exit status 1, usage errors with 2.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

namespace weft::tool {

inline constexpr int exit_error = 1;
inline constexpr int exit_usage = 2;

/// The command line is wrong. Any other exception is an ordinary error.
class UsageError : public std::runtime_error {
public:
    using runtime_error::runtime_error;
};

/// Throws "`what`: the text of errno".
[[noreturn]] void throw_system_error(const std::string& what);

/// Runs a tool's body and returns its exit status. An exception is printed as "name: text". Output
/// that could not be written is an error too.
int run_tool(const std::string& name, const std::function<int()>& body);

} // namespace weft::tool
