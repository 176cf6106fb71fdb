#include "fabric.hpp"

#include "domain.hpp"
#include "info.hpp"
#include "queues.hpp"

#include <rdma/providers/fi_prov.h>

#include <cstdio>
#include <cstring>

namespace weft::fi {
namespace {

int try_wait(Fabric& /*fabric*/, fid_t* handles, int count) {
    for (int index = 0; index < count; ++index) {
        int result = -FI_EINVAL;
        if (auto* cq = recognise<CompletionQueue>(handles[index])) {
            result = cq->try_wait();
        } else if (auto* counter = recognise<Counter>(handles[index])) {
            result = counter->try_wait();
        } else if (auto* eq = recognise<EventQueue>(handles[index])) {
            result = eq->is_empty() ? 0 : -FI_EAGAIN;
        }
        if (result != 0) {
            return result;
        }
    }
    return 0;
}

int open_domain_with_flags(Fabric& fabric, fi_info* info, fid_domain** domain, std::uint64_t flags,
                           void* context) {
    return flags == 0 ? Domain::open(fabric, info, domain, context) : -FI_EBADFLAGS;
}

constinit fi_ops fabric_base_ops = [] {
    auto table = refusing<fi_ops>();
    table.close = at_any_time<Fabric, close_unused<Fabric>>;
    return table;
}();

constinit fi_ops_fabric fabric_ops = [] {
    auto table = refusing<fi_ops_fabric>();
    table.domain = at_any_time<Fabric, Domain::open>;
    table.domain2 = at_any_time<Fabric, open_domain_with_flags>;
    table.eq_open = at_any_time<Fabric, EventQueue::open>;
    table.trywait = at_any_time<Fabric, try_wait>;
    return table;
}();

int open_fabric(fi_fabric_attr* attributes, fid_fabric** opened, void* context) {
    if (attributes->name != nullptr && std::strcmp(attributes->name, provider_name) != 0) {
        return -FI_ENODATA;
    }
    auto* fabric = new (std::nothrow) Fabric();
    if (fabric == nullptr) {
        return -FI_ENOMEM;
    }
    fabric->fid = {FI_CLASS_FABRIC, context, &fabric_base_ops};
    fabric->ops = &fabric_ops;
    fabric->api_version = attributes->api_version;
    *opened = fabric;
    return 0;
}

std::uint32_t version_of_weft() {
    char* rest = nullptr;
    const auto major = static_cast<std::uint32_t>(std::strtoul(weft_version(), &rest, 10));
    return FI_VERSION(major, static_cast<std::uint32_t>(std::strtoul(rest + 1, nullptr, 10)));
}

} // namespace

const char* describe_error(int status, const void* text, char* buffer, std::size_t length) {
    const char* description = text != nullptr
                                  ? static_cast<const char*>(text)
                                  : weft_status_string(static_cast<weft_status>(status));
    if (buffer == nullptr || length == 0) {
        return description;
    }
    (void)std::snprintf(buffer, length, "%s", description);
    return buffer;
}

constinit fi_ops EventQueue::base_ops = [] {
    auto table = refusing<fi_ops>();
    table.close = at_any_time<EventQueue, close_unused<EventQueue>>;
    table.control = at_any_time<EventQueue, &EventQueue::control>;
    return table;
}();

constinit fi_ops_eq EventQueue::queue_ops = [] {
    auto table = refusing<fi_ops_eq>();
    table.read = at_any_time<EventQueue, &EventQueue::read>;
    table.sread = at_any_time<EventQueue, &EventQueue::wait>;
    table.write = at_any_time<EventQueue, &EventQueue::write>;
    table.readerr = Refusal<FI_EAGAIN>();
    table.strerror = [](fid_eq*, int status, const void* text, char* buffer, std::size_t length) {
        return describe_error(status, text, buffer, length);
    };
    return table;
}();

EventQueue::EventQueue(Fabric& fabric, void* context)
    : fid_eq{{FI_CLASS_EQ, context, &base_ops}, &queue_ops}, fabric_(fabric) {}

int EventQueue::open(Fabric& fabric, fi_eq_attr* attributes, fid_eq** eq, void* context) {
    if (attributes == nullptr || eq == nullptr) {
        return -FI_EINVAL;
    }
    if (!is_supported(attributes->wait_obj)) {
        return -FI_ENOSYS;
    }
    if ((attributes->flags & ~(FI_WRITE | FI_AFFINITY)) != 0) {
        return -FI_EBADFLAGS;
    }
    *eq = new EventQueue(fabric, context);
    return 0;
}

bool EventQueue::is_empty() {
    const std::lock_guard lock(mutex_);
    return events_.empty();
}

int EventQueue::control(int command, void* argument) const {
    if (command == FI_GETWAIT) {
        *static_cast<int*>(argument) = bell_.fd();
    } else if (command == FI_GETWAITOBJ) {
        *static_cast<fi_wait_obj*>(argument) = FI_WAIT_FD;
    } else {
        return -FI_ENOSYS;
    }
    return 0;
}

ssize_t EventQueue::read(std::uint32_t* type, void* buffer, std::size_t length,
                         std::uint64_t flags) {
    const std::lock_guard lock(mutex_);
    if (events_.empty()) {
        return -FI_EAGAIN;
    }
    const Event& event = events_.front();
    const std::size_t size = event.bytes.size();
    if (size > length) {
        return -FI_ETOOSMALL;
    }
    *type = event.type;
    std::copy_n(event.bytes.begin(), size, static_cast<char*>(buffer));
    if ((flags & FI_PEEK) == 0) {
        events_.pop_front();
    }
    if (events_.empty()) {
        bell_.clear();
    }
    return static_cast<ssize_t>(size);
}

ssize_t EventQueue::wait(std::uint32_t* type, void* buffer, std::size_t length, int timeout_ms,
                         std::uint64_t flags) {
    const Clock::time_point deadline = deadline_after(timeout_ms);
    for (;;) {
        const ssize_t result = read(type, buffer, length, flags);
        if (result != -FI_EAGAIN || Clock::now() >= deadline) {
            return result;
        }
        pollfd watched{bell_.fd(), POLLIN, 0};
        poll(&watched, 1, milliseconds_until(deadline));
    }
}

ssize_t EventQueue::write(std::uint32_t type, const void* buffer, std::size_t length,
                          std::uint64_t /*flags*/) {
    const auto* bytes = static_cast<const char*>(buffer);
    const std::lock_guard lock(mutex_);
    events_.push_back({type, {bytes, bytes + length}});
    bell_.ring();
    return static_cast<ssize_t>(length);
}

} // namespace weft::fi

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
    // libfabric passes over a provider that is older than the version which the program names, and
    // MPICH names the library's own. Within 2.x the structs only grow, which info.cpp allows for.
    static fi_provider provider{.version = weft::fi::version_of_weft(),
                                .fi_version = FI_VERSION(2, 0xffff),
                                .context = {},
                                .name = weft::fi::provider_name,
                                .getinfo = weft::fi::get_info,
                                .fabric = weft::fi::open_fabric,
                                .cleanup = [] {}};
    return &provider;
}
