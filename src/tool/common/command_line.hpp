// Runs CLI11 under the tools' conventions. It compiles slowly: include this in one file of a tool.
#pragma once

#include "common/errors.hpp"

#include <weft/weft.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace weft::tool {

/// Adds --version and parses. Returns false if it answered --help or --version, so that nothing is
/// left to do. Throws UsageError.
inline bool parse_command_line(CLI::App& app, int argc, const char* const* argv) {
    app.set_version_flag("--version", app.get_name() + " " + weft_version());
    try {
        app.parse(argc, argv);
        return true;
    } catch (const CLI::Success& answered) {
        app.exit(answered);
        return false;
    } catch (const CLI::ParseError& error) {
        throw UsageError(error.what());
    }
}

} // namespace weft::tool
