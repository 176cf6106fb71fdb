// What the ranks bring to a reduction, and a serial reference for what must come of it.
//
// An operand depends on its position, its rank and a seed. Integers use all their bits, and wrap.
// Floating-point operands are whole numbers, so small that the type holds every partial result
// exactly: the order in which an algorithm combines them cannot change a bit.
#pragma once

#include "perf/pattern.hpp"
#include "perf/plan.hpp"

namespace weft::perf {

class Operands {
public:
    Operands(const Plan& plan, std::uint64_t seed);

    /// These refer to this object.
    [[nodiscard]] Pattern of_rank(std::size_t rank) const;
    [[nodiscard]] Pattern reduced() const;

private:
    // Every number is held in 64 bits. Only a uint64 is to be read as unsigned.
    [[nodiscard]] std::int64_t operand(std::uint64_t key, std::size_t rank) const;
    [[nodiscard]] std::int64_t combine(std::int64_t left, std::int64_t right) const;
    void store(std::byte* element, std::int64_t number) const;

    /// The reduction of the ranks from `first` up to `end`.
    void draw(std::span<std::byte> bytes, std::uint64_t position, std::size_t first,
              std::size_t end) const;

    weft_datatype type_;
    weft_reduction reduction_;
    std::size_t ranks_;
    std::uint64_t seed_;
    std::size_t element_size_;
    bool floating_;
    unsigned bits_; ///< Of an operand, with its sign.
};

} // namespace weft::perf
