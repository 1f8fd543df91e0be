#include "tools/mpirun/options.h"

#include "runtime/settings.h"
#include "runtime/text.h"

#include <limits.h>
#include <stdio.h>

struct options options;

enum action {
    RANKS,
    HOSTS,
    HOST_FILE,
    RANKS_PER_HOST,
    ONE_PER_HOST,
    MAPPING,
    BINDING,
    EXPORT,
    EXPORT_LIST,
    JOB_VARIABLE,
    PROGRAM_VARIABLE,
    DIRECTORY,
    TAG_OUTPUT,
    TIMEOUT,
    TRANSPORTS,
    RAILS,
    REPORT,
    SSH,
    DRY_RUN,
    SHOW_VERSION,
    SHOW_HELP,
    NOTHING
};

static const struct option {
    const char *names; /* each may be typed after one dash or two */
    int value_count;
    enum action action;
    const char *usage, *meaning; /* NULL: --help omits it */
} table[] = {
    {"n np c", 1, RANKS, "-n, -np N", "start N ranks (default: one a slot)"},
    {"host H hosts", 1, HOSTS, "-H, --host LIST", "hosts and slots: a,b:4,node[01-16]"},
    {"hostfile f machinefile", 1, HOST_FILE, "-f, --hostfile FILE", "hosts, one a line"},
    {"ppn N npernode perhost", 1, RANKS_PER_HOST, "-ppn N", "give every host N slots"},
    {"map-by", 1, MAPPING, "--map-by WHAT", "deal ranks by slot, node, core, numa or socket"},
    {"bind-to", 1, BINDING, "--bind-to WHAT",
     "share (default), none, hwthread, core, numa or socket"},
    {"x", 1, EXPORT, "-x NAME[=VALUE]", "set a variable for the ranks"},
    {"genv", 2, JOB_VARIABLE, "-genv NAME VALUE", "the same"},
    {"env", 2, PROGRAM_VARIABLE, "-env NAME VALUE", "the same, for one program of A : B"},
    {"wdir wd", 1, DIRECTORY, "-wdir DIRECTORY", "run the ranks there"},
    {"tag-output l prepend-rank", 0, TAG_OUTPUT, "-l, --tag-output",
     "start each line of output with its rank"},
    {"timeout", 1, TIMEOUT, "--timeout SECONDS", "then show where each rank is, and end"},
    {"transports", 1, TRANSPORTS, "--transports LIST", "from shm, tcp, verbs, rdmacm, udapl, psm2"},
    {"rails", 1, RAILS, "--rails LIST", "interfaces, adapters and ports; ^NAME leaves one out"},
    {"report", 0, REPORT, "--report", "show at the end what each path and rail carried"},
    {"ssh launcher-exec", 1, SSH, "--ssh COMMAND", "reach other hosts by this command"},
    {"dry-run", 0, DRY_RUN, "--dry-run", "show each rank's host, rails and CPUs; start none"},
    {"version V", 0, SHOW_VERSION, "-V, --version", "show the version"},
    {"help h", 0, SHOW_HELP, "-h, --help", "show this text"},

    /* For job scripts that were written for other launchers. */
    {"pernode", 0, ONE_PER_HOST, NULL, NULL},
    {"genvlist envlist", 1, EXPORT_LIST, NULL, NULL},
    {"iface", 1, RAILS, NULL, NULL},
    {"allow-run-as-root oversubscribe use-hwthread-cpus report-bindings display-map genvall envall "
     "quiet q",
     0, NOTHING, NULL, NULL},
    {"launcher bootstrap rmk prefix", 1, NOTHING, NULL, NULL},
    {"mca gmca prtemca pmixmca", 2, NOTHING, NULL, NULL},
};

static weft_status parse_count(const char *text, int *count)
{
    long number = 0;
    if (!weft_parse_number(text, 1, MOST_RANKS, &number))
        return weft_fail(WEFT_FAILED, "'%s' is not a number from 1 to %d", text, MOST_RANKS);
    *count = (int)number;
    return WEFT_OK;
}

/* NAME=VALUE; NAME alone takes its value from here. */
static weft_status add_variable(struct words *variables, const char *text, const char *value)
{
    if (*text == '\0' || *text == '=' || (value && strchr(text, '=')))
        return weft_fail(WEFT_FAILED, "'%s' is not the name of a variable", text);
    if (!value && !strchr(text, '='))
        value = getenv(text);
    words_add(variables, value ? weft_format("%s=%s", text, value) : text);
    return WEFT_OK;
}

/* What follows a colon refines other launchers' choices, and mostly has no meaning here. */
static weft_status set_mapping(char *rest)
{
    bool wants_many_cores = strcasestr(rest, ":pe=") != NULL; /* which a share has */
    const char *what = strsep(&rest, ":"), *count = strsep(&rest, ":"), *unit = strsep(&rest, ":");
    if (strcasecmp(what, "ppr") == 0 && unit && strcasecmp(unit, "node") == 0)
        return parse_count(count, &options.ranks_per_host);
    plan.mapping = weft_choose(what, "slot/hwthread node core numa socket/package");
    if (plan.mapping < 0)
        return weft_fail(WEFT_FAILED, "'%s' is not slot, node, core, numa, socket or ppr:N:node",
                         what);
    if (plan.mapping == MAP_CORE && wants_many_cores)
        plan.mapping = MAP_SLOT;
    return WEFT_OK;
}

static weft_status set(enum weft_setting setting, const char *value)
{
    setenv(weft_settings[setting].variable, value, 1);
    return WEFT_OK;
}

