// Finds modules: those built into libweft, and the files on the module path.
#pragma once

#include <weft/transport/module.hpp>

#include <string>
#include <vector>

namespace weft {

struct FoundModule {
    std::string name;
    /// Or why the file could not be loaded.
    Result<const ModuleInfo*> info;
};

/// Looks in the folders of `path`, separated by colons, and then in `weft/` beside libweft. Of two
/// files with one name the first counts. A module stays loaded for the life of the process, since
/// the drivers that it loads cannot be unloaded safely.
std::vector<FoundModule> find_modules(const std::string& path);

} // namespace weft
