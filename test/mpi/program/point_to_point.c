/* Sends in every mode, receives, probes and their statuses. */
#include "test.h"

#include <signal.h>
#include <unistd.h>

/* Around the limits of injection, of receipts and of rendezvous. */
static const int sizes[] = {0, 1, 8, 1000, 4096, 4097, 65536, 65537, 300001, 2 << 20};
enum { LONGEST = 2 << 20 };

typedef int Send(const void*, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Start(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);

static void check_status(const MPI_Status* status, int source, int tag, int bytes) {
    int count = -1;
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK(status->MPI_SOURCE == source && status->MPI_TAG == tag && count == bytes);
}

static void every_mode(void) {
    Send* const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    Start* const immediate[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    Start* const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    int room = 4 * (LONGEST + MPI_BSEND_OVERHEAD);
    char* attached = allocate((size_t)room);
    char* out = allocate(LONGEST);
    char* in = allocate(LONGEST + 1);
    MPI_Buffer_attach(attached, room);
    for (int way = 0; way < 12; ++way) {
        for (int step = 0; step < COUNT_OF(sizes); ++step) {
            const int size = sizes[step];
            const int tag = 100 * way + step;
            MPI_Request receive;
            MPI_Request send = MPI_REQUEST_NULL;
            MPI_Status status;
            fill(out, (size_t)size, tag + rank);
            in[size] = 'x';
            MPI_Irecv(in, size + 1, MPI_BYTE, previous, tag, WORLD, &receive);
            MPI_Barrier(WORLD); /* The ready mode needs it. */
            if (way < 4) {
                blocking[way](out, size, MPI_BYTE, next, tag, WORLD);
            } else if (way < 8) {
                immediate[way - 4](out, size, MPI_BYTE, next, tag, WORLD, &send);
            } else {
                persistent[way - 8](out, size, MPI_BYTE, next, tag, WORLD, &send);
                MPI_Start(&send);
            }
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            MPI_Wait(&receive, &status);
            check_status(&status, previous, tag, size);
            CHECK(matches(in, (size_t)size, tag + previous) && in[size] == 'x');
            if (way >= 8) {
                MPI_Request_free(&send);
            }
        }
    }
    MPI_Buffer_detach(&attached, &room);
    free(attached);
    free(out);
    free(in);
}

static void a_synchronous_send_waits_for_its_receive(void) {
    int in = -1;
    int done = 0;
    MPI_Request send;
    MPI_Issend(&rank, 1, MPI_INT, next, 1, WORLD, &send);
    MPI_Probe(previous, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(&in, 1, MPI_INT, previous, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK(in == previous);
}

static void unexpected_messages_keep_their_order(void) {
    char* out[COUNT_OF(sizes)];
    char* in = allocate(LONGEST);
    MPI_Request sends[COUNT_OF(sizes)];
    for (int step = COUNT_OF(sizes) - 1; step >= 0; --step) {
        out[step] = allocate((size_t)sizes[step]);
        fill(out[step], (size_t)sizes[step], rank + step);
        MPI_Isend(out[step], sizes[step], MPI_BYTE, next, step, WORLD, &sends[step]);
    }
    MPI_Barrier(WORLD);
    for (int step = COUNT_OF(sizes) - 1; step >= 0; --step) {
        MPI_Status status;
        MPI_Recv(in, LONGEST, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        check_status(&status, previous, step, sizes[step]);
        CHECK(matches(in, (size_t)sizes[step], previous + step));
    }
    for (int step = 0; step < COUNT_OF(sizes); ++step) {
        MPI_Wait(&sends[step], MPI_STATUS_IGNORE);
        free(out[step]);
    }
    free(in);
}

static void all_flood_one(void) {
    enum { EACH = 3000 };
    if (rank != 0) {
        for (int number = 0; number < EACH; ++number) {
            MPI_Send(&number, 1, MPI_INT, 0, rank, WORLD);
        }
        return;
    }
    int* expected = allocate((size_t)ranks * sizeof(int));
    for (int left = EACH * (ranks - 1); left > 0; --left) {
        int number = -1;
        MPI_Status status;
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_TAG == status.MPI_SOURCE && number == expected[status.MPI_SOURCE]++);
    }
    free(expected);
}

static void probes(void) {
    char* out = allocate(LONGEST);
    char* in = allocate(LONGEST);
    for (int step = 0; step < COUNT_OF(sizes); ++step) {
        const int size = sizes[step];
        int found = 1;
        MPI_Request sends[2];
        MPI_Message message;
        MPI_Status status;
        fill(out, (size_t)size, rank + step);
        MPI_Isend(out, size, MPI_BYTE, next, step, WORLD, &sends[0]);
        MPI_Isend(&rank, 1, MPI_INT, next, step, WORLD, &sends[1]);
        MPI_Iprobe(previous, 999, WORLD, &found, &status);
        CHECK(!found);
        MPI_Probe(MPI_ANY_SOURCE, step, WORLD, &status);
        check_status(&status, previous, step, size);
        MPI_Mprobe(previous, step, WORLD, &message, &status);
        check_status(&status, previous, step, size);
        /* The matched message is out of the way of the next receive. */
        MPI_Recv(&found, 1, MPI_INT, previous, step, WORLD, MPI_STATUS_IGNORE);
        MPI_Mrecv(in, size, MPI_BYTE, &message, &status);
        CHECK(found == previous && matches(in, (size_t)size, previous + step));
        MPI_Wait(&sends[0], MPI_STATUS_IGNORE);
        MPI_Wait(&sends[1], MPI_STATUS_IGNORE);
    }
    free(out);
    free(in);
}

static void a_canceled_receive_takes_nothing(void) {
    int in = -1;
    int canceled = 0;
    MPI_Request receive;
    MPI_Status status;
    MPI_Irecv(&in, 1, MPI_INT, previous, 5, WORLD, &receive);
    MPI_Cancel(&receive);
    MPI_Wait(&receive, &status);
    MPI_Test_cancelled(&status, &canceled);
    CHECK(canceled && in == -1);
    MPI_Barrier(WORLD);
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 5, &in, 1, MPI_INT, previous, 5, WORLD, &status);
    CHECK(in == previous);
}

static void truncation_is_reported(void) {
    enum { SENT = 1000, ROOM = 100 };
    char out[SENT];
    char in[SENT] = {0};
    int class = 0;
    MPI_Request send;
    fill(out, SENT, rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Isend(out, SENT, MPI_BYTE, next, 6, WORLD, &send);
    MPI_Error_class(MPI_Recv(in, ROOM, MPI_BYTE, previous, 6, WORLD, MPI_STATUS_IGNORE), &class);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK(class == MPI_ERR_TRUNCATE);
    for (int index = ROOM; index < SENT; ++index) {
        CHECK(in[index] == 0);
    }
}

static void to_itself_and_in_place(void) {
    char* out = allocate(LONGEST);
    char* in = allocate(LONGEST);
    for (int step = 0; step < COUNT_OF(sizes); ++step) {
        const int size = sizes[step];
        fill(out, (size_t)size, rank + step);
        MPI_Sendrecv(out, size, MPI_BYTE, rank, 7, in, size, MPI_BYTE, rank, 7, WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Sendrecv_replace(in, size, MPI_BYTE, next, 8, previous, 8, WORLD, MPI_STATUS_IGNORE);
        CHECK(matches(in, (size_t)size, previous + step));
    }
    free(out);
    free(in);
}

static void communicators_keep_apart(void) {
    const int values[2] = {1, 2};
    int in = 0;
    MPI_Comm copy;
    MPI_Request sends[2];
    MPI_Comm_dup(WORLD, &copy);
    MPI_Isend(&values[0], 1, MPI_INT, next, 9, copy, &sends[0]);
    MPI_Isend(&values[1], 1, MPI_INT, next, 9, WORLD, &sends[1]);
    MPI_Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    CHECK(in == 2);
    MPI_Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, MPI_STATUS_IGNORE);
    CHECK(in == 1);
    MPI_Wait(&sends[0], MPI_STATUS_IGNORE);
    MPI_Wait(&sends[1], MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
}

void point_to_point(void) {
    RUN(every_mode);
    RUN(a_synchronous_send_waits_for_its_receive);
    RUN(unexpected_messages_keep_their_order);
    RUN(all_flood_one);
    RUN(probes);
    RUN(a_canceled_receive_takes_nothing);
    RUN(truncation_is_reported);
    RUN(to_itself_and_in_place);
    RUN(communicators_keep_apart);
}

/* More than any ring or socket holds, sent just before MPI_Finalize to a rank that is late. */
void last_words(void) {
    enum { MESSAGES = 3000, SIZE = 2000 };
    char buffer[SIZE];
    if (rank % 2 == 1) {
        usleep(100000);
    }
    for (int number = 0; number < MESSAGES; ++number) {
        if (rank % 2 == 0) {
            fill(buffer, SIZE, number);
            MPI_Send(buffer, SIZE, MPI_BYTE, partner, 0, WORLD);
        } else {
            MPI_Recv(buffer, SIZE, MPI_BYTE, partner, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(matches(buffer, SIZE, number));
        }
    }
}

/* The second rank dies. The first says what became of its calls, and ends without MPI_Finalize. */
void killed_peer(void) {
    int word = 0;
    char* large = allocate(16 << 20);
    MPI_Request receive;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(WORLD);
    if (rank == 1) {
        MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        raise(SIGKILL);
    }
    signal(SIGUSR1, SIG_IGN); /* Hydra's notice of a death. */
    MPI_Irecv(&word, 1, MPI_INT, 1, 1, WORLD, &receive);
    MPI_Send(&rank, 1, MPI_INT, 1, 0, WORLD);
    const double start = MPI_Wtime();
    const int received = MPI_Wait(&receive, MPI_STATUS_IGNORE);
    const int sent = MPI_Send(large, 16 << 20, MPI_BYTE, 1, 2, WORLD);
    printf("the receive %s and the send %s, after %.3f s\n",
           received != MPI_SUCCESS ? "failed" : "worked", sent != MPI_SUCCESS ? "failed" : "worked",
           MPI_Wtime() - start);
    fflush(stdout);
    _exit(0);
}
