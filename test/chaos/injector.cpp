#include "chaos/injector.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <string_view>

namespace weft::test::chaos {
namespace {

std::atomic<Saboteur*> employed{nullptr};
std::atomic<std::ptrdiff_t> blocks{0};
std::atomic<std::size_t> shortenings{0};
thread_local bool setting_up = false;

struct Call {
    const char* name;
    void* caller;
};

std::string_view library_of(void* code, Dl_info& info) {
    const std::string_view path = dladdr(code, &info) != 0 ? info.dli_fname : "";
    return path.substr(path.rfind('/') + 1);
}

/// Looks through the standard library's frames. If Weft's lie behind them, it lists those.
bool comes_from_weft(const Call& call, std::span<char> where) {
    std::array<void*, 16> frames{};
    auto* const end = frames.begin() + backtrace(frames.data(), frames.size());
    std::size_t used = 0;
    for (auto* frame = std::find(frames.begin(), end, call.caller); frame != end; ++frame) {
        Dl_info info{};
        const std::string_view file = library_of(*frame, info);
        if (file.starts_with("libweft") && used + 48 < where.size()) {
            used += static_cast<std::size_t>(
                std::snprintf(&where[used], where.size() - used, " %.24s+%#tx", file.data(),
                              static_cast<char*>(*frame) - static_cast<char*>(info.dli_fbase) - 1));
        } else if (!file.starts_with("libstdc++")) {
            break;
        }
    }
    return used > 0;
}

int socket_option(int fd, int name) {
    int value = 0;
    socklen_t length = sizeof value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &length) == 0 ? value : -1;
}

/// `fd`, if given, must be a socket on which the kernel could cause that fault.
bool meets(Fault fault, const Call& call, int fd = -1) {
    Saboteur* saboteur = employed.load();
    if (saboteur == nullptr || !saboteur->wants(fault, call.name)) {
        return false;
    }
    if (fd >= 0 && (socket_option(fd, SO_TYPE) != SOCK_STREAM ||
                    (fault == reset && socket_option(fd, SO_DOMAIN) == AF_UNIX))) {
        return false;
    }
    std::array<char, 256> where{};
    return comes_from_weft(call, where) && saboteur->strikes(fault, call.name, where.data());
}

bool fails(Fault fault, const Call& call, int error) {
    if (!meets(fault, call)) {
        return false;
    }
    errno = error;
    return true;
}

/// For a read or write on a socket. False if it is to fail; otherwise it may get a smaller
/// `length`.
bool may_move(const Call& call, int fd, std::size_t& length) {
    if (fails(refusal, call, ENOMEM)) {
        return false;
    }
    if (meets(reset, call, fd)) {
        shutdown(fd, SHUT_RDWR);
    } else if (length > 0 && meets(hiccup, call, fd)) {
        Dice dice(++shortenings);
        if (dice.one_in(3)) {
            // A new socket always has room for a greeting.
            errno = call.name[0] == 's' && length > 512 ? EAGAIN : EINTR;
            return false;
        }
        length = std::max<std::size_t>(1, dice.length(length));
    }
    return true;
}

/// It remembers the answer for each page, since dladdr is slow.
bool is_in_weft(void* code) {
    thread_local std::array<std::pair<std::uintptr_t, bool>, 509> known{};
    const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(code) / 4096;
    auto& entry = known.at(page % known.size());
    if (Dl_info info{}; entry.first != page) {
        entry = {page, library_of(code, info).starts_with("libweft")};
    }
    return entry.second;
}

/// Stands before each block.
struct alignas(std::max_align_t) Label {
    bool is_wefts;
};

void* allocate(std::size_t size, void* caller) {
    const Fault fault = size >= large_allocation || setting_up ? allocation : exhaustion;
    void* memory = size > PTRDIFF_MAX || meets(fault, {"new", caller})
                       ? nullptr
                       : std::malloc(sizeof(Label) + size);
    if (memory == nullptr) {
        setting_up = false;
        return nullptr;
    }
    auto* label = new (memory) Label{is_in_weft(caller)};
    blocks += label->is_wefts ? 1 : 0;
    return label + 1;
}

void* or_throw(void* memory) {
    return memory != nullptr ? memory : throw std::bad_alloc();
}

template <auto* Function>
decltype(Function) next(const char* name) {
    static std::atomic<void*> found{nullptr};
    if (found == nullptr) {
        found = dlsym(RTLD_NEXT, name);
    }
    return reinterpret_cast<decltype(Function)>(found.load());
}

} // namespace

void employ(Saboteur* saboteur) {
    void* frame = nullptr;
    backtrace(&frame, 1); // Its first call loads a library.
    employed = saboteur;
}

int while_setting_up(const std::function<int()>& call) {
    setting_up = true;
    const int result = call();
    setting_up = false;
    return result;
}

std::ptrdiff_t live_blocks() {
    return blocks;
}

} // namespace weft::test::chaos

using namespace weft::test::chaos;

#define CALLER __builtin_return_address(0)
#define THIS_CALL        \
    Call {               \
        __func__, CALLER \
    }
#define REAL(function) next<function>(#function)

