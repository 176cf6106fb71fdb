#include "perf/side_channel.hpp"

namespace weft::perf {
namespace {

// The first character of every text on the channel.
constexpr char message_mark = 'm';
constexpr char failure_mark = 'f';

} // namespace

void SideChannel::send(const std::string& message) {
    try {
        send_text(message_mark + message);
    } catch (const tool::PeerGone&) {
        read_last_words();
    }
}

std::string SideChannel::receive() {
    const std::string text = receive_text();
    if (text.starts_with(failure_mark)) {
        throw PeerFailure("in " + peer_ + ": " + text.substr(1));
    }
    if (!text.starts_with(message_mark)) {
        throw PeerFailure(peer_ + " sent something that makes no sense");
    }
    return text.substr(1);
}

void SideChannel::send_failure(const std::string& reason) {
    try {
        send_text(failure_mark + reason);
    } catch (const tool::PeerGone&) { // It has gone first.
    }
}

void SideChannel::check_peer(int timeout_ms) {
    if (closes_within(timeout_ms)) {
        read_last_words();
    }
}

/// The channel is closed, so this ends with the peer's reason or with the end of the stream.
void SideChannel::read_last_words() {
    for (;;) {
        static_cast<void>(receive());
    }
}

} // namespace weft::perf
