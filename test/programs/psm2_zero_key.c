/* psm2_zero_key raw|derived: opens an endpoint of the real library with a job key of all zeros, as
 * it is or as the psm2 path derives its own from it. */
#include "config.h"
#ifdef HAVE_PSM2
#include "transports/psm2/key.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <psm2.h>
#include <stdio.h>
#include <string.h>

#define CALL(function) ((__typeof__(function) *)dlsym(library, #function))

int main(int argc, char **argv)
{
    void *library = dlopen("libpsm2.so.2", RTLD_NOW);
    struct weft_job_key key = {{0}};
    if (argc > 1 && strcmp(argv[1], "derived") == 0)
        key = weft_psm2_key(key);
    int major = PSM2_VERNO_MAJOR;
    int minor = PSM2_VERNO_MINOR;
    psm2_ep_t endpoint;
    psm2_epid_t id;
    if (!library || CALL(psm2_init)(&major, &minor) != PSM2_OK ||
        CALL(psm2_ep_open)(key.bytes, NULL, &endpoint, &id) != PSM2_OK)
        return 2;
    printf("endpoint %" PRIx64 "\n", id);
    return CALL(psm2_finalize)() != PSM2_OK;
}
#else
int main(void)
{
    return 2;
}
#endif
