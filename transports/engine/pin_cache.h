/* Memory registrations, kept for reuse for as long as the kernel vouches that the addresses still
 * name the same pages. Memory that it cannot vouch for is registered for each use. */
#ifndef WEFT_ENGINE_PIN_CACHE_H
#define WEFT_ENGINE_PIN_CACHE_H

#include "runtime/list.h"
#include "runtime/status.h"
#include "transports/engine/page_watch.h"
#include "transports/engine/path.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whole pages, registered with one device. */
struct weft_pin {
    char *start;
    size_t bytes;
    bool writable; /* by the peer and the device; otherwise the pages may be read-only */

    /* The domain's to fill in. */
    void *handle;
    uint32_t local_key, remote_key;

    /* The rest is the cache's. */
    struct weft_pin_domain *domain;
    struct weft_watched_pages pages;
    struct weft_list by_age;
    unsigned users;
    bool cached;
};

/* One protection domain. Start it zeroed, apart from the two functions. */
struct weft_pin_domain {
    /* Registers pin->start and pin->bytes. After WEFT_NO_MEMORY the cache makes room and retries.
     */
    weft_status (*pin)(struct weft_pin_domain *domain, struct weft_pin *pin);
    void (*unpin)(struct weft_pin_domain *domain, struct weft_pin *pin);
    void *trees[2]; /* the cache's */
};

/* The max_chunk that suits the cache. */
enum { WEFT_PIN_CHUNK_BYTES = 512 * 1024 };

/* Gives a registration that covers the chunk (not empty), or the failure of domain->pin. Where it
 * can be kept, it covers a fixed piece of the message, so any later cut into chunks finds it. */
weft_status weft_pin_acquire(struct weft_pin_domain *domain, const struct weft_chunk *chunk,
                             bool writable, struct weft_pin **pin);
void weft_pin_release(struct weft_pin *pin);

/* Unpins the oldest unused registration, to make room for another need; false if there is none. */
bool weft_pin_evict(void);

/* Unpins memory that the program has given back. Cheap when there is none: call before sleeping. */
void weft_pin_sweep(void);

/* Unpins everything that the domain has cached. */
void weft_pin_domain_close(struct weft_pin_domain *domain);

/* The limit on locked memory, in bytes; SIZE_MAX if there is none. */
size_t weft_pin_limit(void);

/* Records "cannot WHAT: CAUSE" from errno. Where the limit may be the cause, names it and the
 * remedy, and gives WEFT_NO_MEMORY. */
weft_status weft_pin_fail(const char *what);

/* Says, once a job, that the limit costs speed. */
void weft_warn_of_pin_limit(void);

#endif
