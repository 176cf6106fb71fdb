// The tcp transport: messages of any length over a stream, to peers that nothing better reaches.
// Wire-up makes the stream, and watches the peer's host.
#include "base/system.hpp"
#include "transport/single_device.hpp"
#include "transport/tcp/iface.hpp"

#include <sys/epoll.h>

namespace weft::tcp {
namespace {

Status only_messages() {
    return Status::error(WEFT_ERR_UNSUPPORTED, "tcp carries only messages");
}

class TcpDomain final : public Domain {
public:
    static constexpr const char* transport = "tcp";
    static constexpr const char* summary = "messages to any host, over IPv4 or IPv6";
    static constexpr const char* device = "sockets";

    static Result<std::string> describe(Services& services) {
        return concat("interfaces: ", services.setting("WEFT_TCP_INTERFACES").text,
                      "; ports: ", services.setting("WEFT_TCP_PORTS").text);
    }

    explicit TcpDomain(Services& /*services*/) {
        capabilities_.operations = can_message | can_bulk;
        capabilities_.needs_stream = true;
        capabilities_.max_payload = max_payload;
        // As on loopback, where the kernel's own work is all that there is.
        capabilities_.message_cost = {{{0, 3000, 3000, 5}}};
    }

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

    Result<std::unique_ptr<Iface>> open_iface(Copier* /*copier*/) override {
        Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
        if (!epoll.valid()) {
            return system_error("create an epoll descriptor");
        }
        return std::make_unique<TcpIface>(std::move(epoll));
    }

    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& /*range*/) override {
        return only_messages();
    }

    Result<std::unique_ptr<RemoteMemory>> import_memory(const PeerInfo& /*peer*/,
                                                        const RemoteRange& /*range*/,
                                                        Parcel& /*parcel*/) override {
        return only_messages();
    }

private:
    Capabilities capabilities_;
};

} // namespace

const ModuleInfo* module_info() {
    static const ModuleInfo info{.settings = {}, .open = SingleDevice<TcpDomain>::open_module};
    return &info;
}

} // namespace weft::tcp
