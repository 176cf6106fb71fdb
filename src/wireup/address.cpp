#include "wireup/address.hpp"

#include "base/system.hpp"
#include "base/text.hpp"
#include "wireup/digest.hpp"

#include <bit>

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint8_t address_magic = 'W';
constexpr std::uint8_t address_version = 1;

/// CRC-16/CCITT, which notices any damage to two neighbouring bytes.
std::uint16_t checksum_of(PackedAddress address) {
    address.checksum = 0;
    std::uint32_t remainder = 0xffff;
    for (const std::byte byte : bytes_of(address)) {
        remainder ^= std::to_integer<std::uint32_t>(byte) << 8U;
        for (int bit = 0; bit < 8; ++bit) {
            remainder = remainder << 1U ^ ((remainder & 0x8000U) != 0 ? 0x11021U : 0);
        }
    }
    return static_cast<std::uint16_t>(remainder);
}

template <typename... Parts>
Status invalid(const Parts&... parts) {
    return Status::error(WEFT_ERR_INVALID_ADDRESS, parts...);
}

} // namespace

PackedAddress new_context_address() {
    PackedAddress address{};
    address.magic = address_magic;
    address.version = address_version;
    address.secret = random_value<Secret>();
    return worker_address(address, 0);
}

PackedAddress worker_address(PackedAddress context, std::uint32_t worker) {
    context.worker = worker;
    context.checksum = checksum_of(context);
    return context;
}

Result<PackedAddress> parse_address(Bytes bytes) {
    PackedAddress address{};
    if (bytes.size() < sizeof address) {
        return invalid("the address is cut short: it has ", bytes.size(), " of ", sizeof address,
                       " bytes");
    }
    std::memcpy(&address, bytes.data(), sizeof address);
    if (address.magic != address_magic) {
        return invalid("these bytes are not a Weft address");
    }
    if (address.version != address_version) {
        return invalid("the address has version ", unsigned{address.version},
                       ", and this Weft reads version ", unsigned{address_version},
                       ": it is garbled, or from another release");
    }
    if (bytes.size() > sizeof address) {
        return invalid("the address has ", bytes.size(), " bytes, where ", sizeof address,
                       " were expected");
    }
    if (address.checksum != checksum_of(address) ||
        address.ipv4_count * 4U + address.ipv6_count * 16U > address.ips.size()) {
        return invalid("the address is garbled: its checksum does not match");
    }
    return address;
}

std::string describe_address(const PackedAddress& address) {
    std::uint64_t start = 0;
    for (const Identity identity = identity_of(address.secret);
         const std::uint8_t byte : std::span(identity).first(4)) {
        start = start << 8U | byte;
    }
    return concat(format_hex(start).substr(10), "/", address.worker);
}

} // namespace weft
