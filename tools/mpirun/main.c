/* mpirun, and the agent that it starts on each other host. Both run their host's ranks in the same
 * way, so a job on one host needs no agent. */
#include "runtime/settings.h"
#include "tools/mpirun/root.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { USAGE_STATUS = 2 };

static void reaped(pid_t pid, int status)
{
    ranks_reaped(pid, status);
    tree_reaped(pid, status);
}

static void agent_signalled(int number)
{
    if (number != SIGINT && number != SIGTERM && number != SIGHUP)
        return;
    if (!ranks)
        _exit(128 + number);
    tree_tell(NOTE_FAILED, 0, 128 + number,
              "mpirun: the agent on host %s was ended by signal %d (%s).",
              plan.hosts.items[this_host], number, strsignal(number));
}

static void start_host(void)
{
    leftovers_start();
    bool shares_input = this_host == 0 && root_start();
    tree_grow(ranks_obey, root_receive);
    ranks_start(shares_input);
}

static int complain(int status)
{
    const char *reason = weft_reason();
    (void)fprintf(stderr, "mpirun: %s%s\n", reason,
                  strchr(".?", reason[strlen(reason) - 1]) ? "" : ".");
    return status;
}

int main(int argc, char **argv)
{
    bool is_agent = argc == 2 && strcmp(argv[1], AGENT_ARGUMENT) == 0;
    if (!is_agent && (options_parse(argv + 1) != WEFT_OK || weft_settings_check() != WEFT_OK ||
                      planner_make_plan() != WEFT_OK))
        return complain(USAGE_STATUS);
    if (options.is_dry_run) {
        planner_show_plan();
        return 0;
    }
    if (process_start(is_agent ? agent_signalled : root_signalled, reaped) != WEFT_OK ||
        (is_agent && tree_join(start_host) != WEFT_OK))
        return complain(1);
    if (!is_agent)
        start_host();
    while (!ranks_are_done() || !tree_is_done())
        loop_turn();
    if (!is_agent)
        return root_finish();
    tree_leave();
    return 0;
}
