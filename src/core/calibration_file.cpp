#include "core/calibration_file.hpp"

#include "base/file.hpp"
#include "base/setting_value.hpp"
#include "base/text.hpp"

#include <cstdlib>
#include <filesystem>

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t largest_file = std::size_t{1} << 20;

/// By the XDG base directory specification, which has relative paths ignored.
std::string cache_folder() {
    for (const auto& [name, rest] : {std::pair("XDG_CACHE_HOME", ""), {"HOME", "/.cache"}}) {
        if (const char* base = secure_getenv(name); base != nullptr && base[0] == '/') {
            return concat(base, rest, "/weft/calibration");
        }
    }
    return {};
}

fs::file_type type_of(const std::string& path) {
    std::error_code unknown;
    return fs::status(path, unknown).type();
}

Result<CalibrationText> read(const std::string& path) {
    // Opening a pipe would wait for its writer, and a device must not be replaced.
    if (const fs::file_type type = type_of(path); type != fs::file_type::regular &&
                                                  type != fs::file_type::not_found &&
                                                  type != fs::file_type::none) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "it is not an ordinary file");
    }
    const Result<std::string> text = read_file(path, largest_file);
    WEFT_TRY(text.status());
    return CalibrationText::parse(*text);
}

Status check_fresh(const MachineIdentity& then, const MachineIdentity& now) {
    const auto stale = [](const char* what, const std::string& was, const std::string& is) {
        return Status::error(WEFT_ERR_MISMATCH, "it is stale: it was measured with other ", what,
                             " (then ", was, ", and now ", is, ")");
    };
    if (then.hardware != now.hardware) {
        return stale("hardware", then.hardware, now.hardware);
    }
    return then.drivers == now.drivers ? Status() : stale("drivers", then.drivers, now.drivers);
}

} // namespace

CalibrationFile::CalibrationFile(const SettingValue& setting) {
    const std::string word = lower_case(setting.text);
    const std::optional<bool> wanted = word == "auto" ? true : truth_of(word);
    is_off_ = wanted == false;
    is_named_ = !wanted.has_value();
    if (is_named_) {
        place_ = setting.text;
        is_folder_ = place_.ends_with('/') || type_of(place_) == fs::file_type::directory;
    } else if (!is_off_) {
        place_ = cache_folder();
    }
}

std::string CalibrationFile::path_for(const MachineIdentity& machine) const {
    const std::string name =
        concat(short_digest(machine.hardware), "-", short_digest(machine.drivers), ".txt");
    return is_folder_ ? (fs::path(place_) / name).string() : place_;
}

std::string CalibrationFile::nearest_to(const MachineIdentity& machine) const {
    std::string path = path_for(machine);
    if (!is_folder_ || type_of(path) != fs::file_type::not_found) {
        return path;
    }
    const std::string hardware = short_digest(machine.hardware) + "-";
    for (const fs::path& file : list_folder(place_)) {
        if (const std::string name = file.filename();
            name.starts_with(hardware) && name.ends_with(".txt")) {
            return file;
        }
    }
    return path;
}

Calibration CalibrationFile::load(const Log& log) const {
    // Who has never calibrated pays one system call.
    if (place_.empty() || (!is_named_ && type_of(place_) != fs::file_type::directory)) {
        return {};
    }
    const MachineIdentity machine = MachineIdentity::read();
    const std::string path = nearest_to(machine);
    Result<CalibrationText> stored = read(path);
    const Status status = stored.ok() ? check_fresh(stored->machine, machine) : stored.status();
    if (status.ok()) {
        log.write(WEFT_LOG_INFO, "measured costs come from ", path);
        return std::move(stored->calibration);
    }
    if (is_named_ || status.code() != WEFT_ERR_NOT_FOUND) {
        log.write(WEFT_LOG_WARN, "the calibration in ", path, " is ignored: ", status.message(),
                  " (run weft-info --calibrate, or set WEFT_CALIBRATION=off)");
    }
    return {};
}

Result<std::string> CalibrationFile::save(const Calibration& fresh) const {
    if (place_.empty()) {
        return Status::error(WEFT_ERR_INVALID_SETTING, "there is nowhere to save a calibration: ",
                             is_off_ ? "WEFT_CALIBRATION is off"
                                     : "set HOME, XDG_CACHE_HOME or WEFT_CALIBRATION");
    }
    CalibrationText text{MachineIdentity::read(), fresh};
    const std::string path = path_for(text.machine);
    const auto refuse = [&](const Status& why) {
        return Status::error(why.code(), "cannot save the calibration in ", path, ": ",
                             why.message(), " (WEFT_CALIBRATION can name another place)");
    };
    // Only a file that is surely of no use to anybody is replaced.
    if (Result<CalibrationText> stored = read(path); !stored.ok()) {
        const weft_status code = stored.status().code();
        if (code != WEFT_ERR_NOT_FOUND && code != WEFT_ERR_INVALID_ARGUMENT) {
            return refuse(stored.status());
        }
    } else if (stored->machine.hardware != text.machine.hardware) {
        return refuse(Status::error(WEFT_ERR_MISMATCH, "it holds that of other hardware, ",
                                    stored->machine.hardware));
    } else if (stored->machine == text.machine) {
        text.calibration.situations.merge(stored->calibration.situations);
    }
    const std::string content = text.format();
    Status status =
        content.size() <= largest_file
            ? prepare_folder_of(path)
            : Status::error(WEFT_ERR_LIMIT, "it would be larger than ", format_bytes(largest_file));
    if (status.ok() && !fresh.situations.empty()) {
        status = replace_file(path, content);
    }
    return status.ok() ? Result<std::string>(path) : refuse(status);
}

} // namespace weft
