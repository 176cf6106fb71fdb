// The text of a failure that a peer reports.
#include "protocol/connection.hpp"
#include "support/harness.hpp"
#include "wireup/wire.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::string_literals;

WEFT_TEST(a_peers_failure_is_told_in_one_line_that_is_never_empty) {
    const std::initializer_list<std::pair<std::string, std::string>> cases = {
        {"no such key: «7»", "no such key: «7»"},
        {"", "no reason was given"},
        {"\0\n"s, "no reason was given"},
        {"\0one\ntwo\x1b[2J"s, " one two [2J"}};
    for (const auto& [sent, told] : cases) {
        wire::Frame frame = wire::frame(wire::Type::denial, std::int32_t{WEFT_ERR_INVALID_KEY});
        frame.parcel.put_text(sent);
        Status failure;
        CHECK(wire::take_failure(frame.parcel, failure));
        CHECK_EQUAL(failure.message(), told);
        CHECK_EQUAL(
            status_from_peer(WEFT_ERR_INVALID_KEY, std::as_bytes(std::span(sent))).message(),
            "at the peer, " + told);
    }
}
