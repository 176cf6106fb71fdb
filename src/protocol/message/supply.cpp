#include "protocol/message/supply.hpp"

namespace weft::message {

void Supply::start(Connection& connection, Send& send, const Request& request, Bytes loan) {
    connection_ = &connection;
    send_ = &send;
    request_ = request;
    send.add_part();
    begin();
    if (loan.empty()) {
        stream();
        return;
    }
    std::memcpy(&terms_, loan.data(), sizeof terms_);
    loan_.assign(loan.begin(), loan.end());
    const Buffer& buffer = send.buffer();
    buffer.slice(request.position, request.length, segments_);
    write_.begin();
    tools_.borrowed.start({&connection, Direction::put, loan, segments_, buffer.memory, false,
                           nullptr, buffer.registrations()},
                          write_);
    write_.complete({});
}

void Supply::written(const Status& status) {
    if (!status.ok()) [[unlikely]] {
        note(fall_back(*connection_, send_->buffer().memory.on_gpu() || terms_.memory().on_gpu(),
                       status));
        stream();
        return;
    }
    tools_.count_moved(request_.half != 0 ? Tally::written_half : Tally::written, loan_,
                       request_.position, request_.length);
    tools_.notes.send(*connection_, MessageType::message_supplied,
                      Supplied{request_.delivery, request_.length, WEFT_OK, 0}, {}, *this);
    complete({});
}

void Supply::stream() {
    if (status().ok()) {
        tools_.counter(Tally::streamed, connection_->message_slot).add(1, request_.length);
    }
    feeder_.open(send_->buffer(), request_.position, request_.length, send_->is_lone_on_gpu(),
                 *this);
    connection_->submit(connection_->replies, *this);
}

bool Supply::advance() {
    if (!feeder_.feed(*connection_, request_.delivery)) {
        return false;
    }
    complete({});
    return true;
}

void Supply::finished(Status status) {
    feeder_.close();
    pool_.give_back(*this);
    send_->complete(std::move(status));
}

} // namespace weft::message
