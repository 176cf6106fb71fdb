// What all the protocols of one worker share.
#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/message_type.hpp"
#include "protocol/routes.hpp"
#include "protocol/tuning.hpp"
#include "resource/completion_queue.hpp"
#include "resource/region.hpp"
#include "resource/request.hpp"
#include "resource/staging_pool.hpp"
#include "wireup/service.hpp"

#include <array>

namespace weft {

class Connection;
class Outbound;
class RemoteKey;

/// The parts of a context that its workers use.
struct Commons {
    const Settings& settings;
    Log& log;
    const Transports& transports;
    Memory& memory;
    RegionTable& regions;
    Service& service;
    const Tuning& tuning;
};

/// A transport slot, as one worker has opened it.
struct OpenIface {
    std::unique_ptr<Iface> iface;
    /// Why there is none.
    std::string missing;
};

/// Tags the list of connections that have something waiting.
struct NeedsAttention;

class Engine : public Commons, Immovable {
public:
    Engine(const Commons& commons, std::uint32_t worker, std::shared_ptr<Mailbox> mailbox);
    ~Engine();

    /// Has `object.*Member(connection, header, payload)` take the messages of one type. It answers
    /// as `MessageSink::receive` does.
    template <auto Member, typename Object>
    void on_message(MessageType type, Object& object) {
        Handler& handler = handlers[static_cast<std::size_t>(type)];
        handler.self = &object;
        handler.receive = [](void* self, Connection& connection, Bytes header, Bytes payload) {
            return (static_cast<Object*>(self)->*Member)(connection, header, payload);
        };
    }

    /// The same for `MessageSink::receive_bulk`. One object takes both forms of a type.
    template <auto Member, typename Object>
    void on_bulk(MessageType type, Object& object) {
        Handler& handler = handlers[static_cast<std::size_t>(type)];
        handler.self = &object;
        handler.receive_bulk = [](void* self, Connection& connection, Bytes header,
                                  Payload& payload) {
            return (static_cast<Object*>(self)->*Member)(connection, header, payload);
        };
    }

    /// What the local buffer of an operation is: from its region, from the caller or from the
    /// driver.
    Status locate(const weft_op_params& params, const void* buffer, std::size_t length,
                  Identified& result) const {
        if (params.region == nullptr && params.memory == WEFT_MEMORY_DEFAULT && buffer != nullptr)
            [[likely]] {
            return memory.identify(buffer, length, result);
        }
        return locate_as_told(params, buffer, length, result);
    }

    /// For a long pageable buffer that a GPU is about to reach: pins it, if it has been registered.
    void pin_if_registered(const std::byte* buffer, std::size_t length, int device,
                           MemoryInfo& kind);

    /// The names must outlive the worker.
    Counter& counter(const char* operation, const char* protocol, std::uint32_t slot);

    /// Holds `completion` back until the stream or event that the operation names.
    Status follow(const weft_op_params& params, Completion& completion) const;

    /// Deregisters a region that a protocol has registered. Returns success, or pending while a
    /// peer may still reach it; then `waiter`, if any, hears of the end.
    Status retire(Region& region, Completion* waiter) const;

    const std::uint32_t worker_index;
    /// Null without a GPU driver.
    std::unique_ptr<Copier> copier;
    std::vector<OpenIface> ifaces;
    Counters counters;
    Routes routes;
    /// Three pools, so that none waits on a buffer that only its own progress would free.
    StagingPool transit_buffers;
    StagingPool outbound_buffers;
    StagingPool inbound_buffers;
    /// Those that found no outbound buffer, oldest first: for a small one, and for a large one.
    std::array<List<Outbound, Outbound>, 2> starved_outbound;

    struct Handler {
        bool (*receive)(void* self, Connection& connection, Bytes header, Bytes payload) = nullptr;
        bool (*receive_bulk)(void* self, Connection& connection, Bytes header,
                             Payload& payload) = nullptr;
        void* self = nullptr;
    };
    std::array<Handler, 256> handlers{};
    List<Connection, NeedsAttention> attention;
    /// Work for the end of the next poll that belongs to no connection.
    TaskQueue chores;
    /// Of all peers. Those of operations that never end go with the engine, and so after the ifaces
    /// and the copier, which may hold their gates.
    List<RemoteKey, RemoteKey> remote_keys;

    const bool pin_regions;
    const std::size_t max_operations;
    /// Of the operations in flight, how many only wait for a stream or event of the user's.
    std::size_t following = 0;
    /// A handler of the user's is running. It may post, but not poll, wait or destroy the worker.
    bool in_handler = false;

private:
    Status locate_as_told(const weft_op_params& params, const void* buffer, std::size_t length,
                          Identified& result) const;

    std::shared_ptr<Mailbox> mailbox_;
};

/// Takes an operation's object from a pool whose use is limited, and reserves its entry. If there
/// is no memory it does neither.
template <typename Item, typename Owner>
Item& take_with_entry(Pool<Item>& pool, Owner& owner, CompletionQueue& cq) {
    Item& item = pool.take(owner);
    try {
        cq.reserve();
    } catch (const std::bad_alloc&) {
        pool.give_back(item);
        throw;
    }
    return item;
}

/// How an operation with these options is reported.
inline Report report_for(weft_op op, const weft_op_params& params, CompletionQueue& cq,
                         weft_peer_id peer, std::uint64_t length) {
    return {&cq,  params.context, params.counter, op, (params.flags & WEFT_SILENT) != 0,
            peer, length};
}

} // namespace weft
