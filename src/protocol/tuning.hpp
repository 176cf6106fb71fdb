// What corrects the selector's estimates: measured times, and a path that the user forces.
#pragma once

#include "base/settings.hpp"
#include "select/calibration.hpp"
#include "transport/transports.hpp"

namespace weft {

class Connection;

class Tuning {
public:
    /// Fails if WEFT_FORCE_TRANSPORT names what the context does not have.
    static Result<Tuning> create(const Settings& settings, const Transports& transports,
                                 Calibration calibration);

    [[nodiscard]] bool is_calibrated() const { return !calibration_.situations.empty(); }

    /// These two come after all else that changes the candidates, and before they are ranked.
    void measure(const Situation& situation, Pace pace, std::span<Candidate> candidates) const {
        calibration_.apply(situation, pace, candidates);
    }
    void force(std::span<Candidate> candidates) const;

private:
    Calibration calibration_;
    /// An empty part stands for any.
    PathName forced_;
};

/// For a connection that is ready. Kinds of memory that take the same paths are one.
/// `on_one_gpu`: both buffers lie on the same GPU, whose times say nothing of those between two.
Situation situation_of(const Connection& connection, weft_op op, weft_memory_kind local,
                       weft_memory_kind remote, bool on_one_gpu);

} // namespace weft
