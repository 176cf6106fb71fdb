// The module's one entry point.
#include "transport/cuda_common/provider.hpp"
#include "transport/cuda_copy/cuda_copy.hpp"
#include "transport/cuda_ipc/cuda_ipc.hpp"

namespace weft::cuda {
namespace {

Module open_module(Services& services) {
    auto provider = std::make_unique<Provider>(services);
    Module opened;
    opened.components.push_back(make_copy_component(provider->platform()));
    opened.components.push_back(make_ipc_component(provider->platform()));
    opened.memory_provider = std::move(provider);
    return opened;
}

} // namespace
} // namespace weft::cuda

const weft::ModuleInfo* weft_module_info() {
    static const weft::ModuleInfo info{.settings = weft::cuda::Settings::table(),
                                       .open = weft::cuda::open_module};
    return &info;
}
