// The format of a calibration file. docs/calibration.md describes it.
#pragma once

#include "base/topology/identity.hpp"
#include "select/calibration.hpp"

namespace weft {

struct CalibrationText {
    static constexpr std::uint64_t version = 1;

    MachineIdentity machine;
    Calibration calibration;

    /// WEFT_ERR_UNSUPPORTED if it is no calibration at all, or a later release's; and
    /// WEFT_ERR_INVALID_ARGUMENT if it is one that has been cut or garbled.
    static Result<CalibrationText> parse(std::string_view text);
    [[nodiscard]] std::string format() const;

    /// Whether a name would be read back as it was written. Only a device's may have spaces.
    static bool is_word(std::string_view name);
    static bool is_phrase(std::string_view name);

    bool operator==(const CalibrationText&) const = default;
};

/// Eight hexadecimal digits that stand for a text: its FNV-1a hash.
std::string short_digest(std::string_view text);

} // namespace weft
