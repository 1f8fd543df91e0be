/* pinned_memory MODE: rank 0 sends long messages to the last rank, which checks them.
 *   replaced              from and into addresses whose pages change, in every way, between sends
 *   children              while both run system, popen and fork
 *   stream KIB COUNT      from one read-only buffer, again and again */
#include <mpi.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 1 << 18, READ_WRITE = PROT_READ | PROT_WRITE };

static int rank, last;
static uint32_t version;
static const char *scene = "";

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    (void)fprintf(stderr, "rank %d, %s: %s\n", rank, scene, what);
    MPI_Abort(MPI_COMM_WORLD, 3);
}

static void *map(void *where, size_t bytes)
{
    void *memory = mmap(where, bytes, READ_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (where ? MAP_FIXED : 0), -1, 0);
    require(memory != MAP_FAILED, "cannot map");
    return memory;
}

static void fill(uint32_t *words, size_t bytes)
{
    version++;
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        words[i] = rank == 0 ? version << 24 ^ (uint32_t)i : 0;
}

static MPI_Request start(uint32_t *words, size_t bytes)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Isend(words, (int)bytes, MPI_BYTE, last, 0, MPI_COMM_WORLD, &request);
    else if (rank == last)
        MPI_Irecv(words, (int)bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    return request;
}

static void finish(MPI_Request request, const uint32_t *words, size_t bytes)
{
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (size_t i = 0; rank == last && i < bytes / sizeof *words; i++)
        require(words[i] == (version << 24 ^ (uint32_t)i), "wrong data");
}

static void transfer(const char *after, void *memory)
{
    scene = after;
    fill(memory, BYTES);
    finish(start(memory, BYTES), memory, BYTES);
}

static void replaced(void)
{
    char *memory = map(NULL, BYTES);
    transfer("at first", memory);
    munmap(memory, BYTES);
    transfer("after munmap", map(memory, BYTES));
    map(memory + BYTES / 4, BYTES / 4);
    transfer("after mmap over a part", memory);
    madvise(memory + BYTES / 2, BYTES / 2, MADV_DONTNEED);
    transfer("after madvise", memory);
    transfer("after mremap",
             mremap(map(NULL, BYTES), BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, memory));
    for (int round = 0; round < 2; round++) {
        int segment = shmget(IPC_PRIVATE, BYTES, 0600);
        require(shmat(segment, memory, SHM_REMAP) == memory, "cannot attach");
        shmctl(segment, IPC_RMID, NULL);
        transfer("after shmat", memory);
    }
    for (int round = 0; round < 3; round++) {
        char *block = malloc(64 << 20);
        transfer("after free", block);
        free(block);
    }
    char *top = sbrk(BYTES);
    transfer("above the old break", top);
    if (sbrk(0) == top + BYTES)
        require(brk(top) == 0 && brk(top + BYTES) == 0, "cannot move the break");
    transfer("after brk", top);
}

static void run_children(uint32_t *words)
{
    char line[8] = "";
    require(system("exit 0") == 0, "system failed");
    FILE *pipe = popen("echo up", "r");
    require(pipe && fgets(line, sizeof line, pipe) && pclose(pipe) == 0, "popen failed");
    require(strcmp(line, "up\n") == 0, "popen gave other text");
    pid_t child = fork();
    if (child == 0) {
        memset(words, 0xff, BYTES);
        _exit(munmap(words, BYTES));
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "the forked child failed");
}

static void children(void)
{
    size_t bytes = (size_t)12 * BYTES;
    uint32_t *words = map(NULL, bytes);
    scene = "with children";
    for (int round = 0; round < 3; round++) {
        fill(words, bytes);
        MPI_Request request = start(words, bytes);
        MPI_Barrier(MPI_COMM_WORLD);
        run_children(words);
        finish(request, words, bytes);
    }
}

static void stream(size_t bytes, long count)
{
    uint32_t *words = map(NULL, bytes);
    scene = "in a stream";
    fill(words, bytes);
    if (rank == 0)
        mprotect(words, bytes, PROT_READ);
    for (long i = 0; i < count; i++) {
        if (rank == last)
            memset(words, 0, bytes);
        finish(start(words, bytes), words, bytes);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &last);
    last--;
    if (argc == 2 && strcmp(argv[1], "replaced") == 0)
        replaced();
    else if (argc == 2 && strcmp(argv[1], "children") == 0)
        children();
    else if (argc == 4 && strcmp(argv[1], "stream") == 0)
        stream(strtoul(argv[2], NULL, 10) << 10, strtol(argv[3], NULL, 10));
    else
        require(false, "unknown mode");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%s ok\n", argv[1]);
    MPI_Finalize();
    return 0;
}
