// Reading addresses. They are only parsed here, never dialled.
#include "support/harness.hpp"
#include "wireup/address.hpp"

#include <algorithm>
#include <random>

using namespace weft;
using namespace weft::test;

namespace {

PackedAddress sample(std::mt19937& random) {
    PackedAddress address = new_context_address();
    std::generate(address.secret.begin(), address.secret.end(), std::ref(random));
    return worker_address(address, random());
}

std::vector<std::byte> copy_of(const PackedAddress& address) {
    return {bytes_of(address).begin(), bytes_of(address).end()};
}

bool is_refused(Bytes bytes) {
    const Result<PackedAddress> parsed = parse_address(bytes);
    CHECK(parsed.ok() || (parsed.status().code() == WEFT_ERR_INVALID_ADDRESS &&
                          *parsed.status().message() != '\0'));
    return !parsed.ok();
}

} // namespace

WEFT_TEST(address_comes_back_as_it_was_from_any_alignment) {
    std::mt19937 random(1);
    for (std::size_t skew = 0; skew < 8; ++skew) {
        const PackedAddress address = sample(random);
        std::vector<std::byte> bytes = copy_of(address);
        bytes.insert(bytes.begin(), skew, std::byte{});
        const Result<PackedAddress> parsed = parse_address(Bytes(bytes).subspan(skew));
        CHECK(parsed.ok() && copy_of(*parsed) == copy_of(address));
    }
    CHECK(new_context_address().secret != new_context_address().secret);
}

WEFT_TEST(address_with_two_neighbouring_bytes_damaged_is_refused) {
    std::mt19937 random(2);
    for (int round = 0; round < 100'000; ++round) {
        std::vector<std::byte> bytes = copy_of(sample(random));
        // The checksum lies amid what it covers, so its promise holds on either side of its edges.
        std::size_t at = random() % (bytes.size() - 1);
        at -= at == 1 || at == 3 ? 1 : 0;
        const std::uint32_t damage = 1 + random() % 0xffff;
        bytes[at] ^= static_cast<std::byte>(damage);
        bytes[at + 1] ^= static_cast<std::byte>(damage >> 8U);
        CHECK(is_refused(bytes));
    }
}

WEFT_TEST(address_of_random_bytes_is_refused_but_for_the_checksums_odds) {
    std::mt19937 random(3);
    int accepted = 0;
    for (int round = 0; round < 100'000; ++round) {
        std::vector<std::byte> bytes = copy_of(sample(random));
        for (auto left = 3 + random() % 20; left > 0; --left) {
            bytes[2 + random() % 62] ^= static_cast<std::byte>(1 + random() % 255);
        }
        accepted += is_refused(bytes) ? 0 : 1;
        bytes.resize(random() % 130);
        CHECK(bytes.size() == WEFT_ADDRESS_SIZE || is_refused(bytes));
    }
    CHECK(accepted < 10);
}

WEFT_TEST(address_that_lists_more_ips_than_it_holds_is_refused) {
    PackedAddress address = new_context_address();
    for (unsigned counts = 0; counts <= 0xffff; ++counts) {
        address.ipv4_count = static_cast<std::uint8_t>(counts);
        address.ipv6_count = static_cast<std::uint8_t>(counts >> 8U);
        CHECK_EQUAL(is_refused(bytes_of(worker_address(address, 1))),
                    4U * address.ipv4_count + 16U * address.ipv6_count > address.ips.size());
    }
}

WEFT_TEST(address_of_another_version_is_named_as_such) {
    PackedAddress address = new_context_address();
    address.version = 200;
    CHECK_CONTAINS(parse_address(bytes_of(worker_address(address, 0))).status().message(),
                   "version 200");
}

WEFT_TEST(address_is_described_without_its_secret) {
    PackedAddress address = new_context_address();
    address.secret.fill(0xab);
    const std::string text = describe_address(worker_address(address, 7));
    CHECK(text.ends_with("/7") && text.find("abab") == std::string::npos);
    address.secret.back() = 0;
    CHECK(describe_address(worker_address(address, 7)) != text);
}
