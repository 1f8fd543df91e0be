#include "tools/mpirun/tree.h"

#include "runtime/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FAN_OUT = 32,
    KEPT_COMPLAINT_BYTES = 600,
    SILENT_SECONDS = 30,
    PARTING_SECONDS = 3 /* for a host to end its ranks, and for ssh to exit */
};

struct child {
    int host;
    pid_t pid; /* of ssh or srun; 0 once reaped */
    int status;
    struct channel channel;
    bool is_accounted_for; /* it said goodbye, or its loss has been reported */
    int parting_seconds;
    struct watch complaints; /* the stderr of ssh */
    struct buffer last_complaints;
};

static struct child children[FAN_OUT];
static int child_count;
static struct channel parent;
static bool has_plan, is_ending, is_suspended;
static void (*on_plan)(void);
static void (*deliver_to_host)(const struct note *note);
static void (*deliver_to_root)(const struct note *note);

static bool is_below(int host, int ancestor)
{
    while (host > ancestor)
        host = (host - 1) / FAN_OUT;
    return host == ancestor;
}

void tree_send_up(const struct note *note)
{
    if (this_host == 0)
        deliver_to_root(note);
    else
        channel_send(&parent, note);
}

void tree_tell(enum note_kind kind, int subject, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = weft_format_list(format, arguments);
    va_end(arguments);
    tree_send_up(&(struct note){kind, subject, number, text, strlen(text)});
    free(text);
}

static void read_complaints(struct watch *watch)
{
    struct buffer *kept = &weft_container_of(watch, struct child, complaints)->last_complaints;
    ssize_t got = buffer_read(kept, watch->fd);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        loop_close(watch);
    buffer_drop(kept, kept->bytes - weft_min(kept->bytes, KEPT_COMPLAINT_BYTES));
}

/* SIGTERM comes first, so that srun takes its step with it. */
static void dismiss(struct child *child)
{
    child->is_accounted_for = true;
    channel_close(&child->channel);
    if (child->pid > 0)
        kill(-child->pid, child->parting_seconds > PARTING_SECONDS ? SIGKILL : SIGTERM);
}

static void give_up(struct child *child, const char *cause)
{
    dismiss(child);
    if (child->complaints.fd >= 0)
        read_complaints(&child->complaints);
    struct buffer said = {0};
    char *rest = buffer_text(&child->last_complaints);
    for (const char *line; (line = strsep(&rest, "\r\n"));)
        if (*line)
            buffer_print(&said, "\n    %s", line);
    const char *host = plan.hosts.items[child->host];
    if (child->channel.is_greeted)
        tree_tell(NOTE_FAILED, 0, 1, "mpirun: lost host %s: %s.%s", host, cause,
                  buffer_text(&said));
    else
        tree_tell(NOTE_FAILED, 0, 1,
                  "mpirun: cannot start %s on host %s: %s.%s\n"
                  "Check that %s reaches it from %s with no prompt, and that Weft is installed at "
                  "the same place there.",
                  plan.agent, host, cause, buffer_text(&said), plan.remote_shell.items[0],
                  plan.hosts.items[this_host]);
    buffer_free(&said);
}

/* The cause is known once the output has ended and ssh has exited, in either order. */
static void check_for_loss(struct child *child)
{
    if (child->is_accounted_for || child->pid > 0 || child->channel.reader.fd >= 0)
        return;
    int status =
        WIFEXITED(child->status) ? WEXITSTATUS(child->status) : 128 + WTERMSIG(child->status);
    char *cause =
        weft_format("%s%s ended with status %d",
                    child->channel.is_greeted ? "its agent died or the connection broke, and " : "",
                    plan.remote_shell.items[0], status);
    give_up(child, cause);
    free(cause);
}

void tree_reaped(pid_t pid, int status)
{
    for (struct child *child = children; child < children + child_count; child++) {
        if (child->pid == pid) {
            child->pid = 0;
            child->status = status;
            check_for_loss(child);
        }
    }
}

static void child_closed(struct channel *channel, const char *fault)
{
    struct child *child = weft_container_of(channel, struct child, channel);
    if (fault && !child->is_accounted_for)
        give_up(child, fault);
    check_for_loss(child);
}

