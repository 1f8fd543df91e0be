/* What puts, gets, accumulates and atomics move. */
#include "test/conformance/one_sided.h"

static void put_and_get_every_size(const struct window *w)
{
    char *out = test_alloc(w->bytes);
    char *back = test_alloc(w->bytes);
    MPI_Aint at = w->starts[w->next] + 1;
    MPI_Win_fence(0, w->win);
    for (int bytes = 0; bytes + 2 < (int)w->bytes; bytes = bytes * 7 + 1) {
        test_fill(out, bytes, w->rank + bytes);
        MPI_Put(out, bytes, MPI_BYTE, w->next, at, bytes, MPI_BYTE, w->win);
        MPI_Put(out, bytes, MPI_BYTE, MPI_PROC_NULL, 0, bytes, MPI_BYTE, w->win);
        MPI_Win_fence(0, w->win);
        CHECK_FILLED((char *)w->memory + 1, bytes, w->previous + bytes);
        CHECK_EQ(((char *)w->memory)[0] | ((char *)w->memory)[bytes + 1], 0);
        MPI_Get_c(back, bytes + 1, MPI_BYTE, w->next, at, bytes, MPI_BYTE, w->win);
        MPI_Win_fence(0, w->win);
        CHECK_FILLED(back, bytes, w->rank + bytes);
        CHECK_EQ(back[bytes], 0);
    }
}

TEST(one_sided, puts_and_gets_every_size)
{
    on_every_window(test_scale(30000, 1 << 20, 64 << 20), put_and_get_every_size);
}

/* `count` integers: in a row, strided, or scattered backwards. */
struct shape {
    MPI_Datatype type;
    int count;
    int *places;
};

static struct shape draw_shape(int count)
{
    struct shape shape = {MPI_INT, count, test_alloc(count * sizeof(int))};
    int form = (int)test_random_below(3);
    for (int i = 0; i < count; i++)
        shape.places[i] = form == 2 ? 3 * (count - 1 - i) + (int)test_random_below(3) : i << form;
    if (form == 0)
        return shape;
    if (form == 1)
        MPI_Type_vector(count, 1, 2, MPI_INT, &shape.type);
    else
        MPI_Type_create_indexed_block(count, 1, shape.places, MPI_INT, &shape.type);
    MPI_Type_commit(&shape.type);
    shape.count = 1;
    return shape;
}

static void drop_shape(struct shape *shape)
{
    if (shape->type != MPI_INT)
        MPI_Type_free(&shape->type);
}

enum call { PUT, GET, ADD, REPLACE, FETCH_AND_ADD, SWAP, READ, CALLS };

static void issue(const struct window *w, enum call call, const int *origin, struct shape from,
                  int *result, struct shape into, struct shape target, MPI_Request *request)
{
    MPI_Aint at = w->starts[w->next];
    MPI_Op op = call == READ                           ? MPI_NO_OP
                : call == ADD || call == FETCH_AND_ADD ? MPI_SUM
                                                       : MPI_REPLACE;
#define TARGET w->next, at, target.count, target.type
    if (call == PUT)
        MPI_Rput(origin, from.count, from.type, TARGET, w->win, request);
    else if (call == GET)
        MPI_Rget(result, into.count, into.type, TARGET, w->win, request);
    else if (call == ADD || call == REPLACE)
        MPI_Raccumulate_c(origin, from.count, from.type, TARGET, op, w->win, request);
    else
        MPI_Rget_accumulate(origin, from.count, from.type, result, into.count, into.type, TARGET,
                            op, w->win, request);
#undef TARGET
}

/* Every rank draws the same accesses, so each knows what its own window must hold. */
static void follow_a_model(const struct window *w)
{
    int room = (int)(w->bytes / sizeof(int));
    int *model = test_alloc(w->bytes);
    int *origin = test_alloc(w->bytes);
    int *result = test_alloc(w->bytes);
    MPI_Win_lock_all(0, w->win);
    for (int step = 1; step <= test_scale(8, 80, 1000); step++) {
        enum call call = (enum call)test_random_below(CALLS);
        int count = 1 + (int)test_random_below(room / 3 >> test_random_below(10));
        struct shape from = draw_shape(count), into = draw_shape(count), target = draw_shape(count);
        for (int i = 0; i < count; i++)
            origin[from.places[i]] = step * 1000 + i;
        MPI_Request request;
        issue(w, call, origin, from, result, into, target, &request);
        drop_shape(&from), drop_shape(&into), drop_shape(&target);
        MPI_Wait(&request, MPI_STATUS_IGNORE);

        for (int i = 0; i < count; i++) {
            int *word = &model[target.places[i]];
            origin[from.places[i]] = -1;
            if (call == GET || call >= FETCH_AND_ADD)
                CHECK_EQ(result[into.places[i]], *word);
            if (call != GET && call != READ)
                *word = step * 1000 + i + (call == ADD || call == FETCH_AND_ADD ? *word : 0);
        }
        MPI_Win_flush(w->next, w->win);
    }
    MPI_Win_unlock_all(w->win);
    MPI_Win_fence(0, w->win);
    CHECK(memcmp(w->memory, model, w->bytes) == 0);
}

