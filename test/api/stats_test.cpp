// The file of counters that WEFT_STATS_DIR asks for.
#include "api/scenario.hpp"
#include "support/scratch.hpp"

#include <unistd.h>

namespace weft::test {
namespace {

namespace fs = std::filesystem;

Setup writing_to(const std::string& folder, const char* interval = "10ms") {
    return {.settings = {{"STATS_DIR", folder}, {"STATS_INTERVAL", interval}}};
}

/// Not the drafts, which lie beside them for a moment.
std::vector<std::string> files_in(const Scratch& scratch, const std::string& folder) {
    std::vector<std::string> texts;
    for (const fs::path& path : fs::directory_iterator(scratch.path(folder))) {
        if (path.extension() == ".json") {
            texts.push_back(scratch.read(folder + "/" + path.filename().string()));
        }
    }
    return texts;
}

std::string only_file_in(const Scratch& scratch, const std::string& folder) {
    const std::vector<std::string> texts = files_in(scratch, folder);
    CHECK_EQUAL(texts.size(), 1U);
    return texts[0];
}

void put_to_itself(Side& side, int times) {
    const Window window = side.window(WEFT_MEMORY_HOST, 100, 0);
    weft_ep* ep = side.connect(side.address());
    for (int time = 0; time < times; ++time) {
        side.put(ep, window.data(), 10, window.key, 50);
    }
}

void await_text(const Scratch& scratch, const std::string& folder, const std::string& part) {
    wait_until([&] { return only_file_in(scratch, folder).find(part) != std::string::npos; }, part);
}

WEFT_TEST(a_killed_process_leaves_its_stats) {
    const Scratch scratch;
    run_processes(1, [&](Process& process) {
        Side side(writing_to(scratch.path("new/folder")));
        put_to_itself(side, 3);
        await_text(scratch, "new/folder", R"("count": 3, "bytes": 30)"); // Though it does not poll.
        CHECK_CONTAINS(only_file_in(scratch, "new/folder"), "\"pid\": " + show(getpid()) + ",");
        process.kill(0);
    });
    const std::string text = only_file_in(scratch, "new/folder");
    CHECK_CONTAINS(text, R"("closed": false)");
    CHECK_CONTAINS(text, R"({"operation": "put", )");
}

WEFT_TEST(stats_sum_up_closed_workers_and_are_written_at_the_end) {
    const Scratch scratch;
    {
        Side side(writing_to(scratch.path("stats"), "1000s"));
        put_to_itself(side, 2);
        CHECK_OK(weft_worker_destroy(side.worker));
        CHECK_OK(weft_worker_create(side.context, nullptr, &side.worker));
        put_to_itself(side, 5);
        CHECK_CONTAINS(only_file_in(scratch, "stats"), R"("closed": false, "counters": []})");
    }
    CHECK_CONTAINS(only_file_in(scratch, "stats"), R"("closed": true)");
    CHECK_CONTAINS(only_file_in(scratch, "stats"), R"("count": 7, "bytes": 70})");
}

WEFT_TEST(each_context_has_its_own_stats_file_though_the_program_changes_folder) {
    const Scratch scratch;
    fs::current_path(scratch.path());
    {
        const Side first(writing_to("stats"));
        const Side second(writing_to("stats"));
        fs::current_path("/");
    }
    const std::vector<std::string> texts = files_in(scratch, "stats");
    CHECK_EQUAL(texts.size(), 2U);
    for (const std::string& text : texts) {
        CHECK_CONTAINS(text, R"("closed": true)");
    }
}

WEFT_TEST(a_bad_stats_folder_fails_by_name) {
    const Scratch scratch;
    scratch.write("file", "kept");
    const std::string folder = scratch.path("file");
    const weft_setting setting{"STATS_DIR", folder.c_str()};
    const auto params = sized(weft_context_params{
        .settings = &setting, .setting_count = 1, .setting_size = sizeof setting});
    weft_context* context = nullptr;
    CHECK_ERROR(weft_context_create(&params, &context), WEFT_ERR_INVALID_SETTING, "WEFT_STATS_DIR");
    CHECK_EQUAL(scratch.read("file"), "kept");
}

WEFT_TEST(a_stats_folder_that_goes_away_warns_once_and_is_used_again) {
    const Scratch scratch;
    Side side(writing_to(scratch.path("stats")));
    fs::rename(scratch.path("stats"), scratch.path("away"));
    put_to_itself(side, 1);
    wait_until([&] { return !side.logged("out of date").empty(); }, "the warning");
    side.poll_for(50ms);
    fs::rename(scratch.path("away"), scratch.path("stats"));
    await_text(scratch, "stats", R"("count": 1, "bytes": 10)");
    CHECK_EQUAL(side.logged("out of date").size(), 1U);
}

} // namespace
} // namespace weft::test
