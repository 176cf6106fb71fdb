/* The MPI rows of contrib/bench: a ping-pong, a stream or an allreduce between two ranks, on malloc
 * memory. It is plain MPI, so the same program measures Weft and its peer.
 *
 * Usage: PROGRAM tag_lat|tag_bw|allreduce SIZE WINDOW MILLISECONDS CPU CPU
 */
#define _GNU_SOURCE
#include <mpi.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank;
static int size;
static int window;
static char* out;
static char* in;
static MPI_Request* requests;

static void ping_pong(void) {
    if (rank == 0) {
        MPI_Send(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    }
    MPI_Recv(in, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) {
        MPI_Send(out, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

/* As in osu_bw and ucx_perftest, all messages of a window have the same buffer. */
static void stream(void) {
    for (int index = 0; index < window; ++index) {
        if (rank == 0) {
            MPI_Isend(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[index]);
        } else {
            MPI_Irecv(in, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[index]);
        }
    }
    MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    }
}

static void allreduce(void) {
    MPI_Allreduce(out, in, size / (int)sizeof(float), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int is_wrong(void (*round)(void)) {
    if (round != allreduce) {
        return in[0] != 1 || memcmp(in, in + 1, (size_t)size - 1) != 0;
    }
    return *(float*)in != 3 || memcmp(in, in + sizeof(float), (size_t)size - sizeof(float)) != 0;
}

/* The first rank's seconds for one round. */
static double time_rounds(void (*round)(void), long rounds) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (long done = 0; done < rounds; ++done) {
        round();
    }
    double seconds = (MPI_Wtime() - start) / (double)rounds;
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static int fail(const char* why) {
    fprintf(stderr, "%s\n", why);
    return MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int count, char** words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (count != 7 || rank > 1) {
        return fail("Usage, on two ranks: PROGRAM TEST SIZE WINDOW MILLISECONDS CPU CPU");
    }
    void (*const round)(void) = strcmp(words[1], "tag_lat") == 0     ? ping_pong
                                : strcmp(words[1], "allreduce") == 0 ? allreduce
                                                                     : stream;
    size = atoi(words[2]);
    window = atoi(words[3]);
    const double wanted = atof(words[4]) / 1e3;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(atoi(words[5 + rank]), &cpus);
    out = malloc((size_t)size);
    in = calloc(1, (size_t)size);
    requests = calloc((size_t)window, sizeof(MPI_Request));
    if (out == NULL || in == NULL || requests == NULL || sched_setaffinity(0, sizeof cpus, &cpus)) {
        return fail("cannot get the memory or the CPU");
    }
    memset(out, 1 + rank, (size_t)size);
    for (size_t index = 0; round == allreduce && index < (size_t)size / sizeof(float); ++index) {
        ((float*)out)[index] = (float)(1 + rank);
    }

    /* The warm-up finds out how many rounds fill the time. */
    double seconds = time_rounds(round, 1);
    for (long rounds = 2; (seconds = time_rounds(round, rounds)) * (double)rounds < wanted / 8;) {
        rounds *= 2;
    }
    seconds = time_rounds(round, 1 + (long)(wanted / seconds));
    if (rank == 1 && is_wrong(round)) {
        return fail("the data is wrong");
    }
    if (rank == 0 && round != stream) {
        printf("{\"latency_us\": %g}\n", seconds / (round == ping_pong ? 2 : 1) * 1e6);
    } else if (rank == 0) {
        printf("{\"bandwidth_gb_s\": %g}\n", (double)size * window / seconds / 1e9);
    }
    return MPI_Finalize();
}
