/* Two processes pass a counter back and forth in tagged messages, and time it. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): for clock_gettime */

#include <weft/weft.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define DIE(why) (fprintf(stderr, "line %d: %s\n", __LINE__, why), exit(1))
#define CHECK(call) ((call) < 0 ? DIE(weft_last_error()) : (void)0)

enum { BALL = 7, ROUND_TRIPS = 1000 };

static weft_worker* worker;
static weft_ep* ep;

/* Sleeps, after a short spin, until the one pending operation has completed. */
static void await(void) {
    weft_completion entry;
    int count = 0;
    while (count == 0) {
        CHECK(count = weft_cq_wait(weft_worker_cq(worker), &entry, 1, sizeof entry, -1));
    }
    if (entry.status != WEFT_OK) {
        DIE(entry.error);
    }
}

static void send_ball(int ball) {
    weft_status status;
    while ((status = weft_send(ep, &ball, sizeof ball, BALL, NULL)) == WEFT_AGAIN) {
        CHECK(weft_worker_progress(worker));
    }
    CHECK(status);
    await();
}

/* A receive that names its source fails if that peer dies; one from WEFT_ANY_PEER would wait on. */
static int receive_ball(void) {
    int ball = 0;
    CHECK(weft_recv(worker, &ball, sizeof ball, weft_ep_peer(ep), BALL, WEFT_EXACT_TAG, NULL));
    await();
    return ball;
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(void) {
    char address[WEFT_ADDRESS_SIZE];
    size_t length = sizeof address;
    int sockets[2], status = 0, ball = 0;
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 ? fork() : -1;
    weft_context* context;

    if (child < 0) {
        DIE("cannot start a second process");
    }
    close(sockets[child != 0]);
    CHECK(weft_context_create(NULL, &context));
    CHECK(weft_worker_create(context, NULL, &worker));

    /* Addresses may travel by any means; here, by a socket. */
    CHECK(weft_worker_address(worker, address, &length));
    if (send(sockets[child == 0], address, length, MSG_NOSIGNAL) < 0 ||
        recv(sockets[child == 0], address, length, MSG_WAITALL) != (ssize_t)length) {
        DIE("the other process has gone");
    }
    CHECK(weft_ep_create(worker, address, length, NULL, &ep));

    if (child == 0) {
        for (int trip = 0; trip <= ROUND_TRIPS; ++trip) {
            send_ball(receive_ball() + 1);
        }
    } else {
        send_ball(0); /* The first message connects, so it is not timed. */
        receive_ball();
        const double start = microseconds();
        for (int trip = 0; trip < ROUND_TRIPS; ++trip) {
            send_ball(ball + 1);
            ball = receive_ball();
        }
        const double one_way = (microseconds() - start) / (2 * ROUND_TRIPS);
        printf("The ball was hit %d times, %.2f us apart\n", ball, one_way);
        waitpid(child, &status, 0);
    }
    CHECK(weft_context_destroy(context));
    return status != 0;
}