// All the forms that the library uses, since a sanitizer brings its own for those that are left.
[[gnu::noinline]] void* operator new(std::size_t size) {
    return or_throw(allocate(size, CALLER));
}
[[gnu::noinline]] void* operator new[](std::size_t size) {
    return or_throw(allocate(size, CALLER));
}
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return allocate(size, CALLER);
}
[[gnu::noinline]] void* operator new[](std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return allocate(size, CALLER);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
    if (memory != nullptr) {
        Label* label = static_cast<Label*>(memory) - 1;
        blocks -= label->is_wefts ? 1 : 0;
        std::free(label);
    }
}
void operator delete(void* memory, std::size_t /*size*/) noexcept {
    operator delete(memory);
}
void operator delete[](void* memory) noexcept {
    operator delete(memory);
}
void operator delete[](void* memory, std::size_t /*size*/) noexcept {
    operator delete(memory);
}

extern "C" {

int socket(int domain, int type, int protocol) noexcept {
    return fails(refusal, THIS_CALL, EMFILE) ? -1 : REAL(socket)(domain, type, protocol);
}

int accept4(int fd, sockaddr* address, socklen_t* length, int flags) {
    return fails(refusal, THIS_CALL, EMFILE) ? -1 : REAL(accept4)(fd, address, length, flags);
}

int connect(int fd, const sockaddr* address, socklen_t length) {
    return fails(refusal, THIS_CALL, ENOMEM) ? -1 : REAL(connect)(fd, address, length);
}

int eventfd(unsigned count, int flags) noexcept {
    return fails(refusal, THIS_CALL, EMFILE) ? -1 : REAL(eventfd)(count, flags);
}

int timerfd_create(clockid_t clock, int flags) noexcept {
    return fails(refusal, THIS_CALL, EMFILE) ? -1 : REAL(timerfd_create)(clock, flags);
}

int epoll_create1(int flags) noexcept {
    return fails(refusal, THIS_CALL, EMFILE) ? -1 : REAL(epoll_create1)(flags);
}

int epoll_ctl(int epoll, int change, int fd, epoll_event* event) noexcept {
    return change == EPOLL_CTL_ADD && fails(refusal, THIS_CALL, ENOMEM)
               ? -1
               : REAL(epoll_ctl)(epoll, change, fd, event);
}

int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask) {
    return fails(hiccup, THIS_CALL, EINTR) ? -1 : REAL(ppoll)(fds, count, timeout, mask);
}

int memfd_create(const char* name, unsigned flags) noexcept {
    return fails(refusal, THIS_CALL, EMFILE) ? -1 : REAL(memfd_create)(name, flags);
}

int fallocate(int fd, int mode, off_t offset, off_t length) {
    return fails(refusal, THIS_CALL, ENOSPC) || fails(hiccup, THIS_CALL, EINTR)
               ? -1
               : REAL(fallocate)(fd, mode, offset, length);
}

void* mmap(void* at, std::size_t length, int rights, int flags, int fd, off_t offset) noexcept {
    return fails(refusal, THIS_CALL, ENOMEM) ? MAP_FAILED
                                             : REAL(mmap)(at, length, rights, flags, fd, offset);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) noexcept {
    return meets(refusal, THIS_CALL) ? EAGAIN
                                     : REAL(pthread_create)(thread, attributes, body, argument);
}

ssize_t process_vm_readv(pid_t pid, const iovec* local, unsigned long local_count,
                         const iovec* remote, unsigned long remote_count,
                         unsigned long flags) noexcept {
    return fails(refusal, THIS_CALL, ENOMEM)
               ? -1
               : REAL(process_vm_readv)(pid, local, local_count, remote, remote_count, flags);
}

ssize_t process_vm_writev(pid_t pid, const iovec* local, unsigned long local_count,
                          const iovec* remote, unsigned long remote_count,
                          unsigned long flags) noexcept {
    return fails(refusal, THIS_CALL, ENOMEM)
               ? -1
               : REAL(process_vm_writev)(pid, local, local_count, remote, remote_count, flags);
}

ssize_t send(int fd, const void* bytes, std::size_t length, int flags) {
    return may_move(THIS_CALL, fd, length) ? REAL(send)(fd, bytes, length, flags) : -1;
}

ssize_t recv(int fd, void* bytes, std::size_t length, int flags) {
    return may_move(THIS_CALL, fd, length) ? REAL(recv)(fd, bytes, length, flags) : -1;
}

ssize_t sendmsg(int fd, const msghdr* message, int flags) {
    std::vector<iovec> pieces(message->msg_iov, message->msg_iov + message->msg_iovlen);
    std::size_t length = 0;
    for (const iovec& piece : pieces) {
        length += piece.iov_len;
    }
    if (!may_move(THIS_CALL, fd, length)) {
        return -1;
    }
    for (iovec& piece : pieces) {
        piece.iov_len = std::min(piece.iov_len, length);
        length -= piece.iov_len;
    }
    msghdr shortened = *message;
    shortened.msg_iov = pieces.data();
    return REAL(sendmsg)(fd, &shortened, flags);
}

ssize_t recvmsg(int fd, msghdr* message, int flags) {
    if (message->msg_iovlen != 1) {
        return REAL(recvmsg)(fd, message, flags);
    }
    std::size_t& length = message->msg_iov->iov_len;
    const std::size_t whole = length;
    const ssize_t count = may_move(THIS_CALL, fd, length) ? REAL(recvmsg)(fd, message, flags) : -1;
    length = whole;
    return count;
}

} // extern "C"
