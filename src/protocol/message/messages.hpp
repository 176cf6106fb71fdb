// One worker's tagged and active messages. wire.hpp shows the protocol.
#pragma once

#include "protocol/message/receiver.hpp"
#include "protocol/message/sender.hpp"

namespace weft {

class Messages : Immovable {
    message::Toolkit tools_;

public:
    Messages(Engine& engine, Connections& connections)
        : tools_(engine, connections), sender(tools_), receiver(tools_) {}

    message::Sender sender;
    message::Receiver receiver;
};

} // namespace weft
