#include "transport/ofi/library.hpp"

#include <dlfcn.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace weft::ofi {
namespace {

constexpr std::uint32_t oldest_release = FI_VERSION(1, 17);
/// Has all that Weft uses, and every 2.x still serves it.
constexpr std::uint32_t newest_api = FI_VERSION(1, 22);

/// The PSM libraries, to which distributions link libfabric, take over SIGSEGV, SIGINT and others
/// as they load. This gives those back.
class SignalGuard : Immovable {
public:
    SignalGuard() {
        for (std::size_t signal = 1; signal < before_.size(); ++signal) {
            sigaction(static_cast<int>(signal), nullptr, &before_[signal]);
        }
    }

    ~SignalGuard() {
        for (std::size_t signal = 1; signal < before_.size(); ++signal) {
            struct sigaction now {};
            sigaction(static_cast<int>(signal), nullptr, &now);
            if (now.sa_handler != before_[signal].sa_handler && is_of_psm(now)) {
                sigaction(static_cast<int>(signal), &before_[signal], nullptr);
            }
        }
    }

private:
    /// Another thread of the program may have set a handler of its own meanwhile.
    static bool is_of_psm(const struct sigaction& action) {
        Dl_info owner{};
        if (dladdr(reinterpret_cast<void*>(action.sa_handler), &owner) == 0) {
            return false;
        }
        const std::string_view file = owner.dli_fname;
        return file.find("infinipath") != std::string_view::npos ||
               file.find("libpsm") != std::string_view::npos;
    }

    std::array<struct sigaction, 32> before_{};
};

/// MPICH can be held to Weft's provider only by FI_PROVIDER=weft: given the choice, it takes efa.
/// That is not meant to hide efa from Weft, so Weft asks for hidden providers too, with the flag by
/// which efa finds shm. It is not in the installed headers, and is the same from 1.17 to 2.6.
std::uint64_t search_flags() {
    constexpr std::uint64_t hidden_too = std::uint64_t{1} << 60;
    const char* filter = std::getenv("FI_PROVIDER");
    return filter != nullptr && std::string_view(filter) == "weft" ? hidden_too : 0;
}

template <typename Function>
bool find_function(void* library, const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
}

} // namespace

Result<Library> Library::load(const std::string& file) {
    Library library;
    {
        const SignalGuard guard;
        library.handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    }
    void* handle = library.handle_;
    if (handle == nullptr) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cannot load libfabric: ", dlerror(),
                             " (install it, or name its file in WEFT_OFI_LIBRARY)");
    }
    decltype(&fi_version) version = nullptr;
    if (!find_function(handle, "fi_version", version) ||
        !find_function(handle, "fi_getinfo", library.getinfo_) ||
        !find_function(handle, "fi_dupinfo", library.dupinfo_) ||
        !find_function(handle, "fi_freeinfo", library.freeinfo_) ||
        !find_function(handle, "fi_fabric", library.fabric_) ||
        !find_function(handle, "fi_strerror", library.strerror_)) {
        return Status::error(WEFT_ERR_UNSUPPORTED, file,
                             " is not libfabric (correct WEFT_OFI_LIBRARY)");
    }
    library.version_ = version();
    if (library.version_ < oldest_release) {
        return Status::error(WEFT_ERR_UNSUPPORTED, file, " is libfabric ", library.release(),
                             ", and Weft needs 1.17 or later");
    }
    return library;
}

Info Library::find(const fi_info& hints) const {
    fi_info* found = nullptr;
    const std::uint64_t flags = search_flags();
    if (getinfo_(api(), nullptr, nullptr, flags, &hints, &found) != 0) {
        return {nullptr, freeinfo_};
    }
    // A layer such as rxm looks for its provider again when it opens, and would not find it hidden.
    for (fi_info** link = &found; flags != 0 && *link != nullptr;) {
        if (std::strchr((*link)->fabric_attr->prov_name, ';') == nullptr) {
            link = &(*link)->next;
        } else {
            fi_info* layered = *link;
            *link = std::exchange(layered->next, nullptr);
            freeinfo_(layered);
        }
    }
    return {found, freeinfo_};
}

std::string Library::explain(long error) const {
    return strerror_(static_cast<int>(std::labs(error)));
}

std::string Library::release() const {
    return concat(FI_MAJOR(version_), ".", FI_MINOR(version_));
}

std::uint32_t Library::api() const {
    return std::min(version_, newest_api);
}

bool Library::verbs_survive_fork() const {
    int (*state)() = nullptr; // Zero is IBV_FORK_DISABLED.
    return find_function(handle_, "ibv_is_fork_initialized", state) && state() != 0;
}

} // namespace weft::ofi
