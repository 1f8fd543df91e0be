#include "tools/mpirun/planner.h"

#include "runtime/settings.h"
#include "tools/mpirun/binding.h"
#include "tools/mpirun/options.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <wordexp.h>

/* Hands out the slots of a list of hosts, and starts over when all are taken. */
struct dealer {
    const struct hosts *hosts;
    int *taken; /* by host */
    long slots, dealt;
    int next;
};

static int slots_of(const struct dealer *dealer, int host)
{
    return options.ranks_per_host ? options.ranks_per_host : dealer->hosts->items[host].slots;
}

static struct dealer start_dealing(const struct hosts *hosts)
{
    struct dealer dealer = {hosts, weft_alloc_zeroed((size_t)hosts->count, sizeof(int)), 0, 0, 0};
    for (int host = 0; host < hosts->count; host++)
        dealer.slots += slots_of(&dealer, host);
    return dealer;
}

static const char *deal(struct dealer *dealer)
{
    int count = dealer->hosts->count;
    if (dealer->dealt++ % dealer->slots == 0) {
        memset(dealer->taken, 0, (size_t)count * sizeof(int));
        dealer->next = 0;
    }
    int host = dealer->next;
    while (dealer->taken[host] == slots_of(dealer, host))
        host = (host + 1) % count;
    dealer->taken[host]++;
    dealer->next = options.mapping == MAP_NODE ? (host + 1) % count : host;
    return dealer->hosts->items[host].name;
}

static int number_host(const char *name)
{
    static struct weft_table numbers;
    const char *known = weft_table_get(&numbers, name, NULL);
    int number = 0;
    if (known) {
        memcpy(&number, known, sizeof number);
        return number;
    }
    if (!host_is_local(name)) {
        number = plan.hosts.count;
        words_add(&plan.hosts, name);
    }
    weft_table_set(&numbers, name, &number, sizeof number);
    return number;
}

static weft_status find_default_hosts(struct hosts *hosts)
{
    if (hosts_read_allocation(hosts) != WEFT_OK)
        return WEFT_FAILED;
    if (hosts->count > 0)
        return WEFT_OK;
    weft_status status = hosts_parse_list(hosts, "localhost");
    if (status == WEFT_OK && options.part_count == 1 && options.parts[0].ranks == 0)
        hosts->items[0].slots = binding_count_cores();
    return status;
}

static weft_status place_ranks(void)
{
    struct hosts *common_hosts = &options.parts[0].hosts;
    if (common_hosts->count == 0 && find_default_hosts(common_hosts) != WEFT_OK)
        return WEFT_FAILED;
    struct dealer common = start_dealing(common_hosts);
    weft_status status = WEFT_OK;
    for (int i = 0; status == WEFT_OK && i < options.part_count; i++) {
        const struct part *part = &options.parts[i];
        struct dealer own = {0};
        if (i > 0 && part->hosts.count > 0)
            own = start_dealing(&part->hosts);
        struct dealer *dealer = own.hosts ? &own : &common;
        long ranks = part->ranks ? part->ranks : dealer->slots;
        if (ranks > MOST_RANKS - plan.size) {
            status = weft_fail(WEFT_FAILED, "a job has at most %d ranks", MOST_RANKS);
            ranks = 0;
        }
        plan.programs[i].ranks = (int)ranks;
        plan.host_of = weft_realloc(plan.host_of, (size_t)(plan.size + ranks), sizeof(int));
        while (ranks-- > 0)
            plan.host_of[plan.size++] = number_host(deal(dealer));
        free(own.taken);
    }
    free(common.taken);
    return status;
}

static void describe_program(const struct part *part, struct program *program)
{
    const char *directory = part->directory ? part->directory : options.parts[0].directory;
    program->directory = !directory          ? plan.directory
                         : *directory == '/' ? (char *)directory
                                             : weft_format("%s/%s", plan.directory, directory);
    program->arguments = part->arguments;
    for (int i = 0; i < options.variables.count; i++)
        words_add(&program->variables, options.variables.items[i]);
    for (int i = 0; i < part->variables.count; i++)
        words_add(&program->variables, part->variables.items[i]);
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
    if (!command && getenv("SLURM_JOB_ID"))
        return WEFT_OK;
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
    plan.binding = options.binding;
    plan.mapping = options.mapping;
    plan.directory = get_current_dir_name();
    if (!plan.directory)
        return weft_fail(WEFT_FAILED, "cannot find the current directory: %m");
    plan.agent = realpath("/proc/self/exe", NULL);
    if (!plan.agent)
        return weft_fail(WEFT_FAILED, "cannot find /proc/self/exe: %m. Mount /proc");

    plan.program_count = options.part_count;
    plan.programs = weft_alloc_zeroed((size_t)plan.program_count, sizeof *plan.programs);
    for (int i = 0; i < plan.program_count; i++)
        describe_program(&options.parts[i], &plan.programs[i]);
    if (place_ranks() != WEFT_OK)
        return WEFT_FAILED;
    return plan.hosts.count > 1 ? plan_other_hosts() : WEFT_OK;
}

void planner_show_plan(void)
{
    binding_prepare(plan_ranks_on(0));
    int local_rank = 0;
    for (int rank = 0; rank < plan.size; rank++) {
        printf("rank %d on %s", rank, plan_host_name(rank));
        if (plan.host_of[rank] == 0) {
            char *cpus = binding_describe(local_rank++);
            printf(", %s", cpus);
            free(cpus);
        }
        putchar(':');
        for (char **word = plan.programs[plan_program_of(rank)].arguments.items; *word; word++)
            printf(" %s", *word);
        putchar('\n');
    }
}
