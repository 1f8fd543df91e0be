/* Making windows, asking about them, and misusing them. */
#include "test/conformance/one_sided.h"

#include <unistd.h>

static void run_on(int flavor, MPI_Comm comm, size_t bytes, void (*body)(const struct window *))
{
    struct window w = {.flavor = flavor, .bytes = bytes, .comm = comm};
    MPI_Comm_rank(comm, &w.rank);
    MPI_Comm_size(comm, &w.size);
    w.next = (w.rank + 1) % w.size;
    w.previous = (w.rank + w.size - 1) % w.size;
    MPI_Aint start = 0;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        MPI_Win_allocate((MPI_Aint)bytes, 1, MPI_INFO_NULL, comm, &w.memory, &w.win);
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
        MPI_Win_allocate_shared_c((MPI_Aint)bytes, 1, MPI_INFO_NULL, comm, &w.memory, &w.win);
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        w.memory = test_alloc(bytes);
        MPI_Win_create(w.memory, (MPI_Aint)bytes, 1, MPI_INFO_NULL, comm, &w.win);
    } else {
        w.memory = test_alloc(bytes);
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &w.win);
        MPI_Win_attach(w.win, w.memory, (MPI_Aint)bytes);
        MPI_Get_address(w.memory, &start);
    }
    memset(w.memory, 0, bytes);
    w.starts = test_alloc(w.size * sizeof start);
    MPI_Allgather(&start, 1, MPI_AINT, w.starts, 1, MPI_AINT, comm);
    MPI_Barrier(comm);
    body(&w);
    MPI_Win_free(&w.win);
    CHECK(w.win == MPI_WIN_NULL);
}

static MPI_Comm own_node(void)
{
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    return node;
}

void on_every_window(size_t bytes, void (*body)(const struct window *window))
{
    MPI_Comm node = own_node();
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
    run_on(MPI_WIN_FLAVOR_ALLOCATE, reversed, bytes, body);
    run_on(MPI_WIN_FLAVOR_CREATE, reversed, bytes, body);
    run_on(MPI_WIN_FLAVOR_DYNAMIC, MPI_COMM_WORLD, bytes, body);
    run_on(MPI_WIN_FLAVOR_SHARED, node, bytes, body);
    MPI_Comm_free(&reversed);
    MPI_Comm_free(&node);
}

