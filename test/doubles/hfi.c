/* Wraps the real libpsm2 so that it acts as it does on an Omni-Path adapter, while its
 * shared-memory device carries the traffic. Each open appends what it was given to ./hfi.log.
 * WEFT_TEST_HFI chooses a fault: "unreachable", "down", or "stuck" (inside psm2_ep_open). */
#include <dlfcn.h>
#include <psm2.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static psm2_ep_errhandler_t report;
static pthread_t receiver;
static atomic_bool closing;

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "unset";
}

static bool fault_is(const char *name)
{
    return strcmp(variable("WEFT_TEST_HFI"), name) == 0;
}

static void log_open(const psm2_uuid_t key)
{
    FILE *log = fopen("hfi.log", "ae");
    if (!log)
        abort();
    (void)fprintf(log, "key=");
    for (size_t i = 0; i < sizeof(psm2_uuid_t); i++)
        (void)fprintf(log, "%02x", key[i]);
    (void)fprintf(log, " devices=%s unit=%s multirail=%s map=%s local=%s/%s\n",
                  variable("PSM2_DEVICES"), variable("HFI_UNIT"), variable("PSM2_MULTIRAIL"),
                  variable("PSM2_MULTIRAIL_MAP"), variable("MPI_LOCALRANKID"),
                  variable("MPI_LOCALNRANKS"));
    (void)fclose(log);
}

/* Up to 8 ranks share a context, but only if the library is told of them. */
static bool contexts_suffice(void)
{
    char text[16] = "";
    FILE *free_contexts = fopen("/run/hfi1_0/nfreectxts", "re");
    if (!free_contexts || !fgets(text, sizeof text, free_contexts))
        abort();
    (void)fclose(free_contexts);
    long ranks = strtol(variable("MPI_LOCALNRANKS"), NULL, 10);
    return getenv("MPI_LOCALRANKID") && ranks > 0 && ranks <= 8 * strtol(text, NULL, 10);
}

/* On an adapter the library also runs handlers, and reports faults, from a thread of its own. */
static void *receive(void *endpoint)
{
    for (int rounds = 0; !closing; rounds++) {
        usleep(2000);
        psm2_poll(endpoint);
        if (rounds == 100 && fault_is("down"))
            report(endpoint, PSM2_EP_NO_NETWORK, "Network down", NULL);
    }
    return NULL;
}

psm2_error_t psm2_error_register_handler(psm2_ep_t ep, const psm2_ep_errhandler_t errhandler)
{
    report = errhandler;
    return REAL(psm2_error_register_handler)(ep, errhandler);
}

psm2_error_t psm2_ep_open(const psm2_uuid_t unique_job_key, const struct psm2_ep_open_opts *opts,
                          psm2_ep_t *ep, psm2_epid_t *epid)
{
    log_open(unique_job_key);
    if (!contexts_suffice())
        return report(NULL, PSM2_EP_DEVICE_FAILURE, "PSM2 can't open hfi unit: 0", NULL);
    if (opts->affinity != PSM2_EP_OPEN_AFFINITY_SKIP && !getenv("HFI_NO_CPUAFFINITY")) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET((size_t)sched_getcpu(), &one);
        sched_setaffinity(0, sizeof one, &one);
    }
    setenv("PSM2_DEVICES", "self,shm", true);
    psm2_error_t error = REAL(psm2_ep_open)(unique_job_key, opts, ep, epid);
    while (fault_is("stuck"))
        pause();
    return error;
}

psm2_error_t psm2_ep_connect(psm2_ep_t ep, int num_of_epid, const psm2_epid_t *array_of_epid,
                             const int *array_of_epid_mask, psm2_error_t *array_of_errors,
                             psm2_epaddr_t *array_of_epaddr, int64_t timeout)
{
    if (fault_is("unreachable")) {
        for (int i = 0; i < num_of_epid; i++)
            array_of_errors[i] = PSM2_TIMEOUT;
        return report(ep, PSM2_TIMEOUT, "Detected connection timeout", NULL);
    }
    psm2_error_t error = REAL(psm2_ep_connect)(ep, num_of_epid, array_of_epid, array_of_epid_mask,
                                               array_of_errors, array_of_epaddr, timeout);
    if (pthread_create(&receiver, NULL, receive, ep) != 0)
        abort();
    return error;
}

psm2_error_t psm2_ep_close(psm2_ep_t ep, int mode, int64_t timeout)
{
    closing = true;
    if (receiver)
        pthread_join(receiver, NULL);
    return REAL(psm2_ep_close)(ep, mode, timeout);
}
