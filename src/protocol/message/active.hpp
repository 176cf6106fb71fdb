// Runs the handlers of active messages: inside progress, and for each sender in its order.
#pragma once

#include "protocol/message/delivery.hpp"

namespace weft::message {

class ActiveMessages final : Task, Recipient {
public:
    struct Handler {
        weft_am_handler function = nullptr;
        void* argument = nullptr;
        bool claims = false;
    };

    /// Messages whose handler wants a claim are entered in `claims`.
    ActiveMessages(Deliveries& deliveries, SlotTable<Arrival>& claims)
        : deliveries_(deliveries), claims_(claims) {}

    void set_handler(std::uint32_t id, const Handler& handler);
    void remove_all_handlers() { handlers_ = {}; }

    /// Runs the handler on the lane's own bytes, if it can. `bytes` is the header and the payload.
    bool handle_at_once(Source& source, const Label& label, Bytes bytes);

    /// Handles those of the source's queue that are ready.
    void dispatch(Source& source);
    /// Has the worker do that at the end of a poll.
    void wake(Source& source);

private:
    void schedule();
    bool advance() override;
    void abandon(const Status& /*why*/) override {}
    bool dispatch_first(Source& source, Arrival& arrival);
    void assemble(Source& source, Arrival& arrival);
    void delivered(Arrival& arrival, std::byte* buffer, std::uint64_t length,
                   Status status) override;
    void call(Handler handler, weft_am message, const Source& source, bool eager);

    Deliveries& deliveries_;
    SlotTable<Arrival>& claims_;
    std::array<Handler, WEFT_AM_IDS> handlers_{};
    List<Source, ActiveWaiting> ready_;
    List<Source, ActiveWaiting> without_handler_;
};

} // namespace weft::message
