#include "tools/mpirun/options.h"

#include "runtime/settings.h"
#include "runtime/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct options options;

struct option {
    const char *names; /* each may be typed after one dash or two */
    int value_count;
    weft_status (*apply)(const struct option *option, char **values); /* NULL: it has no effect */
    const char *usage, *meaning;                                      /* NULL: --help omits it */
    enum weft_setting setting;
};

static struct part *this_part(void)
{
    return &options.parts[options.part_count - 1];
}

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

/* The position of the word among `choices`, where "a/b" are two spellings; or -1. What follows a
 * colon refines other launchers' choices, and has no meaning here. */
static int choose(const char *word, const char *choices)
{
    size_t bytes = strcspn(word, ":");
    int position = 0;
    for (const char *at = choices; *at;) {
        size_t length = strcspn(at, "/ ");
        if (length == bytes && strncasecmp(at, word, bytes) == 0)
            return position;
        position += at[length] == ' ';
        at += length + (at[length] != '\0');
    }
    return -1;
}

#define OPTION(name)                                                                               \
    static weft_status name(__attribute__((unused)) const struct option *option,                   \
                            __attribute__((unused)) char **values)

OPTION(set_ranks)
{
    return parse_count(values[0], &this_part()->ranks);
}

OPTION(set_ranks_per_host)
{
    return parse_count(values[0], &options.ranks_per_host);
}

OPTION(add_hosts)
{
    return hosts_parse_list(&this_part()->hosts, values[0]);
}

OPTION(add_host_file)
{
    return hosts_read_file(&this_part()->hosts, values[0]);
}

OPTION(set_directory)
{
    this_part()->directory = values[0];
    return WEFT_OK;
}

/* In the first part it holds for all, and a later part may give the variable its own value. */
OPTION(export_variable)
{
    return add_variable(options.part_count == 1 ? &options.variables : &this_part()->variables,
                        values[0], NULL);
}

OPTION(set_job_variable)
{
    return add_variable(&options.variables, values[0], values[1]);
}

OPTION(set_part_variable)
{
    return add_variable(&this_part()->variables, values[0], values[1]);
}

OPTION(export_variables)
{
    char **names = weft_split(values[0], ",");
    weft_status status = WEFT_OK;
    for (char **name = names; status == WEFT_OK && *name; name++)
        status = add_variable(&options.variables, *name, NULL);
    return status;
}

OPTION(set_binding)
{
    int choice = choose(values[0], "share none hwthread/thread core numa socket/package");
    if (choice < 0)
        return weft_fail(WEFT_FAILED, "'%s' is not share, none, hwthread, core, numa or socket",
                         values[0]);
    options.binding = (enum binding)choice;
    return WEFT_OK;
}

OPTION(set_mapping)
{
    char **words = weft_split(values[0], ":");
    int choice = choose(values[0], "slot/hwthread node core numa socket/package");
    weft_status status = WEFT_OK;
    if (choose(values[0], "ppr") == 0 && words[1] && words[2] && choose(words[2], "node") == 0)
        status = parse_count(words[1], &options.ranks_per_host);
    else if (choice < 0)
        status = weft_fail(WEFT_FAILED, "'%s' is not slot, node, core, numa, socket or ppr:N:node",
                           values[0]);
    else /* PE=N asks for several cores a rank, which a share has */
        options.mapping = choice == MAP_CORE && strcasestr(values[0], ":pe=") ? MAP_SLOT : choice;
    free((void *)words);
    return status;
}

OPTION(set_one_per_host)
{
    options.ranks_per_host = 1;
    return WEFT_OK;
}

OPTION(set_timeout)
{
    return weft_parse_number(values[0], 0, INT_MAX, &options.timeout_seconds)
               ? WEFT_OK
               : weft_fail(WEFT_FAILED, "'%s' is not a whole number of seconds", values[0]);
}

OPTION(tag_output)
{
    options.tags_output = true;
    return WEFT_OK;
}

OPTION(dry_run)
{
    options.is_dry_run = true;
    return WEFT_OK;
}

OPTION(set_setting)
{
    setenv(weft_settings[option->setting].variable, option->value_count ? values[0] : "1", 1);
    return WEFT_OK;
}

OPTION(show_version)
{
    puts("mpirun (Weft) " PACKAGE_VERSION);
    exit(0);
}

OPTION(show_help);

