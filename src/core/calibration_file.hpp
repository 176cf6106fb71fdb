// Where a context's calibration is kept: finding the file, loading it and adding to it.
#pragma once

#include "base/log.hpp"
#include "select/calibration_text.hpp"

#include <weft/transport/module.hpp>

namespace weft {

class CalibrationFile {
public:
    /// `setting` is WEFT_CALIBRATION.
    explicit CalibrationFile(const SettingValue& setting);

    /// Empty unless the file is sound and this machine's. One that is not gives a warning.
    [[nodiscard]] Calibration load(const Log& log) const;

    /// Replaces the situations that `fresh` has, and keeps the file's others. Returns its path.
    /// With none it only finds out whether it could.
    [[nodiscard]] Result<std::string> save(const Calibration& fresh) const;

private:
    [[nodiscard]] std::string path_for(const MachineIdentity& machine) const;
    /// That, or else the file of the same hardware with other drivers, so that it is called stale.
    [[nodiscard]] std::string nearest_to(const MachineIdentity& machine) const;

    /// A file, or a folder with one for each kind of machine. Empty if there is to be none.
    std::string place_;
    bool is_folder_ = true;
    /// The user has named the place, and so expects it to be used.
    bool is_named_ = false;
    bool is_off_ = false;
};

} // namespace weft
