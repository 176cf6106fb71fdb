// The completion queue, against a plain list.
#include "resource/completion_queue.hpp"
#include "support/harness.hpp"

#include <array>
#include <random>

using namespace weft;
using namespace weft::test;

WEFT_TEST(queue_gives_each_entry_once_and_in_order_as_it_wraps_and_grows) {
    weft_worker worker;
    CompletionQueue queue(worker, 100);
    std::mt19937 random(1);
    std::deque<std::pair<std::uint64_t, bool>> expected;
    std::size_t reserved = 0;
    std::uint64_t counter = 0;
    std::uint64_t successes = 0;
    std::size_t most_unread = 0;
    for (std::uint64_t step = 0; step < 200'000; ++step) {
        const bool filling = step / 5'000 % 2 == 0;
        if (const auto move = random() % 100; move < 50) {
            queue.reserve();
            ++reserved;
        } else if (move < 99 - (filling ? 0U : 8U) && reserved > 0) {
            const bool fails = random() % 10 == 0;
            const bool silent = random() % 5 == 0;
            Report{.cq = &queue, .counter = &counter, .silent = silent, .peer = step, .length = 9}
                .deliver(fails ? Status::error(WEFT_ERR_DEVICE, "failure ", step) : Status());
            --reserved;
            successes += fails ? 0 : 1;
            if (fails || !silent) {
                expected.emplace_back(step, fails);
            }
        } else {
            std::array<weft_completion, 32> entries{};
            const std::size_t room = random() % entries.size();
            const std::size_t count = queue.read(entries.data(), room, sizeof entries[0]);
            CHECK_EQUAL(count, std::min(room, expected.size()));
            for (std::size_t index = 0; index < count; ++index, expected.pop_front()) {
                const auto [peer, failed] = expected.front();
                const weft_completion& entry = entries[index];
                CHECK(entry.peer == peer && entry.length == (failed ? 0 : 9));
                CHECK_EQUAL(entry.status, failed ? WEFT_ERR_DEVICE : WEFT_OK);
                CHECK(failed ? entry.error == concat("failure ", peer) : entry.error == nullptr);
            }
        }
        CHECK_EQUAL(queue.is_full(), expected.size() >= 100);
        CHECK_EQUAL(queue.is_in_use(), reserved > 0);
        most_unread = std::max(most_unread, queue.unread());
    }
    CHECK_EQUAL(counter, successes);
    CHECK(most_unread > 500);
}

WEFT_TEST(queue_keeps_all_the_messages_of_one_read) {
    weft_worker worker;
    CompletionQueue queue(worker, 0);
    std::vector<weft_completion> entries(2'000);
    const auto fail_all = [&](const char* text) {
        for (std::size_t index = 0; index < entries.size(); ++index) {
            queue.reserve();
            Report{.cq = &queue}.deliver(Status::error(WEFT_ERR_DEVICE, text, index));
        }
    };
    fail_all("first ");
    CHECK_EQUAL(queue.read(entries.data(), entries.size(), sizeof entries[0]), entries.size());
    fail_all("later ");
    for (std::size_t index = 0; index < entries.size(); ++index) {
        CHECK_EQUAL(std::string(entries[index].error), concat("first ", index));
    }
}

WEFT_TEST(a_reservation_that_may_not_grow_the_ring_stays_within_it) {
    weft_worker owner;
    weft::CompletionQueue queue(owner, 100);
    for (std::size_t index = 0; index < 100; ++index) {
        if (!queue.try_reserve()) {
            queue.reserve();
        }
    }
    CHECK(!queue.try_reserve());
    for (std::size_t index = 0; index < 100; ++index) {
        queue.add().length = index;
    }
    for (std::size_t index = 0; index < 100; ++index) {
        weft_completion entry{};
        CHECK_EQUAL(queue.read(&entry, 1, sizeof entry), 1U);
        CHECK_EQUAL(entry.length, index);
    }
}
