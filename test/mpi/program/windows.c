/* One-sided communication. The windows lie on the program's own memory, since an MPI may serve
 * those of MPI_Win_allocate by shared memory. */
#include "test.h"

static void* memory;
static MPI_Win window;

static void open_window(size_t bytes, int unit) {
    memory = allocate(bytes);
    MPI_Win_create(memory, (MPI_Aint)bytes, unit, MPI_INFO_NULL, WORLD, &window);
}

static void close_window(void) {
    MPI_Win_free(&window);
    free(memory);
}

static void puts_and_gets_between_fences(void) {
    enum { LONGEST = 1 << 20, OFFSET = 24 };
    const int sizes[] = {1, 8, 4096, 4097, 70000, LONGEST};
    char* local = allocate(LONGEST);
    open_window(OFFSET + LONGEST, 1);
    for (int step = 0; step < COUNT_OF(sizes); ++step) {
        const int size = sizes[step];
        fill(local, (size_t)size, rank + step);
        MPI_Win_fence(0, window);
        MPI_Put(local, size, MPI_BYTE, next, OFFSET, size, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        CHECK(matches((char*)memory + OFFSET, (size_t)size, previous + step));
        MPI_Get(local, size, MPI_BYTE, previous, OFFSET, size, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        CHECK(matches(local, (size_t)size, (previous + ranks - 1) % ranks + step));
    }
    close_window();
    free(local);
}

static void a_strided_put_between_post_and_wait(void) {
    enum { COUNT = 100 };
    int out[COUNT];
    MPI_Group world;
    MPI_Group other;
    MPI_Datatype strided;
    for (int index = 0; index < COUNT; ++index) {
        out[index] = 1000 * rank + index + 1;
    }
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &partner, &other);
    open_window(2 * sizeof out, sizeof(int));
    MPI_Win_post(other, 0, window);
    MPI_Win_start(other, 0, window);
    MPI_Put(out, COUNT, MPI_INT, partner, 0, 1, strided, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    for (int index = 0; index < 2 * COUNT; ++index) {
        CHECK(((int*)memory)[index] == (index % 2 == 0 ? 1000 * partner + index / 2 + 1 : 0));
    }
    close_window();
    MPI_Group_free(&other);
    MPI_Group_free(&world);
    MPI_Type_free(&strided);
}

static long read_long(int target, MPI_Aint place) {
    long value = -1;
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window);
    MPI_Get(&value, 1, MPI_LONG, target, place, 1, MPI_LONG, window);
    MPI_Win_unlock(target, window);
    return value;
}

static void an_exclusive_lock_guards_a_counter(void) {
    enum { ROUNDS = 20 };
    open_window(sizeof(long), sizeof(long));
    for (int round = 0; round < ROUNDS; ++round) {
        long value = -1;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Get(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
        MPI_Win_flush(0, window);
        ++value;
        MPI_Put(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(WORLD);
    CHECK(read_long(0, 0) == (long)ROUNDS * ranks);
    close_window();
}

static void tickets_are_unique_and_one_swap_wins(void) {
    enum { ROUNDS = 30 };
    const long one = 1;
    const long nobody = 0;
    const long name = rank + 1;
    long sums[2] = {0, 0}; /* Of the tickets, and of the wins. */
    long earlier = -1;
    open_window(2 * sizeof(long), sizeof(long));
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < ROUNDS; ++round) {
        long ticket = -1;
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 1, 0, MPI_SUM, window);
        MPI_Win_flush(1, window);
        CHECK(ticket > earlier);
        sums[0] += earlier = ticket;
    }
    MPI_Compare_and_swap(&name, &nobody, &earlier, MPI_LONG, 1, 1, window);
    MPI_Win_unlock_all(window);
    sums[1] = earlier == nobody;
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_LONG, MPI_SUM, WORLD);
    const long tickets = (long)ROUNDS * ranks;
    CHECK(sums[0] == tickets * (tickets - 1) / 2 && sums[1] == 1);
    CHECK(read_long(1, 0) == tickets && (earlier != nobody || read_long(1, 1) == name));
    close_window();
}

/* All ranks combine `OWN` into every element at the first rank, where it must become `ALL`. */
#define ACCUMULATE(Type, datatype, op, OWN, ALL)                                    \
    do {                                                                            \
        Type* values = allocate((size_t)count * sizeof(Type));                      \
        memset(memory, 0, (size_t)count * sizeof(Type));                            \
        for (int index = 0; index < count; ++index) {                               \
            values[index] = (Type)(OWN);                                            \
        }                                                                           \
        MPI_Win_fence(0, window);                                                   \
        MPI_Accumulate(values, count, datatype, 0, 0, count, datatype, op, window); \
        MPI_Win_fence(0, window);                                                   \
        for (int index = 0; rank == 0 && index < count; ++index) {                  \
            CHECK(((Type*)memory)[index] == (Type)(ALL));                           \
        }                                                                           \
        free(values);                                                               \
    } while (0)

static void accumulates_of_many_types(void) {
    const unsigned short counts[] = {1, 100, 3000};
    const int sum_of_ranks = ranks * (ranks - 1) / 2;
    open_window(3000 * sizeof(long double), 1);
    for (int step = 0; step < COUNT_OF(counts); ++step) {
        const unsigned short count = counts[step];
        ACCUMULATE(int, MPI_INT, MPI_SUM, rank + index, sum_of_ranks + ranks * index);
        ACCUMULATE(double, MPI_DOUBLE, MPI_SUM, index + 0.25, ranks * (index + 0.25));
        ACCUMULATE(float, MPI_FLOAT, MPI_MAX, rank + index, ranks - 1 + index);
        ACCUMULATE(long, MPI_LONG, MPI_MIN, -rank - index, 1 - ranks - index);
        ACCUMULATE(unsigned char, MPI_UNSIGNED_CHAR, MPI_BOR, 1 << rank, (1 << ranks) - 1);
        ACCUMULATE(short, MPI_SHORT, MPI_BXOR, index | (rank == 1) << 13, 1 << 13);
        ACCUMULATE(long double, MPI_LONG_DOUBLE, MPI_SUM, 1.5, 1.5 * ranks);
    }
    close_window();
}

/* With these hints, MPICH leaves accumulates to the network instead of to messages of its own. */
static void sums_on_a_window_that_has_only_sums(void) {
    const unsigned short count = 300;
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "disable_shm_accumulate", "true");
    MPI_Info_set(hints, "which_accumulate_ops", "sum");
    memory = allocate(count * sizeof(double));
    MPI_Win_create(memory, count * sizeof(double), 1, hints, WORLD, &window);
    ACCUMULATE(int, MPI_INT, MPI_SUM, index - 7, ranks * (index - 7));
    ACCUMULATE(double, MPI_DOUBLE, MPI_SUM, index + 0.25, ranks * (index + 0.25));
    close_window();
    MPI_Info_free(&hints);
}

