// A group, as one of its members has it. Each collective goes this way:
//
//   waiting ──► agreement ──► pipeline ──► reported
//                   └─────────────────────────┘ if it was short, or the members disagree
#pragma once

#include "collective/founding.hpp"
#include "collective/order.hpp"

namespace weft::collective {

class Group final : public weft_group, public Circle, Agreement::Owner, Pipeline::Owner {
public:
    Group(Workshop& its_workshop, std::uint64_t its_key, Charter charter, CompletionQueue& its_cq);

    /// Returns success (accepted), again or an error.
    Status post(const Order& order, const weft_op_params& params, CompletionQueue& reports);
    Result<std::unique_ptr<Explanation>> explain(weft_op op, std::uint64_t length);
    /// Ends the handle.
    void destroy();

    [[nodiscard]] std::string name(std::uint32_t member) const override;
    unsigned attend() override;
    [[nodiscard]] bool is_spent() const override { return is_destroyed_ && Circle::is_spent(); }

    CompletionQueue& cq;

private:
    enum class State { meeting, comparing, founded };

    struct Collective final : Passage, Completion {
        explicit Collective(Group& its_group) : group(its_group) {}
        /// The user's stream has come so far.
        void complete(Status status) override;

        Group& group;
        Report report;
        bool follows_stream = false;
    };

    void start_agreements();
    void agreed(Passage& passage, Status verdict, bool any_on_gpu) override;
    void settle_in();
    void send_through_pipeline(Passage& passage, bool any_on_gpu);
    void place_slots(Passage& passage);
    std::uint64_t least_for_gpu(MemoryInfo memory);
    void passed(Passage& passage) override { report(passage, {}); }
    void report(Passage& passage, Status status);
    [[nodiscard]] const Peer* carrier(Algorithm algorithm) const;

    const Charter charter_;
    State state_ = State::meeting;
    bool is_destroyed_ = false;
    bool starting_ = false;
    Founding founding_;
    std::vector<Exchange> steps_;
    std::array<Ranking, op_count> rankings_;
    std::array<std::array<Counter*, algorithm_count>, op_count> counters_{};
    /// For the kind of GPU memory that was used last: the shortest slice that its GPU reduces.
    std::pair<MemoryInfo, std::uint64_t> gpu_threshold_;

    Pool<Collective> collectives_;
    /// The first may be in agreement.
    List<Passage, Passage> waiting_;
    Agreement agreement_{*this, *this};
    Pipeline pipeline_{*this, *this};
    std::uint32_t next_slot_ = 0;
};

} // namespace weft::collective
