/* mpirun, and the agent that it starts on each other host. Both run their host's ranks in the same
 * way, so a job on one host needs no other process. */
#include "runtime/settings.h"
#include "tools/mpirun/options.h"
#include "tools/mpirun/planner.h"
#include "tools/mpirun/process.h"
#include "tools/mpirun/rank.h"
#include "tools/mpirun/root.h"
#include "tools/mpirun/tree.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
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
    char *name = process_name_signal(number);
    tree_tell(NOTE_FAILED, 0, 128 + number, "mpirun: the agent on host %s was ended by %s.",
              plan.hosts.items[this_host], name);
    free(name);
}

static void run_host(bool shares_input)
{
    tree_grow(ranks_obey, root_receive);
    ranks_start(shares_input);
    while (!ranks_are_done() || !tree_is_done())
        loop_turn();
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
    if (argc == 2 && strcmp(argv[1], AGENT_ARGUMENT) == 0) {
        if (process_start(agent_signalled, reaped) != WEFT_OK || tree_join() != WEFT_OK)
            return complain(1);
        run_host(false);
        tree_leave();
        return 0;
    }
    if (options_parse(argv + 1) != WEFT_OK || weft_settings_check() != WEFT_OK ||
        planner_make_plan() != WEFT_OK)
        return complain(USAGE_STATUS);
    if (options.is_dry_run) {
        planner_show_plan();
        return 0;
    }
    if (process_start(root_signalled, reaped) != WEFT_OK)
        return complain(1);
    run_host(root_start());
    return root_finish();
}
