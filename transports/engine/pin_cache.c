/* In each tree no range lies inside another, so starts and ends are in the same order, and a plain
 * search tree finds ranges that cover, lie in or overlap a given one. */
#include "transports/engine/pin_cache.h"

#include "runtime/memory.h"
#include "runtime/message.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Adapters have room for a bounded number of registrations, which all ranks share. */
enum { MOST_CACHED = 4096 };

/* Small enough that registering one piece overlaps moving the last. */
enum { PIECE_BYTES = 4 * WEFT_PIN_CHUNK_BYTES };

static struct weft_list by_age = {&by_age, &by_age};
static size_t cached_count;

static uintptr_t start_of(const void *pin)
{
    return (uintptr_t)((const struct weft_pin *)pin)->start;
}

static uintptr_t end_of(const void *pin)
{
    return start_of(pin) + ((const struct weft_pin *)pin)->bytes;
}

static int covered_by(const void *range, const void *pin)
{
    return start_of(range) < start_of(pin) ? -1 : end_of(range) > end_of(pin);
}

static int covering(const void *range, const void *pin)
{
    return -covered_by(pin, range);
}

static struct weft_pin *find(const struct weft_pin *range, int (*how)(const void *, const void *))
{
    struct weft_pin **found = tfind(range, &range->domain->trees[range->writable], how);
    return found ? *found : NULL;
}

static void unpin_if_unwanted(struct weft_pin *pin)
{
    if (pin->users || pin->cached)
        return;
    pin->domain->unpin(pin->domain, pin);
    free(pin);
}

static void forget(struct weft_pin *pin)
{
    tdelete(pin, &pin->domain->trees[pin->writable], covered_by);
    weft_list_remove(&pin->by_age);
    cached_count--;
    pin->cached = false;
    unpin_if_unwanted(pin);
}

static void forget_overlapping(uintptr_t start, uintptr_t end)
{
    for (struct weft_list *node = by_age.next, *next; node != &by_age; node = next) {
        struct weft_pin *pin = weft_container_of(node, struct weft_pin, by_age);
        next = node->next;
        if (start_of(pin) < end && start < end_of(pin))
            forget(pin);
    }
}

static void remember(struct weft_pin *pin)
{
    for (struct weft_pin *inner; (inner = find(pin, covering));)
        forget(inner);
    if (cached_count >= MOST_CACHED)
        weft_pin_evict();
    if (!tsearch(pin, &pin->domain->trees[pin->writable], covered_by))
        return;
    weft_list_append(&by_age, &pin->by_age);
    cached_count++;
    pin->cached = true;
}

static struct weft_pin *find_fresh(const struct weft_pin *range)
{
    for (struct weft_pin *pin; (pin = find(range, covered_by));) {
        pin->users++;
        if (!weft_pages_still_watched(&pin->pages))
            forget(pin);
        weft_pin_sweep();
        if (pin->cached) {
            weft_list_remove(&pin->by_age);
            weft_list_append(&by_age, &pin->by_age);
            return pin;
        }
        weft_pin_release(pin);
    }
    return NULL;
}

static void cover(struct weft_pin *pin, char *memory, size_t bytes)
{
    size_t page = (size_t)getpagesize(), lead = (uintptr_t)memory & (page - 1);
    pin->start = memory - lead;
    pin->bytes = weft_round_up(lead + bytes, page);
}

/* Pieces overlap by a chunk's length, so that every chunk lies in the piece where it starts. */
static void cover_piece(struct weft_pin *pin, const struct weft_chunk *chunk)
{
    size_t offset = (size_t)((char *)chunk->memory - (char *)chunk->message);
    size_t from = offset - offset % PIECE_BYTES;
    size_t to = weft_max(from + PIECE_BYTES + WEFT_PIN_CHUNK_BYTES, offset + chunk->bytes);
    cover(pin, (char *)chunk->message + from, weft_min(to, chunk->message_bytes) - from);
}

static weft_status pin_range(const struct weft_pin *range, struct weft_pin **pin)
{
    *pin = weft_alloc(sizeof **pin);
    **pin = *range;
    weft_status status;
    do
        status = range->domain->pin(range->domain, *pin);
    while (status == WEFT_NO_MEMORY && weft_pin_evict());
    if (status != WEFT_OK)
        free(*pin);
    return status;
}

static bool watch(struct weft_pin *range)
{
    bool watched =
        weft_pages_watch(&range->pages, start_of(range), end_of(range), forget_overlapping);
    weft_pin_sweep();
    return watched;
}

weft_status weft_pin_acquire(struct weft_pin_domain *domain, const struct weft_chunk *chunk,
                             bool writable, struct weft_pin **pin)
{
    struct weft_pin range = {.writable = writable, .domain = domain, .users = 1}, piece = range;
    cover(&range, chunk->memory, chunk->bytes);
    if ((*pin = find_fresh(&range)))
        return WEFT_OK;
    cover_piece(&piece, chunk);
    if (!watch(&piece) || pin_range(&piece, pin) != WEFT_OK)
        return pin_range(&range, pin);
    remember(*pin);
    return WEFT_OK;
}

void weft_pin_release(struct weft_pin *pin)
{
    pin->users--;
    unpin_if_unwanted(pin);
}

bool weft_pin_evict(void)
{
    for (struct weft_list *node = by_age.next; node != &by_age; node = node->next) {
        struct weft_pin *pin = weft_container_of(node, struct weft_pin, by_age);
        if (!pin->users) {
            forget(pin);
            return true;
        }
    }
    return false;
}

void weft_pin_sweep(void)
{
    weft_pages_changes(forget_overlapping);
}

void weft_pin_domain_close(struct weft_pin_domain *domain)
{
    for (struct weft_list *node = by_age.next, *next; node != &by_age; node = next) {
        struct weft_pin *pin = weft_container_of(node, struct weft_pin, by_age);
        next = node->next;
        if (pin->domain == domain)
            forget(pin);
    }
    if (!cached_count)
        weft_pages_unwatch_all();
}

static const char remedy[] =
    "Raise 'ulimit -l' to unlimited, also for ssh logins and for jobs that a scheduler starts";

size_t weft_pin_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    return limit.rlim_cur;
}

weft_status weft_pin_fail(const char *what)
{
    int error = errno;
    size_t limit = weft_pin_limit();
    if (limit == SIZE_MAX || (error != ENOMEM && (error != EPERM || limit > 0)))
        return weft_fail(error == ENOMEM ? WEFT_NO_MEMORY : WEFT_FAILED, "cannot %s: %s", what,
                         strerror(error));
    return weft_fail(WEFT_NO_MEMORY, "cannot %s, under a locked-memory limit of %zu KiB.\n%s.",
                     what, limit / 1024, remedy);
}

void weft_warn_of_pin_limit(void)
{
    if (weft_pin_limit() != SIZE_MAX)
        weft_warn_once("the locked-memory limit is %zu KiB, which slows the fabric down.\n%s.",
                       weft_pin_limit() / 1024, remedy);
}
