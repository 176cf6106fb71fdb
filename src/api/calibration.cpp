// The C entry point of weft/calibration.h.
#include "api/options.hpp"
#include "core/calibration_file.hpp"
#include "core/context.hpp"

using namespace weft;
using namespace weft::api;

namespace {

Result<Situation> situation_for(const Connection& connection, const weft_timing& given) {
    if (given.local_memory == WEFT_MEMORY_CUDA && given.remote_memory == WEFT_MEMORY_CUDA) {
        if (!connection.info.neighbour || connection.info.same_process) {
            return invalid("cuda memory is calibrated between two processes on one GPU");
        }
        return situation_of(connection, given.op, WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA, true);
    }
    std::array kinds = {given.local_memory, given.remote_memory};
    for (weft_memory_kind& kind : kinds) {
        kind = kind == WEFT_MEMORY_DEFAULT ? WEFT_MEMORY_HOST : kind;
        if (kind != WEFT_MEMORY_HOST && kind != WEFT_MEMORY_SHARED) {
            return invalid("only host and shared memory can be calibrated, or cuda on both sides");
        }
    }
    return situation_of(connection, given.op, kinds[0], kinds[1], false);
}

Status add_timing(const Connection& connection, const weft_timing& given,
                  Calibration& calibration) {
    if ((given.op != WEFT_OP_PUT && given.op != WEFT_OP_GET && given.op != WEFT_OP_SEND) ||
        given.reserved != 0) {
        return invalid("op must be a put, a get or a send, and reserved 0");
    }
    const Result<Situation> situation = situation_for(connection, given);
    WEFT_TRY(situation.status());
    if (given.protocol == nullptr || given.transport == nullptr || given.device == nullptr) {
        return invalid("the protocol, transport or device is null");
    }
    const PathName path = PathName::of(given.protocol, given.transport, given.device);
    if (!CalibrationText::is_word(path.protocol) || !CalibrationText::is_word(path.transport) ||
        !CalibrationText::is_phrase(path.device)) {
        return invalid("the protocol, transport or device is no name");
    }
    const Timing timing{given.length, given.lone_us * 1000, given.interval_us * 1000};
    if (!timing.is_plausible()) {
        return invalid(
            "the length must be from 1 B to 1 TiB, and the times from 0.1 ns to 1,000 s");
    }

    std::vector<Timing>& timings = calibration.situations[*situation][path];
    const auto place = std::find_if(timings.begin(), timings.end(),
                                    [&](const Timing& other) { return other.size >= timing.size; });
    if ((place != timings.end() && place->size == timing.size) ||
        timings.size() == Calibration::most_timings) {
        return invalid("a path has up to ", Calibration::most_timings, " lengths, each once");
    }
    timings.insert(place, timing);
    return {};
}

} // namespace

weft_status weft_calibration_save(weft_ep* ep, const weft_timing* timings, size_t count,
                                  size_t element_size, char* path, size_t path_size) {
    return post(
        __func__, ep, nullptr, 0, [&](PeerHandle& endpoint, const Options& /*options*/) -> Status {
            WEFT_TRY(check_array(timings, count, element_size, sizeof *timings));
            const Connection& connection = endpoint.worker.connections().use(endpoint.peer);
            WEFT_TRY(connection.loss());
            if (!connection.is_ready()) {
                return Status::again();
            }
            Calibration fresh;
            for (std::size_t index = 0; index < count; ++index) {
                weft_timing timing{};
                WEFT_TRY(
                    read_struct(reinterpret_cast<const std::byte*>(timings) + index * element_size,
                                element_size, &timing, sizeof timing));
                if (const Status added = add_timing(connection, timing, fresh); !added.ok()) {
                    return invalid("timing ", index, ": ", added.message());
                }
            }
            const Result<std::string> saved =
                CalibrationFile(connection.engine.settings["WEFT_CALIBRATION"]).save(fresh);
            WEFT_TRY(saved.status());
            if (path != nullptr && path_size > 0) {
                path[saved->copy(path, path_size - 1)] = '\0';
            }
            return {};
        });
}
