/* MPI-IO. Files are made in rank 0's temporary directory, which the other ranks must see. */
#include "test/harness/conformance.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static char path[4096];

static void remove_file(void *unused)
{
    (void)unused;
    unlink(path);
}

/* Makes a file that holds these bytes, and opens it. */
static MPI_File open_new(int mode, const void *contents, size_t bytes)
{
    if (world_rank == 0) {
        const char *directory = getenv("TMPDIR");
        strcpy(path, test_format("%.4000s/weft-file-XXXXXX", directory ? directory : "/tmp"));
        int descriptor = mkstemp(path);
        CHECK(descriptor >= 0 && write(descriptor, contents, bytes) == (ssize_t)bytes);
        close(descriptor);
        test_defer(remove_file, NULL);
    }
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    int seen = access(path, F_OK) == 0;
    MPI_Allreduce(MPI_IN_PLACE, &seen, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (!seen)
        SKIP("the hosts share no temporary directory");
    MPI_File file;
    CHECK_EQ(MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

/* Closes the file, and compares it with what it should hold, without MPI. */
static void close_and_check(MPI_File *file, const void *expected, size_t bytes)
{
    MPI_File_close(file);
    CHECK(*file == MPI_FILE_NULL);
    if (world_rank != 0)
        return;
    char *actual = test_alloc(bytes + 1);
    int descriptor = open(path, O_RDONLY);
    CHECK_EQ(read(descriptor, actual, bytes + 1), bytes);
    close(descriptor);
    for (size_t i = 0; i < bytes; i++)
        CHECK_MSG(actual[i] == ((const char *)expected)[i], "the file differs at byte %zu", i);
}

static int count_in(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static MPI_Datatype spaced_bytes(int length, MPI_Aint extent)
{
    MPI_Datatype block, spaced;
    MPI_Type_contiguous(length, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, extent, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Type_free(&block);
    return spaced;
}

/* Ranks take blocks in turn, of a file that has holes to preserve, from memory with gaps or none.
 */
static void check_interleaving(int length, int hole, int blocks, int gap, bool collective)
{
    int period = world_size * length + hole, start = 13;
    size_t bytes = (size_t)start + (size_t)period * (size_t)blocks;
    char *old = test_alloc(bytes), *expected = test_alloc(bytes);
    char *out = test_alloc(2 * (size_t)(length + gap) * (size_t)(blocks + 1));
    char *in = out + (length + gap) * blocks;
    test_fill(old, bytes, 1);
    test_fill(expected, bytes, 2);
    for (size_t i = 0; i < bytes; i++)
        if (i < (size_t)start || (int)(i - (size_t)start) % period >= period - hole)
            expected[i] = old[i];
    for (int i = 0; i < blocks; i++)
        memcpy(out + i * (length + gap), expected + start + i * period + world_rank * length,
               (size_t)length);

    MPI_File file = open_new(MPI_MODE_RDWR, old, bytes);
    MPI_Datatype in_file = spaced_bytes(length, period),
                 in_memory = spaced_bytes(length, length + gap);
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "cb_buffer_size",
                 test_format("%zu", 1 + test_random_below(bytes) + bytes / 8));
    MPI_Info_set(hints, "cb_nodes", test_format("%d", 1 + (int)test_random_below(3)));
    MPI_File_set_view(file, start + world_rank * length, MPI_BYTE, in_file, "native", hints);
    MPI_Info_free(&hints);
    MPI_Type_free(&in_file);

    MPI_Status status;
    int first = world_rank % 2 == 0 ? blocks / 3 : 0;
    (collective ? MPI_File_write_all : MPI_File_write)(file, out, first, in_memory, &status);
    (collective ? MPI_File_write_all : MPI_File_write)(file, out + first * (length + gap),
                                                       blocks - first, in_memory, &status);
    CHECK_EQ(count_in(&status, in_memory), blocks - first);
    MPI_File_sync(file);
    (collective ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, in, blocks + 1, in_memory,
                                                           &status);
    CHECK(count_in(&status, MPI_BYTE) == blocks * length);
    CHECK(memcmp(in, out, (size_t)((length + gap) * blocks)) == 0);
    MPI_Type_free(&in_memory);
    close_and_check(&file, expected, bytes);
    if (world_rank == 0)
        remove_file(NULL);
}

TEST(files, interleaved_views_write_their_own_bytes_and_no_others)
{
    for (long round = test_scale(2, 12, 600); round > 0; round--) {
        int length = 1 + (int)test_random_below(40), hole = 5 * (int)test_random_below(2);
        int blocks = 1 + (int)test_random_below(test_light ? 50 : 1500);
        check_interleaving(length, hole, blocks, 3 * (int)test_random_below(2), round % 3 != 0);
    }
}

TEST(files, pointers_move_in_etypes_of_the_view)
{
    MPI_File file = open_new(MPI_MODE_RDWR, "0123456789abcdefghij", 20);
    MPI_Datatype pair = spaced_bytes(2, 2), every_other = spaced_bytes(2, 4), etype, filetype;
    MPI_File_set_view(file, 2, pair, every_other, "native", MPI_INFO_NULL);
    char text[MPI_MAX_DATAREP_STRING] = "";
    MPI_Offset offset;
    MPI_Request request;
    MPI_Status status;
    MPI_File_seek(file, -2, MPI_SEEK_END);
    MPI_File_get_position(file, &offset);
    CHECK_EQ(offset, 3);
    MPI_File_get_byte_offset(file, offset, &offset);
    CHECK_EQ(offset, 14);
    MPI_File_seek(file, -1, MPI_SEEK_CUR);
    MPI_File_iread_all(file, text, 8, pair, &request);
    MPI_Wait(&request, &status);
    CHECK_STR(text, "abefij");
    CHECK_EQ(count_in(&status, pair), 3);

    MPI_File_get_view(file, &offset, &etype, &filetype, text);
    CHECK(offset == 2 && strcmp(text, "native") == 0);
    MPI_Type_free(&etype);
    MPI_Type_free(&filetype);
    MPI_Type_free(&pair);
    MPI_Type_free(&every_other);
    MPI_File_set_size(file, 4);
    MPI_File_preallocate(file, 6);
    MPI_File_get_size(file, &offset);
    CHECK_EQ(offset, 6);
    close_and_check(&file, "0123\0\0", 6);
}

TEST(files, the_shared_pointer_gives_each_write_its_own_place)
{
    enum { EACH = 5 };
    MPI_File file = open_new(MPI_MODE_RDWR | MPI_MODE_APPEND, "head", 4);
    unsigned char mark = (unsigned char)world_rank, *marks = test_alloc((size_t)world_size * EACH);
    for (int i = 0; i < EACH; i++)
        MPI_File_write_shared(file, &mark, 1, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Status status;
    MPI_File_write_ordered_begin(file, &mark, 1, MPI_BYTE);
    MPI_File_write_ordered_end(file, &mark, &status);
    CHECK_EQ(count_in(&status, MPI_BYTE), 1);
    MPI_Offset position;
    MPI_File_get_position_shared(file, &position);
    CHECK_EQ(position, 4 + (EACH + 1) * world_size);

    MPI_File_sync(file);
    MPI_File_read_at(file, 4, marks, world_size * EACH, MPI_BYTE, MPI_STATUS_IGNORE);
    int own = 0;
    for (int i = 0; i < world_size * EACH; i++)
        own += marks[i] == mark;
    CHECK(own == EACH || world_size > 256);
    MPI_File_seek_shared(file, -world_size, MPI_SEEK_END);
    MPI_File_read_ordered(file, marks, 1, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK_EQ(marks[0], mark);
    MPI_File_close(&file);
}

TEST(files, atomic_writes_never_mingle)
{
    enum { BYTES = 300 };
    char data[BYTES];
    MPI_File file = open_new(MPI_MODE_RDWR, "", 0);
    MPI_Datatype scattered = spaced_bytes(1, 3);
    MPI_File_set_view(file, 0, MPI_BYTE, scattered, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, true);
    for (long round = test_scale(1, 20, 500); round > 0; round--) {
        memset(data, world_rank + (int)round, BYTES);
        MPI_File_write_at(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
        CHECK(memcmp(data, data + 1, BYTES - 1) == 0);
    }
    MPI_Type_free(&scattered);
    MPI_File_close(&file);
}

TEST(files, external32_scales_the_view_and_converts_the_data)
{
    MPI_File file = open_new(MPI_MODE_RDWR, "", 0);
    MPI_Datatype spaced;
    MPI_Aint extent;
    long values[] = {-2, 0x01020304}, again[2];
    MPI_Type_vector(2, 1, 2, MPI_LONG, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_LONG, spaced, "external32", MPI_INFO_NULL);
    MPI_File_get_type_extent(file, spaced, &extent);
    CHECK_EQ(extent, 12);
    MPI_File_write_at_all(file, 0, values, world_rank == 0 ? 2 : 0, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_read_all(file, again, 2, MPI_LONG, MPI_STATUS_IGNORE);
    CHECK(again[0] == values[0] && again[1] == values[1]);
    MPI_Type_free(&spaced);
    close_and_check(&file, "\xff\xff\xff\xfe\0\0\0\0\1\2\3\4", 12);
}

TEST(files, native_data_keeps_the_hosts_byte_order)
{
    int value = 0x01020304, again = 0;
    MPI_File file = open_new(MPI_MODE_RDWR, "", 0);
    MPI_File_write_at(file, 4 * world_rank, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 4 * world_rank, &again, 4, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK_EQ(again, value);
    MPI_File_close(&file);
}

TEST(files, a_write_that_is_cut_short_fails)
{
    MPI_File file = open_new(MPI_MODE_RDWR, "", 0);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    void (*handler)(int) = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max});
    int code = MPI_File_write(file, "too long", 8, MPI_BYTE, MPI_STATUS_IGNORE);
    setrlimit(RLIMIT_FSIZE, &usual);
    (void)signal(SIGXFSZ, handler);
    CHECK_ERROR(code, MPI_ERR_IO);
    close_and_check(&file, "too ", 4);
}

static int open_again(const char *name, int mode, MPI_File *file)
{
    return MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, file);
}

TEST(files, failures_have_their_classes_on_every_rank)
{
    MPI_File file = open_new(MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, "text", 4), other;
    char byte = 0;
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_write(file, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    CHECK_ERROR(MPI_File_read_at_all(file, world_rank - 1, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE),
                MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "other", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_ERROR(open_again(path, MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL, &other),
                MPI_ERR_FILE_EXISTS);
    CHECK_ERROR(open_again(path, MPI_MODE_RDONLY | MPI_MODE_CREATE, &other), MPI_ERR_AMODE);
    CHECK_ERROR(open_again("/", MPI_MODE_RDONLY, &other), MPI_ERR_BAD_FILE);
    MPI_File_close(&file);
    CHECK_ERROR(open_again(path, MPI_MODE_RDONLY, &other), MPI_ERR_NO_SUCH_FILE);
    CHECK_ERROR(MPI_File_delete(path, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    CHECK_ERROR(MPI_File_sync(file), MPI_ERR_FILE);

    CHECK_EQ(open_again("/dev/full", MPI_MODE_WRONLY, &file), MPI_SUCCESS);
    MPI_Datatype backwards;
    MPI_Type_create_indexed_block(2, 1, (int[]){3, 0}, MPI_BYTE, &backwards);
    MPI_Type_commit(&backwards);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_BYTE, backwards, "native", MPI_INFO_NULL),
                MPI_ERR_IO);
    MPI_Type_free(&backwards);
    CHECK_ERROR(MPI_File_write_all(file, &byte, world_rank == 0, MPI_BYTE, MPI_STATUS_IGNORE),
                MPI_ERR_NO_SPACE);
    MPI_File_close(&file);
}
