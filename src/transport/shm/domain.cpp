// The shm transport: message rings between processes on one host, and direct mappings of the memory
// that weft_mem_alloc gives. Both are nameless files, whose descriptors travel over wire-up.
#include "base/text.hpp"
#include "transport/host_memory.hpp"
#include "transport/shm/iface.hpp"
#include "transport/single_device.hpp"

namespace weft::shm {
namespace {

class FileRegistration final : public Registration {
public:
    explicit FileRegistration(const MemoryRange& range)
        : file_(range.file), offset_(range.file_offset) {}

    Status export_to(const PeerInfo& /*peer*/, Parcel& parcel) override {
        Result<Descriptor> file = duplicate(file_);
        WEFT_TRY(file.status());
        parcel.put(offset_);
        parcel.descriptors.push_back(std::move(*file));
        return {};
    }

private:
    int file_;
    std::uint64_t offset_;
};

class MappedMemory final : public RemoteMemory {
public:
    explicit MappedMemory(Mapping mapping) : mapping_(std::move(mapping)) {
        mapped = mapping_.data();
    }

private:
    Mapping mapping_;
};

class ShmDomain final : public Domain {
public:
    static constexpr const char* transport = "shm";
    static constexpr const char* summary =
        "messages and shared memory between processes on this host";
    static constexpr const char* device = "memory";

    static Result<std::string> describe(Services& /*services*/) {
        WEFT_TRY(create_shared_file("weft-probe", page_size()).status());
        return concat("a ring of ", format_bytes(sizeof(Ring)), " each way for a peer in use");
    }

    explicit ShmDomain(Services& services) {
        const HostCosts costs(services.machine().cpu_kind());
        capabilities_.operations = can_put | can_get | can_message | can_map;
        capabilities_.local_kinds = host_kinds;
        capabilities_.remote_kinds = kind_bit(WEFT_MEMORY_SHARED);
        capabilities_.max_payload = max_payload;
        capabilities_.transfer_cost = costs.copy(40, 10);
        capabilities_.message_cost = costs.ring();
    }

    [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

    Result<std::unique_ptr<Iface>> open_iface(Copier* /*copier*/) override {
        Result<Bell> bell = Bell::create();
        WEFT_TRY(bell.status());
        return std::make_unique<ShmIface>(capabilities_, std::move(*bell));
    }

    Result<std::unique_ptr<Registration>> register_memory(const MemoryRange& range) override {
        return std::make_unique<FileRegistration>(range);
    }

    Result<std::unique_ptr<RemoteMemory>>
    import_memory(const PeerInfo& /*peer*/, const RemoteRange& range, Parcel& parcel) override {
        std::uint64_t offset = 0;
        if (!parcel.take(offset) || parcel.descriptors.size() != 1) {
            return malformed("key");
        }
        Result<Mapping> mapping = Mapping::map(parcel.descriptors[0], offset, range.length,
                                               range.writable ? Mapping::Use::user_writable
                                                              : Mapping::Use::user_read_only);
        WEFT_TRY(mapping.status());
        return std::make_unique<MappedMemory>(std::move(*mapping));
    }

private:
    Capabilities capabilities_;
};

} // namespace

const ModuleInfo* module_info() {
    static const ModuleInfo info{.settings = {}, .open = SingleDevice<ShmDomain>::open_module};
    return &info;
}

} // namespace weft::shm
