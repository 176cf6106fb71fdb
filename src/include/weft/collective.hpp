// The C++ owner of a group, in the manner of weft.hpp. collective.h has the details.
#pragma once

#include <weft/weft.hpp>

namespace weft {
inline namespace api_v1 {

/// Declare it after its worker.
class Group : public wrap::Owner<weft_group, weft_group_destroy> {
public:
    Group() = default;
    /// `struct_size` need not be set.
    Group(const Worker& worker, const std::vector<Address>& members, weft_group_params params = {})
        : worker_(worker.get()) {
        params.struct_size = sizeof(params);
        create(weft_group_create, worker_, members.data(), members.size(), sizeof(Address),
               &params);
    }

    [[nodiscard]] int rank() const {
        return static_cast<int>(wrap::checked(weft_group_rank(get())));
    }
    [[nodiscard]] int size() const {
        return static_cast<int>(wrap::checked(weft_group_size(get())));
    }

    [[nodiscard]] bool allreduce(const void* source, void* result, std::size_t count,
                                 weft_datatype type, weft_reduction reduction,
                                 const Options& options = {}) const {
        return wrap::accepted(
            weft_allreduce(get(), source, result, count, type, reduction, options.get()));
    }
    [[nodiscard]] bool reduce_scatter(const void* source, void* result, std::size_t count,
                                      weft_datatype type, weft_reduction reduction,
                                      const Options& options = {}) const {
        return wrap::accepted(
            weft_reduce_scatter(get(), source, result, count, type, reduction, options.get()));
    }
    [[nodiscard]] bool reduce_scatter_blocks(const void* source, void* result,
                                             const std::size_t* counts, weft_datatype type,
                                             weft_reduction reduction,
                                             const Options& options = {}) const {
        return wrap::accepted(weft_reduce_scatter_blocks(get(), source, result, counts, type,
                                                         reduction, options.get()));
    }
    [[nodiscard]] bool allgather(const void* source, void* result, std::size_t length,
                                 const Options& options = {}) const {
        return wrap::accepted(weft_allgather(get(), source, result, length, options.get()));
    }
    [[nodiscard]] bool allgather_blocks(const void* source, void* result,
                                        const std::size_t* lengths,
                                        const Options& options = {}) const {
        return wrap::accepted(weft_allgather_blocks(get(), source, result, lengths, options.get()));
    }
    [[nodiscard]] bool broadcast(void* buffer, std::size_t length, int root,
                                 const Options& options = {}) const {
        return wrap::accepted(weft_broadcast(get(), buffer, length, root, options.get()));
    }
    [[nodiscard]] bool barrier(const Options& options = {}) const {
        return wrap::accepted(weft_barrier(get(), options.get()));
    }

    /// Drives the worker until the members have met. `struct_size` need not be set.
    [[nodiscard]] Explanation explain(const weft_explain_params& params = {}) const {
        return wrap::explain(worker_, get(), params);
    }

private:
    weft_worker* worker_ = nullptr;
};

} // namespace api_v1
} // namespace weft
