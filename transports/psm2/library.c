#include "transports/psm2/library.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct weft_psm2_library weft_psm2;

static char last_error[PSM2_ERRSTRING_MAXLEN];

/* The library's default is to print the error and end the process. */
static psm2_error_t keep_error(psm2_ep_t endpoint, psm2_error_t error, const char *text,
                               psm2_error_token_t token)
{
    (void)endpoint, (void)token;
    (void)snprintf(last_error, sizeof last_error, "%.*s", (int)strcspn(text, "\n"), text);
    atomic_store(&weft_psm2.troubled, true);
    return error;
}

const char *weft_psm2_explain(psm2_error_t error)
{
    return atomic_load(&weft_psm2.troubled) ? last_error : weft_psm2.psm2_error_get_string(error);
}

weft_status weft_psm2_start(void)
{
    weft_status status = weft_library_open("libpsm2.so.2", RTLD_LOCAL,
                                           WEFT_PSM2_CALLS(WEFT_LIBRARY_NAME), &weft_psm2);
    if (status != WEFT_OK)
        return weft_fail(WEFT_FAILED, "%s.\nInstall libpsm2 on this host.", weft_reason());

    int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR;
    weft_psm2.psm2_error_register_handler(NULL, keep_error);
    psm2_error_t error = weft_psm2.psm2_init(&major, &minor);
    if (error != PSM2_OK)
        return weft_fail(WEFT_FAILED,
                         "libpsm2 does not start: %s.\n"
                         "Check that the hfi1 driver is loaded and that /dev/hfi1_0 exists.",
                         weft_psm2_explain(error));
    return WEFT_OK;
}
