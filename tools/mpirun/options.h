/* From mpirun's command line and environment to the plan. */
#ifndef WEFT_MPIRUN_OPTIONS_H
#define WEFT_MPIRUN_OPTIONS_H

#include "tools/mpirun/plan.h"

/* What agents need not know. */
struct options {
    int ranks_per_host; /* 0 to follow the slots */
    long timeout_seconds;
    bool tags_output, is_dry_run;
};

extern struct options options;

/* Begins the plan; a program has 0 ranks and no directory unless it was given them. Options that
 * stand for settings go into the environment. --help and --version exit. */
weft_status options_parse(char **arguments);

/* Completes it. */
weft_status planner_make_plan(void);

/* For --dry-run. */
void planner_show_plan(void);

#endif
