/* Which of mpirun's CPUs each rank of this host gets. */
#include "tools/mpirun/rank.h"

#include <hwloc.h>

static hwloc_topology_t topology;
static hwloc_cpuset_t *places; /* by local rank; NULL when ranks are not bound */

/* Finds the CPUs that this process may use, and no more: hwloc's plugins, and its tour of every
 * CPU to ask CPUID, would take longer than the rest of the launch. */
static bool load_topology(void)
{
    if (topology)
        return true;
    bool hides_plugins = !getenv("HWLOC_PLUGINS_PATH");
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    int failed = hwloc_topology_init(&topology);
    if (hides_plugins)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (!failed) {
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
        failed = hwloc_topology_load(topology);
    }
    if (failed) {
        topology = NULL;
        return false;
    }
    hwloc_cpuset_t given = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(topology, given, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_topology_restrict(topology, given, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS);
    hwloc_bitmap_free(given);
    return true;
}

static int depth_of(hwloc_obj_type_t type)
{
    return type == HWLOC_OBJ_CORE ? hwloc_get_type_or_below_depth(topology, type)
                                  : hwloc_get_type_or_above_depth(topology, type);
}

static int count_at(int depth)
{
    return (int)hwloc_get_nbobjs_by_depth(topology, depth);
}

int binding_count_cores(void)
{
    return load_topology() ? count_at(depth_of(HWLOC_OBJ_CORE)) : 1;
}

/* Gives `count` ranks runs of whole units (cores or threads) that are as equal as they can be.
 * A run crosses the boundary of a child only if the ranks are fewer than the children. */
static void share_out(hwloc_obj_t parent, int unit_depth, hwloc_cpuset_t *shares, int count)
{
    int units = (int)hwloc_get_nbobjs_inside_cpuset_by_depth(topology, parent->cpuset, unit_depth);
    int units_before = 0;
    int first = 0;
    for (unsigned i = 0; i < parent->arity && count > 1; i++) {
        hwloc_obj_t child = parent->children[i];
        units_before +=
            (int)hwloc_get_nbobjs_inside_cpuset_by_depth(topology, child->cpuset, unit_depth);
        int end = (units_before * count + units - 1) / units;
        if (end > first)
            share_out(child, unit_depth, shares + first, end - first);
        else if (first > 0)
            hwloc_bitmap_or(shares[first - 1], shares[first - 1], child->cpuset);
        first = end;
    }
    if (count == 1)
        shares[0] = hwloc_bitmap_dup(parent->cpuset);
}

/* Reorders the shares so that consecutive ranks lie in different objects of this depth. */
static void alternate(int depth, int count)
{
    hwloc_cpuset_t *ordered = weft_alloc_zeroed((size_t)count, sizeof(hwloc_cpuset_t));
    for (int done = 0, turn = 0; done < count; turn = (turn + 1) % (count_at(depth) + 1)) {
        hwloc_obj_t object = hwloc_get_obj_by_depth(topology, depth, (unsigned)turn);
        for (int i = 0; i < count; i++) {
            /* The turn after the last object is for CPUs that lie in none. */
            if (places[i] && (object ? hwloc_bitmap_intersects(places[i], object->cpuset)
                                     : !hwloc_get_next_obj_covering_cpuset_by_depth(
                                           topology, places[i], depth, NULL))) {
                ordered[done++] = places[i];
                places[i] = NULL;
                break;
            }
        }
    }
    free((void *)places);
    places = ordered;
}

/* Narrows or widens a share to the first object of this depth that it touches. */
static void fit(hwloc_cpuset_t place, int depth)
{
    hwloc_obj_t object = hwloc_get_next_obj_covering_cpuset_by_depth(topology, place, depth, NULL);
    if (object)
        hwloc_bitmap_copy(place, object->cpuset);
}

void binding_prepare(int count)
{
    static const hwloc_obj_type_t bound_to[] = {[BIND_THREAD] = HWLOC_OBJ_PU,
                                                [BIND_CORE] = HWLOC_OBJ_CORE,
                                                [BIND_NUMA] = HWLOC_OBJ_NUMANODE,
                                                [BIND_SOCKET] = HWLOC_OBJ_PACKAGE};
    bool has_all = count == 1 && plan.binding == BIND_SHARE && plan.mapping != MAP_CORE;
    if (count == 0 || has_all || plan.binding == BIND_NONE || !load_topology())
        return;
    int unit = depth_of(HWLOC_OBJ_CORE);
    if (count > count_at(unit) && plan.binding == BIND_THREAD)
        unit = depth_of(HWLOC_OBJ_PU);
    if (count > count_at(unit))
        return;

    places = (hwloc_cpuset_t *)weft_alloc_zeroed((size_t)count, sizeof(hwloc_cpuset_t));
    if (plan.mapping == MAP_CORE)
        for (int i = 0; i < count; i++)
            places[i] =
                hwloc_bitmap_dup(hwloc_get_obj_by_depth(topology, unit, (unsigned)i)->cpuset);
    else
        share_out(hwloc_get_root_obj(topology), unit, places, count);
    if (plan.mapping == MAP_NUMA || plan.mapping == MAP_SOCKET)
        alternate(depth_of(plan.mapping == MAP_NUMA ? HWLOC_OBJ_NUMANODE : HWLOC_OBJ_PACKAGE),
                  count);
    for (int i = 0; plan.binding != BIND_SHARE && i < count; i++)
        fit(places[i], depth_of(bound_to[plan.binding]));
}

void binding_apply(int local_rank)
{
    if (places) /* a rank that cannot be bound still runs right */
        hwloc_set_cpubind(topology, places[local_rank], HWLOC_CPUBIND_THREAD);
}

const char *binding_describe(int local_rank)
{
    static char text[4096] = "cpus ";
    if (places)
        hwloc_bitmap_list_snprintf(text + 5, sizeof text - 5, places[local_rank]);
    return places ? text : "unbound";
}
