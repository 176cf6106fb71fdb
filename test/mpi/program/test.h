/* What the parts of the MPI test program share. It is plain MPI, and knows nothing of Weft. */
#ifndef TEST_MPI_TEST_H
#define TEST_MPI_TEST_H

#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(array)[0]))
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

/* The ranks form a ring, and pairs: there is an even number of them. */
extern int rank, ranks, next, previous, partner;

_Noreturn void fail(const char* file, int line, const char* what);

/* Zeroed. */
void* allocate(size_t bytes);

/* A pattern that differs for each seed and has no short period. */
void fill(void* buffer, size_t bytes, int seed);
int matches(const void* buffer, size_t bytes, int seed);

/* Runs a test on all ranks, and has the first print its name once all have passed it. */
#define RUN(test) run(#test, test)
void run(const char* name, void (*test)(void));

void point_to_point(void);
void datatypes(void);
void collectives(void);
void windows(void);
void threads(void);
void halo(void);
void gpu_datatypes(void);
void killed_peer(void);
void last_words(void);

#endif
