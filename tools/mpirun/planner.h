/* Turns the command line and the environment into the plan. */
#ifndef WEFT_MPIRUN_PLANNER_H
#define WEFT_MPIRUN_PLANNER_H

#include "runtime/status.h"

weft_status planner_make_plan(void);

/* For --dry-run. */
void planner_show_plan(void);

#endif
