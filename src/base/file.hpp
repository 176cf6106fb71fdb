// Small files, read and written whole.
#pragma once

#include <weft/transport/status.hpp>

#include <string>
#include <string_view>

namespace weft {

/// Fails for a file that is longer than `most`, and with WEFT_ERR_NOT_FOUND if there is none.
Result<std::string> read_file(const std::string& path, std::size_t most);

/// Makes the file's folder, and says whether `replace_file` may write there.
Status prepare_folder_of(const std::string& path);

/// A reader finds either the old file or the whole new one, also after a crash. A symbolic link is
/// followed.
Status replace_file(const std::string& path, std::string_view content);

} // namespace weft
