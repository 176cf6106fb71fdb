// What weft-info can print. Each report has a file of its own.
#pragma once

#include "common/arguments.hpp"

#include <weft/weft.hpp>

#include <chrono>
#include <cstdint>
#include <string>

namespace weft::tool {

enum class Format { text, json };

void report_transports(const Context& context, Format format);

void report_settings(const Context& context, Format format);
/// The manual's reference page. It shows defaults only, so the environment does not change it.
void print_settings_page(const Context& context);

void report_topology(const Context& context, Format format);
/// To standard output if `path` is empty or "-".
void dump_topology(const Context& context, const std::string& path);

struct Question {
    weft_op op = WEFT_OP_PUT;
    MemoryPair memory;
    std::uint64_t size = 0;
    bool polled = false;     ///< The peer's region has WEFT_REGION_POLLED.
    bool in_stream = false;  ///< A send has others before it.
    std::uint64_t ranks = 2; ///< Of a collective.
};

constexpr bool is_collective(weft_op op) {
    return op >= WEFT_OP_ALLREDUCE && op <= WEFT_OP_BARRIER;
}

/// It forks, so nothing may have made a context before.
void report_explanation(const Question& question, Format format);

/// Diagnoses the machine, and returns whether nothing has failed. It forks too.
bool run_check(Format format);

struct Survey {
    /// It compares the selector's choices with the paths' times, in place of saving those.
    bool audits = false;
    std::chrono::duration<double> time{};
    /// Where to meet the second process, as HOST:PORT; empty to start one here.
    std::string place;
    bool listens = false;
    Format format = Format::text;
};

/// Times every path to a second process. It may fork too.
void run_survey(const Survey& survey);

} // namespace weft::tool
