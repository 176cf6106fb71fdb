#include "protocol/message/toolkit.hpp"

namespace weft::message {

Counter& Toolkit::find_counter(Tally tally, std::uint32_t slot) {
    constexpr std::pair<const char*, const char*> names[] = {
        {"send", "eager"},  {"send", "pipelined"},  {"send", "runt"},    {"send", "rendezvous"},
        {"am", "eager"},    {"am", "pipelined"},    {"am", "runt"},      {"am", "rendezvous"},
        {"recv", "eager"},  {"recv", "rendezvous"}, {"read", "read"},    {"read", "halves"},
        {"read", "bounce"}, {"write", "write"},     {"write", "halves"}, {"stream", "stream"},
    };
    static_assert(std::size(names) == static_cast<std::size_t>(Tally::count));
    const auto& [operation, protocol] = names[static_cast<std::size_t>(tally)];
    return engine.counter(operation, protocol, slot);
}

} // namespace weft::message
