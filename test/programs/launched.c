/* Ranks that start, speak and end in the ways that a launcher must cope with: launched MODE ... */
#include <dirent.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;
static volatile sig_atomic_t caught[NSIG], caught_any;

static void ring_and_sum(void)
{
    int from = -1, sum = -1;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &from, 1, MPI_INT,
                 (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&from, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (from != (rank + size - 1) % size || sum != size * (size - 1) / 2)
        MPI_Abort(MPI_COMM_WORLD, 99);
}

static void say_hello(void)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int length, found, *application;
    ring_and_sum();
    MPI_Get_processor_name(host, &length);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &application, &found);
    printf("%d/%d %s %d\n", rank, size, host, found ? *application : -1);
}

/* Prints the most descriptors, and the most private memory in KiB, that any rank has. */
static void show_footprint(void)
{
    long own[2] = {0, 0}, most[2];
    ring_and_sum();
    DIR *descriptors = opendir("/proc/self/fd");
    while (readdir(descriptors))
        own[0]++;
    closedir(descriptors);
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "RssAnon:", 8) == 0)
            own[1] = atol(line + 8);
    fclose(status);
    MPI_Reduce(own, most, 2, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%ld %ld\n", most[0], most[1]);
}

/* Each rank leaves its pid in pid.RANK, and then the file "ready" appears. */
static void announce(void)
{
    char name[32];
    snprintf(name, sizeof name, "pid.%d", rank);
    FILE *file = fopen(name, "w");
    fprintf(file, "%d\n", getpid());
    fclose(file);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        fclose(fopen("ready", "w"));
}

static void count_signal(int number)
{
    caught[number]++;
    caught_any = 1;
}

static void count_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
    for (int i = 0; i < 4; i++)
        signal(numbers[i], count_signal);
    announce();
    while (!caught_any)
        usleep(5000);
    for (int i = 0; i < 20; i++)
        usleep(5000);
    printf("%d %d %d %d\n", caught[SIGINT], caught[SIGTERM], caught[SIGUSR1], caught[SIGUSR2]);
}

__attribute__((noinline, no_sanitize("address", "undefined"))) static int recurse(int depth)
{
    volatile char frame[1024];
    frame[0] = (char)depth;
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

__attribute__((noinline, no_sanitize("address", "undefined"))) static void write_to_nowhere(void)
{
    volatile int *volatile nowhere = NULL;
    *nowhere = 1; /* the crash */
}

static void handle_crash(int number)
{
    _exit(number + 30);
}

static void end(const char *how, int code)
{
    printf("last words\n");
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, code);
    if (strcmp(how, "raise") == 0)
        raise(code);
    if (strcmp(how, "overflow") == 0)
        code = recurse(0);
    if (strcmp(how, "handled") == 0)
        signal(SIGSEGV, handle_crash);
    if (strcmp(how, "crash") == 0 || strcmp(how, "handled") == 0)
        write_to_nowhere();
    _exit(code);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "hello";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(mode, "hello") == 0) {
        say_hello();
    } else if (strcmp(mode, "footprint") == 0) {
        show_footprint();
    } else if (strcmp(mode, "signals") == 0) {
        count_signals();
    } else if (strcmp(mode, "sleep") == 0) {
        announce();
        sleep(100);
    } else if (strcmp(mode, "prompt") == 0) {
        char name[32];
        printf("Name: ");
        if (scanf("%31s", name) == 1)
            printf("hello %s\n", name);
    } else if (strcmp(mode, "child") == 0) {
        if (system("launched hello") != 0)
            MPI_Abort(MPI_COMM_WORLD, 98);
    } else if (strcmp(mode, "end") == 0 && argc == 5) { /* end RANK|all HOW CODE */
        if (strcmp(argv[2], "all") == 0 || atoi(argv[2]) == rank)
            end(argv[3], atoi(argv[4]));
        usleep(300000);
        printf("still here\n");
        sleep(100);
    } else if (strcmp(mode, "fail-late") != 0) {
        MPI_Abort(MPI_COMM_WORLD, 97);
    }
    MPI_Finalize();
    if (strcmp(mode, "fail-late") == 0) {
        if (rank == 1)
            return 5;
        usleep(200000);
        printf("results\n");
    }
    return 0;
}
