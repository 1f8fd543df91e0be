/* Preloaded, this makes a small machine choose the algorithms of a node with a CPU for each rank.
 */
#include <sched.h>
#include <string.h>

int sched_getaffinity(pid_t pid, size_t bytes,
                      cpu_set_t *cpus) // NOLINT(readability-inconsistent-*)
{
    (void)pid;
    memset(cpus, 0xff, bytes);
    return 0;
}
