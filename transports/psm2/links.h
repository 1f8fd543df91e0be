/* Frames and chunks over an open endpoint. */
#ifndef WEFT_PSM2_LINKS_H
#define WEFT_PSM2_LINKS_H

#include "transports/engine/path.h"
#include "transports/psm2/library.h"

struct weft_psm2_link {
    struct weft_link link;
    psm2_epaddr_t address; /* NULL if the rank is out of reach */
    int rank;
    bool up;
};

/* Prepares a new endpoint, and gives the longest frame that it can carry. */
psm2_error_t weft_psm2_links_open(psm2_ep_t endpoint, size_t *max_frame);
void weft_psm2_links_close(void);

/* Takes over a link whose address is connected, and tells the other end so. */
void weft_psm2_link_greet(struct weft_psm2_link *link);

/* Serves the endpoint until that many ranks have greeted this one. */
void weft_psm2_await_greetings(int count);

/* Hands the link to the engine, unless it has it already. */
void weft_psm2_link_raise(struct weft_psm2_link *link);

/* As in struct weft_path. */
bool weft_psm2_progress(void);
int weft_psm2_arm(void);

#endif
