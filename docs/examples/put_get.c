/* One process writes into another's memory, and reads it back. */
#include <weft/weft.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define DIE(why) (fprintf(stderr, "line %d: %s\n", __LINE__, why), exit(1))
#define CHECK(call) ((call) < 0 ? DIE(weft_last_error()) : (void)0)

static void await(weft_worker* worker) {
    weft_completion entry;
    CHECK(weft_cq_wait(weft_worker_cq(worker), &entry, 1, sizeof entry, -1));
    if (entry.status != WEFT_OK) {
        DIE(entry.error);
    }
}

int main(void) {
    struct {
        char address[WEFT_ADDRESS_SIZE];
        weft_key key;
    } target; /* All that a peer needs. It may travel by any means; here, by a socket. */
    char mailbox[32] = "", greeting[32] = "Hello through Weft";
    size_t length = sizeof target.address;
    int sockets[2], status = 0;
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 ? fork() : -1;
    weft_context* context;
    weft_worker* worker;
    weft_region* region;
    weft_ep* ep;

    if (child < 0) {
        DIE("cannot start a second process");
    }
    close(sockets[child != 0]);
    CHECK(weft_context_create(NULL, &context));
    CHECK(weft_worker_create(context, NULL, &worker));

    if (child != 0) { /* The target opens its mailbox, and serves until the other is done. */
        CHECK(weft_region_register(context, mailbox, sizeof mailbox, NULL, &region));
        CHECK(weft_worker_address(worker, target.address, &length));
        target.key = weft_region_key(region);
        send(sockets[0], &target, sizeof target, 0);
        while (waitpid(child, &status, WNOHANG) == 0) {
            CHECK(weft_worker_wait(worker, 10));
        }
        printf("The target received: %s\n", mailbox);
    } else if (recv(sockets[1], &target, sizeof target, MSG_WAITALL) == sizeof target) {
        CHECK(weft_ep_create(worker, target.address, sizeof target.address, NULL, &ep));
        CHECK(weft_put(ep, greeting, sizeof greeting, target.key, 0, NULL));
        CHECK(weft_ep_fence(ep)); /* The get must not overtake the put. */
        CHECK(weft_get(ep, mailbox, sizeof mailbox, target.key, 0, NULL));
        await(worker);
        await(worker);
        printf("The initiator read back: %s\n", mailbox);
    }
    CHECK(weft_context_destroy(context));
    return status != 0 || strcmp(mailbox, greeting) != 0;
}
