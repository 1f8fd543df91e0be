/* What locks and the other synchronisation calls promise. */
#include "test/conformance/one_sided.h"

#include <pthread.h>

/* Writers add to every word with a get and a put; readers must never see half of that. */
static void exclude(const struct window *w)
{
    int count = (int)(w->bytes / sizeof(int));
    int rounds = (int)test_scale(2, 30, 3000);
    int *words = test_alloc(w->bytes);
    MPI_Aint at = w->starts[0];
    for (int round = 0; round < rounds; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        MPI_Get(words, count, MPI_INT, 0, at, count, MPI_INT, w->win);
        MPI_Win_flush(0, w->win);
        for (int i = 0; i < count; i++)
            words[i]++;
        MPI_Put(words, 1, MPI_INT, 0, at, 1, MPI_INT, w->win);
        MPI_Win_flush(0, w->win);
        MPI_Put(words + 1, count - 1, MPI_INT, 0, at + sizeof(int), count - 1, MPI_INT, w->win);
        MPI_Win_unlock(0, w->win);

        round % 2 ? MPI_Win_lock_all(0, w->win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
        MPI_Get(words, count, MPI_INT, 0, at, count, MPI_INT, w->win);
        round % 2 ? MPI_Win_unlock_all(w->win) : MPI_Win_unlock(0, w->win);
        CHECK_EQ(words[count - 1], words[0]);
    }
    MPI_Win_fence(0, w->win);
    CHECK_EQ(((int *)w->memory)[count - 1], w->rank == 0 ? rounds * w->size : 0);
}

TEST(epochs, an_exclusive_lock_excludes)
{
    on_every_window(2 * sizeof(int), exclude);
    on_every_window(test_scale(8000, 200000, 200000), exclude);
}

static void wait_for_the_owner(const struct window *w)
{
    int seen = 0;
    if (w->rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
    MPI_Barrier(w->comm);
    if (w->rank == 0) {
        for (double end = MPI_Wtime() + 0.01; MPI_Wtime() < end;)
            MPI_Win_flush(0, w->win);
        *(int *)w->memory = 42;
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
    }
    MPI_Get(&seen, 1, MPI_INT, 0, w->starts[0], 1, MPI_INT, w->win);
    MPI_Win_unlock(0, w->win);
    CHECK_EQ(seen, 42);
}

TEST(epochs, others_wait_while_the_owner_holds_its_lock)
{
    on_every_window(sizeof(int), wait_for_the_owner);
}

static void hold_shared_locks_together(const struct window *w)
{
    for (int rank = 0; rank < w->size; rank++)
        MPI_Win_lock(MPI_LOCK_SHARED, rank, rank % 2 ? MPI_MODE_NOCHECK : 0, w->win);
    const int one = 1;
    for (int rank = 0; rank < w->size; rank++)
        MPI_Accumulate(&one, 1, MPI_INT, rank, w->starts[rank], 1, MPI_INT, MPI_SUM, w->win);
    MPI_Win_flush_all(w->win);
    MPI_Barrier(w->comm);
    MPI_Win_sync(w->win);
    CHECK_EQ(*(int *)w->memory, w->size);
    for (int rank = 0; rank < w->size; rank++)
        MPI_Win_unlock(rank, w->win);
}

TEST(epochs, shared_locks_are_held_together)
{
    on_every_window(sizeof(int), hold_shared_locks_together);
}

/* Each rank polls its own word, and calls nothing that would otherwise make progress. */
static void pass_a_token(const struct window *w)
{
    for (int seen = w->rank == 0; !seen;) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, w->rank, 0, w->win);
        seen = *(int *)w->memory;
        MPI_Win_unlock(w->rank, w->win);
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, w->next, 0, w->win);
    int token = w->rank + 1;
    MPI_Put(&token, 1, MPI_INT, w->next, w->starts[w->next], 1, MPI_INT, w->win);
    MPI_Win_unlock(w->next, w->win);
    MPI_Win_fence(0, w->win);
    CHECK_EQ(*(int *)w->memory, w->previous + 1);
}

