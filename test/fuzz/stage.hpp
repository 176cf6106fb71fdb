// For the targets that talk to a whole worker: a fresh worker for each input, and a ledger of its
// operations. Each buffer is an allocation of its own, freed with the operation's entry, so the
// sanitizer sees any access that is outside it or late.
#pragma once

#include "core/worker.hpp"
#include "fuzz/fuzz.hpp"
#include "support/side.hpp"

#include <map>

namespace weft::test::fuzz {

/// A context that lasts for all inputs, and whose log is dropped.
weft_context* open_context(const std::vector<weft_setting>& settings);

class Stage {
public:
    explicit Stage(weft_context* its_context);
    Stage(const Stage&) = delete;
    ~Stage();

    [[nodiscard]] Worker& insides() const { return *static_cast<Worker*>(worker); }

    /// Gives `call` a buffer, and options by which its entry will be known.
    using Call = std::function<weft_status(std::byte* buffer, const weft_op_params* params)>;
    void post(std::size_t length, weft_op_params params, const Call& call);
    /// Posts a put, get, atomic or flush, with one of these keys.
    void post_access(Input& input, weft_ep* ep, std::initializer_list<weft_key> keys);

    /// Makes progress and checks the entries. Each success reaches a milestone of its name.
    void poll();
    /// Every operation must end, once its peer has gone.
    void finish();

    weft_context* const context;
    weft_worker* worker = nullptr;

private:
    std::map<void*, std::vector<std::byte>> pending_;
    std::uintptr_t posted_ = 0;
};

/// The peer's regions are this long, and the lengths of operations lie around it.
inline constexpr std::size_t room = 40'000;

inline std::size_t some_length(Input& input) {
    return input.among<std::size_t>({8, 0, 1, 64, 999, 3'000, 33'000, room});
}

inline std::uint64_t some_offset(Input& input) {
    return input.among<std::uint64_t>({0, 0, 8, 4, 1, room - 8, room - 4, room, ~7ULL});
}

} // namespace weft::test::fuzz
