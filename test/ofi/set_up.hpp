// Puts the checking provider in the place of EFA, for a test and the processes that it starts.
#pragma once

#include "support/side.hpp"

#include <cstdlib>

namespace weft::test {

inline void use_checker() {
    const char* build = std::getenv("TEST_BUILD_DIR");
    const std::string folder =
        std::string(build == nullptr ? "." : build) + "/test/ofi/checker/.libs";
    setenv("FI_PROVIDER_PATH", folder.c_str(), 1);
}

inline Setup over_efa(const std::string& fabric, const std::string& transports = "ofi") {
    use_checker();
    return {.settings = {{"TRANSPORTS", transports},
                         {"OFI_PROVIDER", "efa"},
                         {"OFI_FABRIC", fabric},
                         {"GDR_LEVEL", "SYS"}}};
}

} // namespace weft::test
