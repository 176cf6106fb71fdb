#include "transport/shm/bell.hpp"

#include "transport/host_memory.hpp"

namespace weft::shm {
namespace {

UnixName socket_name(const BellName& name) {
    return {"weft-bell-", name};
}

} // namespace

Result<Bell> Bell::create() {
    Result<Descriptor> file = create_shared_file("weft-bell", sizeof(BellPage));
    WEFT_TRY(file.status());
    Result<Mapping> mapping = Mapping::map(*file, 0, sizeof(BellPage), Mapping::Use::internal);
    WEFT_TRY(mapping.status());

    Bell bell;
    bell.name_ = random_value<BellName>();
    bell.file_ = std::move(*file);
    bell.mapping_ = std::move(*mapping);
    const UnixName name = socket_name(bell.name_);
    bell.socket_ = Socket::open(AF_UNIX, SOCK_DGRAM);
    if (!bell.socket_.valid() || bind(bell.socket_.get(), name.get(), name.length()) != 0) {
        return system_error("open a Unix socket");
    }
    return bell;
}

bool Bell::arm() {
    // Bounded, since anybody on the host can send to the socket.
    char ignored = 0;
    for (int left = 16; left > 0 && recv(socket_.get(), &ignored, 1, 0) >= 0; --left) {
    }
    page().sleeping.store(sleep_ += 2);
    return !has_rung();
}

Result<BellRope> BellRope::open(const Descriptor& file, const BellName& name, std::uint32_t index) {
    if (index >= BellPage::capacity) {
        return malformed("offer");
    }
    Result<Mapping> mapping = Mapping::map(file, 0, sizeof(BellPage), Mapping::Use::internal);
    WEFT_TRY(mapping.status());
    return BellRope(std::move(*mapping), name, index);
}

BellRope::BellRope(Mapping mapping, const BellName& name, std::uint32_t index)
    : mapping_(std::move(mapping)), name_(socket_name(name)), index_(index) {}

void BellRope::pull(const Socket& through) const {
    auto& page = *reinterpret_cast<BellPage*>(mapping_.data());
    const std::uint64_t bit = std::uint64_t{1} << index_ % 64;
    const std::uint64_t group = std::uint64_t{1} << index_ / 64;
    // The first bit alone may have been left by a dead peer that had this index.
    if ((page.peers[index_ / 64].fetch_or(bit) & bit) != 0 && (page.groups.load() & group) != 0) {
        return; // Our last pull has not been answered yet.
    }
    page.groups.fetch_or(group);
    std::uint32_t sleep = page.sleeping.load();
    if (sleep == 0) {
        return;
    }
    const auto knock = [this](const Socket& socket) {
        return sendto(socket.get(), "", 1, MSG_NOSIGNAL, name_.get(), name_.length()) >= 0;
    };
    // Unread datagrams count against their sender, so many stopped peers could fill this socket.
    if (knock(through) || (errno == EAGAIN && knock(Socket::open(AF_UNIX, SOCK_DGRAM)))) {
        // Only now may others spare themselves the call, and only for the sleep that this ends.
        page.sleeping.compare_exchange_strong(sleep, 0);
    }
}

} // namespace weft::shm
