/* Derived datatypes, and collectives. */
#include "test.h"

#include <stddef.h>

static const int counts[] = {1, 700, 70000};

static int* numbered(int count, int first) {
    int* values = allocate((size_t)count * sizeof(int));
    for (int index = 0; index < count; ++index) {
        values[index] = first + index;
    }
    return values;
}

/* Two of every three on one side, and two of every five on the other. */
static void vectors_of_different_strides(void) {
    for (int step = 0; step < COUNT_OF(counts); ++step) {
        const int blocks = counts[step];
        int* out = numbered(3 * blocks, rank);
        int* in = allocate(5 * (size_t)blocks * sizeof(int));
        MPI_Datatype types[2];
        MPI_Type_vector(blocks, 2, 3, MPI_INT, &types[0]);
        MPI_Type_vector(blocks, 2, 5, MPI_INT, &types[1]);
        MPI_Type_commit(&types[0]);
        MPI_Type_commit(&types[1]);
        MPI_Sendrecv(out, 1, types[0], next, 0, in, 1, types[1], previous, 0, WORLD,
                     MPI_STATUS_IGNORE);
        for (int index = 0; index < 5 * blocks; ++index) {
            CHECK(in[index] == (index % 5 < 2 ? previous + index / 5 * 3 + index % 5 : 0));
        }
        MPI_Type_free(&types[0]);
        MPI_Type_free(&types[1]);
        free(out);
        free(in);
    }
}

/* Few and long, so that an MPI hands them over as a list instead of packing them. */
static void long_blocks_in_reverse(void) {
    enum { BLOCK = 20000, BLOCKS = 4 };
    const int places[BLOCKS] = {6 * BLOCK, 4 * BLOCK, 2 * BLOCK, 0};
    int* out = numbered(BLOCKS * BLOCK, rank);
    int* in = allocate(7 * BLOCK * sizeof(int));
    MPI_Datatype type;
    MPI_Type_create_indexed_block(BLOCKS, BLOCK, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(out, BLOCKS * BLOCK, MPI_INT, next, 0, in, 1, type, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    for (int index = 0; index < BLOCKS * BLOCK; ++index) {
        CHECK(in[places[index / BLOCK] + index % BLOCK] == previous + index);
    }
    MPI_Sendrecv(in, 1, type, previous, 0, out, BLOCKS * BLOCK, MPI_INT, next, 0, WORLD,
                 MPI_STATUS_IGNORE);
    for (int index = 0; index < BLOCKS * BLOCK; ++index) {
        CHECK(out[index] == rank + index);
    }
    MPI_Type_free(&type);
    free(out);
    free(in);
}

static void structs(void) {
    typedef struct {
        char letter;
        double mass;
        short spin[3];
    } Particle;
    enum { PARTICLES = 2000 };
    const int lengths[] = {1, 1, 3};
    const MPI_Aint places[] = {offsetof(Particle, letter), offsetof(Particle, mass),
                               offsetof(Particle, spin)};
    const MPI_Datatype members[] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT};
    Particle* all = allocate(PARTICLES * sizeof *all);
    MPI_Datatype type;
    MPI_Type_create_struct(3, lengths, places, members, &type);
    MPI_Type_commit(&type);
    for (int index = 0; index < PARTICLES; ++index) {
        all[index] = (Particle){(char)('a' + rank), index + 0.5, {1, (short)index, (short)rank}};
    }
    MPI_Sendrecv_replace(all, PARTICLES, type, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int index = 0; index < PARTICLES; ++index) {
        CHECK(all[index].letter == 'a' + previous && all[index].mass == index + 0.5 &&
              all[index].spin[1] == index && all[index].spin[2] == previous);
    }
    MPI_Type_free(&type);
    free(all);
}

void datatypes(void) {
    RUN(vectors_of_different_strides);
    RUN(long_blocks_in_reverse);
    RUN(structs);
}

/* Element `index` of the sum of `numbered(count, r)` over the first ranks r. */
static int sum_over(int first_ranks, int index) {
    return first_ranks * index + first_ranks * (first_ranks - 1) / 2;
}

static void broadcast_and_reductions(void) {
    for (int step = 0; step < COUNT_OF(counts); ++step) {
        const int count = counts[step];
        const int root = step % ranks;
        int* own = numbered(count * ranks, rank);
        int* results[5];
        MPI_Request request;
        for (int which = 0; which < COUNT_OF(results); ++which) {
            results[which] = numbered(count, rank);
        }
        MPI_Iallreduce(own, results[0], count, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Bcast(results[1], count, MPI_INT, root, WORLD);
        MPI_Reduce(own, results[2], count, MPI_INT, MPI_MAX, root, WORLD);
        MPI_Scan(own, results[3], count, MPI_INT, MPI_SUM, WORLD);
        MPI_Reduce_scatter_block(own, results[4], count, MPI_INT, MPI_SUM, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, own, count, MPI_INT, MPI_SUM, WORLD);
        for (int index = 0; index < count; ++index) {
            CHECK(results[0][index] == sum_over(ranks, index) && own[index] == results[0][index]);
            CHECK(results[1][index] == root + index);
            CHECK(rank != root || results[2][index] == ranks - 1 + index);
            CHECK(results[3][index] == sum_over(rank + 1, index));
            CHECK(results[4][index] == sum_over(ranks, rank * count + index));
        }
        for (int which = 0; which < COUNT_OF(results); ++which) {
            free(results[which]);
        }
        free(own);
    }
}

static void gathers_and_exchanges(void) {
    for (int step = 0; step < COUNT_OF(counts); ++step) {
        const int count = counts[step];
        const int all = count * ranks;
        int* own = numbered(all, 1000000 * rank);
        int* in = allocate((size_t)all * sizeof(int));
        MPI_Alltoall(own, count, MPI_INT, in, count, MPI_INT, WORLD);
        for (int index = 0; index < all; ++index) {
            CHECK(in[index] == 1000000 * (index / count) + rank * count + index % count);
        }
        MPI_Allgather(own, count, MPI_INT, in, count, MPI_INT, WORLD);
        for (int index = 0; index < all; ++index) {
            CHECK(in[index] == 1000000 * (index / count) + index % count);
        }
        MPI_Scatter(own, count, MPI_INT, in, count, MPI_INT, 0, WORLD);
        MPI_Gather(in, count, MPI_INT, own, count, MPI_INT, 1, WORLD);
        for (int index = 0; rank == 1 && index < all; ++index) {
            CHECK(own[index] == index);
        }
        free(own);
        free(in);
    }
}

static void on_parts_of_the_world(void) {
    int sum = 0;
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, half);
    CHECK(sum == ranks / 2 * (ranks / 2 - 1 + rank % 2));
    MPI_Comm_free(&half);
}

void collectives(void) {
    RUN(broadcast_and_reductions);
    RUN(gathers_and_exchanges);
    RUN(on_parts_of_the_world);
}