static const struct option table[] = {
    {"n np c", 1, set_ranks, "-n, -np N", "start N ranks (default: one a slot)", 0},
    {"host H hosts", 1, add_hosts, "-H, --host LIST", "hosts and slots: a,b:4,node[01-16]", 0},
    {"hostfile f machinefile", 1, add_host_file, "-f, --hostfile FILE", "hosts, one a line", 0},
    {"ppn N npernode perhost", 1, set_ranks_per_host, "-ppn N", "give every host N slots", 0},
    {"map-by", 1, set_mapping, "--map-by WHAT", "deal ranks by slot, node, core, numa or socket",
     0},
    {"bind-to", 1, set_binding, "--bind-to WHAT",
     "share (default), none, hwthread, core, numa or socket", 0},
    {"x", 1, export_variable, "-x NAME[=VALUE]", "set a variable for the ranks", 0},
    {"genv", 2, set_job_variable, "-genv NAME VALUE", "the same", 0},
    {"env", 2, set_part_variable, "-env NAME VALUE", "the same, for one program of A : B", 0},
    {"wdir wd", 1, set_directory, "-wdir DIRECTORY", "run the ranks there", 0},
    {"tag-output l prepend-rank", 0, tag_output, "-l, --tag-output",
     "start each line of output with its rank", 0},
    {"timeout", 1, set_timeout, "--timeout SECONDS", "then show where each rank is, and end", 0},
    {"transports", 1, set_setting, "--transports LIST", "from shm, tcp, verbs, rdmacm, udapl, psm2",
     WEFT_SETTING_TRANSPORTS},
    {"rails", 1, set_setting, "--rails LIST",
     "interfaces, adapters and ports; ^NAME leaves one out", WEFT_SETTING_RAILS},
    {"report", 0, set_setting, "--report", "show at the end what each path and rail carried",
     WEFT_SETTING_REPORT},
    {"ssh launcher-exec", 1, set_setting, "--ssh COMMAND", "reach other hosts by this command",
     WEFT_SETTING_SSH},
    {"dry-run", 0, dry_run, "--dry-run", "show where the ranks would run, and start none", 0},
    {"version V", 0, show_version, "-V, --version", "show the version", 0},
    {"help h", 0, show_help, "-h, --help", "show this text", 0},

    /* For job scripts that were written for other launchers. */
    {"pernode", 0, set_one_per_host, NULL, NULL, 0},
    {"genvlist envlist", 1, export_variables, NULL, NULL, 0},
    {"iface", 1, set_setting, NULL, NULL, WEFT_SETTING_RAILS},
    {"allow-run-as-root oversubscribe use-hwthread-cpus report-bindings display-map genvall envall "
     "quiet q",
     0, NULL, NULL, NULL, 0},
    {"launcher bootstrap rmk prefix", 1, NULL, NULL, NULL, 0},
    {"mca gmca prtemca pmixmca", 2, NULL, NULL, NULL, 0},
};

OPTION(show_help)
{
    puts(
        "Usage: mpirun [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM [ARGUMENT]...]...\n"
        "Runs an MPI job here, on the hosts given, or in a Slurm, PBS or LSF allocation.\n");
    for (size_t i = 0; i < weft_countof(table) && table[i].usage; i++)
        printf("  %-21s %s\n", table[i].usage, table[i].meaning);
    exit(0);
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

static weft_status parse_option(char ***next)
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
        bool sets_variable =
            option->apply == set_job_variable || option->apply == set_part_variable;
        if (count == 1 && sets_variable && strchr(values[0], '='))
            break; /* -genv NAME=VALUE */
        if (!**next)
            return weft_fail(WEFT_FAILED, "%s lacks a value", typed);
        values[count] = *(*next)++;
    }
    if (option->apply && option->apply(option, values) != WEFT_OK)
        return weft_fail(WEFT_FAILED, "%.*s: %s", (int)strcspn(typed, "="), typed, weft_reason());
    return WEFT_OK;
}

weft_status options_parse(char **arguments)
{
    do {
        options.parts =
            weft_realloc(options.parts, (size_t)++options.part_count, sizeof *options.parts);
        *this_part() = (struct part){0};
        while (*arguments && **arguments == '-' && strcmp(*arguments, "--") != 0)
            if (parse_option(&arguments) != WEFT_OK)
                return WEFT_FAILED;
        arguments += *arguments && strcmp(*arguments, "--") == 0;
        while (*arguments && strcmp(*arguments, ":") != 0)
            words_add(&this_part()->arguments, *arguments++);
        if (this_part()->arguments.count == 0)
            return weft_fail(WEFT_FAILED, "no program to run. Try 'mpirun -n 2 ./program', or "
                                          "'mpirun --help'");
    } while (*arguments++);
    return WEFT_OK;
}
