#include "transports/verbs/library.h"

#include <glob.h>
#include <stdbool.h>

struct weft_verbs_library weft_verbs;

static bool has_adapters(void)
{
    glob_t adapters = {0};
    bool any = glob("/sys/class/infiniband/*", GLOB_NOSORT, NULL, &adapters) == 0;
    globfree(&adapters);
    return any;
}

weft_status weft_verbs_explain_absence(void)
{
    if (!has_adapters())
        return weft_fail(WEFT_ABSENT, "this node has no RDMA adapter");
    return weft_fail(WEFT_FAILED, "libibverbs finds none of this node's adapters.\n"
                                  "Install ibverbs-providers, and check /dev/infiniband.");
}

weft_status weft_verbs_load(void)
{
    weft_status status = weft_library_open("libibverbs.so.1", RTLD_LOCAL,
                                           WEFT_VERBS_FUNCTIONS(WEFT_LIBRARY_NAME), &weft_verbs);
    if (status != WEFT_OK && !has_adapters())
        return weft_verbs_explain_absence();
    if (status != WEFT_OK)
        return weft_fail(WEFT_FAILED, "%s. Install rdma-core 36 or later", weft_reason());
    /* Before Linux 5.12 a fork can take pinned pages away from the parent. */
    if (weft_verbs.ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        weft_verbs.ibv_fork_init();
    return WEFT_OK;
}
