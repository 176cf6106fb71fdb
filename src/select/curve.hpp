// Predicted time as a piecewise linear function of size, and how protocols compose it from the
// costs of their steps.
#pragma once

#include <weft/transport/cost.hpp>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

namespace weft {

class Curve {
public:
    struct Line {
        std::uint64_t from = 0;
        double fixed_ns = 0;
        double ns_per_byte = 0;

        [[nodiscard]] double at(std::uint64_t size) const {
            return fixed_ns + ns_per_byte * static_cast<double>(size);
        }
        bool operator==(const Line&) const = default;
    };

    struct Point {
        std::uint64_t size = 0;
        double ns = 0;
    };

    /// No time at all.
    Curve() : lines_(1) {}

    /// One operation, from start to end.
    static Curve of(const Cost& cost);

    /// Joins one or more points, whose sizes rise from 1 up. It is level before the first, and
    /// keeps the last one's bandwidth.
    static Curve through(std::span<const Point> points);

    /// Data that passes through each stage in turn, in chunks, with all stages working at once: the
    /// first chunk pays for every stage, and the others for the slowest.
    static Curve pipeline(std::initializer_list<Cost> stages, std::uint64_t chunk);

    [[nodiscard]] Curve plus(double nanoseconds) const;
    [[nodiscard]] Curve plus(const Curve& other) const;
    [[nodiscard]] Curve times(double factor) const;

    [[nodiscard]] const Line& line_at(std::uint64_t size) const;
    [[nodiscard]] double at(std::uint64_t size) const { return line_at(size).at(size); }
    [[nodiscard]] const std::vector<Line>& lines() const { return lines_; }

    bool operator==(const Curve&) const = default;

private:
    std::vector<Line> lines_;
};

} // namespace weft