static void accumulates_keep_their_order(void) {
    enum { ROUNDS = 50 };
    long values[ROUNDS];
    long earlier[ROUNDS];
    open_window(sizeof(long), sizeof(long));
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
    for (int round = 0; round < ROUNDS; ++round) {
        values[round] = round + 1;
        MPI_Get_accumulate(&values[round], 1, MPI_LONG, &earlier[round], 1, MPI_LONG, next, 0, 1,
                           MPI_LONG, MPI_REPLACE, window);
    }
    MPI_Win_unlock(next, window);
    for (int round = 0; round < ROUNDS; ++round) {
        CHECK(earlier[round] == round);
    }
    close_window();
}

static void requests_on_a_dynamic_window(void) {
    enum { SIZE = 50000 };
    char* local = allocate(SIZE);
    MPI_Aint own;
    MPI_Aint theirs;
    MPI_Request request;
    memory = allocate(SIZE);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, memory, SIZE);
    MPI_Get_address(memory, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, WORLD,
                 MPI_STATUS_IGNORE);
    fill(local, SIZE, rank);
    MPI_Win_lock_all(0, window);
    MPI_Rput(local, SIZE, MPI_BYTE, next, theirs, SIZE, MPI_BYTE, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(next, window);
    memset(local, 0, SIZE);
    MPI_Rget(local, SIZE, MPI_BYTE, next, theirs, SIZE, MPI_BYTE, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    CHECK(matches(local, SIZE, rank) && matches(memory, SIZE, previous));
    MPI_Win_detach(window, memory);
    close_window();
    free(local);
}

static void a_window_that_mpi_allocates(void) {
    long* own = NULL;
    const long name = rank + 1;
    MPI_Win_allocate(sizeof(long), sizeof(long), MPI_INFO_NULL, WORLD, &own, &window);
    *own = 0;
    MPI_Win_fence(0, window);
    MPI_Put(&name, 1, MPI_LONG, next, 0, 1, MPI_LONG, window);
    MPI_Win_fence(0, window);
    CHECK(*own == previous + 1);
    MPI_Win_free(&window);
}

void windows(void) {
    RUN(puts_and_gets_between_fences);
    RUN(a_strided_put_between_post_and_wait);
    RUN(an_exclusive_lock_guards_a_counter);
    RUN(tickets_are_unique_and_one_swap_wins);
    RUN(accumulates_of_many_types);
    RUN(accumulates_keep_their_order);
    RUN(sums_on_a_window_that_has_only_sums);
    RUN(requests_on_a_dynamic_window);
    RUN(a_window_that_mpi_allocates);
}
