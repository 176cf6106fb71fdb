// A folder of a test's own, which goes with it.
#pragma once

#include "support/harness.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace weft::test {

class Scratch {
public:
    Scratch() { CHECK(mkdtemp(root_.data()) != nullptr); }
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch() {
        std::error_code ignored;
        std::filesystem::remove_all(root_, ignored);
    }

    [[nodiscard]] std::string path(const std::string& name = "") const {
        return root_ + "/" + name;
    }

    void write(const std::string& name, const std::string& text) const {
        std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
        std::ofstream(path(name)) << text;
    }

    [[nodiscard]] std::string read(const std::string& name) const {
        std::ostringstream text;
        text << std::ifstream(path(name)).rdbuf();
        return text.str();
    }

private:
    std::string root_ = std::filesystem::temp_directory_path() / "weft-test-XXXXXX";
};

} // namespace weft::test
