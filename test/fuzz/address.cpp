// Addresses, packed and written out. They are parsed, and never dialled or resolved.
#include "wireup/address.hpp"
#include "fuzz/fuzz.hpp"
#include "wireup/tcp_port.hpp"

namespace weft::test::fuzz::addresses {

void read_packed(Bytes bytes) {
    const Result<PackedAddress> address = parse_address(bytes);
    if (!address.ok()) {
        CHECK_EQUAL(address.status().code(), WEFT_ERR_INVALID_ADDRESS);
        reach("a refused address");
        return;
    }
    CHECK(copy_of(bytes_of(worker_address(*address, address->worker))) == copy_of(bytes));
    CHECK(describe_address(*address).ends_with(concat("/", address->worker)));
    std::size_t used = 0;
    for (const Place& place : advertised_places(*address)) {
        used += place.ip_size();
        const Result<PlaceName> name = PlaceName::parse(place.text());
        CHECK(name.ok() && name->port == address->port);
        CHECK(Place::parse_ip(name->host) == place.at_port(0));
        reach("an address with places");
    }
    CHECK(used <= address->ips.size());
}

void read_advertised(std::string_view text) {
    const Result<Settings> settings = Settings::load({}, {{"TCP_ADVERTISE", std::string(text)}});
    PackedAddress address = new_context_address();
    if (const Status status =
            settings.ok() ? advertise({}, 7000, *settings, address) : settings.status();
        !status.ok()) {
        CHECK_CONTAINS(status.message(), "WEFT_TCP_ADVERTISE");
        return;
    }
    CHECK(address.port != 0 && parse_address(bytes_of(worker_address(address, 1))).ok());
    reach("advertised places");
}

void run(Input& input) {
    const std::size_t form = input.below(4);
    if (form == 0) {
        read_packed(input.bytes(SIZE_MAX));
    } else if (form == 1) {
        // With the right checksum, which a fuzzer would seldom find.
        const auto address = input.any<PackedAddress>();
        read_packed(bytes_of(worker_address(address, address.worker)));
    } else if (form == 2) {
        read_advertised(input.text());
    } else if (const Result<PlaceName> name = PlaceName::parse(input.text()); name.ok()) {
        const Result<PlaceName> again = PlaceName::parse(name->text());
        CHECK(again.ok() && again->host == name->host && again->port == name->port);
        reach("a host and port");
    }
}

std::vector<std::string> seeds() {
    PackedAddress address = new_context_address();
    address.secret = {};
    address.ipv4_count = address.ipv6_count = 1;
    address = worker_address(address, 3);
    const std::string packed(reinterpret_cast<const char*>(&address), sizeof address);
    return {'\0' + packed, '\1' + packed, "\002192.0.2.7, [2001:db8::7]:7001, :7001",
            "\003node7:7000", "\003[2001:db8::7]:7000"};
}

const bool added = add_target(
    {"address",
     run,
     4'000,
     {"a refused address", "an address with places", "advertised places", "a host and port"},
     seeds});

} // namespace weft::test::fuzz::addresses
