#include "tools/mpirun/rank.h"

#include "runtime/pmi_wire.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KILL_DELAY_MS = 1000, /* for handlers of SIGTERM */
    DYING_MS = 30000,     /* for the kernel to free a killed rank's memory */
    LINGER_MS = 1000      /* for what a rank piped its output through */
};

struct rank *ranks;
int rank_count;

static int running_count;
static bool is_ending, is_done;
static struct timer lingering;

/* The rank reads `in` and `tether`, writes `out` and `err`, and has pmi[1]. */
struct plumbing {
    int pmi[2], out[2], err[2], in[2], tether[2];
};

static void set_number(const char *name, int number)
{
    putenv(weft_format("%s=%d", name, number));
}

static void set_environment(const struct rank *rank, const struct program *program, int pmi_fd)
{
    setenv("PWD", program->directory, 1);
    for (int i = 0; i < plan.variables.count; i++)
        putenv(plan.variables.items[i]);
    for (int i = 0; i < program->variables.count; i++)
        putenv(program->variables.items[i]);
    set_number("PMI_FD", pmi_fd);
    set_number("PMI_RANK", rank->number);
    set_number("PMI_SIZE", plan.size);
    set_number("MPI_LOCALRANKID", (int)(rank - ranks));
    set_number("MPI_LOCALNRANKS", rank_count);
    putenv(leftovers_mark);
}

static _Noreturn void refuse(int pmi_fd, int status, const char *message)
{
    char line[WEFT_PMI_LINE_BYTES];
    send(pmi_fd, line, weft_pmi_compose(line, "weft_die", status, message), MSG_NOSIGNAL);
    _exit(status);
}

static _Noreturn void become_rank(const struct rank *rank, const struct plumbing *ends)
{
    /* A group of its own, so that Ctrl-C arrives once, through mpirun. When mpirun's end of the
     * tether closes, even by kill -9, the kernel sends SIGKILL to the whole group. */
    setpgid(0, 0);
    fcntl(ends->tether[0], F_SETOWN, -getpid());
    fcntl(ends->tether[0], F_SETSIG, SIGKILL);
    fcntl(ends->tether[0], F_SETFL, O_ASYNC);
    fcntl(ends->tether[0], F_SETFD, 0);
    dup2(ends->in[0], STDIN_FILENO);
    dup2(ends->out[1], STDOUT_FILENO);
    dup2(ends->err[1], STDERR_FILENO);
    int pmi_fd = ends->pmi[1];
    fcntl(pmi_fd, F_SETFD, 0);

    const struct program *program = &plan.programs[plan_program_of(rank->number)];
    if (chdir(program->directory) != 0)
        refuse(pmi_fd, 1,
               weft_format("mpirun: cannot enter %s on %s: %m.\nName a directory that every host "
                           "has with -wdir.",
                           program->directory, plan_host_name(rank->number)));
    binding_apply((int)(rank - ranks));
    set_environment(rank, program, pmi_fd);
    executable_run(&program->arguments);
    int status = errno == ENOENT ? 127 : 126;
    refuse(
        pmi_fd, status,
        weft_format("mpirun: cannot run %s as %s: %m.", program->arguments.items[0], rank->name));
}

static bool start_rank(struct rank *rank, int input_fd)
{
    struct plumbing ends = {.in = {input_fd, -1}};
    if (pipe2(ends.out, O_CLOEXEC) != 0 || pipe2(ends.err, O_CLOEXEC) != 0 ||
        (input_fd < 0 && pipe2(ends.in, O_CLOEXEC) != 0) || pipe2(ends.tether, O_CLOEXEC) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.pmi) != 0)
        return false;
    pmi_server_open(rank, ends.pmi[0]);
    rank->group = process_fork();
    if (rank->group < 0)
        return false;
    if (rank->group == 0)
        become_rank(rank, &ends);
    setpgid(rank->group, rank->group);
    rank->is_running = true;
    running_count++;

    close(ends.pmi[1]);
    close(ends.out[1]);
    close(ends.err[1]);
    close(ends.tether[0]);
    streams_open_output(rank, ends.out[0], ends.err[0]);
    if (input_fd < 0) {
        close(ends.in[0]);
        streams_open_input(ends.in[1]);
    }
    return true;
}

static void judge(const struct rank *rank, int status)
{
    int code = WEXITSTATUS(status);
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : rank->crash_signal;
    if (signal) {
        tree_tell(
            NOTE_FAILED, rank->number, 128 + signal, "mpirun: %s was killed by signal %d (%s).%s",
            rank->name, signal, strsignal(signal),
            rank->crash         ? rank->crash
            : signal == SIGKILL ? "\nIf nobody sent it, look in 'dmesg' there for a lack of memory."
                                : "");
    } else if (rank->stage == INITIALIZED) {
        tree_tell(code ? NOTE_FAILED : NOTE_DESERTED, rank->number, code ? code : 1,
                  "mpirun: %s exited with status %d without calling MPI_Finalize.", rank->name,
                  code);
    } else {
        /* Nobody waits for a rank that has finalized, so the others may finish their work. */
        tree_tell(code && rank->stage == BEFORE_INIT ? NOTE_FAILED : NOTE_ENDED, rank->number, code,
                  "mpirun: %s exited with status %d.", rank->name, code);
    }
}

