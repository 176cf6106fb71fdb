// Registering memory with a network adapter: what to say when the kernel refuses, and the two ways
// to a GPU's memory. All of it is in this header, since modules link to nothing of libweft.
#pragma once

#include <weft/transport/module.hpp>

#include <sys/resource.h>

#include <cerrno>
#include <system_error>

namespace weft::adapter {

/// "100 B", "64 KiB", "8 MiB", rounded up.
inline std::string size_text(std::uint64_t bytes) {
    constexpr std::uint64_t kibibyte = 1024;
    constexpr std::uint64_t mebibyte = 1024 * kibibyte;
    if (bytes < kibibyte) {
        return concat(bytes, " B");
    }
    if (bytes % mebibyte == 0 || bytes > 64 * mebibyte) {
        return concat((bytes - 1) / mebibyte + 1, " MiB");
    }
    return concat((bytes - 1) / kibibyte + 1, " KiB");
}

inline std::string error_text(int error) {
    return std::generic_category().message(error);
}

/// "cannot `action`: why", for a call that locks memory: a registration, or the making of a queue.
inline Status locking_error(std::string_view action, int error) {
    // The kernel answers EPERM if the limit is zero, and ENOMEM if it is too low.
    if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
                        (error == ENOMEM || (error == EPERM && limit.rlim_cur == 0))) {
        return Status::error(WEFT_ERR_LIMIT, "cannot ", action, ": the locked-memory limit is ",
                             size_text(limit.rlim_cur),
                             " (raise it with ulimit -l, or LimitMEMLOCK= for a service)");
    }
    return Status::error(error == ENOMEM ? WEFT_ERR_NO_MEMORY : WEFT_ERR_SYSTEM, "cannot ", action,
                         ": ", error_text(error),
                         error == EFAULT ? " (all of it must be mapped, with the rights asked for)"
                                         : "");
}

/// Registers GPU memory through dmabuf, else through the peer-memory kernel module.
/// `by_dmabuf(descriptor, offset)` registers the range, which begins at that offset in the file;
/// `by_address()` registers it like host memory. Both return 0 or an errno.
template <typename ByDmabuf, typename ByAddress>
Status register_gpu_memory(MemoryProvider* gpu, const MemoryRange& range, std::string_view device,
                           ByDmabuf&& by_dmabuf, ByAddress&& by_address) {
    if (gpu == nullptr) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "there is no GPU driver");
    }
    // With its own address, since the start of its page may be another allocation's.
    WEFT_TRY(gpu->open_to_adapter(range.address, range.length, range.memory, false).status());
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(range.address) % page;
    const std::size_t whole_pages = (offset + range.length + page - 1) / page * page;
    const Result<int> exported =
        gpu->open_to_adapter(range.address - offset, whole_pages, range.memory, true);
    std::string no_dmabuf = exported.status().message();
    if (exported.ok()) {
        const Descriptor file(*exported); // The registration keeps its own reference.
        const int error = by_dmabuf(file.get(), offset);
        if (error == 0) {
            return {};
        }
        no_dmabuf = error_text(error);
    }
    if (const int error = by_address(); error != 0) {
        return Status::error(WEFT_ERR_SYSTEM, "cannot register ", size_text(range.length),
                             " of GPU memory on ", device, ", through dmabuf (", no_dmabuf,
                             ") or as peer memory (", error_text(error),
                             "): use Linux 5.12 or later with the open GPU driver, or load "
                             "nvidia-peermem");
    }
    return {};
}

} // namespace weft::adapter
