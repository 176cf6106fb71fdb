// The side channel of --listen and --connect: tagged messages between two workers that met through
// a listener. Those workers do nothing else, so the measured ones count only the test's traffic.
#pragma once

#include "perf/side_channel.hpp"

#include <weft/weft.hpp>

#include <deque>

namespace weft::perf {

class MessageChannel final : public SideChannel {
public:
    /// Listens at `place` for one peer, or connects to it. `tool` is this program's name.
    MessageChannel(const char* tool, const Context& context, bool listens,
                   const std::string& place);

    [[nodiscard]] bool readable() override;
    [[nodiscard]] bool arm() override { return !readable() && worker_.arm(); }
    [[nodiscard]] int fd() const override { return worker_.fd(); }

private:
    static constexpr std::size_t longest_text = 1 << 16;

    void send_text(const std::string& text) override;
    std::string receive_text() override;
    bool closes_within(int timeout_ms) override;

    void accept(const char* tool, const std::string& place);
    /// Keeps a receive posted, and handles at most one entry.
    void advance(int timeout_ms);

    // The worker ends first, and with it the operations that use these.
    std::string outgoing_;
    std::string incoming_ = std::string(longest_text, '\0');
    std::deque<std::string> inbox_;
    bool sending_ = false;
    bool receiving_ = false;
    /// The peer has gone, and all that it sent is in the inbox.
    bool closed_ = false;

    Worker worker_;
    Ep ep_;
};

} // namespace weft::perf