/* A script outlives the program that it ran, and keeps the PMI socket open. */
static void look_for_lost_programs(struct timer *timer)
{
    loop_after(timer, 1000, look_for_lost_programs);
    for (struct rank *rank = ranks; rank < ranks + rank_count; rank++) {
        bool is_gone = rank->is_running && rank->stage == INITIALIZED && rank->program > 0 &&
                       rank->program != rank->group && kill(rank->program, 0) != 0 &&
                       errno == ESRCH;
        rank->seconds_gone = is_gone ? rank->seconds_gone + 1 : 0;
        if (rank->seconds_gone == 2 && rank->crash)
            judge(rank, 0);
        else if (rank->seconds_gone == 2)
            tree_tell(NOTE_FAILED, rank->number, 1,
                      "mpirun: %s ended without calling MPI_Finalize.", rank->name);
    }
}

void ranks_start(bool shares_input)
{
    static struct timer timer;
    int count = plan_ranks_on(this_host);
    ranks = weft_alloc_zeroed((size_t)count, sizeof *ranks);
    for (int number = 0; number < plan.size; number++)
        if (plan.host_of[number] == this_host)
            ranks[rank_count++] =
                (struct rank){.number = number,
                              .name = weft_format("rank %d on %s", number, plan_host_name(number)),
                              .pmi.fd = -1,
                              .streams = {{.watch.fd = -1}, {.watch.fd = -1}}};
    binding_prepare(count);
    loop_after(&timer, 1000, look_for_lost_programs);

    /* Taken here, the descriptors that scripts like to redirect are free in the ranks. */
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (int fd = nothing; fd >= 0 && fd < 9;)
        fd = fcntl(nothing, F_DUPFD_CLOEXEC, 0);

    for (struct rank *rank = ranks; rank < ranks + rank_count && !is_ending; rank++) {
        if (!start_rank(rank, rank->number > 0 ? nothing : shares_input ? STDIN_FILENO : -1)) {
            tree_tell(NOTE_FAILED, rank->number, 1, "mpirun: cannot start %s: %s", rank->name,
                      process_explain_shortage());
            break;
        }
    }
}

static void signal_ranks(int number)
{
    for (const struct rank *rank = ranks; rank < ranks + rank_count; rank++)
        if (rank->is_running && kill(-rank->group, number) != 0)
            kill(rank->group, number); /* it has left its group */
}

static void abandon_ranks(struct timer *timer)
{
    (void)timer;
    for (struct rank *rank = ranks; rank < ranks + rank_count; rank++) {
        if (rank->is_running)
            tree_tell(NOTE_WARNING, rank->number, 0,
                      "mpirun: %s (process %d) outlasts SIGKILL: a file system, a "
                      "driver or a debugger holds it.",
                      rank->name, rank->group);
        rank->is_running = false;
    }
    running_count = 0;
}

static void kill_ranks(struct timer *timer)
{
    signal_ranks(SIGKILL);
    loop_after(timer, DYING_MS, abandon_ranks);
}

void ranks_obey(const struct note *note)
{
    static struct timer killing;
    switch (note->kind) {
    case NOTE_OUTPUT_TAKEN:
        streams_allow(note->number);
        break;
    case NOTE_INPUT:
        streams_feed(note->data, note->bytes);
        break;
    case NOTE_RELEASE:
        pmi_server_release(note->data, note->bytes);
        break;
    case NOTE_QUESTION:
        pmi_server_ask(abs(note->number), note->number < 0);
        break;
    case NOTE_SIGNAL:
        signal_ranks(note->number);
        break;
    case NOTE_END:
        is_ending = true;
        signal_ranks(note->number);
        signal_ranks(SIGCONT);
        loop_after(&killing, KILL_DELAY_MS, kill_ranks);
        break;
    default:
        break;
    }
}

void ranks_reaped(pid_t pid, int status)
{
    for (struct rank *rank = ranks; rank < ranks + rank_count; rank++) {
        if (!rank->is_running || rank->group != pid)
            continue;
        rank->is_running = false;
        pmi_server_close(rank);
        if (!rank->has_failed && !is_ending)
            judge(rank, status);
        if (--running_count == 0) {
            streams_allow(2L * rank_count * STREAM_PIPE_BYTES);
            loop_after(&lingering, LINGER_MS, NULL);
        }
    }
}

bool ranks_are_done(void)
{
    if (!is_done && running_count == 0 && (is_ending || !lingering.due || streams_have_ended())) {
        is_done = true;
        leftovers_remove();
        streams_finish();
    }
    return is_done;
}
