// The fabric, from which all else is opened, and its event queues.
#pragma once

#include "bell.hpp"

#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

namespace weft::fi {

struct Fabric : fid_fabric, Immovable {
    using Handle = fid_fabric;

    std::atomic<std::size_t> users{0};
};

/// Counts as one of an object's users for as long as it lasts.
template <typename Object>
class Use : Immovable {
public:
    explicit Use(Object& object) : object_(object) { ++object_.users; }
    ~Use() { --object_.users; }

    Object& operator*() const { return object_; }
    Object* operator->() const { return &object_; }

private:
    Object& object_;
};

/// Every control operation ends before it returns, so this holds only what the program writes.
class EventQueue : public fid_eq, Immovable {
public:
    using Handle = fid_eq;
    static fi_ops base_ops;

    static int open(Fabric& fabric, fi_eq_attr* attributes, fid_eq** eq, void* context);

    [[nodiscard]] bool is_empty();

    std::atomic<std::size_t> users{0};

private:
    struct Event {
        std::uint32_t type;
        std::vector<char> bytes;
    };

    static fi_ops_eq queue_ops;

    EventQueue(Fabric& fabric, void* context);
    int control(int command, void* argument) const;
    ssize_t read(std::uint32_t* type, void* buffer, std::size_t length, std::uint64_t flags);
    ssize_t wait(std::uint32_t* type, void* buffer, std::size_t length, int timeout_ms,
                 std::uint64_t flags);
    ssize_t write(std::uint32_t type, const void* buffer, std::size_t length, std::uint64_t flags);

    Use<Fabric> fabric_;
    std::mutex mutex_;
    std::deque<Event> events_;
    Bell bell_; ///< Readable while there are events.
};

/// Whether sleeping on a descriptor does what this kind of wait object promises.
inline bool is_supported(fi_wait_obj wait) {
    return wait == FI_WAIT_NONE || wait == FI_WAIT_UNSPEC || wait == FI_WAIT_FD ||
           wait == FI_WAIT_YIELD;
}

/// fi_cq_strerror and fi_eq_strerror. The provider's error number is Weft's status.
const char* describe_error(int status, const void* text, char* buffer, std::size_t length);

} // namespace weft::fi
