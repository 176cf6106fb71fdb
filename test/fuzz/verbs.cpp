// The verbs module on a double of its library, with a peer that may garble its offer, keys, frames,
// notices and datagrams, and an adapter that may refuse an access or fail.
#include "fuzz/module_rig.hpp"
#include "fuzz/verbs_double.hpp"

namespace weft::test::fuzz::verbs_peers {

using verbs::Frame;

class Script {
public:
    Script(Domain& domain, Input& input) : input_(input), caller_(domain, input) {
        CHECK(caller_.offer.take(own_));
    }

    void play() {
        verbs::Offer offer = own_;
        offer.nonce = nonce;
        Parcel parcel;
        parcel.put(offer);
        if (!caller_.connect(parcel)) {
            return;
        }
        take_key();
        for (int count = 0; count < 60 && !input_.empty(); ++count) {
            (this->*input_.among({&Script::poll, &Script::poll, &Script::post, &Script::post,
                                  &Script::post, &Script::send_message, &Script::send_message,
                                  &Script::send_credit, &Script::notify, &Script::take_frames,
                                  &Script::end_request, &Script::end_request, &Script::take_key,
                                  &Script::ask_for_restart}))();
        }
        caller_.expect(messages_, notices_);
        caller_.finish();
    }

private:
    static constexpr std::uint64_t nonce = 0x1234;

    void poll() {
        caller_.poll();
        verbs_double::await_attendant();
    }

    void post() { caller_.post(); }

    void take_key() { caller_.take_key(bytes_of(verbs::Key{4096, ++last_key_, 0})); }

    /// A faultless peer waits for credit.
    bool spend_credit() {
        if (messages_.size() + notices_ - credited_ < own_.window) {
            return true;
        }
        const bool oversteps = input_.one_in(8);
        caller_.is_faultless = caller_.is_faultless && !oversteps;
        return oversteps;
    }

    void send_message() {
        if (spend_credit()) {
            send(Frame::Kind::message, input_.among<std::uint16_t>({24, 0, 1, 56}),
                 input_.among<std::size_t>({8, 0, 300, verbs::max_payload}));
        }
    }

    void send_credit() { send(Frame::Kind::credit, 0, 0); }

    void send(Frame::Kind kind, std::uint16_t header, std::size_t payload) {
        std::vector<std::byte> bytes =
            caller_.garbled(bytes_of(Frame{kind, input_.any<std::uint8_t>(), header, taken_}), 12);
        bytes.resize(bytes.size() + header + payload, static_cast<std::byte>(messages_.size()));
        if (verbs_double::deliver(own_.message_qp, bytes)) {
            read_plainly(bytes);
        }
    }

    void read_plainly(Bytes bytes) {
        Input rest(bytes);
        const auto frame = rest.any<Frame>();
        const Bytes header = rest.bytes(frame.header_length);
        const Bytes payload = rest.bytes(SIZE_MAX);
        is_cut_off_ |= bytes.size() < sizeof frame + frame.header_length || header.size() > 56 ||
                       payload.size() > 8192 || frame.kind > Frame::Kind::farewell;
        if (!is_cut_off_ && frame.kind == Frame::Kind::message) {
            messages_.push_back(Caller::text_of(frame.type, header, payload));
        }
    }

    void notify() {
        if (!spend_credit()) {
            return;
        }
        const verbs::Notice notice{100, 5, 0};
        const bool arrived =
            input_.one_in(2)
                ? verbs_double::deliver(own_.inbound_qp, caller_.garbled(bytes_of(notice), 6))
                : verbs_double::deliver(own_.inbound_qp, bytes_of(notice), 5);
        notices_ += arrived ? 1 : 0;
    }

    void take_frames() {
        while (const auto sent = verbs_double::carry_out(own_.message_qp, IBV_WC_SUCCESS)) {
            if (sent->opcode == IBV_WR_SEND) {
                const auto frame = Input(sent->bytes).any<Frame>();
                credited_ = frame.taken;
                taken_ += frame.kind == Frame::Kind::message ? 1 : 0;
            }
        }
    }

    void end_request() {
        const ibv_wc_status status = input_.one_in(16)  ? IBV_WC_RETRY_EXC_ERR
                                     : input_.one_in(3) ? IBV_WC_REM_ACCESS_ERR
                                                        : IBV_WC_SUCCESS;
        const auto ended = verbs_double::carry_out(own_.outbound_qp, status);
        if (ended && status == IBV_WC_REM_ACCESS_ERR) {
            reach("a refused access");
            poll();
            poll();
        } else if (ended && status != IBV_WC_SUCCESS) {
            caller_.is_faultless = false;
        } else if (ended) {
            const bool notifies =
                ended->opcode == IBV_WR_SEND || ended->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
            taken_ += notifies ? 1 : 0;
        }
    }

    void ask_for_restart() {
        const verbs::Datagram datagram{own_.nonce,
                                       nonce,
                                       verbs::Datagram::Kind::request,
                                       static_cast<std::uint32_t>(input_.below(3)),
                                       static_cast<std::uint32_t>(notices_),
                                       own_.attendant_qp,
                                       own_.port,
                                       0};
        verbs_double::deliver_datagram(caller_.garbled(bytes_of(datagram), 4));
    }

    Input& input_;
    Caller caller_;
    verbs::Offer own_{};
    std::uint32_t last_key_ = 0;
    /// What has been sent; of the messages, those before the first malformed frame.
    std::vector<std::string> messages_;
    std::size_t notices_ = 0;
    bool is_cut_off_ = false;
    /// How many of those the module says that it has taken, and how many of its own have come.
    std::size_t credited_ = 0;
    std::uint32_t taken_ = 0;
};

void run(Input& input) {
    static ModuleRig& rig = *new ModuleRig(*weft_module_info(), "verbs", verbs_double::port_name,
                                           {{"WEFT_VERBS_WINDOW", "4"},
                                            {"WEFT_VERBS_AR_THRESHOLD", "1000"},
                                            {"WEFT_VERBS_PROBE_TIMEOUT", "60s"}});
    verbs_double::be_prompt(false);
    Script script(*rig.domain, input);
    script.play();
    verbs_double::be_prompt(true); // Or closing would wait for its farewell.
}

const bool added = add_target(
    {"verbs",
     run,
     600,
     {"a refused offer", "a refused key", "a message", "a notification", "a peer that is dropped",
      "a transfer", "a short put", "a refused access", "a failed transfer", "a failed path"}});

} // namespace weft::test::fuzz::verbs_peers
