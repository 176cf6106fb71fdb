/* MPI_THREAD_MULTIPLE. */
#include "test.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 24, LONGEST = 200000 };

static MPI_Comm own_communicators[THREADS];

static void* exchange(void* argument) {
    const int thread = (int)(size_t)argument;
    const int sizes[] = {8, 3000, 20000, LONGEST};
    char* out = allocate(LONGEST);
    char* in = allocate(LONGEST);
    for (int round = 0; round < ROUNDS; ++round) {
        const int size = sizes[(round + thread) % COUNT_OF(sizes)];
        const int seed = 100 * round + 10 * thread;
        MPI_Request send;
        MPI_Message message;
        fill(out, (size_t)size, seed + rank);
        MPI_Isend(out, size, MPI_BYTE, next, thread, WORLD, &send);
        if (round % 3 == 0) {
            MPI_Mprobe(MPI_ANY_SOURCE, thread, WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(in, size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(in, size, MPI_BYTE, previous, thread, WORLD, MPI_STATUS_IGNORE);
        }
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK(matches(in, (size_t)size, seed + previous));
    }
    int sum = thread;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, own_communicators[thread]);
    CHECK(sum == thread * ranks);
    free(out);
    free(in);
    return NULL;
}

static void threads_exchange_at_once(void) {
    pthread_t all[THREADS];
    for (size_t thread = 0; thread < THREADS; ++thread) {
        MPI_Comm_dup(WORLD, &own_communicators[thread]);
    }
    for (size_t thread = 0; thread < THREADS; ++thread) {
        CHECK(pthread_create(&all[thread], NULL, exchange, (void*)thread) == 0);
    }
    for (size_t thread = 0; thread < THREADS; ++thread) {
        pthread_join(all[thread], NULL);
    }
    for (size_t thread = 0; thread < THREADS; ++thread) {
        MPI_Comm_free(&own_communicators[thread]);
    }
}

void threads(void) {
    RUN(threads_exchange_at_once);
}
