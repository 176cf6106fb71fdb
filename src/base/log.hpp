// One context's log.
#pragma once

#include <weft/transport/status.hpp>
#include <weft/weft.h>

#include <mutex>
#include <string>
#include <unordered_set>

namespace weft {

/// Thread-safe, once the level is set.
class Log : Immovable {
public:
    /// Without a callback, lines go to standard error.
    explicit Log(weft_log_callback callback = nullptr, void* argument = nullptr)
        : callback_(callback), argument_(argument) {}

    /// 0 turns the log off.
    void set_level(int level) { level_ = level; }

    template <typename... Parts>
    void write(weft_log_level level, const Parts&... parts) const {
        if (level <= level_) {
            emit(level, concat(parts...));
        }
    }

    /// Warns, unless there has been a warning with this cause before.
    void warn_once(const std::string& cause, const std::string& line);

private:
    void emit(weft_log_level level, const std::string& line) const;

    weft_log_callback callback_;
    void* argument_;
    int level_ = WEFT_LOG_WARN;
    std::mutex mutex_;
    std::unordered_set<std::string> warned_;
};

/// Writes whole lines to standard error, without the SIGPIPE that a closed pipe would raise.
void write_standard_error(const std::string& lines);

} // namespace weft