/* May cut up the first value. */
static weft_status apply(enum action action, struct program *program, char *value,
                         const char *second)
{
    switch (action) {
    case RANKS:
        return parse_count(value, &program->ranks);
    case HOSTS:
        return hosts_parse_list(&program->hosts, value);
    case HOST_FILE:
        return hosts_read_file(&program->hosts, value);
    case RANKS_PER_HOST:
    case ONE_PER_HOST:
        return parse_count(value ? value : "1", &options.ranks_per_host);
    case MAPPING:
        return set_mapping(value);
    case BINDING:
        value[strcspn(value, ":")] = '\0';
        plan.binding = weft_choose(value, "share none hwthread/thread core numa socket/package");
        if (plan.binding >= 0)
            return WEFT_OK;
        return weft_fail(WEFT_FAILED, "'%s' is not share, none, hwthread, core, numa or socket",
                         value);
    case EXPORT: /* before the first program it holds for all, unless they have their own value */
        return add_variable(program == plan.programs ? &plan.variables : &program->variables, value,
                            NULL);
    case EXPORT_LIST:
        for (const char *name; (name = strsep(&value, ","));)
            if (*name && add_variable(&plan.variables, name, NULL) != WEFT_OK)
                return WEFT_FAILED;
        return WEFT_OK;
    case JOB_VARIABLE:
        return add_variable(&plan.variables, value, second);
    case PROGRAM_VARIABLE:
        return add_variable(&program->variables, value, second);
    case DIRECTORY:
        program->directory = value;
        return WEFT_OK;
    case TAG_OUTPUT:
        options.tags_output = true;
        return WEFT_OK;
    case TIMEOUT:
        if (weft_parse_number(value, 0, INT_MAX, &options.timeout_seconds))
            return WEFT_OK;
        return weft_fail(WEFT_FAILED, "'%s' is not a whole number of seconds", value);
    case TRANSPORTS:
        return set(WEFT_SETTING_TRANSPORTS, value);
    case RAILS:
        return set(WEFT_SETTING_RAILS, value);
    case REPORT:
        return set(WEFT_SETTING_REPORT, "1");
    case SSH:
        return set(WEFT_SETTING_SSH, value);
    case DRY_RUN:
        options.is_dry_run = true;
        return WEFT_OK;
    case SHOW_VERSION:
        puts("mpirun (Weft) " PACKAGE_VERSION);
        exit(0);
    case SHOW_HELP:
        puts("Usage: mpirun [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM "
             "[ARGUMENT]...]...\n"
             "Runs an MPI job here, on the hosts given, or in a Slurm, PBS or LSF allocation.\n");
        for (const struct option *option = table; option->usage; option++)
            printf("  %-21s %s\n", option->usage, option->meaning);
        exit(0);
    default:
        return WEFT_OK;
    }
}

static const struct option *find_option(const char *typed)
{
    char *name = weft_copy(typed, strcspn(typed, "="));
    const char *bare = name + (name[1] == '-' ? 2 : 1);
    const struct option *found = NULL;
    size_t least = strlen(bare) / 2 + 1;
    weft_fail(WEFT_FAILED, "%s is not an option. 'mpirun --help' lists them", name);
    for (size_t i = 0; !found && i < weft_countof(table); i++) {
        char **names = weft_split(table[i].names, " ");
        for (char **known = names; *known; known++) {
            size_t distance = weft_edit_distance(bare, *known);
            if (strcmp(bare, *known) == 0) {
                found = &table[i];
            } else if (distance < least) {
                least = distance;
                weft_fail(WEFT_FAILED, "%s is not an option. Did you mean %s%s?", name,
                          strlen(*known) > 4 ? "--" : "-", *known);
            }
        }
        free((void *)names);
    }
    free(name);
    return found;
}

static weft_status parse_option(struct program *program, char ***next)
{
    char *typed = *(*next)++;
    const struct option *option = find_option(typed);
    if (!option)
        return WEFT_FAILED;
    char *values[2] = {NULL, NULL};
    int count = 0;
    if (strchr(typed, '='))
        values[count++] = strchr(typed, '=') + 1;
    if (count > option->value_count)
        return weft_fail(WEFT_FAILED, "%s: this option takes no value", typed);
    for (; count < option->value_count; count++) {
        bool sets_variable = option->action == JOB_VARIABLE || option->action == PROGRAM_VARIABLE;
        if (count == 1 && sets_variable && strchr(values[0], '='))
            break; /* -genv NAME=VALUE */
        if (!**next)
            return weft_fail(WEFT_FAILED, "%s lacks a value", typed);
        values[count] = *(*next)++;
    }
    if (apply(option->action, program, values[0], values[1]) != WEFT_OK)
        return weft_fail(WEFT_FAILED, "%.*s: %s", (int)strcspn(typed, "="), typed, weft_reason());
    return WEFT_OK;
}

weft_status options_parse(char **arguments)
{
    do {
        plan.programs =
            weft_realloc(plan.programs, (size_t)plan.program_count + 1, sizeof *plan.programs);
        struct program *program = &plan.programs[plan.program_count++];
        *program = (struct program){0};
        while (*arguments && **arguments == '-' && strcmp(*arguments, "--") != 0)
            if (parse_option(program, &arguments) != WEFT_OK)
                return WEFT_FAILED;
        arguments += *arguments && strcmp(*arguments, "--") == 0;
        while (*arguments && strcmp(*arguments, ":") != 0)
            words_add(&program->arguments, *arguments++);
        if (program->arguments.count == 0)
            return weft_fail(WEFT_FAILED, "no program to run. Try 'mpirun -n 2 ./program', or "
                                          "'mpirun --help'");
    } while (*arguments++);
    return WEFT_OK;
}
