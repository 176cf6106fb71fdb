#include "base/file.hpp"

#include "base/system.hpp"
#include "base/text.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>

namespace weft {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const std::string& path) {
    std::error_code error;
    const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
    return error ? fs::path(path) : real;
}

Status write_all(const Descriptor& file, std::string_view content) {
    while (!content.empty()) {
        const ssize_t count = write(file.get(), content.data(), content.size());
        if (count >= 0) {
            content.remove_prefix(static_cast<std::size_t>(count));
        } else if (errno != EINTR) {
            return system_error("write it");
        }
    }
    return fsync(file.get()) == 0 ? Status() : system_error("write it");
}

/// All of it, or else more than `most` bytes.
Result<std::string> read_beyond(const std::string& path, std::size_t most) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file.valid()) {
        const int error = errno;
        const Status why = system_error("open it", error);
        return error == ENOENT ? Status::error(WEFT_ERR_NOT_FOUND, why.message()) : why;
    }
    std::string content;
    std::array<char, 4096> block{};
    while (content.size() <= most) {
        const ssize_t count = read(file.get(), block.data(), block.size());
        if (count == 0) {
            break;
        }
        if (count > 0) {
            content.append(block.data(), static_cast<std::size_t>(count));
        } else if (errno != EINTR) {
            return system_error("read it");
        }
    }
    return content;
}

Status too_large(weft_status code, std::size_t most) {
    return Status::error(code, "it is larger than ", format_bytes(most));
}

} // namespace

Result<std::string> read_file(const std::string& path, std::size_t most) {
    Result<std::string> content = read_beyond(path, most);
    if (content.ok() && content->size() > most) {
        return too_large(WEFT_ERR_LIMIT, most);
    }
    return content;
}

Result<std::string> read_file_of_setting(const std::string& path, std::size_t most) {
    Result<std::string> content = read_beyond(path, most);
    if (content.ok()) {
        if (content->size() > most) {
            return too_large(WEFT_ERR_INVALID_SETTING, most);
        }
    } else if (const weft_status code = content.status().code();
               code != WEFT_ERR_LIMIT && code != WEFT_ERR_NO_MEMORY) {
        return Status::error(WEFT_ERR_INVALID_SETTING, content.status().message());
    }
    return content;
}

Status prepare_folder_of(const std::string& path) {
    const fs::path folder = resolved(path).parent_path();
    std::error_code error;
    fs::create_directories(folder, error);
    if (error || access(folder.c_str(), W_OK | X_OK) != 0) {
        const int cause = error ? error.value() : errno;
        return system_error("write in " + folder.string(), cause);
    }
    return {};
}

Status replace_file(const std::string& path, std::string_view content) {
    const std::string target = resolved(path);
    // Random, since hosts that share a home folder may write at the same time.
    const std::string draft = concat(target, ".", random_value<std::uint64_t>());
    const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file.valid()) {
        return system_error("create it");
    }
    Status status = write_all(file, content);
    if (status.ok() && rename(draft.c_str(), target.c_str()) != 0) {
        status = system_error("replace it");
    }
    if (!status.ok()) {
        unlink(draft.c_str());
    }
    return status;
}

} // namespace weft
