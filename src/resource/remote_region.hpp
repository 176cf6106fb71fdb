// A peer's region, as one worker has looked it up. The worker and the service thread share it.
#pragma once

#include "resource/pin.hpp"
#include "resource/region.hpp"

#include <memory>
#include <string>
#include <vector>

namespace weft {

struct RemoteRegion {
    /// `words` lies in a page shared with the owner, where there is one.
    RemoteRegion(weft_key region_key, std::shared_ptr<GateWords> gate_words)
        : key(region_key), words(std::move(gate_words)), gate(*words, key) {}

    /// What one transport made of it.
    struct Import {
        std::unique_ptr<RemoteMemory> memory;
        /// Why there is no memory, if it was tried.
        std::string refusal;
    };

    weft_key key;
    /// The owner's number for this look-up.
    std::uint32_t lease = 0;
    RegionBounds bounds;
    MemoryInfo memory;
    std::shared_ptr<GateWords> words;
    Gate gate;

    /// The worker touches these two only inside the gate; the service thread empties them once the
    /// gate has drained. The imports are by transport slot; the pin is of a mapped one.
    std::vector<Import> imports;
    Pin pin;
    /// Channels keep those two until they go, since closing a mapping would wait for the very
    /// kernels that use the channel, and hold up all copies meanwhile. It rises inside the gate.
    std::atomic<std::uint32_t> channels{0};
};

} // namespace weft
