// What the sending and the receiving half of one worker share.
#pragma once

#include "base/block_pool.hpp"
#include "protocol/connections.hpp"
#include "protocol/loan.hpp"
#include "protocol/message/notes.hpp"
#include "protocol/message/selection.hpp"

namespace weft::message {

/// What is counted. A message counts once as sent and once as received, on the lane that carried
/// its envelope. The bytes of a rendezvous count again, at the side that moved them.
enum class Tally : std::uint8_t {
    sent_eager,
    sent_pipelined,
    sent_runt,
    sent_rendezvous,
    active_eager,
    active_pipelined,
    active_runt,
    active_rendezvous,
    received_eager,
    received_rendezvous,
    read,
    read_half,
    read_bounced,
    written,
    written_half,
    streamed,
    count,
};

class Toolkit : Immovable {
public:
    Toolkit(Engine& its_engine, Connections& its_connections)
        : engine(its_engine), connections(its_connections), preferences(engine.settings),
          counters_(engine.ifaces.size()) {}

    Counter& counter(Tally tally, std::uint32_t slot) {
        Counter*& known = counters_[slot][static_cast<std::size_t>(tally)];
        if (known == nullptr) [[unlikely]] {
            known = &find_counter(tally, slot);
        }
        return *known;
    }

    /// Counts bytes that have moved in a loan, on each lane that has carried some.
    void count_moved(Tally tally, Bytes loan, std::uint64_t position, std::uint64_t length) {
        LoanTerms::for_each(loan, [&](const LoanTerms& terms, Bytes /*own*/) {
            if (const std::uint64_t moved = terms.overlap(position, length); moved > 0) {
                counter(tally, terms.slot).add(1, moved);
            }
        });
    }

    Engine& engine;
    Connections& connections;
    const Preferences preferences;
    BlockPool blocks;
    Notes notes;
    BorrowedTransfers borrowed;

private:
    Counter& find_counter(Tally tally, std::uint32_t slot);

    std::vector<std::array<Counter*, static_cast<std::size_t>(Tally::count)>> counters_;
};

} // namespace weft::message
