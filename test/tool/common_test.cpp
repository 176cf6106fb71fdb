// What the tools share: sizes, times, units, tables and the peer process.

#include "common/arguments.hpp"
#include "common/errors.hpp"
#include "common/peer.hpp"
#include "common/table.hpp"
#include "common/units.hpp"
#include "support/harness.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

using namespace weft::tool;

namespace {

template <typename Exception, typename Action>
std::string thrown_by(const Action& action) {
    try {
        action();
    } catch (const Exception& error) {
        return error.what();
    }
    FAIL("nothing was thrown");
}

/// A stream whose text shows only once it has been flushed.
class Capture {
public:
    Capture() : stream_(open_memstream(&text_, &length_)) {}
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;
    ~Capture() {
        std::fclose(stream_);
        std::free(text_);
    }

    [[nodiscard]] std::FILE* stream() const { return stream_; }
    [[nodiscard]] std::string text() const { return {text_, length_}; }

private:
    char* text_ = nullptr;
    std::size_t length_ = 0;
    std::FILE* stream_;
};

} // namespace

WEFT_TEST(sizes_are_read_in_every_spelling) {
    CHECK_EQUAL(parse_size("0"), 0U);
    CHECK_EQUAL(parse_size("8B"), 8U);
    for (const char* text : {"65536", "64k", "64K", "64kb", "64KiB", " 64 KB "}) {
        CHECK_EQUAL(parse_size(text), 65536U);
    }
    CHECK_EQUAL(parse_size("1.5M"), 3U << 19);
    CHECK_EQUAL(parse_size("5G"), std::uint64_t{5} << 30);
    CHECK_EQUAL(parse_size("18446744073709551615"), UINT64_MAX);
}

WEFT_TEST(bad_size_is_a_usage_error_that_quotes_it) {
    for (const std::string text : {"", "K", ".", "-1", "1.5", "1.2.3K", "4X", "4Ki", "0x10", "1e3",
                                   "18446744073709551616", "99999999T"}) {
        CHECK_CONTAINS(thrown_by<UsageError>([&] { parse_size(text); }), "'" + text + "'");
    }
}

WEFT_TEST(times_are_read_in_every_unit) {
    for (const char* text : {"90s", "90 Seconds", " 1.5min ", "90000MS", "90000000us", ".025h"}) {
        CHECK_EQUAL(parse_time(text).count(), 90.0);
    }
    CHECK_EQUAL(parse_time("0.001s").count(), 0.001);
}

WEFT_TEST(time_needs_a_unit_and_has_limits) {
    for (const std::string text : {"", "100", "ms", "-1s", "1e3ms", "1.2.3s", "4K", "1ms,msec"}) {
        CHECK_CONTAINS(thrown_by<UsageError>([&] { parse_time(text); }),
                       "100ms or 40s, not '" + text + "'");
    }
    for (const char* text : {"0s", "999us", "61min"}) {
        CHECK_CONTAINS(thrown_by<UsageError>([&] { parse_time(text); }), "from 1ms to 1h");
    }
}

WEFT_TEST(one_memory_kind_stands_for_both_sides) {
    CHECK_EQUAL(parse_memory_pair("shared").local, WEFT_MEMORY_SHARED);
    CHECK_EQUAL(parse_memory_pair("shared").remote, WEFT_MEMORY_SHARED);
    CHECK_EQUAL(parse_memory_pair("Pinned, CUDA-VMM").local, WEFT_MEMORY_PINNED);
    CHECK_EQUAL(parse_memory_pair("Pinned, CUDA-VMM").remote, WEFT_MEMORY_CUDA_VMM);
    for (const char* text : {"", "gpu", "host,", "host,host,host"}) {
        CHECK_CONTAINS(thrown_by<UsageError>([&] { parse_memory_pair(text); }), "cuda-managed");
    }
}

WEFT_TEST(figures_keep_three_digits_across_units) {
    CHECK_EQUAL(format_size(1023), "1023 B");
    CHECK_EQUAL(format_size(4096), "4 KiB");
    CHECK_EQUAL(format_size(4097), "4.0 KiB");
    CHECK_EQUAL(format_size(UINT64_MAX), "16.0 EiB");
    CHECK_EQUAL(format_microseconds(0.085), "85.0 ns");
    CHECK_EQUAL(format_microseconds(999.7), "1.00 ms");
    CHECK_EQUAL(format_bandwidth(0.0521), "0.052 GB/s");
    CHECK_EQUAL(format_bandwidth(1432.4), "1432 GB/s");
    CHECK_EQUAL(format_rate(25.14e6), "25.1 M/s");
}

WEFT_TEST(table_flushes_each_row_and_recovers_from_a_wide_cell) {
    const Capture out;
    const Table table({{"NAME", 6}, {"N", 5, Align::right}, {"NOTE"}}, out.stream());
    table.print_header();
    CHECK_EQUAL(out.text(), "NAME        N  NOTE\n");
    table.print_row({"put", "12", "fine"});
    table.print_row({"too-wide", "3", "fine"});
    table.print_row({"short"});
    CHECK_EQUAL(out.text(), "NAME        N  NOTE\n"
                            "put        12  fine\n"
                            "too-wide    3  fine\n"
                            "short\n");
}

WEFT_TEST(last_column_wraps_under_itself) {
    const Capture out;
    const std::string word(50, 'x');
    Table({{"A"}, {"B"}}, out.stream()).print_all({{"one", word + " " + word}});
    CHECK_EQUAL(out.text(), "A    B\none  " + word + "\n     " + word + "\n");
}

WEFT_TEST(peer_is_another_process_that_answers) {
    PeerProcess peer("peer", [](Channel& channel) {
        channel.send_text(channel.receive_text() + "!");
        channel.send(getpid());
    });
    CHECK(!peer.channel().readable());
    const std::string long_text(900'000, 'x');
    peer.channel().send_text(long_text);
    CHECK(peer.channel().receive_text() == long_text + "!");
    CHECK_EQUAL(peer.channel().receive<pid_t>(), peer.pid());
    peer.join();
}

WEFT_TEST(dead_peer_is_an_error_and_no_hang) {
    PeerProcess peer("peer", [](Channel&) { raise(SIGKILL); });
    CHECK_CONTAINS(thrown_by<PeerGone>([&] { return peer.channel().receive<int>(); }), "ended");
    CHECK_CONTAINS(thrown_by<PeerGone>([&] { peer.channel().send(1); }), "ended");
    CHECK_CONTAINS(thrown_by<PeerGone>([&] { peer.join(); }), "Killed");
}

WEFT_TEST(peer_dies_with_its_parent) {
    PeerProcess parent("parent", [](Channel& channel) {
        PeerProcess child("child", [&](Channel&) {
            channel.send(true);
            pause();
        });
        pause();
    });
    CHECK(parent.channel().receive<bool>());
    kill(parent.pid(), SIGKILL);
    // The child holds the channel too, so this ends only once it is gone.
    CHECK_CONTAINS(thrown_by<PeerGone>([&] { return parent.channel().receive<int>(); }), "ended");
}
