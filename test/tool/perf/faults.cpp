// Preloaded into weft-perf, this spoils its transfers as TEST_FAULT says, to show that --verify
// notices. Only the fourth operation of a process is spoilt, or a batch's fourth segment:
//
//   short   loses the last byte       long     writes one byte too many
//   early   starts one byte early     shifted  takes its data from eight bytes further on
//   lost    moves nothing             refused  names a key that does not exist
//
// With "stale", every operation after the first TEST_FAULT_AFTER moves nothing. With "few", no
// receive is accepted after the first hundred. With "fatal" the fourth operation kills its process,
// and with "untraceable" no process may read another's memory.
#include <weft/weft.h>

#include <dlfcn.h>
#include <sys/uio.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

std::string_view setting(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

weft_segment spoilt(weft_segment segment, std::uint64_t index) {
    static const std::string_view fault = setting("TEST_FAULT");
    auto* buffer = static_cast<char*>(segment.buffer);
    if (fault == "stale") {
        static const auto honest = std::strtoull(setting("TEST_FAULT_AFTER").data(), nullptr, 10);
        segment.length = index < honest ? segment.length : 0;
    } else if (index != 3) {
        return segment;
    } else if (fault == "short") {
        --segment.length;
    } else if (fault == "long") {
        ++segment.length;
    } else if (fault == "early") {
        segment = {buffer - 1, segment.key, segment.offset - 1, segment.length + 1};
    } else if (fault == "shifted") {
        segment.buffer = buffer + 8;
    } else if (fault == "lost") {
        segment.length = 0;
    } else if (fault == "fatal") {
        std::raise(SIGKILL);
    } else if (fault == "refused") {
        segment.key = ~segment.key;
    }
    return segment;
}

template <typename Function>
Function* original(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

template <typename Call>
weft_status post(const weft_segment& segment, Call call) {
    static std::uint64_t accepted = 0;
    const weft_status status = call(spoilt(segment, accepted));
    accepted += status == WEFT_OK ? 1 : 0;
    return status;
}

} // namespace

weft_status weft_put(weft_ep* ep, const void* buffer, size_t length, weft_key key, uint64_t offset,
                     const weft_op_params* params) {
    static auto* const call = original<decltype(weft_put)>("weft_put");
    return post({const_cast<void*>(buffer), key, offset, length}, [&](const weft_segment& segment) {
        return call(ep, segment.buffer, segment.length, segment.key, segment.offset, params);
    });
}

weft_status weft_get(weft_ep* ep, void* buffer, size_t length, weft_key key, uint64_t offset,
                     const weft_op_params* params) {
    static auto* const call = original<decltype(weft_get)>("weft_get");
    return post({buffer, key, offset, length}, [&](const weft_segment& segment) {
        return call(ep, segment.buffer, segment.length, segment.key, segment.offset, params);
    });
}

// A message has no key and no offset, so only "short", "lost" and "shifted" suit it.
weft_status weft_send(weft_ep* ep, const void* buffer, size_t length, uint64_t tag,
                      const weft_op_params* params) {
    static auto* const call = original<decltype(weft_send)>("weft_send");
    return post({const_cast<void*>(buffer), 0, 0, length}, [&](const weft_segment& segment) {
        return call(ep, segment.buffer, segment.length, tag, params);
    });
}

weft_status weft_recv(weft_worker* worker, void* buffer, size_t length, weft_peer_id source,
                      uint64_t tag, uint64_t mask, const weft_op_params* params) {
    static auto* const call = original<decltype(weft_recv)>("weft_recv");
    static const bool few = setting("TEST_FAULT") == "few";
    static std::uint64_t calls = 0;
    return few && ++calls > 100 ? WEFT_AGAIN
                                : call(worker, buffer, length, source, tag, mask, params);
}

weft_status weft_am_send(weft_ep* ep, uint32_t id, const void* header, size_t header_length,
                         const void* payload, size_t length, const weft_op_params* params) {
    static auto* const call = original<decltype(weft_am_send)>("weft_am_send");
    return post({const_cast<void*>(payload), 0, 0, length}, [&](const weft_segment& segment) {
        return call(ep, id, header, header_length, segment.buffer, segment.length, params);
    });
}

// The operand stands in for the length, so a "lost" one is 0.
weft_status weft_atomic(weft_ep* ep, weft_atomic_op op, weft_datatype type, uint64_t operand,
                        uint64_t compare, void* result, weft_key key, uint64_t offset,
                        const weft_op_params* params) {
    static auto* const call = original<decltype(weft_atomic)>("weft_atomic");
    return post({result, key, offset, operand}, [&](const weft_segment& segment) {
        return call(ep, op, type, segment.length, compare, result, key, offset, params);
    });
}

weft_status weft_put_batch(weft_ep* ep, const weft_segment* segments, size_t count,
                           size_t segment_size, const weft_op_params* params) {
    static auto* const call = original<decltype(weft_put_batch)>("weft_put_batch");
    std::vector<weft_segment> changed(count);
    for (std::size_t index = 0; index < count; ++index) {
        changed[index] = spoilt(segments[index], index);
    }
    return call(ep, changed.data(), count, segment_size, params);
}

extern "C" [[gnu::visibility("default")]] ssize_t
process_vm_readv(pid_t process, const iovec* local, unsigned long local_count, const iovec* remote,
                 unsigned long remote_count, unsigned long flags) noexcept {
    if (setting("TEST_FAULT") == "untraceable") {
        errno = EPERM;
        return -1;
    }
    return original<decltype(process_vm_readv)>("process_vm_readv")(process, local, local_count,
                                                                    remote, remote_count, flags);
}
