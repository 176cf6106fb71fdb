// Control messages that must get through: each is sent at once, or kept until there is room.
#pragma once

#include "base/pool.hpp"
#include "protocol/connection.hpp"

#include <vector>

namespace weft::message {

class Notes : Immovable {
public:
    /// One that has to wait is a part of `whole`, which holds the connection. If that is lost, the
    /// note is dropped and the part succeeds. Notes may overtake each other.
    template <typename Header>
    void send(Connection& connection, MessageType type, const Header& header, Bytes payload,
              Joint& whole) {
        // Urgent, since the peer waits for it, and after a silent receive no poll need follow.
        if (connection.is_ready() && connection.send(type, header, payload, Urgency::now))
            [[likely]] {
            return;
        }
        Note& note = notes_.take(*this);
        note.connection = &connection;
        note.whole = &whole;
        note.bytes.assign(bytes_of(header).begin(), bytes_of(header).end());
        note.bytes.insert(note.bytes.end(), payload.begin(), payload.end());
        note.type = type;
        note.send = [](Note& kept) {
            Header its_header;
            std::memcpy(&its_header, kept.bytes.data(), sizeof its_header);
            return kept.connection->send(kept.type, its_header,
                                         Bytes(kept.bytes).subspan(sizeof its_header));
        };
        whole.add_part();
        connection.submit(connection.replies, note);
    }

private:
    struct Note final : Task {
        explicit Note(Notes& its_owner) : owner(its_owner) {}

        bool advance() override {
            if (!send(*this)) {
                return false;
            }
            abandon({});
            return true;
        }

        void abandon(const Status& /*why*/) override {
            owner.notes_.give_back(*this);
            whole->complete({});
        }

        Notes& owner;
        Connection* connection = nullptr;
        Joint* whole = nullptr;
        MessageType type{};
        std::vector<std::byte> bytes;
        bool (*send)(Note&) = nullptr;
    };

    Pool<Note> notes_;
};

} // namespace weft::message