TEST(one_sided, random_accesses_with_derived_types_follow_a_model)
{
    on_every_window(test_scale(30000, 200000, 200000), follow_a_model);
}

static void take_many_at_once(const struct window *w)
{
    int count = (int)(w->bytes / sizeof(int));
    int *values = test_alloc(w->bytes);
    int *back = test_alloc(w->bytes);
    for (int i = 0; i < count; i++)
        values[i] = i + w->rank;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, w->next, 0, w->win);
    for (int gets = 0; gets < 2; gets++) {
        for (int i = 0, length; i < count; i += length) {
            length = test_random_below(200) == 0 && i + 2000 < count ? 2000 : 1;
            MPI_Aint at = w->starts[w->next] + i * (MPI_Aint)sizeof(int);
            if (gets)
                MPI_Get(&back[i], length, MPI_INT, w->next, at, length, MPI_INT, w->win);
            else
                MPI_Put(&values[i], length, MPI_INT, w->next, at, length, MPI_INT, w->win);
        }
        (gets ? MPI_Win_flush_local_all : MPI_Win_flush_all)(w->win);
    }
    CHECK(memcmp(back, values, w->bytes) == 0);
    MPI_Win_unlock(w->next, w->win);
}

TEST(one_sided, takes_many_accesses_at_once)
{
    on_every_window(test_scale(20000, 2 << 20, 16 << 20), take_many_at_once);
}

static void keep_accumulates_in_order(const struct window *w)
{
    int count = (int)(w->bytes / sizeof(int));
    int *twos = test_alloc(w->bytes);
    int five = 5, before, last;
    MPI_Aint first = w->starts[w->next];
    MPI_Aint final = first + (MPI_Aint)(w->bytes - sizeof(int));
    for (int i = 0; i < count; i++)
        twos[i] = 2;
    MPI_Win_lock(MPI_LOCK_SHARED, w->next, 0, w->win);
    MPI_Accumulate(twos, count, MPI_INT, w->next, first, count, MPI_INT, MPI_REPLACE, w->win);
    MPI_Fetch_and_op(&five, &before, MPI_INT, w->next, final, MPI_SUM, w->win);
    MPI_Accumulate(twos, count, MPI_INT, w->next, first, count, MPI_INT, MPI_PROD, w->win);
    MPI_Fetch_and_op(NULL, &last, MPI_INT, w->next, final, MPI_NO_OP, w->win);
    MPI_Win_unlock(w->next, w->win);
    CHECK_EQ(before, 2);
    CHECK_EQ(last, 14);
}

TEST(one_sided, keeps_accumulates_in_order)
{
    on_every_window(test_scale(40000, 4 << 20, 4 << 20), keep_accumulates_in_order);
}

struct located {
    double value;
    int index;
};

