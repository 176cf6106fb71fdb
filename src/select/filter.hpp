// The capability filter: whether a transport has what a protocol needs, and if not, what it lacks.
#pragma once

#include <weft/transport/iface.hpp>

#include <string>

namespace weft {

struct Need {
    Operations operations = 0;
    /// Left out where the protocol does not hand that side's memory to the transport.
    weft_memory_kind local = WEFT_MEMORY_DEFAULT;
    weft_memory_kind remote = WEFT_MEMORY_DEFAULT;
};

/// Empty if nothing is lacking.
std::string lacking(const Capabilities& capabilities, const Need& need);

/// "put,get,message".
std::string format_operations(Operations operations);

} // namespace weft
