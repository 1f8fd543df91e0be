/* mpirun as a process: the signals that it takes, and the children that it starts. */
#include "tools/mpirun/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static void (*on_signal)(int number);
static void (*on_reaped)(pid_t pid, int status);
static struct rlimit given_files;

static void read_signal(struct watch *watch)
{
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) != sizeof info || info.ssi_signo == SIGPIPE)
        return;
    if (info.ssi_signo != SIGCHLD) {
        on_signal((int)info.ssi_signo);
        return;
    }
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        on_reaped(pid, status);
}

weft_status process_start(void (*signalled)(int number), void (*reaped)(pid_t pid, int status))
{
    static const int taken[] = {SIGCHLD, SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                SIGUSR2, SIGPIPE, SIGTSTP, SIGTTIN, SIGCONT};
    static struct watch watch;
    on_signal = signalled;
    on_reaped = reaped;

    /* A closed standard descriptor must not be taken by a pipe. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return weft_fail(WEFT_FAILED, "cannot open /dev/null: %m");
    getrlimit(RLIMIT_NOFILE, &given_files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){given_files.rlim_max, given_files.rlim_max});
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < weft_countof(taken); i++)
        sigaddset(&set, taken[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    for (size_t i = 0; i < weft_countof(taken); i++)
        (void)signal(taken[i], SIG_DFL);
    loop_watch(&watch, signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), POLLIN, read_signal);
    return watch.fd >= 0 ? WEFT_OK : weft_fail(WEFT_FAILED, "cannot wait for signals: %m");
}

pid_t process_fork(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    if (on_signal) /* otherwise the limit has not been raised */
        setrlimit(RLIMIT_NOFILE, &given_files);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}

void process_capture(const char *const *command, unsigned seconds, struct buffer *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t child = process_fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        alarm(seconds);
        execvp(command[0], (char *const *)command);
        _exit(127);
    }
    close(ends[1]);
    while (buffer_read(output, ends[0]) > 0)
        continue;
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
}

const char *process_explain_shortage(void)
{
    static struct buffer text;
    buffer_free(&text);
    if (errno == EMFILE)
        buffer_print(&text, "mpirun may open only %lu files.\nRaise 'ulimit -n' on this host.",
                     (unsigned long)given_files.rlim_max);
    else if (errno == EAGAIN)
        buffer_print(&text, "no more processes are allowed.\nRaise 'ulimit -u' on this host.");
    else
        buffer_print(&text, "%m.");
    return buffer_text(&text);
}