static void *attribute(MPI_Win win, int key)
{
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static void describe_themselves(const struct window *w)
{
    bool dynamic = w->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    CHECK(attribute(w->win, MPI_WIN_BASE) == (dynamic ? MPI_BOTTOM : w->memory));
    CHECK_EQ(*(MPI_Aint *)attribute(w->win, MPI_WIN_SIZE), dynamic ? 0 : w->bytes);
    CHECK_EQ(*(int *)attribute(w->win, MPI_WIN_DISP_UNIT), 1);
    CHECK_EQ(*(int *)attribute(w->win, MPI_WIN_CREATE_FLAVOR), w->flavor);
    CHECK_EQ(*(int *)attribute(w->win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);

    MPI_Group of_window, of_comm;
    int comparison;
    MPI_Win_get_group(w->win, &of_window);
    MPI_Comm_group(w->comm, &of_comm);
    MPI_Group_compare(of_window, of_comm, &comparison);
    CHECK_EQ(comparison, MPI_IDENT);
    MPI_Group_free(&of_window);
    MPI_Group_free(&of_comm);

    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Win_set_name(w->win, "halo");
    MPI_Win_get_name(w->win, name, &length);
    CHECK_STR(name, "halo");
}

TEST(windows, describe_themselves)
{
    on_every_window(40, describe_themselves);
}

static void check_hint(MPI_Win win, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64];
    int found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    CHECK(found);
    CHECK_STR(value, expected);
    MPI_Info_free(&info);
}

TEST(windows, keep_their_hints)
{
    MPI_Info info;
    MPI_Win win;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", "true");
    MPI_Win_create(NULL, 0, 1, info, MPI_COMM_WORLD, &win);
    check_hint(win, "no_locks", "true");
    check_hint(win, "accumulate_ordering", "rar,raw,war,waw");
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Win_set_info(win, info);
    check_hint(win, "accumulate_ordering", "none");
    MPI_Info_free(&info);
    MPI_Win_free(&win);
}

static int deletions, handled_class;

static int count_deletion(MPI_Win win, int key, void *value, void *state)
{
    (void)win, (void)key, (void)state;
    deletions += *(int *)value;
    return MPI_SUCCESS;
}

static void note_error(MPI_Win *win, int *code, ...)
{
    (void)win;
    handled_class = test_error_class(*code);
}

TEST(windows, call_users_functions)
{
    MPI_Win win;
    MPI_Errhandler handler;
    int key, one = 1;
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_unlock_all(win);
    CHECK_EQ(handled_class, MPI_ERR_RMA_SYNC);

    deletions = 0;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win_set_attr(win, key, &one);
    MPI_Win_free(&win);
    MPI_Win_free_keyval(&key);
    CHECK_EQ(deletions, 1);
}

TEST(windows, count_displacements_in_the_targets_unit)
{
    int memory[16] = {0};
    int next = (world_rank + 1) % world_size;
    MPI_Win win;
    MPI_Win_create_c(memory, sizeof memory, (MPI_Aint)sizeof(int) * (1 + world_rank % 3),
                     MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&(int){7}, 1, MPI_INT, next, 5, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < 16; i++)
        CHECK_EQ(memory[i], i == 5 * (1 + world_rank % 3) ? 7 : 0);
    MPI_Win_free(&win);
}

/* Rank r has r numbers, so rank 0 has none. */
TEST(windows, share_contiguous_memory)
{
    MPI_Comm node = own_node();
    int rank, size, unit, *own, *part, *first;
    MPI_Aint bytes;
    MPI_Win win;
    MPI_Comm_rank(node, &rank);
    MPI_Comm_size(node, &size);
    MPI_Win_allocate_shared(rank * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, node, &own,
                            &win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < rank; i++)
        own[i] = rank;
    MPI_Win_fence(0, win);

    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK_EQ(bytes, size > 1 ? sizeof(int) : 0);
    for (int other = 1; other < size; first += other++) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &part);
        CHECK_EQ(bytes, other * sizeof(int));
        CHECK_EQ(unit, sizeof(int));
        CHECK(part == first);
        CHECK_EQ(part[other - 1], other);
    }
    MPI_Win_free(&win);
    MPI_Comm_free(&node);
}

TEST(windows, can_be_many_and_be_made_again)
{
    enum { ALIVE = 8 };
    MPI_Win wins[ALIVE];
    int *memory[ALIVE];
    int next = (world_rank + 1) % world_size;
    for (int round = 0; round < test_scale(1, 5, 200); round++) {
        for (int i = 0; i < ALIVE; i++)
            MPI_Win_allocate((MPI_Aint)sizeof(int) << test_random_below(18), sizeof(int),
                             MPI_INFO_NULL, MPI_COMM_WORLD, &memory[i], &wins[i]);
        for (int i = 0; i < ALIVE; i++) {
            int value = round * ALIVE + i;
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, wins[i]);
            MPI_Put(&value, 1, MPI_INT, next, 0, 1, MPI_INT, wins[i]);
            MPI_Win_unlock(next, wins[i]);
        }
        for (int i = 0; i < ALIVE; i++) {
            MPI_Win_fence(0, wins[i]);
            CHECK_EQ(*memory[i], round * ALIVE + i);
            MPI_Win_free(&wins[i]);
        }
    }
}

/* Both windows take two pages more than rank 0's part of the second. With enough ranks, the locks
 * of the second lie where the first had data. */
