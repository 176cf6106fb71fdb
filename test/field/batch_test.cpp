// Writes that could wait for others to share their doorbell do not wait for good, and their signal
// follows them on all rails.
#include "field/field.hpp"
#include "network/network.hpp"

namespace weft::test {
namespace {

enum class Form { single, flagged_more, one_batch };

constexpr std::size_t most_writes = 17;
/// Long enough to be striped.
constexpr std::size_t room = 300 * kib;

class Writer {
public:
    explicit Writer(const Setup& setup) : near_(setup), far_(setup) { poll_together(near_, far_); }

    /// The signal is the last thing to be posted.
    void write_and_signal(Form form, std::size_t count) {
        set_subject(show(count) + " writes in form " + show(form));
        std::vector<Patch> patches;
        std::vector<weft_segment> segments;
        ++round_;
        for (std::size_t index = 0; index < count; ++index) {
            const Patch& patch = patches.emplace_back(
                Patch{index * room, index % 8 == 0 ? room : 100 * index, round_, index});
            source_.fill(patch);
            segments.push_back(
                {source_.data() + patch.offset, data_.key, patch.offset, patch.length});
        }
        const std::size_t operations = post(form, segments);

        const auto* signal = reinterpret_cast<const std::uint64_t*>(signal_.data());
        near_.poll_until([&] { return __atomic_load_n(signal, __ATOMIC_ACQUIRE) == round_; },
                         "the signal");
        for (const Patch& patch : patches) {
            data_.check(patch);
        }
        for (std::size_t entry = 0; entry < operations; ++entry) {
            near_.expect(WEFT_OP_PUT);
        }
        near_.expect_nothing(0ms);
    }

    /// Returns whether the long writes were striped.
    bool write_each_batch() {
        near_.prepare(ep_, {data_.key, signal_.key});
        for (const Form form : {Form::single, Form::flagged_more, Form::one_batch}) {
            for (const std::size_t count : {1, 10, 16, 17}) {
                write_and_signal(form, count);
            }
        }
        return near_.counted({.protocol = "striped"}).count > 0;
    }

private:
    /// Returns how many entries are due.
    std::size_t post(Form form, const std::vector<weft_segment>& segments) {
        const std::uint32_t more = form == Form::flagged_more ? WEFT_MORE : 0;
        const auto plain = with_flags(more);
        const auto signalling = sized(weft_op_params{
            .flags = more | WEFT_SIGNAL_SET, .signal_key = signal_.key, .signal_value = round_});
        const bool batch = form == Form::one_batch;
        for (const weft_segment& one : std::span(segments).first(batch ? 0 : segments.size())) {
            CHECK_OK(weft_put(ep_, one.buffer, one.length, one.key, one.offset, &plain));
        }
        if (!batch) {
            CHECK_OK(weft_ep_fence(ep_));
        }
        CHECK_OK(weft_put_batch(ep_, segments.data(), batch ? segments.size() : 0,
                                sizeof segments[0], &signalling));
        return batch ? 1 : segments.size() + 1;
    }

    Side near_;
    Side far_;
    const Buffer source_{WEFT_MEMORY_HOST, most_writes* room};
    const Window data_ = far_.window(WEFT_MEMORY_HOST, source_.size(), 0);
    const Window signal_ = zeroed_words(far_, WEFT_MEMORY_HOST);
    weft_ep* ep_ = near_.connect(far_.address());
    std::uint64_t round_ = 0;
};

} // namespace

WEFT_TEST(batches_over_two_rails_complete_with_their_data_first) {
    const std::string build = std::getenv("TEST_BUILD_DIR");
    CHECK(Writer({.settings = {{"TRANSPORTS", "shm,rails"},
                               {"MAX_RAILS", "2"},
                               {"MODULE_PATH", build + "/test/adapter/.libs"}}})
              .write_each_batch());
}

/// TEST_STRIPES says that the transport has several rails.
WEFT_TEST_WITHIN(each_transport_completes_batches_with_their_data_first, 60) {
    need_messages();
    const bool striped = Writer({}).write_each_batch();
    CHECK(striped || std::getenv("TEST_STRIPES") == nullptr);
}

} // namespace weft::test