TEST(epochs, polling_under_a_lock_lets_others_in)
{
    on_every_window(sizeof(int), pass_a_token);
}

static MPI_Group group_of(const struct window *w, int rank)
{
    MPI_Group all, one;
    MPI_Win_get_group(w->win, &all);
    MPI_Group_incl(all, 1, &rank, &one);
    MPI_Group_free(&all);
    return one;
}

static void post_and_start_in_a_ring(const struct window *w)
{
    MPI_Group origins = group_of(w, w->previous);
    MPI_Group targets = group_of(w, w->next);
    char *out = test_alloc(w->bytes);
    for (int round = 0; round < test_scale(4, 24, 1000); round++) {
        int bytes = round % 2 ? (int)w->bytes : round % 16;
        int assertion = round % 3 == 2 ? MPI_MODE_NOCHECK : 0;
        test_fill(out, bytes, round + w->rank);
        MPI_Win_post(origins, assertion, w->win);
        if (assertion)
            MPI_Barrier(w->comm);
        MPI_Win_start(targets, assertion, w->win);
        MPI_Put(out, bytes, MPI_BYTE, w->next, w->starts[w->next], bytes, MPI_BYTE, w->win);
        MPI_Win_complete(w->win);
        memset(out, 0, bytes);
        if (round % 4 < 2)
            MPI_Win_wait(w->win);
        for (int done = round % 4 < 2; !done;)
            MPI_Win_test(w->win, &done);
        CHECK_FILLED(w->memory, bytes, round + w->previous);
    }
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

TEST(epochs, post_and_start_in_a_ring)
{
    on_every_window(test_scale(8000, 300000, 300000), post_and_start_in_a_ring);
}

static void post_to_all_and_none(const struct window *w)
{
    MPI_Group all;
    MPI_Win_get_group(w->win, &all);
    for (int round = 1; round <= 3; round++) {
        MPI_Group group = round == 2 ? MPI_GROUP_EMPTY : all;
        MPI_Win_post(group, 0, w->win);
        MPI_Win_start(group, 0, w->win);
        for (int rank = 0; round != 2 && rank < w->size; rank++)
            MPI_Accumulate(&round, 1, MPI_INT, rank, w->starts[rank], 1, MPI_INT, MPI_SUM, w->win);
        MPI_Win_complete(w->win);
        MPI_Win_wait(w->win);
        CHECK_EQ(*(int *)w->memory, (round == 3 ? 4 : 1) * w->size);
    }
    MPI_Group_free(&all);
}

TEST(epochs, post_to_all_and_none)
{
    on_every_window(sizeof(int), post_to_all_and_none);
}

enum { THREADS = 3, ADDITIONS = 100 };

static void *add_to_all(void *window)
{
    const struct window *w = window;
    const int one = 1;
    for (int i = 0, before; i < ADDITIONS * w->size; i++) {
        int rank = i % w->size;
        MPI_Fetch_and_op(&one, &before, MPI_INT, rank, w->starts[rank], MPI_SUM, w->win);
        MPI_Win_flush(rank, w->win);
    }
    return NULL;
}

static void add_from_threads(const struct window *w)
{
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, w->win);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, add_to_all, (void *)w), 0);
    MPI_Win others[100]; /* the table of handles grows meanwhile */
    for (int i = 0; i < 100; i++)
        MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_SELF, &others[i]);
    for (int i = 0; i < 100; i++)
        MPI_Win_free(&others[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(w->win);
    MPI_Win_fence(0, w->win);
    CHECK_EQ(*(int *)w->memory, THREADS * ADDITIONS * w->size);
}

TEST(epochs, threads_share_one)
{
    NEED_THREADS();
    on_every_window(sizeof(int), add_from_threads);
}