TEST(windows, start_unlocked_in_memory_that_held_data)
{
    MPI_Comm node = own_node(), pair;
    int rank, page = getpagesize();
    void *memory;
    MPI_Win win;
    MPI_Comm_rank(node, &rank);
    MPI_Comm_split(node, rank < 2, 0, &pair);
    MPI_Win_allocate_shared(rank == 0 ? 2 * page : 0, 1, MPI_INFO_NULL, pair, &memory, &win);
    if (rank == 0)
        memset(memory, 0xff, 2 * (size_t)page);
    MPI_Win_free(&win);
    MPI_Win_allocate_shared(rank == 0 ? page : 0, 1, MPI_INFO_NULL, node, &memory, &win);
    CHECK_EQ(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win), MPI_SUCCESS);
    MPI_Win_unlock(rank, win);
    MPI_Win_free(&win);
    MPI_Comm_free(&pair);
    MPI_Comm_free(&node);
}

TEST(windows, work_with_more_than_a_thousand_open)
{
    enum { MANY = 1100 };
    static MPI_Win wins[MANY];
    static int words[MANY];
    for (int i = 0; i < MANY; i++)
        MPI_Win_create(&words[i], sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_SELF, &wins[i]);
    for (int i = 0; i < MANY; i++) {
        MPI_Win_lock_all(0, wins[i]);
        MPI_Put(&(int){i + 1}, 1, MPI_INT, 0, 0, 1, MPI_INT, wins[i]);
        MPI_Win_flush(0, wins[i]);
        CHECK_EQ(words[i], i + 1);
        MPI_Win_unlock_all(wins[i]);
        MPI_Win_free(&wins[i]);
    }
}

