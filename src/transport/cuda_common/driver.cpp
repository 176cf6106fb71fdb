#include "transport/cuda_common/driver.hpp"

#include <dlfcn.h>

#include <cstring>

namespace weft::cuda {
namespace {

Status too_old(const char* function) {
    return Status::error(WEFT_ERR_UNSUPPORTED, "the NVIDIA driver lacks ", function,
                         " (install one for CUDA 12 or later)");
}

Status fill_table() {
    // Never closed: the driver has threads and exit handlers of its own.
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "there is no NVIDIA driver (", dlerror(), ")");
    }
    const auto look_up =
        reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
    if (look_up == nullptr) {
        return too_old("cuGetProcAddress_v2");
    }

    struct Entry {
        const char* name;
        int version;
        void* place;
    };
#define WEFT_CUDA_ENTRY(name, version) {#name, version, &driver.name},
    const Entry entries[] = {WEFT_CUDA_FUNCTIONS(WEFT_CUDA_ENTRY)};
#undef WEFT_CUDA_ENTRY

    for (const Entry& entry : entries) {
        void* function = nullptr;
        const CUresult result = look_up(entry.name, &function, entry.version,
                                        CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
        if (result == CUDA_ERROR_STUB_LIBRARY) {
            return Status::error(WEFT_ERR_UNSUPPORTED,
                                 "libcuda.so.1 is the toolkit's stub, not an NVIDIA driver (take "
                                 "its folder off the library path)");
        }
        if (result != CUDA_SUCCESS || function == nullptr) {
            return too_old(entry.name);
        }
        std::memcpy(entry.place, &function, sizeof function);
    }
    return {};
}

} // namespace

Driver driver;

Status load_driver() {
    static const Status loaded = fill_table();
    return loaded;
}

std::string error_text(CUresult result) {
    const char* name = nullptr;
    const char* text = nullptr;
    if (driver.cuGetErrorName(result, &name) != CUDA_SUCCESS ||
        driver.cuGetErrorString(result, &text) != CUDA_SUCCESS) {
        return concat("error ", static_cast<int>(result));
    }
    return concat(text, " (", name, ")");
}

} // namespace weft::cuda
