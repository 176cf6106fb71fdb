#include "base/system.hpp"

#include "base/text.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <system_error>

namespace weft {
namespace {

std::uint64_t soft_limit(int resource) {
    rlimit limit{};
    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

/// Reserving a shared file's pages does not fail when memory runs out: it wakes the OOM killer. And
/// growing one past the file size limit raises a signal. So both are checked first.
Status check_reservable(std::size_t length) {
    struct sysinfo machine {};
    if (sysinfo(&machine) == 0 &&
        length / machine.mem_unit > machine.totalram + machine.totalswap) {
        return Status::error(WEFT_ERR_NO_MEMORY, "cannot reserve ", format_bytes(length),
                             " of shared memory: that is more than the machine has");
    }
    if (const std::uint64_t limit = soft_limit(RLIMIT_FSIZE); length > limit) {
        return Status::error(WEFT_ERR_LIMIT, "cannot reserve ", format_bytes(length),
                             " of shared memory: the file size limit is ", format_bytes(limit),
                             " (raise it with ulimit -f)");
    }
    return {};
}

} // namespace

Status system_error(std::string_view action, int error) {
    if (error == EMFILE || error == ETOOMANYREFS) {
        return Status::error(WEFT_ERR_LIMIT, "cannot ", action, ": the limit of ",
                             soft_limit(RLIMIT_NOFILE),
                             " open descriptors is reached (raise it with ulimit -n)");
    }
    weft_status code = WEFT_ERR_SYSTEM;
    if (error == ENOMEM || error == ENOSPC) {
        code = WEFT_ERR_NO_MEMORY;
    } else if (error == ENFILE) {
        code = WEFT_ERR_LIMIT;
    }
    return Status::error(code, "cannot ", action, ": ", std::generic_category().message(error));
}

std::size_t page_size() {
    static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    return size;
}

void fill_random(std::span<std::byte> bytes) {
    while (!bytes.empty()) {
        const ssize_t filled = getrandom(bytes.data(), bytes.size(), 0);
        if (filled < 0 && errno != EINTR) {
            throw std::system_error(errno, std::generic_category(), "getrandom");
        }
        bytes = bytes.subspan(static_cast<std::size_t>(std::max<ssize_t>(filled, 0)));
    }
}

Result<Descriptor> duplicate(int fd) {
    Descriptor copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!copy.valid()) {
        return system_error("share a descriptor");
    }
    return copy;
}

timespec to_timespec(Duration duration) {
    constexpr Duration::rep per_second = 1'000'000'000;
    const Duration::rep count = std::max(duration, Duration::zero()).count();
    return {.tv_sec = count / per_second, .tv_nsec = count % per_second};
}

bool wait_readable(int fd, Instant deadline) {
    pollfd wanted{.fd = fd, .events = POLLIN, .revents = 0};
    const timespec left = to_timespec(deadline - Clock::now());
    return ppoll(&wanted, 1, deadline == never ? nullptr : &left, nullptr) > 0;
}

Result<Descriptor> create_shared_file(const char* purpose, std::size_t length) {
    WEFT_TRY(check_reservable(length));
    Descriptor file(memfd_create(purpose, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file.valid()) {
        return system_error("create shared memory");
    }
    // In steps, because a signal undoes the call that it interrupts.
    constexpr std::size_t step = std::size_t{4} << 20;
    for (std::size_t done = 0; done < length;) {
        const std::size_t part = std::min(step, length - done);
        if (fallocate(file.get(), 0, static_cast<off_t>(done), static_cast<off_t>(part)) == 0) {
            done += part;
        } else if (const int error = errno; error != EINTR) {
            return system_error(concat("reserve ", format_bytes(length), " of shared memory"),
                                error);
        }
    }
    if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        return system_error("seal shared memory");
    }
    return file;
}

Result<Mapping> Mapping::map(const Descriptor& file, std::uint64_t offset, std::size_t length,
                             Use use) {
    if (!file.valid()) {
        return system_error("receive the peer's shared memory", EMFILE);
    }
    struct stat facts {};
    const int seals = fcntl(file.get(), F_GET_SEALS);
    if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &facts) != 0 ||
        !within(offset, length, static_cast<std::uint64_t>(facts.st_size))) {
        return Status::error(WEFT_ERR_PROTOCOL, "the shared memory is too short, or not sealed");
    }

    Mapping mapping;
    mapping.skipped_ = offset % page_size();
    const std::size_t whole = mapping.skipped_ + length;
    void* pages =
        mmap(nullptr, whole, use == Use::user_read_only ? PROT_READ : PROT_READ | PROT_WRITE,
             use == Use::internal ? MAP_SHARED | MAP_POPULATE : MAP_SHARED, file.get(),
             static_cast<off_t>(offset - mapping.skipped_));
    if (pages == MAP_FAILED) {
        const int error = errno;
        return system_error(concat("map ", format_bytes(length), " of shared memory"), error);
    }
    mapping.pages_ = static_cast<std::byte*>(pages);
    mapping.length_ = whole;
    if (use == Use::internal) {
        madvise(pages, whole, MADV_DONTFORK);
    }
    return mapping;
}

Mapping::~Mapping() {
    if (pages_ != nullptr) {
        munmap(pages_, length_);
    }
}

Result<Wakeup> Wakeup::create() {
    Descriptor event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!event.valid()) {
        return system_error("create an event descriptor");
    }
    return Wakeup(std::move(event));
}

void Wakeup::signal() const {
    eventfd_write(event_.get(), 1);
}

void Wakeup::clear() const {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
}

} // namespace weft
