/* Usage: PROGRAM PART...   Each rank prints "finalized" as its last line. */
#include "test.h"

#include <stdint.h>

int rank, ranks, next, previous, partner;

static const struct {
    const char* name;
    void (*run)(void);
} parts[] = {{"point-to-point", point_to_point},
             {"datatypes", datatypes},
             {"collectives", collectives},
             {"windows", windows},
             {"threads", threads},
             {"halo", halo},
             {"gpu-datatypes", gpu_datatypes},
             {"killed-peer", killed_peer},
             {"last-words", last_words}};

void fail(const char* file, int line, const char* what) {
    fprintf(stderr, "rank %d: %s:%d: not true: %s\n", rank, file, line, what);
    MPI_Abort(WORLD, 1);
    exit(1);
}

void* allocate(size_t bytes) {
    void* buffer = calloc(1, bytes + 1);
    CHECK(buffer != NULL);
    return buffer;
}

static unsigned char byte_at(size_t index, int seed) {
    return (unsigned char)((((uint32_t)index + (uint32_t)seed * 40503U) * 2654435761U) >> 24);
}

void fill(void* buffer, size_t bytes, int seed) {
    for (size_t index = 0; index < bytes; ++index) {
        ((unsigned char*)buffer)[index] = byte_at(index, seed);
    }
}

int matches(const void* buffer, size_t bytes, int seed) {
    for (size_t index = 0; index < bytes; ++index) {
        if (((const unsigned char*)buffer)[index] != byte_at(index, seed)) {
            return 0;
        }
    }
    return 1;
}

void run(const char* name, void (*test)(void)) {
    test();
    MPI_Barrier(WORLD);
    if (rank == 0) {
        printf("passed %s\n", name);
        fflush(stdout);
    }
}

int main(int count, char** words) {
    int wanted = MPI_THREAD_SINGLE;
    for (int word = 1; word < count; ++word) {
        wanted = strcmp(words[word], "threads") == 0 ? MPI_THREAD_MULTIPLE : wanted;
    }
    int provided = 0;
    MPI_Init_thread(&count, &words, wanted, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    CHECK(provided >= wanted && ranks % 2 == 0);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    partner = rank ^ 1;

    for (int word = 1; word < count; ++word) {
        int part = 0;
        while (part < COUNT_OF(parts) && strcmp(parts[part].name, words[word]) != 0) {
            ++part;
        }
        CHECK(part < COUNT_OF(parts));
        parts[part].run();
    }
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    printf("finalized\n");
    return 0;
}
