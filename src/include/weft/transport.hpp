// The contract between Weft and a transport. A plug-in needs this header and nothing else: it does
// not link to libweft, and gets what it needs from it through `Services`.
//
//   Module ─┬─ Component ── Domain ─┬─ Registration     memory opened to peers
//           │   (a transport) (a    ├─ RemoteMemory     a peer's memory, opened here
//           │                device)└─ Iface ── Endpoint
//           │                          (one worker) (one peer)
//           └─ MemoryProvider ── Copier                 memory that the CPU cannot simply copy
//
// A transport does what its hardware does natively, and says so in its `Capabilities`. It never
// retries on another path, splits a message or matches a tag: the protocol layer does those, once.
#pragma once

#include <weft/transport/cost.hpp>
#include <weft/transport/gate.hpp>
#include <weft/transport/iface.hpp>
#include <weft/transport/machine.hpp>
#include <weft/transport/memory.hpp>
#include <weft/transport/module.hpp>
#include <weft/transport/parcel.hpp>
#include <weft/transport/status.hpp>
