#include "core/stats_file.hpp"

#include "base/file.hpp"
#include "base/process.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <ctime>
#include <filesystem>

namespace weft {
namespace {

constexpr int format_version = 1;

std::string host_name() {
    std::array<char, 256> name{};
    return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

/// Random in part, since containers share host names and process ids, and contexts share both.
std::string file_name(std::string host) {
    std::replace_if(
        host.begin(), host.end(),
        [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.'; }, '-');
    return concat("weft-", host, "-", getpid(), "-",
                  format_hex(random_value<std::uint64_t>()).substr(10), ".json");
}

/// A name need not be UTF-8, so whatever is not ASCII is escaped byte by byte.
std::string json_string(std::string_view text) {
    std::string result = "\"";
    for (const char letter : text) {
        if (letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\') {
            result += letter;
        } else {
            std::array<char, 8> escape{};
            std::snprintf(escape.data(), escape.size(), "\\u%04x",
                          static_cast<unsigned char>(letter));
            result += escape.data();
        }
    }
    return result + '"';
}

} // namespace

Result<std::unique_ptr<StatsFile>> StatsFile::start(const Settings& settings, Log& log) {
    const std::string& given = settings["WEFT_STATS_DIR"].text;
    if (given.empty()) {
        return std::unique_ptr<StatsFile>();
    }
    // Absolute, since the program may change its folder later.
    std::error_code error;
    const std::string folder = std::filesystem::absolute(given, error);
    std::unique_ptr<StatsFile> file(new StatsFile(folder, log));
    Status status = error ? system_error("find it", error.value()) : prepare_folder_of(file->path_);
    if (status.ok()) {
        status = replace_file(file->path_, file->text({}, false));
    }
    if (!status.ok()) {
        return Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_STATS_DIR=", given, ": ",
                             status.message());
    }
    const Duration interval = settings.duration("WEFT_STATS_INTERVAL");
    file->thread_ =
        start_thread("weft-stats", [self = file.get(), interval] { self->run(interval); });
    return file;
}

StatsFile::StatsFile(const std::string& folder, Log& log)
    : host_(host_name()), path_(folder + "/" + file_name(host_)), log_(log) {}

StatsFile::~StatsFile() {
    if (!thread_.joinable()) {
        return;
    }
    {
        const std::lock_guard lock(mutex_);
        closing_ = true;
    }
    closing_changed_.notify_one();
    thread_.join();
}

void StatsFile::watch(Counters& counters) {
    const std::lock_guard lock(mutex_);
    watched_.push_back(&counters);
}

void StatsFile::forget(Counters& counters) {
    const std::lock_guard lock(mutex_);
    try {
        if (std::erase(watched_, &counters) > 0) {
            add(counters, forgotten_);
        }
    } catch (const std::bad_alloc&) {
        return; // The worker must close all the same.
    }
}

void StatsFile::add(Counters& counters, Sums& sums) {
    for (const weft_counter& counter : counters.used()) {
        Sum& sum = sums[{counter.operation, counter.protocol, counter.transport, counter.device}];
        sum.count += counter.count;
        sum.bytes += counter.bytes;
    }
}

std::string StatsFile::text(const Sums& sums, bool closed) const {
    std::string rows;
    for (const auto& [names, sum] : sums) {
        rows += concat(rows.empty() ? "" : ",", "\n  {\"operation\": ", json_string(names[0]),
                       ", \"protocol\": ", json_string(names[1]),
                       ", \"transport\": ", json_string(names[2]),
                       ", \"device\": ", json_string(names[3]), ", \"count\": ", sum.count,
                       ", \"bytes\": ", sum.bytes, "}");
    }
    return concat("{\"format\": ", format_version, ", \"host\": ", json_string(host_),
                  ", \"pid\": ", getpid(), ", \"time\": ", std::time(nullptr),
                  ", \"closed\": ", closed ? "true" : "false", ", \"counters\": [", rows, "]}\n");
}

void StatsFile::run(Duration interval) {
    for (bool closed = false; !closed;) {
        std::unique_lock lock(mutex_);
        closed = closing_changed_.wait_for(lock, interval, [this] { return closing_; });
        try {
            update(lock, closed);
        } catch (const std::bad_alloc&) {
            continue; // The file stays as it was, until the next time.
        }
    }
}

/// An idle job writes nothing, which spares a file system that thousands of ranks share.
void StatsFile::update(std::unique_lock<std::mutex>& lock, bool closed) {
    Sums sums = forgotten_;
    for (Counters* counters : watched_) {
        add(*counters, sums);
    }
    lock.unlock();
    if (sums == written_ && !closed) {
        return;
    }
    if (const Status status = replace_file(path_, text(sums, closed)); status.ok()) {
        written_ = std::move(sums);
    } else {
        log_.warn_once("WEFT_STATS_DIR", concat(path_, " is out of date: ", status.message()));
    }
}

} // namespace weft
