#include "fuzz/module_rig.hpp"

#include "support/processes.hpp"

#include <dlfcn.h>

#include <filesystem>

namespace weft::test::fuzz {

void* load_library(const char* path) {
    const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    void* library = dlopen((folder / path).c_str(), RTLD_NOW);
    if (library == nullptr) {
        FAIL(dlerror());
    }
    return library;
}

const ModuleInfo& load_module(const char* name) {
    void* library = load_library(concat("module/.libs/libweft-", name, ".so").c_str());
    return *reinterpret_cast<decltype(&weft_module_info)>(dlsym(library, "weft_module_info"))();
}

ModuleRig::ModuleRig(const ModuleInfo& info, std::string_view transport, const std::string& device,
                     const Settings::Pairs& given)
    : settings_(*Settings::load({}, given)) {
    CHECK_EQUAL(std::string(settings_.add(info.settings).message()), "");
    for (const auto& [name, value] : given) {
        if (value.empty()) {
            empty_[name] = {};
        }
    }
    module = info.open(*this);
    for (const std::unique_ptr<Component>& component : module.components) {
        if (component->name() == transport) {
            (void)component->devices(); // Some find theirs only then.
            Result<std::unique_ptr<Domain>> opened = component->open_domain(device);
            CHECK_EQUAL(std::string(opened.status().message()), "");
            domain = std::move(*opened);
        }
    }
    CHECK(domain != nullptr);
}

const SettingValue& ModuleRig::setting(std::string_view name) const {
    const auto found = empty_.find(name);
    return found != empty_.end() ? found->second : settings_[name];
}

Caller::Caller(Domain& domain, Input& input) : domain_(domain), input_(input) {
    Result<std::unique_ptr<Iface>> iface = domain.open_iface(nullptr);
    CHECK(iface.ok());
    iface_ = std::move(*iface);
    Result<std::unique_ptr<Endpoint>> endpoint = iface_->accept_peer({}, offer);
    CHECK_EQUAL(std::string(endpoint.status().message()), "");
    endpoint_ = std::move(*endpoint);
}

std::vector<std::byte> Caller::garbled(Bytes bytes, std::size_t odds) {
    std::vector<std::byte> copy = copy_of(bytes);
    input_.garble(copy, odds);
    is_faultless = is_faultless && std::ranges::equal(copy, bytes);
    return copy;
}

bool Caller::connect(const Parcel& theirs) {
    Parcel parcel;
    parcel.bytes = garbled(theirs.bytes, 5);
    if (const Status connected = endpoint_->connect(parcel); !connected.ok()) {
        check_failure(connected.code(), connected.message());
        CHECK(!is_faultless);
        reach("a refused offer");
        return false;
    }
    endpoint_->activate(*this);
    return true;
}

void Caller::take_key(Bytes key) {
    const RemoteRange range{.length = 1U << 20U};
    Parcel parcel;
    parcel.bytes = copy_of(key);
    input_.garble(parcel.bytes, 3);
    const std::size_t length = parcel.bytes.size();
    Status taken;
    if (input_.one_in(2)) {
        const Result<RemoteMemory*> borrowed = endpoint_->borrow(parcel.bytes, range, {});
        taken = borrowed.status();
        remote_ = borrowed.ok() ? *borrowed : remote_;
    } else if (auto imported = domain_.import_memory({}, range, parcel); imported.ok()) {
        remote_ = imported_.emplace_back(std::move(*imported)).get();
    } else {
        taken = imported.status();
    }
    if (taken.ok()) {
        CHECK(length >= key.size());
    } else {
        CHECK(length != key.size() && taken.code() == WEFT_ERR_PROTOCOL);
        reach("a refused key");
    }
}

void Caller::post() {
    const std::size_t kind = remote_ == nullptr ? 0 : input_.below(6);
    if (kind == 0) {
        const std::vector<std::byte> bytes(
            input_.among<std::size_t>({8, 0, 200, domain_.capabilities().max_payload}));
        const Urgency urgency = input_.among({Urgency::soon, Urgency::later});
        CHECK(!endpoint_->send({7, urgency, bytes_of(kind), bytes}).failed());
    } else if (kind <= 2) {
        post_transfer(kind == 1 ? Direction::put : Direction::get);
    } else if (kind <= 4) {
        post_short_puts();
    } else if ((domain_.capabilities().operations & can_atomic) != 0) {
        Operation& operation = operations_.emplace_back();
        const Status started = endpoint_->atomic(*remote_, 0, {}, operation.old_value, operation);
        // A garbled key may have put the word out of line.
        if (started.code() != WEFT_ERR_UNSUPPORTED) {
            note_start(operation, started);
        }
    }
}

void Caller::post_transfer(Direction direction) {
    Operation& operation = operations_.emplace_back();
    operation.buffer.resize(input_.among<std::size_t>({8, 1, 300, 2'000, 9'000}));
    operation.segment = {operation.buffer.data(), 0, operation.buffer.size()};
    Transfer transfer{{&operation.segment, 1}, {}, remote_, &gate_, input_.one_in(4)};
    if (direction == Direction::put && input_.one_in(3)) {
        transfer.immediate = 5;
    }
    note_start(operation, endpoint_->transfer(direction, transfer, operation));
}

void Caller::post_short_puts() {
    ShortPuts puts{.gate = &gate_};
    endpoint_->describe_short_puts(*remote_, puts);
    for (int count = 0; puts.longest > 0 && count < 2; ++count) {
        std::vector<std::byte> bytes(8);
        Operation& operation = operations_.emplace_back();
        puts.completion = &operation;
        puts.next = {bytes.data(), 0, bytes.size()};
        operation.is_pending = puts.post(puts);
        if (operation.is_pending) {
            reach("a short put");
        }
    }
}

void Caller::note_start(Operation& operation, const Status& started) const {
    operation.is_pending = started.is_pending();
    if (started.failed()) {
        check_failure(started.code(), started.message());
        CHECK(!is_faultless);
    }
}

void Caller::Operation::complete(Status status) {
    CHECK(std::exchange(is_pending, false));
    buffer = std::vector<std::byte>();
    if (!status.ok()) {
        check_failure(status.code(), status.message());
    }
    reach(status.ok() ? "a transfer" : "a failed transfer");
}

void Caller::expect(const std::vector<std::string>& messages, std::size_t notifications) {
    stalls_ = false;
    if (is_faultless) {
        wait_until(
            [&] {
                poll();
                return heard_.size() >= messages.size() && notifications_ >= notifications;
            },
            "all that a faultless peer has sent");
        CHECK(heard_ == messages && notifications_ == notifications);
        return;
    }
    while (iface_->progress() > 0) {
    }
    CHECK(heard_.size() <= messages.size() &&
          std::equal(heard_.begin(), heard_.end(), messages.begin()));
}

void Caller::finish() {
    endpoint_->abort(Status::error(WEFT_ERR_CANCELED, "the worker is closing"));
    is_broken_ = true;
    wait_until(
        [&] {
            poll();
            return std::ranges::none_of(operations_, &Operation::is_pending);
        },
        "the operations to end");
    CHECK(words_.quiet());
}

std::string Caller::text_of(std::uint8_t type, Bytes header, Bytes payload) {
    return concat(type, " ", header.size(), " ", Input(header).text(), Input(payload).text());
}

bool Caller::receive(std::uint8_t type, Bytes header, Bytes payload) {
    CHECK(!is_broken_ && header.size() <= max_message_header);
    if (stalls_ && input_.one_in(4)) {
        return false;
    }
    heard_.push_back(text_of(type, header, payload));
    reach("a message");
    return true;
}

bool Caller::receive_bulk(std::uint8_t /*type*/, Bytes /*header*/, Payload& /*payload*/) {
    FAIL("an adapter has no bulk messages");
}

void Caller::notified(std::uint32_t /*immediate*/, std::uint64_t /*length*/) {
    CHECK(!is_broken_);
    ++notifications_;
    reach("a notification");
}

void Caller::broken(Status why) {
    CHECK(!is_faultless && !std::exchange(is_broken_, true));
    check_failure(why.code(), why.message());
    reach(why.code() == WEFT_ERR_PROTOCOL ? "a peer that is dropped" : "a failed path");
}

} // namespace weft::test::fuzz
