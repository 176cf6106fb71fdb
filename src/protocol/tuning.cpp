#include "protocol/tuning.hpp"

#include "base/text.hpp"
#include "protocol/connection.hpp"

namespace weft {

Result<Tuning> Tuning::create(const Settings& settings, const Transports& transports,
                              Calibration calibration) {
    Tuning tuning;
    tuning.calibration_ = std::move(calibration);
    if (const SettingValue& protocol = settings["WEFT_FORCE_PROTOCOL"]; protocol.number != 0) {
        tuning.forced_.protocol = lower_case(protocol.text);
    }
    const std::string& given = settings["WEFT_FORCE_TRANSPORT"].text;
    if (given.empty()) {
        return tuning;
    }
    const std::size_t slash = std::min(given.find('/'), given.size());
    PathName& forced = tuning.forced_;
    forced.transport = lower_case(trim(given.substr(0, slash)));
    forced.device = trim(given.substr(std::min(slash + 1, given.size())));
    std::vector<std::string> known;
    for (const TransportSlot& slot : transports.slots()) {
        if (slot.domain == nullptr) {
            continue;
        }
        if (slot.transport == forced.transport &&
            (forced.device.empty() || slot.device == forced.device)) {
            return tuning;
        }
        known.push_back(slot.transport + "/" + slot.device);
    }
    return Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_FORCE_TRANSPORT=", given,
                         ": there is no such transport or device; this context has ",
                         join(known, ", "));
}

void Tuning::force(std::span<Candidate> candidates) const {
    if (forced_ == PathName()) {
        return;
    }
    const auto accepts = [](const std::string& wanted, const std::string& name) {
        return wanted.empty() || wanted == name;
    };
    for (Candidate& candidate : candidates) {
        const PathName name =
            PathName::of(candidate.protocol, candidate.transport, candidate.device);
        candidate.forced = accepts(forced_.protocol, name.protocol) &&
                           accepts(forced_.transport, name.transport) &&
                           accepts(forced_.device, name.device);
    }
}

Situation situation_of(const Connection& connection, weft_op op, weft_memory_kind local,
                       weft_memory_kind remote, bool on_one_gpu) {
    // Only a region can be mapped, so only there is shared memory any different.
    const auto plain = [](weft_memory_kind kind) {
        return kind_name(MemoryInfo{.kind = kind}.on_gpu() ? kind : WEFT_MEMORY_HOST);
    };
    const PeerInfo& peer = connection.info;
    const char* near = peer.same_process ? "this-process" : on_one_gpu ? "this-gpu" : "this-host";
    const char* direction = op == WEFT_OP_GET ? "get" : "put";
    return {op == WEFT_OP_SEND ? "send" : direction, plain(local),
            op == WEFT_OP_SEND ? plain(remote) : kind_name(remote),
            peer.neighbour || peer.same_process ? near : "other-host",
            connection.can_send()
                ? connection.engine.transports.slots()[connection.message_slot].transport
                : "none"};
}

} // namespace weft
