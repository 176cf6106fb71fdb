// Serving a list: each item once, and none lost to an exception.
#include "base/list.hpp"
#include "support/harness.hpp"

#include <array>
#include <new>
#include <string>

namespace weft::test {
namespace {

struct Item : ListNode<> {
    char name = 0;
};

struct Agenda {
    Agenda() {
        char name = 'a';
        for (Item& item : items) {
            item.name = name++;
            list.push_back(item);
        }
    }

    std::string serve_all() {
        std::string served;
        list.serve_each([&](const Item& item) { served += item.name; });
        return served;
    }

    std::array<Item, 3> items;
    List<Item> list;
};

WEFT_TEST(list_serves_an_item_that_returns_only_the_next_time) {
    Agenda agenda;
    std::string served;
    agenda.list.serve_each([&](Item& item) {
        served += item.name;
        if (item.name != 'b') {
            agenda.list.push_back(item);
        }
    });
    CHECK_EQUAL(served, "abc");
    CHECK_EQUAL(agenda.serve_all(), "ac");
    CHECK(agenda.list.empty());
}

WEFT_TEST(list_keeps_what_an_exception_left_unserved) {
    for (const bool returns_first : {false, true}) {
        Agenda agenda;
        const auto fail_at_b = [&](Item& item) {
            if (item.name == 'b') {
                if (returns_first) {
                    agenda.list.push_back(item);
                }
                throw std::bad_alloc();
            }
        };
        try {
            agenda.list.serve_each(fail_at_b);
            FAIL("the exception was lost");
        } catch (const std::bad_alloc&) {
            CHECK_EQUAL(agenda.serve_all(), "cb");
        }
    }
}

} // namespace
} // namespace weft::test
