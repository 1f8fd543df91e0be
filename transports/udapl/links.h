/* Frames and chunks over one endpoint of a provider. */
#ifndef WEFT_UDAPL_LINKS_H
#define WEFT_UDAPL_LINKS_H

#include "transports/udapl/provider.h"

struct weft_udapl_link {
    struct weft_link link;
    struct weft_list place; /* among all links */
    struct weft_udapl_provider *provider;
    struct weft_udapl_queue *queue;
    DAT_EP_HANDLE endpoint;
    int rank;
    bool established; /* the provider takes sends */
    bool up;          /* the engine has the link */
    bool stopped;
    bool ended;                         /* the provider has reported the connection's end */
    char *failure;                      /* why it is about to be stopped */
    struct weft_udapl_buffers *buffers; /* NULL until it receives */

    /* Called, from progress, once the link has failed and is stopped. */
    void (*lost)(struct weft_udapl_link *link);
    void *owner;
};

weft_status weft_udapl_link_create(struct weft_udapl_provider *provider, int rank,
                                   struct weft_udapl_link **link);

/* NULL if the endpoint's link is gone. */
struct weft_udapl_link *weft_udapl_link_of(DAT_EP_HANDLE endpoint);

/* Readies the link for the other end's first message: before accepting, or once connected. */
void weft_udapl_link_receive(struct weft_udapl_link *link);

/* The connecting end speaks first, as iWARP demands. The other's link comes up on hearing it. */
void weft_udapl_link_established(struct weft_udapl_link *link, bool speaks_first);

/* Has progress stop the link, for weft_reason(), once its last frames are delivered. */
void weft_udapl_link_fail(struct weft_udapl_link *link);

/* As in struct weft_path. Completions ring the doorbells only while `sleeping`. */
bool weft_udapl_links_progress(void);
void weft_udapl_links_arm(bool sleeping);
bool weft_udapl_links_idle(void);

/* In this order; the providers close before the last. */
void weft_udapl_links_disconnect(void);
bool weft_udapl_links_have_ended(void);
void weft_udapl_links_free(void);

#endif