TEST(windows, fail_on_all_ranks_if_one_asks_too_much)
{
    void *memory;
    MPI_Win win;
    test_errors_return();
    CHECK_ERROR(MPI_Win_allocate(world_rank == world_size - 1 ? INTPTR_MAX / 2 : 8, 1,
                                 MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win),
                MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Win_create(&memory, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE);
    CHECK_ERROR(MPI_Win_create(&memory, 8, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
    CHECK_ERROR(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN);
}

static void refuse_misuse(const struct window *w)
{
    MPI_Win win = w->win;
    MPI_Aint at = w->starts[w->next];
    int word[2] = {0};
    double real = 0;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Put(word, 1, MPI_INT, w->next, at, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_flush(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock(0, 0, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_ERROR(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);

    MPI_Win_lock(MPI_LOCK_SHARED, w->next, 0, win);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, w->next, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Put(word, 1, MPI_INT, w->size, 0, 1, MPI_INT, win), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Put(word, 2, MPI_INT, w->next, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Get(word, 1, MPI_INT, w->next, at, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Get(word, 1, MPI_INT, w->next, at, -1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Accumulate(word, 1, MPI_INT, w->next, at, 1, MPI_INT, MPI_NO_OP, win),
                MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(&real, 1, MPI_DOUBLE, w->next, at, 1, MPI_DOUBLE, MPI_BOR, win),
                MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(word, 2, MPI_INT, w->next, at, 1, MPI_DOUBLE, MPI_SUM, win),
                MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Compare_and_swap(&real, &real, word, MPI_DOUBLE, w->next, at, win),
                MPI_ERR_TYPE);
    if (w->flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        CHECK_ERROR(MPI_Win_attach(win, (char *)w->memory + 4, 1), MPI_ERR_RMA_ATTACH);
        CHECK_ERROR(MPI_Win_detach(win, word), MPI_ERR_BASE);
    } else {
        CHECK_ERROR(MPI_Win_attach(win, word, sizeof word), MPI_ERR_RMA_FLAVOR);
        CHECK_ERROR(MPI_Get(word, 1, MPI_INT, w->next, -1, 1, MPI_INT, win), MPI_ERR_DISP);
    }
    CHECK_EQ(MPI_Win_unlock(w->next, win), MPI_SUCCESS);
}

TEST(windows, refuse_misuse)
{
    on_every_window(16, refuse_misuse);
}

/* A dynamic window's target finds the fault, so there it is the flush that fails. */
static void check_refused(const struct window *w, int code)
{
    CHECK_ERROR(code != MPI_SUCCESS ? code : MPI_Win_flush(w->next, w->win), MPI_ERR_RMA_RANGE);
}

static void refuse_accesses_outside(const struct window *w)
{
    MPI_Win win = w->win;
    int to = w->next;
    int count = (int)(w->bytes / sizeof(int));
    MPI_Aint start = w->starts[to];
    MPI_Aint end = start + (MPI_Aint)w->bytes;
    int *ones = memset(test_alloc(w->bytes), 1, w->bytes);
    int *result = test_alloc(w->bytes);
    MPI_Datatype backwards, spread;
    MPI_Type_vector(count / 2, 1, 2, MPI_INT, &spread);
    MPI_Type_commit(&spread);
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);

    MPI_Win_lock_all(0, win);
    check_refused(w, MPI_Put(ones, 1, MPI_INT, to, end - 3, 1, MPI_INT, win));
    check_refused(w, MPI_Put(ones, count, MPI_INT, to, start + 4, count, MPI_INT, win));
    check_refused(w, MPI_Put(ones, 2, MPI_INT, to, start, 1, backwards, win));
    check_refused(w, MPI_Put(ones, 1, MPI_INT, to, INTPTR_MAX, 1, MPI_INT, win));
    check_refused(w, MPI_Get(result, 1, MPI_INT, to, end, 1, MPI_INT, win));
    check_refused(w, MPI_Get(result, count, MPI_INT, to, start + 4, count, MPI_INT, win));
    check_refused(
        w, MPI_Accumulate(ones, count, MPI_INT, to, start + 4, count, MPI_INT, MPI_SUM, win));
    check_refused(w,
                  MPI_Accumulate(ones, count / 2, MPI_INT, to, start + 8, 1, spread, MPI_SUM, win));
    check_refused(w, MPI_Fetch_and_op(ones, result, MPI_INT, to, end, MPI_SUM, win));
    check_refused(w, MPI_Compare_and_swap(ones, result, result + 1, MPI_INT, to, end, win));
    CHECK_EQ(MPI_Put(ones, 0, MPI_INT, to, end, 0, MPI_INT, win), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_unlock_all(win), MPI_SUCCESS);

    MPI_Win_fence(0, win);
    for (int i = 0; i < count; i++)
        CHECK_EQ(((int *)w->memory)[i], 0);
    MPI_Type_free(&backwards);
    MPI_Type_free(&spread);
}

TEST(windows, refuse_accesses_outside)
{
    on_every_window(40000, refuse_accesses_outside);
}

TEST(windows, follow_attachments)
{
    int memory[5] = {0};
    int next = (world_rank + 1) % world_size;
    MPI_Aint own, theirs;
    MPI_Win win;
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 4, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int i = 4; i >= 0; i -= 2)
        CHECK_EQ(MPI_Win_attach(win, &memory[i], sizeof(int)), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_detach(win, &memory[2]), MPI_SUCCESS);
    MPI_Get_address(memory, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, (world_rank + world_size - 1) % world_size, 0, &theirs, 1,
                 MPI_AINT, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    const int values[] = {1, 2};
    MPI_Win_fence(0, win);
    CHECK_EQ(MPI_Put(values, 2, MPI_INT, next, theirs, 1, ends, win), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_fence(0, win), MPI_SUCCESS);
    int code = MPI_Put(values, 1, MPI_INT, next, theirs + 2 * sizeof(int), 1, MPI_INT, win);
    CHECK_ERROR(code | MPI_Win_fence(0, win), MPI_ERR_RMA_RANGE);
    CHECK(memcmp(memory, (int[]){1, 0, 0, 0, 2}, sizeof memory) == 0);
    MPI_Win_free(&win);
    MPI_Type_free(&ends);
}
