#include "perf/message_channel.hpp"

#include <chrono>
#include <cstdio>

namespace weft::perf {
namespace {

constexpr std::uint64_t tag = 0;

[[noreturn]] void throw_gone() {
    throw tool::PeerGone("the peer process has ended");
}

/// Posts an operation, unless its peer is known to be lost.
template <typename Post>
bool post_unless_lost(const Worker& worker, Post post) {
    try {
        while (!post()) {
            worker.progress();
        }
        return true;
    } catch (const Error& error) {
        if (error.status() != WEFT_ERR_PEER_LOST) {
            throw;
        }
        return false;
    }
}

} // namespace

MessageChannel::MessageChannel(const char* tool, const Context& context, bool listens,
                               const std::string& place)
    : worker_(context) {
    if (listens) {
        accept(tool, place);
        return;
    }
    weft_connect_params params{};
    params.flags = WEFT_CONNECT_WAIT; // So that the two may start in either order.
    ep_ = Ep::connect(worker_, place, params);
}

// Whoever speaks first is the peer.
void MessageChannel::accept(const char* tool, const std::string& place) {
    const Listener listener(worker_, place);
    std::fprintf(stderr, "%s: listening on port %u\n", tool, unsigned{listener.port()});
    std::optional<weft_message_info> first;
    while (!(first = worker_.peek({tag}))) {
        worker_.wait();
    }
    ep_ = Ep(worker_, first->peer);
}

void MessageChannel::advance(int timeout_ms) {
    if (!receiving_ && !closed_) {
        receiving_ = post_unless_lost(worker_, [&] {
            return worker_.recv(incoming_.data(), incoming_.size(),
                                {tag, WEFT_EXACT_TAG, ep_.peer()});
        });
        closed_ = !receiving_;
    }
    weft_completion entry{};
    if (!receiving_ && !sending_) {
        return;
    }
    if ((timeout_ms == 0 ? worker_.cq().poll(&entry) : worker_.cq().wait(&entry, 1, timeout_ms)) ==
        0) {
        return;
    }
    const bool lost = entry.status == WEFT_ERR_PEER_LOST;
    (entry.op == WEFT_OP_RECV ? receiving_ : sending_) = false;
    if (!lost) {
        throw_if_failed(entry);
    }
    if (entry.op == WEFT_OP_RECV) {
        closed_ = lost;
        if (!lost) {
            inbox_.push_back(incoming_.substr(0, entry.length));
        }
    }
}

// A send that fails later for a lost peer shows in the next receive.
void MessageChannel::send_text(const std::string& text) {
    outgoing_ = text.substr(0, longest_text);
    sending_ = post_unless_lost(worker_,
                                [&] { return ep_.send(outgoing_.data(), outgoing_.size(), tag); });
    if (!sending_) {
        throw_gone();
    }
    while (sending_) {
        advance(-1);
    }
}

std::string MessageChannel::receive_text() {
    while (inbox_.empty() && !closed_) {
        advance(-1);
    }
    if (inbox_.empty()) {
        throw_gone();
    }
    std::string text = std::move(inbox_.front());
    inbox_.pop_front();
    return text;
}

bool MessageChannel::readable() {
    advance(0);
    return !inbox_.empty() || closed_;
}

bool MessageChannel::closes_within(int timeout_ms) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(timeout_ms);
    do {
        advance(std::min(timeout_ms, 10));
    } while (!closed_ && timeout_ms != 0 && Clock::now() < deadline);
    return closed_;
}

} // namespace weft::perf
