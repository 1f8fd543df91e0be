/* Every byte arrives, and no other is written: sizes, alignments, truncation and derived types. */
#include "test/conformance/p2p.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { GUARD = 64, UNTOUCHED = 0xa5 };

static void check_untouched(const unsigned char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        CHECK_MSG(bytes[i] == UNTOUCHED, "byte %zu outside the message was written", i);
}

/* Sends `bytes` round the ring into `room`; returns the receive's error class. */
static int exchange(int bytes, int room, bool posted_first)
{
    size_t out_offset = test_random_below(16), in_offset = GUARD + test_random_below(16);
    size_t kept = bytes < room ? bytes : room, span = in_offset + bytes + GUARD;
    unsigned char *out = malloc(out_offset + bytes + 1), *in = malloc(span + room);
    MPI_Request send, receive;
    MPI_Status status;
    CHECK(out != NULL && in != NULL);
    test_fill(out + out_offset, bytes, bytes + world_rank);
    memset(in, UNTOUCHED, span);

    if (posted_first) {
        MPI_Irecv(in + in_offset, room, MPI_BYTE, PREVIOUS, 1, WORLD, &receive);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, PREVIOUS, 2, NULL, 0, MPI_BYTE, NEXT, 2, WORLD, &status);
    }
    MPI_Isend(out + out_offset, bytes, MPI_BYTE, NEXT, 1, WORLD, &send);
    if (!posted_first)
        MPI_Probe(PREVIOUS, 1, WORLD, &status);
    int code = posted_first ? MPI_Wait(&receive, &status)
                            : MPI_Recv(in + in_offset, room, MPI_BYTE, PREVIOUS, 1, WORLD, &status);
    CHECK_EQ(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);

    if (code == MPI_SUCCESS) {
        CHECK_STATUS(status, PREVIOUS, 1, bytes);
        CHECK_FILLED(in + in_offset, bytes, bytes + PREVIOUS);
    }
    check_untouched(in, in_offset);
    check_untouched(in + in_offset + kept, span - in_offset - kept);
    free(out);
    free(in);
    return test_error_class(code);
}

static void check_size(int bytes)
{
    CHECK_EQ(exchange(bytes, bytes, true), MPI_SUCCESS);
    CHECK_EQ(exchange(bytes, bytes + bytes % 3, false), MPI_SUCCESS);
}

TEST(p2p_data, every_small_size)
{
    for (int bytes = 0; bytes <= test_scale(130, 300, 9000); bytes += test_light ? 13 : 1)
        check_size(bytes);
}

/* Protocols change at a round size, or at a round size less a header. */
TEST(p2p_data, sizes_around_protocol_switches)
{
    for (int round = 512; round <= test_scale(1 << 18, 1 << 22, 1 << 25); round *= 2) {
        int headers = test_light || round > 1 << 16 ? 0 : test_full ? 128 : 64;
        for (int header = 0; header <= headers; header += 8)
            for (int step = test_light ? 0 : -1; step <= 1; step++)
                check_size(round - header + step);
        if (!test_light)
            check_size(round / 2 * 3 + 1);
    }
}

TEST(p2p_data, truncation_is_an_error_that_writes_nothing_outside)
{
    test_errors_return();
    for (int bytes = 0; bytes >= 0; bytes = size_after(bytes)) {
        for (int posted_first = 0; bytes > 0 && posted_first < 2; posted_first++) {
            CHECK_EQ(exchange(bytes, bytes - 1, posted_first), MPI_ERR_TRUNCATE);
            CHECK_EQ(exchange(bytes, posted_first ? 0 : 3, posted_first), MPI_ERR_TRUNCATE);
        }
    }
    check_size(MEDIUM);
}

