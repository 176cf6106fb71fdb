#include "select/curve.hpp"

#include <algorithm>
#include <set>

namespace weft {
namespace {

template <typename Piece>
const Piece& piece_at(const std::vector<Piece>& pieces, std::uint64_t size) {
    const auto after = std::find_if(pieces.begin() + 1, pieces.end(),
                                    [&](const Piece& piece) { return piece.from > size; });
    return *(after - 1);
}

double ns_per_byte(const CostPiece& piece) {
    constexpr double slowest_gb_s = 1e-6; // Keeps a transport's zero from poisoning the ranking.
    return 1 / std::max(piece.bandwidth_gb_s, slowest_gb_s);
}

} // namespace

Curve Curve::of(const Cost& cost) {
    Curve curve;
    if (!cost.pieces.empty()) {
        curve.lines_.clear();
    }
    for (const CostPiece& piece : cost.pieces) {
        curve.lines_.push_back(
            {piece.from, piece.latency_ns + piece.overhead_ns, ns_per_byte(piece)});
    }
    return curve;
}

Curve Curve::through(std::span<const Point> points) {
    Curve curve;
    curve.lines_.front().fixed_ns = points.front().ns;
    for (std::size_t index = 0; index < points.size(); ++index) {
        const Point& from = points[index];
        const auto size = static_cast<double>(from.size);
        const double slope = index + 1 == points.size()
                                 ? from.ns / size
                                 : (points[index + 1].ns - from.ns) /
                                       static_cast<double>(points[index + 1].size - from.size);
        curve.lines_.push_back({from.size, from.ns - slope * size, slope});
    }
    return curve;
}

Curve Curve::pipeline(std::initializer_list<Cost> stages, std::uint64_t chunk) {
    Curve curve;
    double slowest = 0;
    for (const Cost& stage : stages) {
        curve = curve.plus(of(stage));
        if (!stage.pieces.empty()) {
            const CostPiece& piece = piece_at(stage.pieces, chunk);
            slowest = std::max(slowest,
                               ns_per_byte(piece) + piece.overhead_ns / static_cast<double>(chunk));
        }
    }
    const double first_chunk = curve.at(chunk);
    std::erase_if(curve.lines_, [&](const Line& line) { return line.from > chunk; });
    curve.lines_.push_back(
        {chunk + 1, first_chunk - slowest * static_cast<double>(chunk), slowest});
    return curve;
}

Curve Curve::plus(double nanoseconds) const {
    Curve sum = *this;
    for (Line& line : sum.lines_) {
        line.fixed_ns += nanoseconds;
    }
    return sum;
}

Curve Curve::plus(const Curve& other) const {
    std::set<std::uint64_t> starts;
    for (const Curve* curve : {this, &other}) {
        for (const Line& line : curve->lines_) {
            starts.insert(line.from);
        }
    }
    Curve sum;
    sum.lines_.clear();
    for (const std::uint64_t from : starts) {
        const Line& mine = line_at(from);
        const Line& theirs = other.line_at(from);
        sum.lines_.push_back(
            {from, mine.fixed_ns + theirs.fixed_ns, mine.ns_per_byte + theirs.ns_per_byte});
    }
    return sum;
}

Curve Curve::times(double factor) const {
    Curve product = *this;
    for (Line& line : product.lines_) {
        line.fixed_ns *= factor;
        line.ns_per_byte *= factor;
    }
    return product;
}

const Curve::Line& Curve::line_at(std::uint64_t size) const {
    return piece_at(lines_, size);
}

} // namespace weft
