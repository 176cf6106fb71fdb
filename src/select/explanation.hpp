// Puts a ranking into words: for weft_ep_explain, for warnings and for errors.
#pragma once

#include "base/handle.hpp"
#include "select/ranking.hpp"

#include <weft/weft.h>

#include <deque>
#include <string>
#include <vector>

namespace weft {

/// `subject` is what was ranked, such as "put from host to cuda memory".
class Explanation : public weft_explanation {
public:
    Explanation(const std::string& subject, Ranking ranking, std::uint64_t size);

    /// The chosen one first, then the usable ones by time, then the rest.
    [[nodiscard]] const std::vector<weft_candidate>& candidates() const { return candidates_; }
    [[nodiscard]] const std::string& text() const { return text_; }

private:
    weft_candidate describe(std::size_t index, std::uint64_t size);

    Ranking ranking_;
    std::deque<std::string> reasons_;
    std::vector<weft_candidate> candidates_;
    std::string text_;
};

/// For a threshold without a winner: why each transport is out.
std::string explain_no_path(const std::string& subject, const Ranking& ranking);

/// For a threshold that has missed a candidate: what was lost, the cause and the remedy.
std::string explain_fall(const std::string& subject, const Ranking& ranking,
                         const Threshold& threshold);

} // namespace weft
