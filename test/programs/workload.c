/* workload NAME [NUMBER]: loads a job in the named way, and checks the data. A figure that a test
 * judges is printed as "LABEL VALUE". */
#include <dirent.h>
#include <limits.h>
#include <malloc.h>
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, size, next, previous;

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "workload: rank %d: not true: %s\n", rank, what);
        MPI_Abort(WORLD, 70);
    }
}

static int *numbered(size_t count, int first)
{
    int *values = malloc(count * sizeof *values + 1);
    require(values != NULL, "there is memory for the data");
    for (size_t i = 0; i < count; i++)
        values[i] = first + (int)i;
    return values;
}

static void require_numbered(const int *values, size_t count, int first)
{
    size_t i = 0;
    while (i < count && values[i] == first + (int)i)
        i++;
    require(i == count, "the data arrived intact");
}

static long status_kib(const char *field)
{
    char line[256];
    long value = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (file != NULL && fgets(line, sizeof line, file) != NULL)
        if (strncmp(line, field, strlen(field)) == 0)
            value = strtol(line + strlen(field), NULL, 10);
    require(value >= 0 && fclose(file) == 0, "/proc/self/status has the field");
    return value;
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count;
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static void shift(int count)
{
    int *out = numbered(count, rank), *in = numbered(count, -1);
    MPI_Sendrecv(out, count, MPI_INT, next, 0, in, count, MPI_INT, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    require_numbered(in, count, previous);
    free(out);
    free(in);
}

/* Enough rounds for a pair to try each way of moving a large message. */
static void exchange(long bytes)
{
    for (int round = 0; round < 20; round++)
        shift((int)(bytes / 4));
    int *data = numbered(bytes / 4, rank);
    MPI_Allreduce(MPI_IN_PLACE, data, (int)(bytes / 4), MPI_INT, MPI_MAX, WORLD);
    require_numbered(data, bytes / 4, size - 1);
    free(data);
}

static void all_to_all(long bytes)
{
    int each = (int)(bytes / 4);
    int *out = numbered((size_t)each * size, rank), *in = numbered((size_t)each * size, -1);
    MPI_Alltoall(out, each, MPI_INT, in, each, MPI_INT, WORLD);
    for (int peer = 0; peer < size; peer++)
        require_numbered(in + (size_t)peer * each, each, peer + rank * each);
    free(out);
    free(in);
}

static void broadcast(long count)
{
    int *data = numbered(count, rank == size - 1 ? 5 : 0);
    MPI_Bcast(data, (int)count, MPI_INT, size - 1, WORLD);
    require_numbered(data, count, 5);
    free(data);
}

/* All pieces but the last are views of the same memory, since touching gigabytes is slow. */
static void send_once(long pieces)
{
    enum { PIECE = 1 << 22, PIECE_BYTES = PIECE * sizeof(int), BOTH = PROT_READ | PROT_WRITE };
    int file = memfd_create("piece", 0), count = (int)pieces * PIECE, received;
    int *data = mmap(NULL, pieces * PIECE_BYTES, BOTH, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(data != MAP_FAILED && ftruncate(file, PIECE_BYTES) == 0, "there is memory");
    int *last = data + count - PIECE;
    for (int *view = data; view < last; view += PIECE)
        require(mmap(view, PIECE_BYTES, BOTH, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) ==
                    view,
                "the view is mapped");

    if (rank == 0) {
        for (int i = 0; i < PIECE; i++)
            data[i] = 1 + i, last[i] = 2 + i;
        MPI_Send(data, count, MPI_INT, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Status status;
        MPI_Recv(data, count, MPI_INT, 0, 0, WORLD, &status);
        MPI_Get_count(&status, MPI_INT, &received);
        require(received == count, "the count is right");
        require_numbered(data, PIECE, 1);
        require_numbered(last, PIECE, 2);
    }
}

static void broadcast_between_types(long count)
{
    MPI_Datatype whole;
    MPI_Type_contiguous((int)count, MPI_INT, &whole);
    MPI_Type_commit(&whole);
    for (int root_has_whole = 0; root_has_whole < 2; root_has_whole++) {
        int *data = numbered(count, rank);
        bool has_whole = (rank == 0) == root_has_whole;
        MPI_Bcast(data, has_whole ? 1 : (int)count, has_whole ? whole : MPI_INT, 0, WORLD);
        require_numbered(data, count, 0);
        free(data);
    }
    MPI_Type_free(&whole);
}

/* All bits set is each type's largest value, and a signed comparison takes it for the least. */
static void unsigned_extremes(long unused)
{
    const MPI_Datatype types[] = {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT,     MPI_UNSIGNED,
                                  MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T,
                                  MPI_UINT16_T,      MPI_UINT32_T,           MPI_UINT64_T};
    (void)unused;
    for (size_t i = 0; i < sizeof types / sizeof(MPI_Datatype); i++) {
        unsigned long long mine[67], least[67], most[67];
        int width;
        MPI_Type_size(types[i], &width);
        memset(mine, rank % 2 ? UCHAR_MAX : 0, sizeof mine);
        MPI_Allreduce(mine, least, (int)sizeof mine / width, types[i], MPI_MIN, WORLD);
        MPI_Allreduce(mine, most, (int)sizeof mine / width, types[i], MPI_MAX, WORLD);
        for (int at = 0; at < 67; at++)
            require(least[at] == 0 && most[at] == ULLONG_MAX, "the extremes are right");
    }
}

static void report_processor_time(double cpu_start, double start)
{
    double cpu = cpu_seconds() - cpu_start;
    MPI_Allreduce(MPI_IN_PLACE, &cpu, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    if (rank == 0)
        printf("cpu_seconds %.3f\nwall_seconds %.3f\n", cpu, MPI_Wtime() - start);
}

static void barriers(long count)
{
    double cpu = cpu_seconds(), start = MPI_Wtime();
    for (long i = 0; i < count; i++)
        MPI_Barrier(WORLD);
    report_processor_time(cpu, start);
}

static void allreduces(long count)
{
    MPI_Barrier(WORLD);
    double cpu = cpu_seconds(), start = MPI_Wtime();
    for (long i = 0, sum; i < count; i++) {
        MPI_Allreduce(&i, &sum, 1, MPI_LONG, MPI_SUM, WORLD);
        require(sum == i * size, "the sum is right");
    }
    report_processor_time(cpu, start);
}

static void idle(long unused)
{
    (void)unused;
    shift(1);
    MPI_Barrier(WORLD);
    printf("resident_kib %ld\n", status_kib("VmRSS:"));
}

static void allowed_cpus(long unused)
{
    cpu_set_t set;
    (void)unused;
    require(sched_getaffinity(0, sizeof set, &set) == 0, "the binding can be read");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &set))
            printf("%d\n", cpu);
}

/* Rank 1 blocks in a receive, a large send and a barrier while rank 0 sleeps. */
static void blocked(long milliseconds)
{
    enum { COUNT = 1 << 18 };
    int *data = numbered(COUNT, 0);
    double cpu = cpu_seconds(), start = MPI_Wtime(), quickest = 1e9;
    for (int step = 0; step < 6; step++) {
        if (rank == 0)
            usleep(milliseconds * 1000 / 6);
        double woken = MPI_Wtime();
        if (step % 3 == 0)
            MPI_Bcast(data, 1, MPI_INT, 0, WORLD);
        else if (step % 3 == 1 && rank == 0)
            MPI_Send(data, 1, MPI_INT, 1, 0, WORLD);
        else if (step % 3 == 1)
            MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        else if (rank == 0)
            MPI_Recv(data, COUNT, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Ssend(data, COUNT, MPI_INT, 0, 0, WORLD);
        MPI_Barrier(WORLD);
        double delay = MPI_Wtime() - woken;
        quickest = delay < quickest ? delay : quickest;
    }
    if (rank == 0)
        printf("wake_seconds %.6f\n", quickest);
    else
        printf("core_share %.4f\n", (cpu_seconds() - cpu) / (MPI_Wtime() - start));
    free(data);
}

/* Rank 0 makes progress but receives nothing, until its memory has stopped growing. */
static void flood(long count)
{
    long message[8] = {0}, before = status_kib("VmRSS:");
    if (rank > 0) {
        for (; message[0] < count; message[0]++)
            MPI_Send(message, 8, MPI_LONG, 0, 0, WORLD);
        return;
    }
    for (long last = -1, now = 0; now != last; last = now, now = status_kib("VmRSS:"))
        for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.1;)
            MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    for (int peer = 1; peer < size; peer++)
        for (long i = 0; i < count; i++) {
            MPI_Recv(message, 8, MPI_LONG, peer, 0, WORLD, MPI_STATUS_IGNORE);
            require(message[0] == i, "the messages came in order");
        }
    printf("growth_kib %ld\n", status_kib("VmHWM:") - before);
}

/* The sender makes no MPI call until the receiver says, through a file, that it has the data. */
static void overlap(long bytes)
{
    int count = (int)(bytes / 4), *data = numbered(count, rank);
    MPI_Request request;
    if (rank == 0) {
        MPI_Isend(data, count, MPI_INT, 1, 0, WORLD, &request);
        for (int tick = 0; unlink("arrived") != 0; tick++) {
            require(tick < 10000, "the message arrived while its sender computed");
            usleep(1000);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(data, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        require_numbered(data, count, 0);
        fclose(fopen("arrived", "w"));
    }
    free(data);
}

static void children(long bytes)
{
    int count = (int)(bytes / 4), *out = numbered(count, rank), *in, status;
    MPI_Request requests[2];
    char line[16];
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &in);
    MPI_Irecv(in, count, MPI_INT, previous, 0, WORLD, &requests[0]);
    MPI_Isend(out, count, MPI_INT, next, 0, WORLD, &requests[1]);

    require(system("exit 3") == 3 << 8, "system works");
    FILE *pipe = popen("echo child", "r");
    require(fgets(line, sizeof line, pipe) != NULL && pclose(pipe) == 0, "popen works");
    pid_t child = fork();
    if (child == 0) {
        usleep(20000);
        memset(out, 0, bytes);
        memset(in, 0, bytes);
        exit(0); /* with the exit handlers, which must not speak for the parent */
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    require(waitpid(child, &status, 0) == child && status == 0, "the child ended well");
    require_numbered(in, count, previous);
    require_numbered(out, count, rank);
    shift(count);
    MPI_Free_mem(in);
    free(out);
}

static void random_round(unsigned *seed)
{
    int count = rand_r(seed) % (1 << rand_r(seed) % 17) + 1, *data = numbered(2 * count, rank);
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Comm_split(WORLD, rank % (rand_r(seed) % 2 + 1), rank, &comm);
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Ibcast(data, 1, type, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_MAX, comm);
    MPI_Sendrecv_replace(data, 1, type, next, rand_r(seed), previous, MPI_ANY_TAG, WORLD,
                         MPI_STATUS_IGNORE);
    MPI_Irecv(data, 1, type, 0, rand_r(seed), comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    shift(count);
    free(data);
}

/* Without what malloc keeps of a burst of early messages, which depends on timing. */
static long kib_in_use(void)
{
    malloc_trim(0);
    return status_kib("VmRSS:");
}

static void endure(long rounds)
{
    unsigned seed = 1;
    for (long i = 0; i < rounds / 4; i++)
        random_round(&seed);
    long memory = kib_in_use(), descriptors = count_descriptors();
    for (long i = 0; i < rounds; i++)
        random_round(&seed);
    require(count_descriptors() == descriptors, "no descriptor is left open");
    printf("growth_kib %ld\n", kib_in_use() - memory);
}

/* Rank 1 writes its pid to the file "busy" once traffic flows, and aborts if given a code. */
static void endless(long abort_code)
{
    for (int round = 0;; round++) {
        shift(1 << round % 20);
        if (rank != 1 || round != 40)
            continue;
        FILE *file = fopen("busy", "w");
        fprintf(file, "%d\n", getpid());
        fclose(file);
        if (abort_code != 0)
            MPI_Abort(WORLD, (int)abort_code);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long number);
    } workloads[] = {
        {"all-to-all", all_to_all},
        {"allowed-cpus", allowed_cpus},
        {"allreduces", allreduces},
        {"barriers", barriers},
        {"blocked", blocked},
        {"broadcast", broadcast},
        {"broadcast-between-types", broadcast_between_types},
        {"children", children},
        {"endless", endless},
        {"endure", endure},
        {"exchange", exchange},
        {"flood", flood},
        {"idle", idle},
        {"overlap", overlap},
        {"send-once", send_once},
        {"unsigned-extremes", unsigned_extremes},
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;

    for (size_t i = 0; argc > 1 && i < sizeof workloads / sizeof *workloads; i++) {
        if (strcmp(argv[1], workloads[i].name) == 0) {
            workloads[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
            return MPI_Finalize();
        }
    }
    require(false, "the first argument names a workload");
}
