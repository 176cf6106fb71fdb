// The ofi module on a double of libfabric, with a peer that may garble its offer, greeting, keys,
// frames and marks, and a fabric that reorders them and may fail an access.
#include "fuzz/module_rig.hpp"
#include "fuzz/ofi_double.hpp"
#include "transport/ofi/wire.hpp"

namespace weft::test::fuzz::ofi_peers {

namespace wire = weft::ofi::wire;

class Script {
public:
    Script(Domain& domain, Input& input)
        : input_(input), caller_(domain, input), max_payload_(domain.capabilities().max_payload) {
        CHECK(caller_.offer.take(own_) && caller_.offer.take_text(protocol_));
        ofi_double::answer_with([own = own_.identity](Bytes sent) { return answer(own, sent); });
    }

    void play() {
        wire::Offer offer = own_;
        offer.identity.nonce = 0x1234;
        if (input_.one_in(3)) { // A greeting may come before the offer.
            const std::vector<std::byte> identity = caller_.garbled(bytes_of(offer.identity), 3);
            on_the_way_.push_back({frame(wire::Kind::control, wire::hello, 0, identity), {}});
            let_one_arrive();
            caller_.poll();
        }
        Parcel parcel;
        parcel.put(offer);
        parcel.put_text(protocol_);
        if (!caller_.connect(parcel)) {
            return;
        }
        take_key();
        // Fewer than a window of frames, so the peer needs no credit.
        for (int count = 0; count < 60 && !input_.empty(); ++count) {
            (this->*input_.among({&Script::poll, &Script::post, &Script::send_message,
                                  &Script::send_message, &Script::notify, &Script::send_signs,
                                  &Script::let_one_arrive, &Script::let_one_arrive,
                                  &Script::end_access, &Script::take_key}))();
        }
        while (!on_the_way_.empty()) {
            let_one_arrive();
        }
        caller_.expect(messages_in_order(), notices_);
        while (ofi_double::end_access(0, ECANCELED)) {
            caller_.is_faultless = false;
        }
        caller_.finish();
    }

private:
    /// A frame, or else a mark.
    struct Packet {
        std::vector<std::byte> bytes;
        std::optional<wire::Mark> mark;
    };

    /// What the peer's keeper does, however the peer behaves.
    static std::vector<std::byte> answer(const wire::Identity& own, Bytes bytes) {
        const auto sent = Input(bytes).any<wire::Frame>();
        const auto signs =
            static_cast<wire::Signs>(((sent.type & wire::hello) != 0 ? wire::welcome : 0) |
                                     ((sent.type & wire::farewell) != 0 ? wire::receipt : 0));
        if (sent.kind != wire::Kind::control || signs == 0) {
            return {};
        }
        return copy_of(
            bytes_of(wire::Frame{own.nonce, own.index, 0, 0, wire::Kind::control, signs, 0}));
    }

    void poll() { caller_.poll(); }
    void post() { caller_.post(); }
    void take_key() { caller_.take_key(bytes_of(wire::Key{4096, 7})); }

    void end_access() {
        const int error = input_.one_in(8) ? EIO : 0;
        // First, since the keeper may hear of it at once.
        caller_.is_faultless = caller_.is_faultless && error == 0;
        ofi_double::end_access(input_.below(3), error);
    }

    std::vector<std::byte> frame(wire::Kind kind, std::uint8_t type, std::uint16_t header_length,
                                 Bytes rest) {
        const wire::Frame head{own_.identity.nonce,
                               own_.identity.index,
                               kind == wire::Kind::control ? sent_ : sent_++,
                               0,
                               kind,
                               type,
                               header_length};
        std::vector<std::byte> bytes = caller_.garbled(bytes_of(head), 12);
        bytes.insert(bytes.end(), rest.begin(), rest.end());
        bytes.resize(std::min<std::size_t>(bytes.size(), own_.frame_size));
        return bytes;
    }

    void send_message() {
        const auto header = input_.among<std::uint16_t>({24, 0, 1, 56});
        const std::vector<std::byte> rest((header + 7U) / 8 * 8 +
                                              input_.among<std::size_t>({8, 0, 300, max_payload_}),
                                          static_cast<std::byte>(sent_));
        on_the_way_.push_back(
            {frame(wire::Kind::message, input_.any<std::uint8_t>(), header, rest), {}});
    }

    void notify() {
        const wire::Mark mark = wire::Mark::of(own_.identity, sent_);
        on_the_way_.push_back({{}, Input(caller_.garbled(bytes_of(mark))).any<wire::Mark>()});
        const wire::Notice notice{100, 5, 0};
        on_the_way_.push_back({frame(wire::Kind::notice, 0, sizeof notice, bytes_of(notice)), {}});
        ++notices_;
    }

    void send_signs() {
        const wire::Signs signs = input_.one_in(4) ? input_.any<wire::Signs>() : wire::credit;
        caller_.is_faultless = caller_.is_faultless && signs == wire::credit;
        on_the_way_.push_back({frame(wire::Kind::control, signs, 0, {}), {}});
    }

    void let_one_arrive() {
        if (on_the_way_.empty()) {
            return;
        }
        const auto packet =
            on_the_way_.begin() + static_cast<std::ptrdiff_t>(input_.below(on_the_way_.size()));
        if (packet->mark) {
            ofi_double::deliver_mark(packet->mark->bits);
        } else {
            read_plainly(packet->bytes);
            ofi_double::deliver(packet->bytes);
        }
        on_the_way_.erase(packet);
    }

    void read_plainly(Bytes bytes) {
        const auto head = Input(bytes).any<wire::Frame>();
        const std::size_t offset = sizeof head + (head.header_length + 7U) / 8 * 8;
        if (bytes.size() < offset || head.nonce != own_.identity.nonce ||
            head.index != own_.identity.index || head.header_length > 56) {
            return;
        }
        if (head.kind == wire::Kind::message) {
            numbered_.try_emplace(head.number,
                                  Caller::text_of(head.type,
                                                  bytes.subspan(sizeof head, head.header_length),
                                                  bytes.subspan(offset)));
        } else if (head.kind == wire::Kind::notice && head.header_length == 16) {
            numbered_.try_emplace(head.number);
        }
    }

    /// Up to the first number that is missing.
    std::vector<std::string> messages_in_order() {
        std::vector<std::string> messages;
        for (std::uint32_t number = 0; numbered_.contains(number); ++number) {
            if (const std::optional<std::string>& message = numbered_[number]) {
                messages.push_back(*message);
            }
        }
        return messages;
    }

    Input& input_;
    Caller caller_;
    const std::size_t max_payload_;
    wire::Offer own_{};
    std::string protocol_;
    std::uint32_t sent_ = 0;
    std::size_t notices_ = 0;
    std::vector<Packet> on_the_way_;
    /// The first well-formed frame with each number: a message, or else a notice.
    std::map<std::uint32_t, std::optional<std::string>> numbered_;
};

void run(Input& input) {
    // To dlopen, an empty name is the program itself.
    static ModuleRig& rig = *new ModuleRig(load_module("ofi"), "ofi", ofi_double::name,
                                           {{"WEFT_OFI_LIBRARY", ""},
                                            {"WEFT_OFI_PROVIDER", ofi_double::name},
                                            {"WEFT_OFI_PROBE_TIMEOUT", "60s"}});
    Script(*rig.domain, input).play();
}

const bool added =
    add_target({"ofi",
                run,
                600,
                {"a refused offer", "a refused key", "a message", "a notification",
                 "a peer that is dropped", "a transfer", "a failed transfer", "a failed path"}});

} // namespace weft::test::fuzz::ofi_peers
