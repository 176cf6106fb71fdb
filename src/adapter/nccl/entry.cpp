#include "entry.hpp"

#include <atomic>

namespace weft::nccl {
namespace {

std::atomic<Logger> nccl_logger{nullptr};

Result code_for(weft_status status) {
    switch (status) {
    case WEFT_ERR_PEER_LOST:
        return Result::remote_error;
    case WEFT_ERR_INVALID_ARGUMENT:
    case WEFT_ERR_INVALID_ADDRESS:
    case WEFT_ERR_OUT_OF_RANGE:
        return Result::invalid_argument;
    case WEFT_ERR_INVALID_SETTING:
    case WEFT_ERR_MISMATCH:
    case WEFT_ERR_TRUNCATED:
    case WEFT_ERR_FORKED:
        return Result::invalid_usage;
    case WEFT_ERR_INVALID_HANDLE:
    case WEFT_ERR_PROTOCOL:
    case WEFT_ERR_INTERNAL:
        return Result::internal_error;
    default:
        return Result::system_error;
    }
}

} // namespace

void set_logger(Logger logger) {
    nccl_logger = logger;
}

void log(weft_log_level level, std::string_view line) noexcept {
    if (const Logger logger = nccl_logger) {
        const bool warns = level <= WEFT_LOG_WARN;
        logger(warns ? LogLevel::warn : LogLevel::info, warns ? ~0UL : log_init | log_net,
               "libnccl-net-weft", 0, "NET/Weft : %.*s", static_cast<int>(line.size()),
               line.data());
    }
}

Result report_exception() noexcept {
    try {
        throw;
    } catch (const Error& error) {
        log(WEFT_LOG_ERROR, error.what());
        return code_for(error.status());
    } catch (const std::exception& error) {
        log(WEFT_LOG_ERROR, error.what());
        return Result::system_error;
    }
}

} // namespace weft::nccl
