// Gives a context the adapters of rails.cpp.
#pragma once

#include "support/side.hpp"

#include <cstdlib>

namespace weft::test {

using Settings = std::vector<std::pair<std::string, std::string>>;

inline Setup on_rails(Settings settings, const char* transports = "shm,rails") {
    const std::string build = std::getenv("TEST_BUILD_DIR");
    settings.emplace_back("TRANSPORTS", transports);
    settings.emplace_back("MODULE_PATH", build + "/module/.libs:" + build + "/test/adapter/.libs");
    return {settings};
}

} // namespace weft::test
