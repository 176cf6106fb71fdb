// The contract's face of a path: it takes the iface's lock, and reads the peer's offer and loans.
#pragma once

#include "transport/ofi/iface.hpp"

namespace weft::ofi {

class OfiEndpoint final : public Endpoint {
public:
    OfiEndpoint(OfiIface& iface, Path& path) : iface_(iface), path_(path) {}
    ~OfiEndpoint() override;

    [[nodiscard]] const wire::Identity& identity() const { return path_.identity(); }

    Status connect(Parcel& parcel) override;
    void activate(MessageSink& sink) override;
    [[nodiscard]] Operations lacks() const override { return lacks_; }
    Status transfer(Direction direction, const Transfer& transfer, Completion& completion) override;
    Status send(const Message& message) override;
    Status lend(const MemoryRange& range, Loan& loan) override;
    Result<RemoteMemory*> borrow(Bytes loan, const RemoteRange& range, MemoryInfo local) override;
    void give_back(RemoteMemory& borrowed) override;
    bool drain() override;
    [[nodiscard]] bool has_heard_nothing() override;
    void abort(const Status& why) override;

private:
    OfiIface& iface_;
    Path& path_;
    Operations lacks_ = 0;
    Pool<FarRange> borrowed_;
};

} // namespace weft::ofi
