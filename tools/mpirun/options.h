/* mpirun's command line. */
#ifndef WEFT_MPIRUN_OPTIONS_H
#define WEFT_MPIRUN_OPTIONS_H

#include "tools/mpirun/hosts.h"
#include "tools/mpirun/plan.h"

/* One part of "A : B". Later parts take hosts and directory from the first, if they name none. */
struct part {
    int ranks; /* 0 for one a slot */
    const char *directory;
    struct hosts hosts;
    struct words arguments, variables;
};

struct options {
    struct part *parts;
    int part_count;
    struct words variables; /* of every part */
    int ranks_per_host;     /* 0 to follow the slots */
    enum binding binding;
    enum mapping mapping;
    long timeout_seconds;
    bool tags_output, is_dry_run;
};

extern struct options options;

/* Options that stand for settings go into the environment. --help and --version exit. */
weft_status options_parse(char **arguments);

#endif
