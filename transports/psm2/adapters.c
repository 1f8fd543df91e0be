#include "transports/psm2/adapters.h"

#include "runtime/job.h"
#include "transports/engine/pin_cache.h"
#include "transports/engine/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_UNITS = 4 }; /* as many as the library drives */

static struct weft_rail units[MOST_UNITS];
static int unit_count;

/* The number that a unit's sysfs file starts with, or -1. The library looks in the same place. */
static long read_number(int unit, const char *file)
{
    const char *first = getenv("HFI_SYSFS_PATH");
    if (!first || !*first)
        first = "/sys/class/infiniband/hfi1_0";
    return atol(weft_sysfs_line("%.*s%d/%s", (int)strlen(first) - 1, first, unit, file));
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

weft_status weft_psm2_find_adapters(void (*show)(const struct weft_rail *rail))
{
    for (unit_count = 0; unit_count < MOST_UNITS; unit_count++) {
        char device[32];
        (void)snprintf(device, sizeof device, "/dev/hfi1_%d", unit_count);
        if (access(device, F_OK) != 0)
            break;
        describe_unit(unit_count, device, &units[unit_count]);
        if (show)
            show(&units[unit_count]);
    }
    if (unit_count == 0)
        return weft_fail(WEFT_ABSENT, "there is no Omni-Path adapter (no /dev/hfi1_0)");
    return WEFT_OK;
}

static weft_status fail_for_no_port(void)
{
    weft_fail(WEFT_FAILED, "no Omni-Path port can be used");
    /* A port that the user left out is no fault. */
    weft_status status = WEFT_ABSENT;
    for (int unit = 0; unit < unit_count; unit++) {
        struct weft_rail rail = units[unit];
        if (weft_rail_allowed(&rail))
            status = WEFT_FAILED;
        weft_fail(status, "%s\n  %s: %s", weft_reason(), rail.name, rail.note);
    }
    return status;
}

weft_status weft_psm2_choose_adapters(struct weft_rail *rail)
{
    char map[MOST_UNITS * sizeof ",0:1"] = "";
    int used = 0;
    *rail = (struct weft_rail){.state = "up", .numa_node = -1, .usable = true};
    for (int unit = 0; unit < unit_count; unit++) {
        const struct weft_rail *port = &units[unit];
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
        return fail_for_no_port();
    if (getenv("HFI_UNIT") || getenv("PSM2_MULTIRAIL")) {
        (void)snprintf(rail->name, sizeof rail->name, "hfi1"); /* the site has chosen */
    } else if (used == 1) {
        setenv("HFI_UNIT", (char[]){map[0], '\0'}, true);
    } else {
        setenv("PSM2_MULTIRAIL", "1", true);
        /* With no map the library orders the ports by subnet, so that all nodes agree. */
        if (used < unit_count)
            setenv("PSM2_MULTIRAIL_MAP", map, false);
    }
    return WEFT_OK;
}

weft_status weft_psm2_diagnose(const char *refusal)
{
    for (int unit = 0; unit < unit_count; unit++)
        if (units[unit].usable && read_number(unit, "nfreectxts") == 0)
            return weft_fail(WEFT_FAILED,
                             "all %ld hardware contexts of hfi1_%d are in use (%s).\n"
                             "Let more of this node's %d ranks share each one with "
                             "PSM2_RANKS_PER_CONTEXT (up to 8), end other jobs on the node, or "
                             "raise the hfi1 driver's num_user_contexts.",
                             read_number(unit, "nctxts"), unit, refusal, weft_job.local_size);

    if (weft_pin_limit() != SIZE_MAX)
        return weft_fail(WEFT_FAILED,
                         "libpsm2 cannot open an endpoint: %s.\n"
                         "The locked-memory limit is %zu KiB: try 'ulimit -l unlimited' on this "
                         "host, including for jobs that the scheduler starts.",
                         refusal, weft_pin_limit() / 1024);
    return weft_fail(WEFT_FAILED,
                     "libpsm2 cannot open an endpoint: %s.\n"
                     "The kernel's log (dmesg) has the hfi1 driver's reason.",
                     refusal);
}
