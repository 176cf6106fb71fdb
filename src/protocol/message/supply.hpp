// The sender's answer to a request: it writes the range into the receiver's loan, or, without one
// or if that fails, streams it.
#pragma once

#include "protocol/message/send.hpp"

namespace weft::message {

class Supply final : public Joint, public Task {
public:
    Supply(Toolkit& tools, Pool<Supply>& pool)
        : tools_(tools), pool_(pool), feeder_(tools.engine) {}

    /// Becomes a part of the send. The loan is empty, or has passed `LoanTerms::read`.
    void start(Connection& connection, Send& send, const Request& request, Bytes loan);

private:
    struct Write final : Joint {
        explicit Write(Supply& its_supply) : supply(its_supply) {}
        void finished(Status status) override { supply.written(status); }
        Supply& supply;
    };

    void written(const Status& status);
    void stream();
    bool advance() override;
    void abandon(const Status& why) override { complete(why); }
    void finished(Status status) override;

    Toolkit& tools_;
    Pool<Supply>& pool_;
    Connection* connection_ = nullptr;
    Send* send_ = nullptr;
    Request request_{};
    LoanTerms terms_{};
    std::vector<std::byte> loan_;
    std::vector<Segment> segments_;
    Write write_{*this};
    Feeder feeder_;
};

} // namespace weft::message
