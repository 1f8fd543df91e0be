#include "tools/mpirun/leftovers.h"

#include "runtime/mpirun.h"
#include "runtime/text.h"
#include "tools/mpirun/rank.h"
#include "tools/mpirun/words.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char *mark;
static time_t start_time;
static struct words patterns;

/* Each outlives mpirun to remove the files of one pattern, in case mpirun is killed. */
static pid_t *janitors;

void leftovers_start(void)
{
    start_time = time(NULL);
    mark = weft_format("PMI_JOBID=" WEFT_JOB_ID_START "%d-%ld", getpid(), (long)start_time);
}

char *leftovers_mark(void)
{
    return mark;
}

/* Returns how many files are still open somewhere. */
static int remove_files(const char *pattern)
{
    glob_t found;
    int open_count = 0;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return 0;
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

static _Noreturn void be_janitor(const char *pattern, int tether)
{
    setsid();
    dup2(tether, STDIN_FILENO);
    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        long fd = 0;
        if (weft_parse_number(entry->d_name, 1, INT32_MAX, &fd) && fd != dirfd(descriptors))
            close((int)fd);
    }
    char nothing = 0;
    if (read(STDIN_FILENO, &nothing, 1) == 0) {
        /* The ranks are dying too, and may have the files open a little longer. */
        int tries = 20;
        do
            usleep(100000);
        while (remove_files(pattern) > 0 && --tries > 0);
    }
    _exit(0);
}

void leftovers_add_pattern(const char *pattern)
{
    for (int i = 0; i < patterns.count; i++)
        if (strcmp(patterns.items[i], pattern) == 0)
            return;
    words_add(&patterns, weft_copy(pattern, strlen(pattern)));
    int tether[2] = {-1, -1};
    pid_t janitor = pipe2(tether, O_CLOEXEC) == 0 ? fork() : -1;
    if (janitor == 0)
        be_janitor(pattern, tether[0]);
    close(tether[0]);
    janitors = weft_realloc(janitors, (size_t)patterns.count, sizeof *janitors);
    janitors[patterns.count - 1] = janitor;
}

/* Not every child comes from a rank: ssh may leave a master, and a shell may leave a pipeline. */
static bool comes_from_rank(pid_t pid)
{
    pid_t group = getpgid(pid);
    for (const struct rank *rank = ranks; rank < ranks + rank_count; rank++)
        if (rank->group == group)
            return pid != group; /* a rank that is still here cannot be waited for */
    for (int i = 0; i < patterns.count; i++)
        if (janitors[i] == pid)
            return true;
    char *path = weft_format("/proc/%d/environ", pid);
    struct buffer environment = {0};
    bool is_marked = buffer_load(&environment, path, SIZE_MAX) == WEFT_OK &&
                     memmem(environment.data, environment.bytes, mark, strlen(mark) + 1);
    buffer_free(&environment);
    free(path);
    return is_marked;
}

/* Orphans become children of this process. Returns whether there were any. */
static bool kill_orphans(void)
{
    siginfo_t info;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        return false;
    struct buffer list = {0};
    buffer_load(&list, "/proc/thread-self/children", SIZE_MAX);
    char **children = weft_split(buffer_text(&list), " \n");
    bool found = false;
    for (char **child = children; *child; child++) {
        long pid = 0;
        if (weft_parse_number(*child, 2, INT32_MAX, &pid) && comes_from_rank((pid_t)pid) &&
            kill((pid_t)pid, SIGKILL) == 0)
            found |= waitpid((pid_t)pid, NULL, 0) > 0;
    }
    free((void *)children);
    buffer_free(&list);
    return found;
}

void leftovers_remove(void)
{
    while (rank_count > 0 && kill_orphans())
        continue;
    for (int i = 0; i < patterns.count; i++)
        remove_files(patterns.items[i]);
}
