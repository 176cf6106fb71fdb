// Small files and folders, read and written whole.
#pragma once

#include <weft/transport/status.hpp>

#include <dirent.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// Fails for a file that is longer than `most`, and with WEFT_ERR_NOT_FOUND if there is none.
Result<std::string> read_file(const std::string& path, std::size_t most);

/// The same for a file that a setting names. Each failure is WEFT_ERR_INVALID_SETTING, except a
/// lack of descriptors or memory, for which the setting is not to blame.
Result<std::string> read_file_of_setting(const std::string& path, std::size_t most);

/// Makes the file's folder, and says whether `replace_file` may write there.
Status prepare_folder_of(const std::string& path);

/// A reader finds either the old file or the whole new one, also after a crash. A symbolic link is
/// followed.
Status replace_file(const std::string& path, std::string_view content);

/// What lies in a folder, sorted; nothing if that cannot be read. Not with `directory_iterator`,
/// whose step in libstdc++ ends the process when memory runs out. Inline, for modules.
inline std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder) {
    std::vector<std::filesystem::path> paths;
    const auto close = [](DIR* old) { closedir(old); };
    const std::unique_ptr<DIR, decltype(close)> stream(opendir(folder.c_str()), close);
    while (const dirent* entry = stream == nullptr ? nullptr : readdir(stream.get())) {
        if (const std::string_view name = entry->d_name; name != "." && name != "..") {
            paths.emplace_back(concat((folder / "").native(), name));
        }
    }
    std::sort(paths.begin(), paths.end());
    return paths;
}

} // namespace weft