static void reduce_pairs(const struct window *w)
{
    int count = (int)(w->bytes / sizeof(struct located));
    struct located *own = test_alloc(w->bytes);
    for (int i = 0; i < count; i++)
        own[i] = (struct located){i % w->size == w->rank ? 2.5 : 1, w->rank};
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    MPI_Accumulate(own, count, MPI_DOUBLE_INT, 0, w->starts[0], count, MPI_DOUBLE_INT, MPI_MAXLOC,
                   w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    const struct located *best = w->memory;
    for (int i = 0; w->rank == 0 && i < count; i++)
        CHECK(best[i].value == 2.5 && best[i].index == i % w->size);
}

TEST(one_sided, reduces_pairs)
{
    on_every_window(2000 * sizeof(struct located), reduce_pairs);
}

/* All ranks, the owner too, draw tickets from one word, by each of the ways to add to it. */
static void draw_tickets(const struct window *w)
{
    const int64_t one = 1;
    int64_t draws = test_scale(6, 300, 30000), total = draws * w->size, sum = 0;
    MPI_Aint at = w->starts[0];
    MPI_Win_lock_all(0, w->win);
    for (int64_t i = 0, ticket = 0, guess; i < draws; i++, sum += ticket) {
        if (i % 3 == 0)
            MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, at, MPI_SUM, w->win);
        if (i % 3 == 1)
            MPI_Get_accumulate(&one, 1, MPI_INT64_T, &ticket, 1, MPI_INT64_T, 0, at, 1, MPI_INT64_T,
                               MPI_SUM, w->win);
        do {
            guess = ticket;
            int64_t next = guess + 1;
            if (i % 3 == 2)
                MPI_Compare_and_swap(&next, &guess, &ticket, MPI_INT64_T, 0, at, w->win);
            MPI_Win_flush_local(0, w->win);
        } while (i % 3 == 2 && ticket != guess);
    }
    MPI_Win_unlock_all(w->win);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, w->comm);
    CHECK_EQ(sum, total * (total - 1) / 2);
    MPI_Win_fence(0, w->win);
    CHECK_EQ(*(int64_t *)w->memory, w->rank == 0 ? total : 0);
}

TEST(one_sided, atomics_from_all_ranks_on_one_word_lose_nothing)
{
    on_every_window(sizeof(int64_t), draw_tickets);
}

static void swap_only_equals(const struct window *w)
{
    const short wrong = 9, zero = 0, value = 0x1234;
    short seen[3];
    MPI_Aint at = w->starts[w->next] + 2;
    MPI_Win_fence(0, w->win);
    MPI_Compare_and_swap(&wrong, &wrong, &seen[0], MPI_SHORT, w->next, at, w->win);
    MPI_Compare_and_swap(&value, &zero, &seen[1], MPI_SHORT, w->next, at, w->win);
    MPI_Compare_and_swap(&wrong, &zero, &seen[2], MPI_SHORT, w->next, at, w->win);
    MPI_Win_fence(0, w->win);
    CHECK(memcmp(seen, (short[]){0, 0, value}, sizeof seen) == 0);
    CHECK(memcmp(w->memory, (short[]){0, value, 0, 0}, w->bytes) == 0);
}

/* Each width has its own way, and none may carry into the next word. */
static void update_words(const struct window *w)
{
    const int32_t ones[] = {1, 1}, all = -1, seven = 7;
    const double half = 0.5;
    int32_t seen[4];
    double reals[2];
    MPI_Aint at = w->starts[w->next];
    MPI_Win_fence(0, w->win);
    MPI_Fetch_and_op(&all, &seen[0], MPI_INT32_T, w->next, at, MPI_REPLACE, w->win);
    MPI_Accumulate(ones, 2, MPI_INT32_T, w->next, at, 2, MPI_INT32_T, MPI_SUM, w->win);
    MPI_Fetch_and_op(&all, &seen[1], MPI_INT32_T, w->next, at + 4, MPI_SUM, w->win);
    MPI_Compare_and_swap(&all, &seven, &seen[2], MPI_INT32_T, w->next, at + 4, w->win);
    MPI_Compare_and_swap(&seven, &(int32_t){0}, &seen[3], MPI_INT32_T, w->next, at + 4, w->win);
    MPI_Accumulate(&half, 1, MPI_DOUBLE, w->next, at + 8, 1, MPI_DOUBLE, MPI_SUM, w->win);
    MPI_Fetch_and_op(&half, &reals[0], MPI_DOUBLE, w->next, at + 8, MPI_SUM, w->win);
    MPI_Fetch_and_op(NULL, &reals[1], MPI_DOUBLE, w->next, at + 8, MPI_NO_OP, w->win);
    MPI_Win_fence(0, w->win);
    CHECK(memcmp(seen, (int32_t[]){0, 1, 0, 0}, sizeof seen) == 0);
    CHECK(memcmp(w->memory, (int32_t[]){0, 7}, 8) == 0);
    CHECK(reals[0] == 0.5 && reals[1] == 1);
}

TEST(one_sided, updates_words_of_each_width)
{
    on_every_window(16, update_words);
}

TEST(one_sided, swaps_only_equals)
{
    on_every_window(4 * sizeof(short), swap_only_equals);
}
