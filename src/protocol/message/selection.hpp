// The ways of moving a message, as candidates for the selector.
//
// Each side decides what it alone can. The sender decides whether the bytes go unasked and what it
// lends, taking the receiver's memory to be like its own. The receiver, who knows both buffers,
// decides who moves the rest.
#pragma once

#include "protocol/loan.hpp"
#include "protocol/message/buffer.hpp"
#include "select/ranking.hpp"

#include <optional>

namespace weft::message {

/// Two processes on one GPU wait this long when it switches between them (H100, driver 580).
inline constexpr std::chrono::microseconds gpu_switch_time{145};

enum class Protocol : std::uint8_t {
    /// One message of the lane.
    eager,
    /// The same in fragments, which the receiver copies out while the sender copies in.
    pipelined,
    /// Rendezvous: the receiver reads, the sender writes, or each does half.
    read,
    write,
    halves,
    /// Rendezvous in which the receiver asks for fragments.
    stream,
    /// The sender copies from its GPU to shared pinned memory, which the receiver reads.
    bounce,
};

/// The settings that overrule the ranking.
struct Preferences {
    explicit Preferences(const Settings& settings);

    std::optional<std::uint64_t> threshold;
    std::optional<std::uint64_t> runt;
    std::optional<Protocol> rendezvous;
    /// The longest message that a threshold can make eager.
    std::uint64_t most_eager;

    /// How much of a rendezvous message goes unasked on this connection.
    [[nodiscard]] std::uint64_t runt_size(const Connection& connection, MemoryInfo memory) const;
};

struct Question {
    static std::uint64_t slot_bit(std::uint32_t slot) { return std::uint64_t{1} << slot % 64; }

    bool sending = true;
    MemoryInfo own;
    weft_memory_kind peer = WEFT_MEMORY_HOST;
    /// Of this side's buffer: it is in one piece; it lies in a region that is open to the peer; the
    /// transport has refused to lend it.
    bool contiguous = true;
    bool registered = false;
    bool refused = false;
    /// Both processes may be using one GPU.
    bool shares_gpu = false;
    /// Many GPU messages to this peer are under way; or, with a calibration, any from the host.
    bool in_stream = false;
    /// For a receiver: the slots of the sender's loan.
    std::uint64_t loans = 0;

    bool operator==(const Question&) const = default;
    [[nodiscard]] bool is_lone_on_gpu() const { return shares_gpu && !in_stream; }
    [[nodiscard]] std::string subject() const;
};

/// The connection is ready.
Ranking rank_message(Connection& connection, const Preferences& preferences,
                     const Question& question);

/// The routes that have been chosen for one peer.
class RouteCache {
public:
    Result<Route*> get(Connection& connection, const Preferences& preferences,
                       const Question& question) {
        for (const auto& [asked, route] : known_) {
            if (asked == question) {
                return route;
            }
        }
        return choose(connection, preferences, question);
    }

private:
    Result<Route*> choose(Connection& connection, const Preferences& preferences,
                          const Question& question);

    std::vector<std::pair<Question, Route*>> known_;
};

/// Lends the buffer in the cheapest way that the question allows.
Status lend_as_ranked(Connection& connection, const Question& question, const Path& path,
                      const Buffer& buffer, Lent& lent);

/// A loan could not be used, so the bytes are to be streamed. Warns, once, if that is much slower;
/// under WEFT_STRICT it returns the error instead.
Status fall_back(Connection& connection, bool on_gpu, const Status& why);

/// Stands for one of this process's GPUs in a form that other processes can compare; never 0.
std::uint64_t gpu_mark(const Engine& engine, int device);

} // namespace weft::message
