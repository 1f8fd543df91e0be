/* Frames and chunks over one endpoint of a provider. */
#ifndef WEFT_UDAPL_LINKS_H
#define WEFT_UDAPL_LINKS_H

#include "runtime/memory.h"
#include "transports/udapl/provider.h"

/* A call's attempt. */
struct weft_udapl_link {
    struct weft_link link;
    struct weft_list place; /* among all links */
    struct weft_call *call;
    struct weft_udapl_queue *queue;
    DAT_EP_HANDLE endpoint;
    uint64_t made_ns;
    bool live;        /* the provider has a connection, or a try, whose end it has yet to report */
    bool established; /* the provider takes sends */
    bool up;          /* the engine has the link */
    bool rejected, stopped;
    char *failure;                      /* why it is about to be stopped */
    struct weft_udapl_buffers *buffers; /* NULL until it receives */
};

static inline struct weft_udapl_provider *weft_udapl_provider_of(const struct weft_call *call)
{
    return weft_container_of(call->rail, struct weft_udapl_provider, rail);
}

/* Makes a link the call's attempt; or else tells the call of the failure, and gives NULL. */
struct weft_udapl_link *weft_udapl_link_create(struct weft_call *call);

/* NULL if the endpoint's link is gone. */
struct weft_udapl_link *weft_udapl_link_of(DAT_EP_HANDLE endpoint);

/* Readies the link for the other end's first message, before accepting. */
void weft_udapl_link_receive(struct weft_udapl_link *link);

/* The connecting end speaks first, as iWARP demands. The other's link comes up on hearing it. */
void weft_udapl_link_established(struct weft_udapl_link *link);

/* Has progress stop the link, for weft_reason(), once its last frames are delivered. */
void weft_udapl_link_fail(struct weft_udapl_link *link);

/* As in struct weft_path. Completions ring the doorbells only while `sleeping`. */
bool weft_udapl_links_progress(void);
void weft_udapl_links_arm(bool sleeping);
bool weft_udapl_links_idle(void);

/* Stops every link that has its connection, and returns whether none is live any more. */
bool weft_udapl_links_end(void);

/* Comes after the providers have closed. */
void weft_udapl_links_free(void);

#endif
