// Owners of libibverbs' objects.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

namespace weft::verbs {

template <auto Destroy>
struct Destroyer {
    template <typename Object>
    void operator()(Object* object) const {
        Destroy(object);
    }
};

using DeviceList = std::unique_ptr<ibv_device*, Destroyer<ibv_free_device_list>>;
using DeviceContext = std::unique_ptr<ibv_context, Destroyer<ibv_close_device>>;
using ProtectionDomain = std::unique_ptr<ibv_pd, Destroyer<ibv_dealloc_pd>>;
using MemoryRegion = std::unique_ptr<ibv_mr, Destroyer<ibv_dereg_mr>>;
using CompletionChannel = std::unique_ptr<ibv_comp_channel, Destroyer<ibv_destroy_comp_channel>>;
using Cq = std::unique_ptr<ibv_cq, Destroyer<ibv_destroy_cq>>;
using Srq = std::unique_ptr<ibv_srq, Destroyer<ibv_destroy_srq>>;
using Qp = std::unique_ptr<ibv_qp, Destroyer<ibv_destroy_qp>>;
using AddressHandle = std::unique_ptr<ibv_ah, Destroyer<ibv_destroy_ah>>;

} // namespace weft::verbs
