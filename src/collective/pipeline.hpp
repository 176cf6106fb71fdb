// Runs the steps of long collectives, a few stripes at a time, through a fixed ring of slots.
//
// Stripes start in order, and all members give a stripe the slot with the same number. So a message
// needs no name but that number, and one collective's last stripes overlap with the next one's
// first.
#pragma once

#include "collective/circle.hpp"
#include "collective/schedule.hpp"

#include "base/pool.hpp"

namespace weft::collective {

/// One collective, as it passes through.
struct Passage : ListNode<Passage> {
    Plan plan;
    Bytespan source;
    Bytespan result;
    /// Where the slots lie, and so who reduces.
    MemoryInfo slot_memory;
    std::uint32_t first_slot = 0;

    std::uint64_t stripes = 0;
    std::uint64_t started = 0;
    std::uint64_t ended = 0;
};

class Pipeline : Immovable {
public:
    class Owner {
    public:
        /// It may come from within `add`.
        virtual void passed(Passage& passage) = 0;

    protected:
        ~Owner() = default;
    };

    Pipeline(Circle& circle, Owner& owner) : circle_(circle), owner_(owner) {}

    void add(Passage& passage);
    [[nodiscard]] bool is_idle() const { return passages_.empty(); }
    /// Once the circle is quiet: the oldest one that will never pass, or null.
    Passage* take_stranded() { return passages_.pop_front(); }

private:
    class Slot;

    /// A receive; or a send, which first waits until its receiver is ready.
    struct Transfer final : Addressee {
        enum class State { receiving, awaiting_receiver, sending };

        void ended(const weft_completion& entry) override;

        Slot* slot = nullptr;
        State state = State::receiving;
        std::uint32_t member = 0;
        Bytespan bytes;
    };

    class Slot final : Completion {
    public:
        Slot(Pipeline& pipeline, std::uint32_t number) : pipeline_(pipeline), number_(number) {}

        [[nodiscard]] bool is_free() const { return passage_ == nullptr; }
        void start(Passage& passage);
        void transfer_ended(Transfer& transfer, const weft_completion& entry);

    private:
        void run();
        bool begin(const Step& step);
        bool await(Status started);
        void complete(Status status) override;
        [[nodiscard]] Bytespan at(Place place, std::uint64_t length) const;

        Pipeline& pipeline_;
        const std::uint32_t number_;
        Workshop::Taken scratch_;
        Passage* passage_ = nullptr;
        std::vector<Step> steps_;
        std::size_t next_ = 0;
        std::size_t sends_ = 0;
        std::size_t receives_ = 0;
        bool waits_for_gpu_ = false;
        Segment segment_;
    };

    void fill();

    Circle& circle_;
    Owner& owner_;
    List<Passage, Passage> passages_;
    Pool<Transfer> transfers_;
    std::array<Slot, slot_count> slots_{{{*this, 0}, {*this, 1}, {*this, 2}, {*this, 3}}};
    bool filling_ = false;
};

} // namespace weft::collective
