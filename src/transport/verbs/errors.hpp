// What a completion's status, or a port's state, means and what to do about it.
#pragma once

#include <weft/transport/status.hpp>

#include <infiniband/verbs.h>

namespace weft::verbs {

/// `peer` is the address of the port at the other end.
Status completion_error(ibv_wc_status status, std::uint32_t vendor_error, std::string_view device,
                        std::string_view peer);

/// Success for a port that can carry traffic.
Status port_error(const ibv_port_attr& port, std::string_view device);

} // namespace weft::verbs
