// What the topology's tests share: the machines in machines/.
#pragma once

#include "topology/answers.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>

namespace weft::test {

inline std::string machine_file(const std::string& name) {
    return std::string(TOPOLOGY_MACHINES) + "/" + name + ".xml";
}

inline std::string machine_text(const std::string& name) {
    std::ostringstream text;
    text << std::ifstream(machine_file(name)).rdbuf();
    return text.str();
}

/// The path of a file with this text, which ends with the test's process.
inline std::string scratch_file(const std::string& text) {
    const int fd = memfd_create("topology", 0);
    CHECK_EQUAL(write(fd, text.data(), text.size()), static_cast<ssize_t>(text.size()));
    return concat("/proc/self/fd/", fd);
}

inline Topology machine(const std::string& name) {
    return from_file(machine_file(name));
}

} // namespace weft::test
