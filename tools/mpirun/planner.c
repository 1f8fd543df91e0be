/* Completes the plan: the host of each rank, and the way to the other hosts. */
#include "runtime/settings.h"
#include "tools/mpirun/options.h"
#include "tools/mpirun/rank.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>
#include <wordexp.h>

/* Hands out the slots of a list of hosts, and starts over when all are taken. */
struct dealer {
    struct hosts *hosts;
    long slots, dealt;
    int next;
};

static struct dealer start_dealing(struct hosts *hosts)
{
    struct dealer dealer = {.hosts = hosts};
    for (struct host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        if (options.ranks_per_host)
            host->slots = options.ranks_per_host;
        dealer.slots += host->slots;
    }
    return dealer;
}

static int number_host(const char *name)
{
    static struct weft_table others;
    int number = host_is_local(name) ? 0 : 1 + weft_table_row(&others, name)->index;
    if (number == plan.hosts.count)
        words_add(&plan.hosts, name);
    return number;
}

static int deal(struct dealer *dealer)
{
    struct host *hosts = dealer->hosts->items;
    long round = 1 + dealer->dealt / dealer->slots;
    int at = dealer->dealt++ % dealer->slots == 0 ? 0 : dealer->next;
    while (hosts[at].ranks == round * hosts[at].slots)
        at = (at + 1) % dealer->hosts->count;
    dealer->next = (at + (plan.mapping == MAP_NODE)) % dealer->hosts->count;
    if (hosts[at].ranks++ == 0)
        hosts[at].number = number_host(hosts[at].name);
    return hosts[at].number;
}

/* Later programs take hosts and directory from the first, if they name none. */
static weft_status place_programs(void)
{
    struct program *first = plan.programs;
    if (first->hosts.count == 0 && hosts_read_allocation(&first->hosts) != WEFT_OK)
        return WEFT_FAILED;
    if (first->hosts.count == 0 && hosts_parse_list(&first->hosts, "localhost") == WEFT_OK &&
        plan.program_count == 1 && first->ranks == 0)
        first->hosts.items[0].slots = binding_count_cores();
    struct dealer common = start_dealing(&first->hosts);
    for (struct program *program = first; program < first + plan.program_count; program++) {
        if (!program->directory)
            program->directory = program == first ? plan.directory : first->directory;
        else if (*program->directory != '/')
            program->directory = weft_format("%s/%s", plan.directory, program->directory);

        struct dealer own = start_dealing(&program->hosts);
        struct dealer *dealer = program != first && own.slots > 0 ? &own : &common;
        long count = program->ranks ? program->ranks : dealer->slots;
        if (count > MOST_RANKS - plan.size)
            return weft_fail(WEFT_FAILED, "a job has at most %d ranks", MOST_RANKS);
        program->ranks = (int)count;
        plan.host_of = weft_realloc(plan.host_of, (size_t)(plan.size + count), sizeof(int));
        while (count-- > 0)
            plan.host_of[plan.size++] = deal(dealer);
    }
    return WEFT_OK;
}

static bool describes_host(const char *assignment)
{
    static const char patterns[] =
        "@(HOST|HOSTNAME|HOSTTYPE|MACHTYPE|OSTYPE|HOME|USER|LOGNAME|MAIL|SHELL|TMPDIR|DISPLAY|"
        "WAYLAND_DISPLAY|XAUTHORITY|KRB5CCNAME|SSH_*|XDG_RUNTIME_DIR|XDG_SESSION_*|DBUS_*|"
        "@(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|PBS_@(NODE|VNODE)NUM|"
        "SLURMD_*|SLURM_@(NODEID|PROCID|LOCALID|GTIDS|TASK_PID|CPUS_ON_NODE|STEP*|TOPOLOGY_*|"
        "CPU_BIND*|MEM_BIND*|JOB_GPUS|GPUS_ON_NODE)|PMI_*|PMIX_*)=*";
    char *name = weft_format("%.*s=", (int)strcspn(assignment, "="), assignment);
    bool matches = fnmatch(patterns, name, FNM_EXTMATCH) == 0;
    free(name);
    return matches;
}

static weft_status plan_other_hosts(void)
{
    for (char **entry = environ; *entry; entry++)
        if (!describes_host(*entry))
            words_add(&plan.environment, *entry);

    const char *command = weft_setting_text(WEFT_SETTING_SSH);
    plan.uses_srun = !command && getenv("SLURM_JOB_ID");
    if (plan.uses_srun)
        command = "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --cpu-bind=none "
                  "--mpi=none --export=ALL --quiet --chdir=/ --nodelist";
    static wordexp_t words;
    if (wordexp(command ? command : "ssh -T -x", &words, WRDE_NOCMD) != 0 || words.we_wordc == 0)
        return weft_fail(WEFT_FAILED, "--ssh or WEFT_SSH is '%s': give one command and its options",
                         command);
    plan.remote_shell = (struct words){words.we_wordv, (int)words.we_wordc};
    return WEFT_OK;
}

weft_status planner_make_plan(void)
{
    static char own_name[HOST_NAME_MAX + 1];
    gethostname(own_name, sizeof own_name);
    words_add(&plan.hosts, own_name);
    plan.directory = get_current_dir_name();
    if (!plan.directory)
        return weft_fail(WEFT_FAILED, "cannot find the current directory: %m");
    plan.agent = realpath("/proc/self/exe", NULL);
    if (!plan.agent)
        return weft_fail(WEFT_FAILED, "cannot find /proc/self/exe: %m. Mount /proc");
    if (place_programs() != WEFT_OK)
        return WEFT_FAILED;
    return plan.hosts.count > 1 ? plan_other_hosts() : WEFT_OK;
}

/* Only the library can find rails, so weft-info is asked, with the settings that ranks get. */
static const char *find_rails(void)
{
    enum { MOST_SECONDS = 20 };
    static struct buffer answer;
    for (int i = 0; i < plan.variables.count; i++)
        putenv(plan.variables.items[i]);
    char *tool = weft_format("%.*sweft-info", (int)(basename(plan.agent) - plan.agent), plan.agent);
    process_capture((const char *[]){tool, "--rails", NULL}, MOST_SECONDS, &answer);
    free(tool);
    char *rest = buffer_text(&answer);
    return *rest ? strsep(&rest, "\n") : "rails unknown (see weft-info)";
}

void planner_show_plan(void)
{
    binding_prepare(plan_ranks_on(0));
    const char *rails = plan_ranks_on(0) > 0 ? find_rails() : NULL;
    for (int rank = 0, local_rank = 0; rank < plan.size; rank++) {
        printf("rank %d on %s", rank, plan_host_name(rank));
        if (plan.host_of[rank] == 0)
            printf(", %s, %s", rails, binding_describe(local_rank++));
        putchar(':');
        for (char **word = plan.programs[plan_program_of(rank)].arguments.items; *word; word++)
            printf(" %s", *word);
        putchar('\n');
    }
}
