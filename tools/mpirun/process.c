#include "tools/mpirun/process.h"

#include "runtime/memory.h"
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
    setrlimit(RLIMIT_NOFILE, &given_files);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}

char *process_explain_shortage(void)
{
    if (errno == EMFILE)
        return weft_format("mpirun may open only %lu files.\nRaise 'ulimit -n' on this host.",
                           (unsigned long)given_files.rlim_max);
    if (errno == EAGAIN)
        return weft_format("no more processes are allowed.\nRaise 'ulimit -u' on this host.");
    return weft_format("%m.");
}

char *process_name_signal(int number)
{
    return weft_format("signal %d (%s)", number, strsignal(number));
}
