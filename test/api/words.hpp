// What the tests of atomics and signals share: words in buffers of any kind.
#pragma once

#include "api/scenario.hpp"

namespace weft::test {

template <typename Word = std::uint64_t>
Word word_at(const Buffer& buffer, std::size_t offset = 0) {
    Word word{};
    buffer.read(offset, &word, sizeof word);
    return word;
}

inline Window zeroed_words(const Side& side, weft_memory_kind kind, std::size_t count = 1,
                           std::uint32_t flags = 0) {
    const std::vector<std::uint64_t> zeroes(count);
    // Before registering, since ThreadSanitizer sees no order that passes through the peer.
    const Buffer buffer = side.buffer(kind, count * sizeof zeroes[0]);
    buffer.write(0, zeroes.data(), buffer.size());
    return side.expose(buffer, flags);
}

inline weft_status fetch_add(weft_ep* ep, std::uint64_t operand, void* result, weft_key key,
                             std::uint64_t offset = 0, const weft_op_params* params = nullptr) {
    return weft_atomic(ep, WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, operand, 0, result, key, offset,
                       params);
}

/// Reads a peer's word by an atomic, and waits for that.
inline std::uint64_t fetch(Side& side, weft_ep* ep, weft_key key, std::uint64_t offset = 0,
                           Where where = {}) {
    std::uint64_t value = ~std::uint64_t{0};
    side.post(CALL(fetch_add(ep, 0, &value, key, offset)), where);
    side.expect(WEFT_OP_ATOMIC, nullptr, where);
    return value;
}

/// Skips the test unless two processes can exchange messages.
inline void need_messages() {
    if (!transport_allowed("tcp") && !transport_allowed("verbs") && !transport_allowed("ofi")) {
        need_transport("shm");
    }
}

} // namespace weft::test
