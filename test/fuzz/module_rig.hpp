// For the targets that drive one transport through its contract alone: stand-ins for the context
// and for the worker.
#pragma once

#include "base/settings.hpp"
#include "fuzz/fuzz.hpp"

#include <list>

namespace weft::test::fuzz {

/// Loads a file, by its path from the folder of this program.
void* load_library(const char* path);
const ModuleInfo& load_module(const char* name);

/// One device of a module, which lasts for all inputs.
class ModuleRig final : public Services {
public:
    /// An empty value in `given` is empty, and does not stand for the default.
    ModuleRig(const ModuleInfo& info, std::string_view transport, const std::string& device,
              const Settings::Pairs& given);

    [[nodiscard]] const SettingValue& setting(std::string_view name) const override;
    void log(weft_log_level /*level*/, std::string_view /*line*/) override {}
    Machine& machine() override { FAIL("a double is nowhere in the machine"); }

    Module module;
    std::unique_ptr<Domain> domain;

private:
    Settings settings_;
    std::map<std::string, SettingValue, std::less<>> empty_;
};

/// Does to an adapter's transport what a worker would, for one peer. Each buffer is an allocation
/// of its own, freed as soon as the contract allows it.
class Caller final : MessageSink {
public:
    Caller(Domain& domain, Input& input);

    /// The bytes, of which the input may have changed some. Then the peer is no longer faultless.
    std::vector<std::byte> garbled(Bytes bytes, std::size_t odds = 24);
    /// False if the peer's offer, which may be garbled, is refused.
    bool connect(const Parcel& theirs);

    /// Imports a key or borrows a loan, for the transfers from now on.
    void take_key(Bytes key);
    /// Posts a message, a put, a get or an atomic.
    void post();
    void poll() { iface_->progress(); }

    /// The transport must have handed on these messages if the peer is faultless, and else some of
    /// the first.
    void expect(const std::vector<std::string>& messages, std::size_t notifications);
    /// Aborts the endpoint, after which every operation must end.
    void finish();

    static std::string text_of(std::uint8_t type, Bytes header, Bytes payload);

    /// The transport's own.
    Parcel offer;
    /// Until this is cleared the path must not break.
    bool is_faultless = true;

private:
    struct Operation final : Completion {
        void complete(Status status) override;

        std::vector<std::byte> buffer;
        Segment segment;
        std::uint64_t old_value = 0;
        bool is_pending = false;
    };

    void post_transfer(Direction direction);
    void post_short_puts();
    void note_start(Operation& operation, const Status& started) const;

    bool receive(std::uint8_t type, Bytes header, Bytes payload) override;
    bool receive_bulk(std::uint8_t type, Bytes header, Payload& payload) override;
    void notified(std::uint32_t immediate, std::uint64_t length) override;
    void broken(Status why) override;

    Domain& domain_;
    Input& input_;
    GateWords words_{42};
    Gate gate_{words_, 42};
    std::list<Operation> operations_;
    std::vector<std::string> heard_;
    std::size_t notifications_ = 0;
    bool stalls_ = true;
    bool is_broken_ = false;

    std::unique_ptr<Iface> iface_;
    std::unique_ptr<Endpoint> endpoint_;
    std::vector<std::unique_ptr<RemoteMemory>> imported_;
    RemoteMemory* remote_ = nullptr;
};

} // namespace weft::test::fuzz
