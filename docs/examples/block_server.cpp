// A server hands out sequences that lie scattered in a pool of GPU blocks, as a paged KV cache
// does. A client asks where one is, and fetches all its blocks with one batch get.
//
//     export WEFT_SECRET=something-long-and-random
//     ./block_server serve 127.0.0.1:7000 &
//     ./block_server fetch 127.0.0.1:7000 3
//
// Both sides use host memory where there is no GPU.
#include <weft/weft.hpp>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <numeric>
#include <random>

namespace {

constexpr std::size_t block_bytes = 32 << 10;
constexpr std::size_t blocks_per_sequence = 64;
constexpr std::uint64_t sequences = 8;

/// A request has no payload: the sequence that it asks for is its immediate data.
enum Tag : std::uint64_t { request_tag, reply_tag };

struct Reply {
    weft_key key; ///< 0: there is no such sequence.
    std::array<std::uint32_t, blocks_per_sequence> blocks;
};

weft::Memory allocate(const weft::Context& context, std::size_t blocks) {
    try {
        return {context, blocks * block_bytes, WEFT_MEMORY_CUDA};
    } catch (const weft::Error& error) {
        std::fprintf(stderr, "Using host memory: %s\n", error.what());
        return {context, blocks * block_bytes};
    }
}

/// Stands in for what a model would compute.
std::vector<std::uint32_t> contents(std::uint64_t sequence, std::size_t position) {
    std::vector<std::uint32_t> words(block_bytes / sizeof(std::uint32_t));
    const std::size_t first = (sequence * blocks_per_sequence + position) * words.size();
    std::iota(words.begin(), words.end(), static_cast<std::uint32_t>(first));
    return words;
}

/// Posting returns false while there is no room.
template <typename Post>
void post(const weft::Worker& worker, Post try_post) {
    while (!try_post()) {
        worker.progress();
    }
}

/// Spreads the sequences over the pool, and returns where each lies.
std::vector<Reply> fill(const weft::Context& context, const weft::Memory& pool, weft_key key) {
    std::vector<std::uint32_t> free_blocks(sequences * blocks_per_sequence);
    std::iota(free_blocks.begin(), free_blocks.end(), 0);
    std::shuffle(free_blocks.begin(), free_blocks.end(), std::mt19937());
    std::vector<Reply> tables(sequences, Reply{key, {}});
    for (std::uint64_t sequence = 0; sequence < sequences; ++sequence) {
        for (std::size_t position = 0; position < blocks_per_sequence; ++position) {
            const std::uint32_t block = tables[sequence].blocks[position] = free_blocks.back();
            free_blocks.pop_back();
            context.copy(pool.data() + block * block_bytes, contents(sequence, position).data(),
                         block_bytes);
        }
    }
    return tables;
}

[[noreturn]] void serve(const std::string& place) {
    const weft::Context context;
    const weft::Memory pool = allocate(context, sequences * blocks_per_sequence);
    const weft::Region region(context, pool, WEFT_REGION_READ);
    const std::vector<Reply> tables = fill(context, pool, region.key());
    const Reply refusal{};

    const weft::Worker worker(context);
    const weft::Listener listener(worker, place);
    std::printf("Serving %s memory on port %u\n",
                weft_memory_kind_name(context.query(pool.get()).first), unsigned{listener.port()});
    std::fflush(stdout);

    // Waiting drives the worker, which also serves gets on paths that need the server's help.
    for (;;) {
        post(worker, [&] { return worker.recv(nullptr, 0, {request_tag}); });
        weft_completion request{};
        while (worker.cq().wait(&request) == 0 || request.op != WEFT_OP_RECV) {
            // Any other entry is a reply that failed, since its client has gone.
        }
        const Reply& reply = request.immediate < sequences ? tables[request.immediate] : refusal;
        try {
            const weft::Ep client(worker, request.peer); // Its send outlives it.
            const weft::Options silent = weft::Options().silent();
            post(worker, [&] { return client.send(&reply, sizeof(reply), reply_tag, silent); });
        } catch (const weft::Error& error) {
            std::fprintf(stderr, "Cannot answer a client: %s\n", error.what());
        }
    }
}

void fetch(const std::string& place, std::uint64_t sequence) {
    const weft::Context context;
    const weft::Memory blocks = allocate(context, blocks_per_sequence);
    Reply reply{};
    const weft::Worker worker(context);
    const weft::Ep server = weft::Ep::connect(worker, place);

    const weft::Match from_server{reply_tag, WEFT_EXACT_TAG, server.peer()};
    const weft::Options asking = weft::Options().silent().immediate(sequence);
    post(worker, [&] { return worker.recv(&reply, sizeof(reply), from_server); });
    post(worker, [&] { return server.send(nullptr, 0, request_tag, asking); });
    worker.cq().next();
    if (reply.key == 0) {
        throw std::runtime_error("the server has no sequence " + std::to_string(sequence));
    }

    std::vector<weft_segment> segments;
    for (const std::uint32_t block : reply.blocks) {
        std::byte* next = blocks.data() + segments.size() * block_bytes;
        segments.push_back({next, reply.key, block * block_bytes, block_bytes});
    }
    post(worker, [&] { return server.get_batch(segments.data(), segments.size()); });
    worker.cq().next(); // From here on, a kernel may read the blocks.

    std::vector<std::uint32_t> found(block_bytes / sizeof(std::uint32_t));
    for (std::size_t position = 0; position < blocks_per_sequence; ++position) {
        context.copy(found.data(), segments[position].buffer, block_bytes);
        if (found != contents(sequence, position)) {
            throw std::runtime_error("block " + std::to_string(position) + " is wrong");
        }
    }
    std::printf("Fetched and checked the %zu blocks of sequence %" PRIu64 "\n", segments.size(),
                sequence);
    for (const weft_counter& counter : worker.counters()) {
        std::printf("  %" PRIu64 " x %s through %s\n", counter.count, counter.operation,
                    counter.transport);
    }
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() == 2 && words[0] == "serve") {
        serve(words[1]);
    }
    if (words.size() == 3 && words[0] == "fetch") {
        fetch(words[1], std::stoull(words[2]));
        return 0;
    }
    std::fputs("Usage: block_server serve HOST:PORT | fetch HOST:PORT SEQUENCE\n", stderr);
    return 2;
} catch (const std::exception& error) {
    std::fprintf(stderr, "block_server: %s\n", error.what());
    return 1;
}
