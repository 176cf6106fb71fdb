// What the provider offers, and how it answers the hints of fi_getinfo.
#pragma once

#include "entry.hpp"

namespace weft::fi {

/// Of the provider, its one fabric and its one domain.
constexpr const char* provider_name = "weft";

constexpr std::size_t iov_limit = 8;
constexpr std::size_t inject_size = WEFT_INJECT_MAX;
constexpr std::size_t max_message_size = INT64_MAX;
/// The operands of one atomic operation, with the values to compare.
constexpr std::size_t max_atomic_size = WEFT_INJECT_MAX;
constexpr std::size_t queue_size = 65536;
constexpr std::size_t max_error_text = 256;

constexpr std::uint64_t completion_levels =
    FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
/// The flags that an endpoint can have as defaults.
constexpr std::uint64_t transmit_op_flags = FI_COMPLETION | FI_INJECT | completion_levels;
constexpr std::uint64_t receive_op_flags = FI_COMPLETION | FI_MULTI_RECV;

/// The values of mr_mode from before libfabric 1.5, which its later headers warn about.
constexpr int mr_basic = 1;
constexpr int mr_scalable = 2;

/// Whether everything that the hints, or an earlier answer, ask for can be had.
bool can_honour(const fi_info& hints);

/// The capabilities, with all that they imply by leaving it unsaid.
std::uint64_t complete_caps(std::uint64_t caps);

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* hints, fi_info** info);

} // namespace weft::fi