static void from_child(struct channel *channel, const struct note *note)
{
    struct child *child = weft_container_of(channel, struct child, channel);
    if (note->kind == NOTE_GOODBYE) {
        child->is_accounted_for = true;
        loop_close(&channel->writer);
    } else if (note->kind != NOTE_PULSE) {
        tree_send_up(note);
    }
}

void tree_send_down(const struct note *note)
{
    is_ending |= note->kind == NOTE_END;
    if (note->kind == NOTE_SIGNAL)
        is_suspended = note->number == SIGSTOP;
    for (struct child *child = children; child < children + child_count; child++) {
        if (note->kind == NOTE_END && !child->channel.is_greeted)
            dismiss(child);
        else if (note->subject == EVERY_HOST || is_below(note->subject, child->host))
            channel_send(&child->channel, note);
        if (note->kind == NOTE_END)
            child->channel.silent_seconds = 0;
        if (is_suspended) /* mpirun is about to stop too */
            channel_flush(&child->channel.writer);
    }
    if (note->subject == EVERY_HOST || note->subject == this_host)
        deliver_to_host(note);
}

void tree_send_to_all(enum note_kind kind, int number)
{
    tree_send_down(&(struct note){.kind = kind, .subject = EVERY_HOST, .number = number});
}

static void parent_closed(struct channel *channel, const char *fault)
{
    (void)channel, (void)fault;
    if (!has_plan)
        _exit(1);
    tree_send_to_all(NOTE_END, SIGKILL);
}

static void from_parent(struct channel *channel, const struct note *note)
{
    (void)channel;
    if (note->kind == NOTE_PLAN) {
        this_host = note->subject;
        has_plan = plan_decode(note->data, note->bytes);
        if (!has_plan) {
            dprintf(STDERR_FILENO, "the agent cannot read the plan of the job\n");
            _exit(1);
        }
        for (int i = 0; i < plan.environment.count; i++)
            putenv(plan.environment.items[i]);
        on_plan();
    } else if (note->kind != NOTE_PULSE) {
        tree_send_down(note);
    }
}

