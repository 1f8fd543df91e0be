/* Wraps the real libdat2 so that its providers do what others are known to do: all 28 bytes of an
 * address matter, it lies in read-only memory, reported ports are wrong, and the first connection
 * qualifiers asked for are taken or forbidden. Each listener adds a line to ./dat.log. The second
 * listener's requests are held back until some connection has been closed, and a provider that is
 * closed with a connection or a request still open complains. */
#include <dat2/udat.h>
#include <dlfcn.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

enum { ADDRESS_BYTES = sizeof(DAT_SOCK_ADDR6), WRONG_PORT = 22 };

static int unfinished, listeners, disconnections;
static DAT_EVD_HANDLE slow_requests;

static DAT_RETURN count_start(DAT_RETURN result)
{
    unfinished += result == DAT_SUCCESS;
    return result;
}

/* Its own inverse. It moves the IP address to the far end, and leaves no port or family behind. */
static void disguise(unsigned char *to, const unsigned char *from)
{
    for (int i = 0; i < ADDRESS_BYTES; i++)
        to[i] = from[ADDRESS_BYTES - 1 - i] ^ 0x5a;
}

DAT_RETURN dat_ia_query(DAT_IA_HANDLE adapter, DAT_EVD_HANDLE *faults, DAT_IA_ATTR_MASK mask,
                        DAT_IA_ATTR *attributes, DAT_PROVIDER_ATTR_MASK provider_mask,
                        DAT_PROVIDER_ATTR *provider)
{
    DAT_RETURN result =
        REAL(dat_ia_query)(adapter, faults, mask, attributes, provider_mask, provider);
    if (result != DAT_SUCCESS || !attributes || !provider)
        return result;
    void *page =
        mmap(NULL, ADDRESS_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    disguise(page, (const unsigned char *)attributes->ia_address_ptr);
    mprotect(page, ADDRESS_BYTES, PROT_READ);
    attributes->ia_address_ptr = page;
    return result;
}

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE endpoint, DAT_IA_ADDRESS_PTR address,
                          DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT bytes,
                          DAT_PVOID data, DAT_QOS service, DAT_CONNECT_FLAGS flags)
{
    DAT_SOCK_ADDR6 plain;
    disguise((unsigned char *)&plain, (const unsigned char *)address);
    if (plain.sin6_port != 0)
        abort();
    return count_start(REAL(dat_ep_connect)(endpoint, (DAT_IA_ADDRESS_PTR)&plain, qualifier,
                                            timeout, bytes, data, service, flags));
}

DAT_RETURN dat_cr_accept(DAT_CR_HANDLE request, DAT_EP_HANDLE endpoint, DAT_COUNT bytes,
                         DAT_PVOID data)
{
    return count_start(REAL(dat_cr_accept)(request, endpoint, bytes, data));
}

DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE queue, DAT_EVENT *event)
{
    static __typeof__(dat_evd_dequeue) *real;
    real = real ? real : REAL(dat_evd_dequeue);
    DAT_RETURN result = queue == slow_requests && !disconnections ? (DAT_RETURN)DAT_QUEUE_EMPTY
                                                                  : real(queue, event);
    if (result == DAT_SUCCESS && event->event_number > DAT_CONNECTION_EVENT_ESTABLISHED &&
        event->event_number <= DAT_CONNECTION_EVENT_UNREACHABLE) {
        unfinished--;
        disconnections += event->event_number == DAT_CONNECTION_EVENT_DISCONNECTED;
    }
    return result;
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE adapter, DAT_CLOSE_FLAGS flags)
{
    if (unfinished > 0)
        (void)fprintf(stderr, "a provider closes before %d connections have ended\n", unfinished);
    return REAL(dat_ia_close)(adapter, flags);
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE adapter, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE requests,
                          DAT_PSP_FLAGS flags, DAT_PSP_HANDLE *listener)
{
    static int calls;
    if (++calls % 8 != 0 || qualifier < 1024)
        return calls % 2 ? DAT_CONN_QUAL_IN_USE : DAT_CLASS_ERROR | DAT_PRIVILEGES_VIOLATION;
    DAT_RETURN result = REAL(dat_psp_create)(adapter, qualifier, requests, flags, listener);
    if (result == DAT_SUCCESS && ++listeners == 2)
        slow_requests = requests;
    FILE *log = result == DAT_SUCCESS ? fopen("dat.log", "ae") : NULL;
    if (log) {
        (void)fprintf(log, "listening on %llu\n", (unsigned long long)qualifier);
        (void)fclose(log);
    }
    return result;
}

DAT_RETURN dat_cr_query(DAT_CR_HANDLE request, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *details)
{
    DAT_RETURN result = REAL(dat_cr_query)(request, mask, details);
    details->remote_port_qual = WRONG_PORT;
    details->remote_ia_address_ptr = NULL;
    return result;
}

DAT_RETURN dat_ep_query(DAT_EP_HANDLE endpoint, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *details)
{
    DAT_RETURN result = REAL(dat_ep_query)(endpoint, mask, details);
    details->local_port_qual = details->remote_port_qual = WRONG_PORT;
    return result;
}
