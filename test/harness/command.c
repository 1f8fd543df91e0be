/* The main function of unit and system tests, and the commands that they run. */
#include "test/harness/command.h"
#include "test/harness/runner.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TICKS_A_SECOND = 200, SHOWN_BYTES = 4000 };

static const char *last_command;
static struct outcome last;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int open_capture(void)
{
    int fd = memfd_create("output", MFD_CLOEXEC);
    CHECK(fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) == 0);
    return fd;
}

static const char *close_capture(int fd)
{
    off_t bytes = lseek(fd, 0, SEEK_END);
    char *text = test_alloc(bytes + 1);
    CHECK_EQ(pread(fd, text, bytes, 0), bytes);
    close(fd);
    return text;
}

/* Counts ticks, so that time spent suspended is not held against the command. The child is left
 * unreaped, so that its number still names its process group when the test ends. */
static bool ends_within(pid_t child, int seconds, int *status)
{
    for (int tick = 0; tick < seconds * TICKS_A_SECOND; tick++) {
        siginfo_t info = {0};
        CHECK(waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) == 0);
        if (info.si_pid == child) {
            *status = info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
            return true;
        }
        usleep(1000000 / TICKS_A_SECOND);
    }
    return false;
}

static void end_group(void *child)
{
    kill(-*(pid_t *)child, SIGKILL);
    waitpid(*(pid_t *)child, NULL, 0);
}

static _Noreturn void become_shell(const char *command, int out, int err)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    /* A shell's background job ignores these, and the command would inherit that. */
    signal(SIGINT, SIG_DFL);
    signal(SIGQUIT, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    execlp("bash", "bash", "--norc", "-o", "pipefail", "-c", command, (char *)NULL);
    _exit(127);
}

struct outcome command_run(const char *file, int line, bool must_succeed, int seconds,
                           const char *format, ...)
{
    char *command;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&command, format, arguments);
    va_end(arguments);
    CHECK(length >= 0);
    test_defer(free, command);

    int out = open_capture(), err = open_capture();
    double start = now();
    pid_t *child = test_alloc(sizeof *child);
    *child = fork();
    CHECK(*child >= 0);
    if (*child == 0)
        become_shell(command, out, err);
    test_defer(end_group, child);

    bool ended = ends_within(*child, seconds, &last.status);
    if (!ended) {
        kill(-*child, SIGTERM);
        sleep(2); /* for launchers and test beds to clean up */
    }
    last.seconds = now() - start;
    last.out = close_capture(out);
    last.err = close_capture(err);
    last_command = command;
    if (!ended)
        test_fail(file, line, "the command was still running after %d s", seconds);
    if (must_succeed && last.status != 0)
        test_fail(file, line, "the command's status is %d", last.status);
    return last;
}

void write_file(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    CHECK_MSG(file != NULL, "cannot write %s: %m", name);
    fputs(text, file);
    CHECK_EQ(fclose(file), 0);
}

int count_of(const char *text, const char *part)
{
    int count = 0;
    for (const char *at = strstr(text, part); at != NULL; at = strstr(at + strlen(part), part))
        count++;
    return count;
}

static void show_end_of(const char *label, const char *text)
{
    size_t length = strlen(text);
    text += length > SHOWN_BYTES ? length - SHOWN_BYTES : 0;
    while (*text != '\0') {
        int line = (int)strcspn(text, "\n");
        printf("  %s| %.*s\n", label, line, text);
        text += line + (text[line] != '\0');
    }
}

static void show_last_command(const struct test_case *test, const struct test_result *result)
{
    (void)test, (void)result;
    if (last_command == NULL)
        return;
    show_end_of("  $", last_command);
    show_end_of("out", last.out);
    show_end_of("err", last.err);
    last_command = NULL;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static void remove_folder(void *folder)
{
    last_command = NULL;
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void enter_new_folder(void)
{
    char *folder = test_format("/tmp/test-XXXXXX");
    CHECK(mkdtemp(folder) != NULL);
    test_defer(remove_folder, folder);
    CHECK(chmod(folder, 0755) == 0 && chdir(folder) == 0);
}

int main(int argc, char **argv)
{
    char path[8192];
    const char *inherited = getenv("PATH");
    snprintf(path, sizeof path, "%s/bin:%s:/usr/sbin:/sbin:%s/programs", TEST_PREFIX,
             inherited != NULL ? inherited : "/usr/bin:/bin", TEST_BIN);
    setenv("PATH", path, 1);
    setenv("TEST_SOURCE", TEST_SOURCE, 1);
    setenv("TEST_BUILD", TEST_BUILD, 1);
    setenv("TEST_PREFIX", TEST_PREFIX, 1);
    setenv("TEST_BIN", TEST_BIN, 1);

    test_hooks = (struct test_hooks){.before = enter_new_folder, .failed = show_last_command};
    return test_main(argc, argv, false);
}
