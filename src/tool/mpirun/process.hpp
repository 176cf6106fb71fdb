// Running the MPI's launcher. These throw std::runtime_error with a message for the user.
#pragma once

#include <string>
#include <vector>

namespace weft::mpirun {

using Words = std::vector<std::string>;

/// The file that a shell would run for this name; empty if there is none.
std::string find_program(const std::string& name);

/// What the command writes, on standard output and error.
std::string output_of(const Words& command);

struct Ending {
    /// As a shell gives it.
    int status;
    bool was_interrupted;
};

/// Runs the command on this process's descriptors, and passes signals on to it.
Ending run(const Words& command);

} // namespace weft::mpirun