/* Large messages may be read where they lie, so a cached view of an address must not go stale. */
TEST(p2p_data, address_is_mapped_anew_between_messages)
{
    size_t span = 2 * (size_t)LARGE;
    char *data = NULL;
    for (int round = 0; round < 4; round++) {
        data = mmap(data, span, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(data != MAP_FAILED);
        test_fill(data, LARGE, round);
        MPI_Sendrecv(data, LARGE, MPI_BYTE, NEXT, 0, data + LARGE, LARGE, MPI_BYTE, PREVIOUS, 0,
                     WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(data + LARGE, LARGE, round);
        munmap(data, span);
    }
}

TEST(p2p_data, send_from_read_only_memory)
{
    char *out = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *in = test_alloc(LARGE);
    CHECK(out != MAP_FAILED);
    test_fill(out, LARGE, 4);
    CHECK_EQ(mprotect(out, LARGE, PROT_READ), 0);
    MPI_Sendrecv(out, LARGE, MPI_BYTE, NEXT, 0, in, LARGE, MPI_BYTE, PREVIOUS, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_FILLED(in, LARGE, 4);
    munmap(out, LARGE);
}

/* `count` ints in blocks of `block`, each followed by `gap` unused ones. */
struct strided {
    int count, block, gap;
    int *memory;
    MPI_Datatype type;
};

static struct strided make_strided(int count, int block, int gap)
{
    struct strided data = {count, block, gap, NULL, MPI_DATATYPE_NULL};
    data.memory = test_alloc(sizeof(int) * (count / block) * (block + gap));
    MPI_Type_vector(count / block, block, block + gap, MPI_INT, &data.type);
    MPI_Type_commit(&data.type);
    return data;
}

static void number(struct strided data, int first)
{
    for (int i = 0; i < data.count; i++)
        data.memory[i + i / data.block * data.gap] = first + i;
}

static void check_numbered(struct strided data, int first)
{
    const int *at = data.memory;
    for (int i = 0; i < data.count; i += data.block)
        for (int j = 0; j < data.block + data.gap; j++)
            CHECK_EQ(*at++, j < data.block ? first + i + j : 0);
}

TEST(p2p_data, layouts_may_differ_and_be_freed_in_flight)
{
    static const int blocks[] = {1, 2, 3, 10, 30};
    for (int count = 30; count <= test_scale(30000, 300000, 3000000); count *= 10) {
        for (int gaps = 1; gaps < 4; gaps++) {
            struct strided out = make_strided(count, blocks[test_random_below(5)], gaps & 1);
            struct strided in = make_strided(count, blocks[test_random_below(5)], gaps & 2);
            MPI_Request requests[2];
            number(out, world_rank + 1);
            MPI_Isend(out.memory, 1, out.type, NEXT, 0, WORLD, &requests[0]);
            if (test_random_below(2))
                MPI_Probe(PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Irecv(in.memory, 1, in.type, PREVIOUS, 0, WORLD, &requests[1]);
            MPI_Type_free(&out.type);
            MPI_Type_free(&in.type);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            check_numbered(in, PREVIOUS + 1);
        }
    }
}

TEST(p2p_data, derived_types_are_buffered_and_replaced)
{
    for (int count = 6; count <= 60000; count *= 100) {
        struct strided data = make_strided(count, 3, 2);
        int room = count * (int)sizeof(int) + MPI_BSEND_OVERHEAD;
        void *space = test_alloc(room);
        number(data, world_rank + 1);
        MPI_Buffer_attach(space, room);
        MPI_Bsend(data.memory, 1, data.type, PREVIOUS, 1, WORLD);
        MPI_Sendrecv_replace(data.memory, 1, data.type, NEXT, 0, PREVIOUS, 0, WORLD,
                             MPI_STATUS_IGNORE);
        check_numbered(data, PREVIOUS + 1);
        MPI_Recv(data.memory, 1, data.type, NEXT, 1, WORLD, MPI_STATUS_IGNORE);
        check_numbered(data, NEXT + 1);
        MPI_Buffer_detach(&space, &room);
        MPI_Type_free(&data.type);
    }
}

TEST(p2p_data, short_message_fills_part_of_a_derived_type)
{
    struct strided in = make_strided(6, 2, 1);
    MPI_Status status;
    int elements;
    MPI_Sendrecv((int[]){1, 2, 3}, 3, MPI_INT, NEXT, 0, in.memory, 1, in.type, PREVIOUS, 0, WORLD,
                 &status);
    CHECK(memcmp(in.memory, (int[9]){1, 2, 0, 3}, sizeof(int[9])) == 0);
    CHECK_EQ(count_in(&status, in.type), MPI_UNDEFINED);
    MPI_Get_elements(&status, in.type, &elements);
    CHECK_EQ(elements, 3);
    MPI_Type_free(&in.type);
}

TEST(p2p_data, absolute_addresses_from_the_bottom)
{
    int whole = world_rank;
    double *fraction = test_alloc(sizeof *fraction);
    MPI_Aint addresses[2];
    MPI_Datatype both;
    *fraction = world_rank + 0.5;
    MPI_Get_address(&whole, &addresses[0]);
    MPI_Get_address(fraction, &addresses[1]);
    MPI_Type_create_struct(2, (int[]){1, 1}, addresses, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE},
                           &both);
    MPI_Type_commit(&both);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, both, NEXT, 0, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(whole == PREVIOUS && *fraction == PREVIOUS + 0.5);
    MPI_Type_free(&both);
}

TEST(p2p_data, large_count_forms)
{
    char *in = test_alloc(MEDIUM);
    MPI_Request request;
    MPI_Status status;
    MPI_Count count;
    MPI_Isend_c(filled(MEDIUM, 1), MEDIUM, MPI_BYTE, NEXT, 0, WORLD, &request);
    MPI_Recv_c(in, MEDIUM, MPI_BYTE, PREVIOUS, 0, WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    CHECK_EQ(count, MEDIUM);
    CHECK_FILLED(in, MEDIUM, 1);
}

FULL_TEST(p2p_data, over_four_gibibytes)
{
    NEED_RANKS(2);
    if (test_light)
        SKIP("is too heavy for --light");
    MPI_Count bytes = 2 * (MPI_Count)INT_MAX + 4099, count;
    MPI_Status status;
    if (world_rank == 0) {
        MPI_Send_c(filled(bytes, 1), bytes, MPI_BYTE, world_size - 1, 0, WORLD);
    } else if (world_rank == world_size - 1) {
        char *in = test_alloc(bytes);
        MPI_Recv_c(in, bytes, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK_EQ(count, bytes);
        CHECK_EQ(count_in(&status, MPI_BYTE), MPI_UNDEFINED);
        CHECK_FILLED(in, bytes, 1);
    }
}
