// A payload that leaves without a copy. Its sender keeps its place at the head of its queue
// meanwhile, so the lane holds one such payload at a time and answers slip in between them.
#pragma once

#include "protocol/connection.hpp"

namespace weft {

class BulkSend final : Completion {
public:
    /// Whether these bytes are better sent so. Shorter ones share writes by being copied.
    static bool suits(const Connection& connection, std::uint64_t length) {
        return connection.bulk && length > connection.max_payload;
    }

    /// False if nothing has been sent, for want of room or for a failure that `whole` has been told
    /// of. See `Endpoint::send_bulk`.
    template <typename Header>
    bool start(Connection& connection, MessageType type, const Header& header, Bytes payload,
               Gate* gate, Joint& whole) {
        whole_ = &whole;
        Status started = connection.send_bulk(type, header, payload, gate, *this);
        if (started.is_again()) {
            return false;
        }
        busy_ = started.is_pending();
        const bool sent = !started.failed();
        whole.add_part(std::move(started));
        return sent;
    }

    [[nodiscard]] bool is_busy() const { return busy_; }

private:
    void complete(Status status) override {
        busy_ = false;
        whole_->complete(std::move(status));
    }

    Joint* whole_ = nullptr;
    bool busy_ = false;
};

} // namespace weft
