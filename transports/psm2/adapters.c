#include "transports/psm2/adapters.h"

#include "runtime/job.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The number that a unit's sysfs file starts with, or -1. The library looks in the same place. */
static long read_number(int unit, const char *file)
{
    const char *first = getenv("HFI_SYSFS_PATH");
    if (!first || !*first)
        first = "/sys/class/infiniband/hfi1_0";
    char path[PATH_MAX], text[32] = "-1";
    (void)snprintf(path, sizeof path, "%.*s%d/%s", (int)strlen(first) - 1, first, unit, file);
    FILE *stream = fopen(path, "re");
    if (stream) {
        (void)!fgets(text, sizeof text, stream);
        (void)fclose(stream);
    }
    return strtol(text, NULL, 10);
}

static void describe_unit(int unit, const char *device, struct weft_rail *rail)
{
    enum { INITIALIZING = 2, ARMED = 3, ACTIVE = 4 };
    long state = read_number(unit, "ports/1/state"), gigabits = read_number(unit, "ports/1/rate");
    *rail = (struct weft_rail){.state = "down",
                               .megabits = gigabits > 0 ? (uint32_t)gigabits * 1000 : 0,
                               .numa_node = (int)read_number(unit, "device/numa_node")};
    (void)snprintf(rail->name, sizeof rail->name, "hfi1_%d:1", unit);

    const char *note = "the port is down: check its cable and its switch";
    if (state == INITIALIZING || state == ARMED) {
        rail->state = "initializing";
        note = "the port is not active yet: check that the fabric manager runs";
    } else if (state == ACTIVE) {
        rail->state = "up";
        rail->usable = access(device, R_OK | W_OK) == 0;
        note = rail->usable ? "Omni-Path"
                            : "this user may not open its file in /dev: check the udev rules";
    }
    (void)snprintf(rail->note, sizeof rail->note, "%s", note);
    weft_rail_allowed(rail);
}

weft_status weft_psm2_find_adapters(struct weft_psm2_adapters *adapters)
{
    for (adapters->count = 0; adapters->count < WEFT_PSM2_MAX_UNITS; adapters->count++) {
        char device[32];
        (void)snprintf(device, sizeof device, "/dev/hfi1_%d", adapters->count);
        if (access(device, F_OK) != 0)
            break;
        describe_unit(adapters->count, device, &adapters->units[adapters->count]);
    }
    if (adapters->count == 0)
        return weft_fail(WEFT_ABSENT, "there is no Omni-Path adapter (no /dev/hfi1_0)");
    return WEFT_OK;
}

static weft_status fail_for_no_port(const struct weft_psm2_adapters *adapters)
{
    weft_fail(WEFT_FAILED, "no Omni-Path port can be used");
    /* A port that the user left out is no fault. */
    weft_status status = WEFT_ABSENT;
    for (int unit = 0; unit < adapters->count; unit++) {
        struct weft_rail rail = adapters->units[unit];
        if (weft_rail_allowed(&rail))
            status = WEFT_FAILED;
        weft_fail(status, "%s\n  %s: %s", weft_reason(), rail.name, rail.note);
    }
    return status;
}

weft_status weft_psm2_choose_adapters(const struct weft_psm2_adapters *adapters,
                                      struct weft_rail *rail)
{
    char map[WEFT_PSM2_MAX_UNITS * sizeof ",0:1"] = "";
    int used = 0;
    *rail = (struct weft_rail){.state = "up", .numa_node = -1, .usable = true};
    for (int unit = 0; unit < adapters->count; unit++) {
        const struct weft_rail *port = &adapters->units[unit];
        if (!port->usable)
            continue;
        size_t at = strlen(map);
        (void)snprintf(map + at, sizeof map - at, "%s%d:1", used ? "," : "", unit);
        at = strlen(rail->name);
        (void)snprintf(rail->name + at, sizeof rail->name - at, "%s%.8s", used ? "+" : "",
                       port->name);
        rail->megabits += port->megabits;
        used++;
    }
    if (used == 0)
        return fail_for_no_port(adapters);
    if (getenv("HFI_UNIT") || getenv("PSM2_MULTIRAIL")) {
        (void)snprintf(rail->name, sizeof rail->name, "hfi1"); /* the site has chosen */
    } else if (used == 1) {
        setenv("HFI_UNIT", (char[]){map[0], '\0'}, true);
    } else {
        setenv("PSM2_MULTIRAIL", "1", true);
        /* With no map the library orders the ports by subnet, so that all nodes agree. */
        if (used < adapters->count)
            setenv("PSM2_MULTIRAIL_MAP", map, false);
    }
    return WEFT_OK;
}

weft_status weft_psm2_diagnose(const struct weft_psm2_adapters *adapters, const char *refusal)
{
    for (int unit = 0; unit < adapters->count; unit++)
        if (adapters->units[unit].usable && read_number(unit, "nfreectxts") == 0)
            return weft_fail(WEFT_FAILED,
                             "all %ld hardware contexts of hfi1_%d are in use (%s).\n"
                             "Let more of this node's %d ranks share each one with "
                             "PSM2_RANKS_PER_CONTEXT (up to 8), end other jobs on the node, or "
                             "raise the hfi1 driver's num_user_contexts.",
                             read_number(unit, "nctxts"), unit, refusal, weft_job.local_size);

    struct rlimit lockable;
    if (getrlimit(RLIMIT_MEMLOCK, &lockable) == 0 && lockable.rlim_cur != RLIM_INFINITY)
        return weft_fail(WEFT_FAILED,
                         "libpsm2 cannot open an endpoint: %s.\n"
                         "The locked-memory limit is %llu KiB: try 'ulimit -l unlimited' on this "
                         "host, including for jobs that the scheduler starts.",
                         refusal, (unsigned long long)lockable.rlim_cur / 1024);
    return weft_fail(WEFT_FAILED,
                     "libpsm2 cannot open an endpoint: %s.\n"
                     "The kernel's log (dmesg) has the hfi1 driver's reason.",
                     refusal);
}