weft_status tree_join(void (*start)(void))
{
    on_plan = start;
    int in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    if (in < 0 || out < 0 || !freopen("/dev/null", "r", stdin) ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return weft_fail(WEFT_FAILED, "the agent cannot keep its connection: %m");
    parent = (struct channel){.receive = from_parent, .closed = parent_closed, .is_greeted = true};
    channel_open(&parent, in, out);
    while (!has_plan)
        loop_turn();
    return WEFT_OK;
}

/* Seconds are counted as they are lived through, so that a paused machine blames no one. */
static void pulse(struct timer *timer)
{
    loop_after(timer, 1000, pulse);
    long patience = weft_setting_number(WEFT_SETTING_HOST_TIMEOUT, SILENT_SECONDS);
    const struct note note = {.kind = NOTE_PULSE};
    for (struct child *child = children; child < children + child_count; child++) {
        bool is_parting =
            child->is_accounted_for || child->channel.reader.fd < 0 || child->pid == 0;
        int silence = child->channel.silent_seconds++;
        channel_send(&child->channel, &note);
        if (is_parting && child->parting_seconds++ >= PARTING_SECONDS) {
            if (!child->is_accounted_for)
                give_up(child, "the connection broke");
            dismiss(child);
        } else if (!is_parting && ((patience && silence >= patience) ||
                                   (is_ending && silence >= PARTING_SECONDS))) {
            char *cause = weft_format("it has been silent for %d seconds", silence);
            give_up(child, cause);
            free(cause);
        }
    }
    if (this_host == 0)
        return;
    channel_send(&parent, &note);
    /* Here giving up only tidies a host that is cut off, while mpirun may just be stuck on a slow
     * file system. So by default it can wait much longer. */
    patience = weft_long_patience();
    if (patience && !is_suspended && parent.reader.fd >= 0 && parent.silent_seconds++ >= patience) {
        tree_tell(NOTE_FAILED, 0, 1,
                  "mpirun: host %s gave up after hearing nothing for %ld seconds.",
                  plan.hosts.items[this_host], patience);
        channel_send(&parent, &(struct note){.kind = NOTE_GOODBYE});
        channel_flush(&parent.writer);
        channel_close(&parent);
        parent_closed(&parent, NULL);
    }
}

/* The login shell reads the command, so the path goes in quotes that every shell knows. */
static char *agent_command(void)
{
    struct buffer command = {0};
    buffer_print(&command, "exec '");
    for (const char *c = plan.agent; *c; c++)
        buffer_print(&command, *c == '\'' || *c == '!' ? "'\\%c'" : "%c", *c);
    buffer_print(&command, "' " AGENT_ARGUMENT);
    return buffer_text(&command);
}

static _Noreturn void run_remote_shell(const char *host)
{
    /* With no terminal, ssh fails where it would prompt, and Ctrl-C reaches mpirun alone. */
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    struct words command = {0};
    for (int i = 0; i < plan.remote_shell.count; i++)
        words_add(&command, plan.remote_shell.items[i]);
    words_add(&command, host);
    words_add(&command, plan.uses_srun ? plan.agent : agent_command());
    if (plan.uses_srun) {
        words_add(&command, AGENT_ARGUMENT);
        const char *const unwanted[] = {"SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDINMODE",
                                        "SLURM_STDOUTMODE", "SRUN_CPUS_PER_TASK"};
        for (size_t i = 0; i < weft_countof(unwanted); i++)
            unsetenv(unwanted[i]);
    }
    execvp(command.items[0], command.items);
    dprintf(STDERR_FILENO, "cannot run %s: %m\n", command.items[0]);
    _exit(127);
}

static bool start_child(struct child *child, const struct buffer *encoded_plan)
{
    int down[2], up[2], complaints[2];
    if (pipe2(down, O_CLOEXEC) != 0 || pipe2(up, O_CLOEXEC) != 0 ||
        pipe2(complaints, O_CLOEXEC) != 0 || (child->pid = process_fork()) < 0)
        return false;
    if (child->pid == 0) {
        dup2(down[0], STDIN_FILENO);
        dup2(up[1], STDOUT_FILENO);
        dup2(complaints[1], STDERR_FILENO);
        run_remote_shell(plan.hosts.items[child->host]);
    }
    close(down[0]);
    close(up[1]);
    close(complaints[1]);
    fcntl(complaints[0], F_SETFL, O_NONBLOCK);
    loop_watch(&child->complaints, complaints[0], POLLIN, read_complaints);
    child->channel = (struct channel){.receive = from_child, .closed = child_closed};
    channel_open(&child->channel, up[0], down[1]);
    channel_send(&child->channel, &(struct note){NOTE_PLAN, child->host, 0, encoded_plan->data,
                                                 encoded_plan->bytes});
    return true;
}

void tree_grow(void (*to_host)(const struct note *note), void (*to_root)(const struct note *note))
{
    static struct timer timer;
    deliver_to_host = to_host;
    deliver_to_root = to_root;
    if (plan.hosts.count == 1)
        return;
    loop_after(&timer, 1000, pulse);

    struct buffer encoded_plan = {0};
    plan_encode(&encoded_plan);
    for (int host = this_host * FAN_OUT + 1; host < plan.hosts.count && child_count < FAN_OUT;
         host++) {
        children[child_count].host = host;
        if (!start_child(&children[child_count], &encoded_plan)) {
            tree_tell(NOTE_FAILED, 0, 1, "mpirun: cannot reach host %s from %s: %s",
                      plan.hosts.items[host], plan.hosts.items[this_host],
                      process_explain_shortage());
            break;
        }
        child_count++;
    }
    buffer_free(&encoded_plan);
}

bool tree_is_done(void)
{
    for (const struct child *child = children; child < children + child_count; child++)
        if (!child->is_accounted_for || child->pid > 0)
            return false;
    return true;
}

void tree_leave(void)
{
    channel_send(&parent, &(struct note){.kind = NOTE_GOODBYE});
    while (parent.outgoing.bytes > 0)
        loop_turn();
}
