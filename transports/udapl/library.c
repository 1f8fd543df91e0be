#include "transports/udapl/library.h"

#include <stdlib.h>

struct weft_dat_library weft_dat;

weft_status weft_dat_load(void)
{
    /* Otherwise every rank prints a line, on standard output, for each provider that it lacks. */
    setenv("DAPL_DBG_TYPE", "0", 0);
    setenv("DAT_DBG_TYPE", "0", 0);
    /* Providers use libdat2's symbols without linking to it. */
    weft_status status = weft_library_open("libdat2.so.2", RTLD_GLOBAL,
                                           WEFT_DAT_CALLS(WEFT_LIBRARY_NAME), &weft_dat);
    if (status != WEFT_OK)
        return weft_fail(status, "%s.\nInstall uDAPL 2 (libdapl2 or dapl) on this host.",
                         weft_reason());
    return WEFT_OK;
}

weft_status weft_dat_check(const char *call, DAT_RETURN result)
{
    if (weft_likely(result == DAT_SUCCESS))
        return WEFT_OK;
    const char *type, *detail;
    if (weft_dat.dat_strerror(result, &type, &detail) != DAT_SUCCESS)
        return weft_fail(WEFT_FAILED, "%s gave DAT error %#x", call, result);
    return weft_fail(WEFT_FAILED, "%s gave %s%s%s", call, type, *detail ? " " : "", detail);
}
