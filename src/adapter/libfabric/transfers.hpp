// What messages.cpp, rma.cpp and atomics.cpp give to the endpoint.
#pragma once

#include "requests.hpp"

namespace weft::fi {

class Domain;

inline bool has_all(std::uint64_t caps, std::uint64_t wanted) {
    return (caps & wanted) == wanted;
}

/// The tables of an enabled endpoint. What its capabilities leave out fails with FI_EOPNOTSUPP.
fi_ops_msg message_table(std::uint64_t transmit_caps, std::uint64_t receive_caps);
fi_ops_tagged tagged_table(std::uint64_t transmit_caps, std::uint64_t receive_caps);
fi_ops_rma rma_table(std::uint64_t transmit_caps);
fi_ops_atomic atomic_table(std::uint64_t transmit_caps);

/// Fills in the calls that tell which atomics there are, which work on any endpoint.
void add_atomic_queries(fi_ops_atomic& table);
int query_atomic(Domain& domain, fi_datatype datatype, fi_op op, fi_atomic_attr* attributes,
                 std::uint64_t flags);

/// The target's half of a request. They append what goes back to `reply`.
weft_status serve_keys(const Domain& domain, Bytes keys, std::vector<std::byte>& reply);
weft_status serve_atomic(Endpoint& endpoint, weft_peer_id peer, Bytes header, Bytes payload,
                         std::vector<std::byte>& reply);

/// The initiator's half, once the answer has come.
void take_keys(Endpoint& endpoint, Operation& operation, weft_peer_id peer, Bytes keys);
void take_atomic_results(Endpoint& endpoint, Operation& operation, Bytes results);

/// For a read or write that Weft has failed: it may only have had a stale key.
void retry_or_fail(Endpoint& endpoint, Operation& operation, weft_status status, const char* why);

} // namespace weft::fi
