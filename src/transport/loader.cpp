#include "transport/loader.hpp"

#include "base/file.hpp"
#include "base/text.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

namespace weft {

#define BUILT_IN(name)               \
    namespace name {                 \
    const ModuleInfo* module_info(); \
    }
BUILT_IN_TRANSPORTS
#undef BUILT_IN

namespace {

namespace files = std::filesystem;

constexpr std::string_view file_prefix = "libweft-";
constexpr std::string_view file_suffix = ".so";

std::string find_own_folder() {
    Dl_info library{};
    if (dladdr(reinterpret_cast<void*>(&find_modules), &library) == 0) {
        return {};
    }
    std::error_code error;
    const files::path file = files::canonical(library.dli_fname, error);
    return error ? std::string() : (file.parent_path() / "weft").string();
}

// At load, since the library's path may be relative to a folder that the program later leaves.
const std::string own_folder = find_own_folder();

Result<const ModuleInfo*> load(const files::path& file) {
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cannot load ", file.string(), ": ", dlerror());
    }
    auto* entry = reinterpret_cast<decltype(&weft_module_info)>(dlsym(library, "weft_module_info"));
    const ModuleInfo* info = entry == nullptr ? nullptr : entry();
    std::string problem;
    if (info == nullptr) {
        problem = "it is not a Weft module";
    } else if (info->abi_version != module_abi_version) {
        problem = concat("it was built for version ", info->abi_version,
                         " of the module interface, and this is version ", module_abi_version,
                         " (rebuild it)");
    } else if (info->library_tag != module_library_tag) {
        problem = "it was built with another C++ library than Weft (rebuild it)";
    } else if (info->open == nullptr) {
        problem = "it has no open function";
    } else {
        return info;
    }
    dlclose(library);
    return Status::error(WEFT_ERR_UNSUPPORTED, "cannot use ", file.string(), ": ", problem);
}

void add_folder(const std::string& folder, std::vector<FoundModule>& found) {
    for (const files::path& file : list_folder(folder)) {
        const std::string stem = file.stem();
        if (!stem.starts_with(file_prefix) || file.extension() != file_suffix) {
            continue;
        }
        const std::string name = stem.substr(file_prefix.size());
        if (std::none_of(found.begin(), found.end(),
                         [&](const FoundModule& earlier) { return earlier.name == name; })) {
            found.push_back({name, load(file)});
        }
    }
}

} // namespace

std::vector<FoundModule> find_modules(const std::string& path) {
    std::vector<FoundModule> found;
#define BUILT_IN(name) found.push_back({#name, name::module_info()});
    BUILT_IN_TRANSPORTS
#undef BUILT_IN
    for (const std::string& folder : split(path, ':')) {
        add_folder(folder, found);
    }
    add_folder(own_folder, found);
    return found;
}

} // namespace weft
