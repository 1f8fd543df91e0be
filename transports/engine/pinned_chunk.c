#include "transports/engine/pinned_chunk.h"

#include "runtime/memory.h"

#include <endian.h>

struct state {
    struct weft_list place;
    struct weft_pin *pin;
    uint32_t ticket; /* 0 for a push */
};
_Static_assert(sizeof(struct state) <= sizeof(struct weft_chunk){0}.path_state, "it fits");

static struct state *state_of(struct weft_chunk *chunk)
{
    return (struct state *)(void *)chunk->path_state;
}

static struct weft_chunk *chunk_at(struct weft_list *place)
{
    return weft_container_of(place, struct weft_chunk, path_state);
}

/* Whether a like chunk, to or from the same rank, will soon give its pinned memory back. */
static bool is_worth_waiting(const struct weft_contact *contact, bool expects)
{
    for (struct weft_call *call = contact->calls; call != contact->calls_end; call++)
        for (struct weft_list *node = call->chunks.next; node != &call->chunks; node = node->next)
            if ((state_of(chunk_at(node))->ticket != 0) == expects)
                return true;
    return false;
}

static weft_status hold(struct weft_call *call, struct weft_pin_domain *domain,
                        struct weft_chunk *chunk, uint32_t ticket)
{
    weft_status status = weft_pin_acquire(domain, chunk, ticket != 0, &state_of(chunk)->pin);
    if (status == WEFT_NO_MEMORY && is_worth_waiting(call->contact, ticket != 0))
        return WEFT_AGAIN;
    if (status == WEFT_NO_MEMORY)
        weft_warn_of_pin_limit();
    if (status != WEFT_OK)
        return WEFT_NO_MEMORY;
    state_of(chunk)->ticket = ticket;
    weft_list_append(&call->chunks, &state_of(chunk)->place);
    return WEFT_OK;
}

weft_status weft_chunk_expect(struct weft_call *call, struct weft_pin_domain *domain,
                              struct weft_chunk *chunk)
{
    static uint32_t ticket = 1; /* odd, so never 0 */
    weft_status status = hold(call, domain, chunk, ticket += 2);
    if (status != WEFT_OK)
        return status;
    struct weft_target target = {htole64((uintptr_t)chunk->memory),
                                 htole32(state_of(chunk)->pin->remote_key), ticket};
    memcpy(chunk->key.bytes, &target, sizeof target);
    return WEFT_OK;
}

weft_status weft_chunk_push(struct weft_call *call, struct weft_pin_domain *domain,
                            struct weft_chunk *chunk, uint32_t *local_key, struct weft_target *to)
{
    weft_status status = hold(call, domain, chunk, 0);
    *local_key = status == WEFT_OK ? state_of(chunk)->pin->local_key : 0;
    memcpy(to, chunk->key.bytes, sizeof *to);
    return status;
}

void weft_chunk_withdraw(struct weft_link *link, struct weft_chunk *chunk)
{
    (void)link;
    weft_list_remove(&state_of(chunk)->place);
    weft_pin_release(state_of(chunk)->pin);
}

void weft_chunk_finish(struct weft_chunk *chunk, weft_status status)
{
    weft_chunk_withdraw(NULL, chunk);
    chunk->done(chunk, status);
}

bool weft_chunk_landed(struct weft_call *call, uint32_t ticket)
{
    for (struct weft_list *node = call->chunks.next; node != &call->chunks; node = node->next)
        if (ticket != 0 && state_of(chunk_at(node))->ticket == ticket) {
            weft_chunk_finish(chunk_at(node), WEFT_OK);
            return true;
        }
    return false;
}

bool weft_chunks_fail(struct weft_call *call)
{
    bool any = !weft_list_is_empty(&call->chunks);
    while (!weft_list_is_empty(&call->chunks))
        weft_chunk_finish(chunk_at(call->chunks.next), WEFT_FAILED);
    return any;
}
