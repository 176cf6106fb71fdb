#include "verbs/lost_doorbells.hpp"

#include <rdma/ib_user_verbs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

namespace weft::test {
namespace {

thread_local bool loses = false;
thread_local int lost = 0;

/// Soft-RoCE's doorbell is a command to post no requests, written to the device.
bool is_doorbell(const void* bytes, std::size_t length) {
    ib_uverbs_cmd_hdr header{};
    if (length != sizeof header + sizeof(ib_uverbs_post_send)) {
        return false;
    }
    std::memcpy(&header, bytes, sizeof header);
    return header.command == IB_USER_VERBS_CMD_POST_SEND;
}

} // namespace

LostDoorbells::LostDoorbells() {
    loses = true;
}

LostDoorbells::~LostDoorbells() {
    loses = false;
}

int LostDoorbells::count() {
    return lost;
}

} // namespace weft::test

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] ssize_t write(int fd, const void* bytes,
                                                        std::size_t length) {
    if (weft::test::loses && weft::test::is_doorbell(bytes, length)) {
        ++weft::test::lost;
        return static_cast<ssize_t>(length);
    }
    return syscall(SYS_write, fd, bytes, length);
}
