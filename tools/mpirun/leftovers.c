/* mpirun tidies up when the ranks have ended. In case it is killed first, a janitor waits for its
 * end, at a pipe that also brings the patterns of the files to remove. */
#include "runtime/clock.h"
#include "runtime/mpirun.h"
#include "tools/mpirun/rank.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

char *leftovers_mark;

static time_t start_time;
static struct buffer patterns; /* each with its NUL */
static pid_t janitor;
static int to_janitor[2];

/* Returns how many files are still open somewhere. */
static int remove_files(void)
{
    glob_t found = {0};
    int open_count = 0;
    for (size_t at = 0; at < patterns.bytes; at += strlen(patterns.data + at) + 1)
        glob(patterns.data + at, GLOB_NOSORT | (at > 0 ? GLOB_APPEND : 0), NULL, &found);
    (void)signal(SIGIO, SIG_IGN); /* what the holder of a lease is sent */
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int fd = open(found.gl_pathv[i], O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        struct stat file;
        if (fd < 0)
            continue;
        if (fstat(fd, &file) == 0 && file.st_uid == getuid() && file.st_ctime >= start_time - 1) {
            /* A lease is granted only on a file that nobody else has open or mapped. */
            if (fcntl(fd, F_SETLEASE, F_WRLCK) == 0)
                unlink(found.gl_pathv[i]);
            else
                open_count++;
        }
        close(fd);
    }
    globfree(&found);
    return open_count;
}

static bool is_marked(pid_t pid)
{
    char *path = weft_format("/proc/%d/environ", pid);
    struct buffer environment = {0};
    bool found =
        buffer_load(&environment, path, SIZE_MAX) == WEFT_OK &&
        memmem(environment.data, environment.bytes, leftovers_mark, strlen(leftovers_mark) + 1);
    buffer_free(&environment);
    free(path);
    return found;
}

/* Returns how many there were. */
static int kill_all_marked(void)
{
    glob_t found = {0};
    int count = 0;
    glob("/proc/[1-9]*", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        pid_t pid = atoi(basename(found.gl_pathv[i]));
        count += is_marked(pid) && kill(pid, SIGKILL) == 0;
    }
    globfree(&found);
    return count;
}

static _Noreturn void be_janitor(void)
{
    setsid();
    prctl(PR_SET_NAME, "weft-janitor"); /* so that it outlives "killall -9 mpirun" */
    close(to_janitor[1]);
    while (buffer_read(&patterns, to_janitor[0]) > 0)
        continue;
    buffer_text(&patterns);
    /* Dying processes may yet fork, and have their files open a little longer. */
    int tries = 20;
    do
        usleep(100000);
    while (kill_all_marked() + remove_files() > 0 && --tries > 0);
    _exit(0);
}

void leftovers_start(void)
{
    start_time = time(NULL);
    leftovers_mark = weft_format("PMI_JOBID=" WEFT_JOB_ID_START "%d-%llu", getpid(),
                                 (unsigned long long)weft_now_ns());
    if (plan_ranks_on(this_host) == 0 || pipe2(to_janitor, O_CLOEXEC) != 0)
        return;
    janitor = fork();
    if (janitor == 0)
        be_janitor();
    close(to_janitor[0]);
}

void leftovers_add_pattern(const char *pattern)
{
    size_t bytes = strlen(pattern) + 1;
    for (size_t at = 0; at < patterns.bytes; at += strlen(patterns.data + at) + 1)
        if (strcmp(patterns.data + at, pattern) == 0)
            return;
    buffer_add(&patterns, pattern, bytes);
    if (janitor > 0 && write(to_janitor[1], pattern, bytes) < 0)
        janitor = 0;
}

/* Not every child comes from a rank: ssh may leave a master, and a shell may leave a pipeline. */
static bool comes_from_rank(pid_t pid)
{
    pid_t group = getpgid(pid);
    for (const struct rank *rank = ranks; rank < ranks + rank_count; rank++)
        if (rank->group == group)
            return pid != group; /* a rank that is still here cannot be waited for */
    return is_marked(pid);
}

/* Orphans become children of this process. Returns whether there were any. */
static bool kill_orphans(void)
{
    struct buffer list = {0};
    buffer_load(&list, "/proc/thread-self/children", SIZE_MAX);
    char *rest = buffer_text(&list);
    bool found = false;
    for (pid_t pid; (pid = (pid_t)strtol(rest, &rest, 10)) > 0;)
        if ((pid == janitor || comes_from_rank(pid)) && kill(pid, SIGKILL) == 0)
            found |= waitpid(pid, NULL, 0) > 0;
    buffer_free(&list);
    return found;
}

void leftovers_remove(void)
{
    while (rank_count > 0 && kill_orphans())
        continue;
    remove_files();
}
