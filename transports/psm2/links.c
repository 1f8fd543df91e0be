/* Frames are active messages, which spare the library's matching, since the engine matches. Each
 * chunk is a tagged message under a tag of its own, which the library moves without a copy. */
#include "transports/psm2/links.h"

#include "runtime/memory.h"
#include "runtime/message.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FRAME = 8192,
    BLOCK_BYTES = 32768,
    /* Where the library's own rendezvous starts; below it a chunk would be copied too. */
    EAGER_LIMIT = 16000,
    MAX_CHUNK = 1 << 30, /* the library's lengths have 32 bits */
    NAP_STEP_US = 10,
    LONGEST_NAP_US = 1000
};

/* The library runs our handler under its lock, inside any call and on its own thread. Only inside
 * our poll can the engine be entered; other frames wait in a queue of blocks, which has one writer
 * at a time and one reader. */
struct block {
    _Atomic(struct block *) next;
    atomic_size_t filled;
    _Alignas(8) char records[BLOCK_BYTES];
};

struct record {
    psm2_epaddr_t source;
    size_t bytes;
    char frame[];
};

static struct {
    psm2_ep_t endpoint;
    psm2_mq_t queue;
    psm2_handler_t handler;
    struct block *reading, *writing;
    size_t read_at;
    atomic_int greetings;
    unsigned chunks_moving;
    uint64_t last_tag;
    int nap_us;
    _Alignas(64) char outgoing[MAX_FRAME];
} self;

/* While this is set the library's lock may be held, so links are full. */
static _Thread_local bool delivers_at_once;

__attribute__((cold)) static _Noreturn void die_of(psm2_error_t error)
{
    weft_die(EXIT_FAILURE,
             "Omni-Path has failed: %s.\n"
             "Check this host's port (weft-info, opainfo) and the fabric manager.",
             weft_psm2_explain(error));
}

static void check(psm2_error_t error)
{
    if (weft_unlikely(error != PSM2_OK))
        die_of(error);
}

static struct weft_psm2_link *link_of(struct weft_link *link)
{
    return weft_container_of(link, struct weft_psm2_link, link);
}

static size_t record_size(size_t frame_bytes)
{
    return sizeof(struct record) + weft_round_up(frame_bytes, 8);
}

static struct block *new_block(void)
{
    struct block *block = weft_alloc(sizeof *block);
    atomic_init(&block->next, NULL);
    atomic_init(&block->filled, 0);
    return block;
}

static void keep_frame(psm2_epaddr_t source, const void *frame, size_t bytes)
{
    struct block *block = self.writing;
    size_t at = atomic_load_explicit(&block->filled, memory_order_relaxed);
    if (weft_unlikely(at + record_size(bytes) > BLOCK_BYTES)) {
        self.writing = new_block();
        atomic_store_explicit(&block->next, self.writing, memory_order_release);
        block = self.writing;
        at = 0;
    }
    struct record *record = (void *)&block->records[at];
    record->source = source;
    record->bytes = bytes;
    memcpy(record->frame, frame, bytes);
    atomic_store_explicit(&block->filled, at + record_size(bytes), memory_order_release);
}

static bool frames_are_kept(void)
{
    struct block *block = self.reading;
    return self.read_at != atomic_load_explicit(&block->filled, memory_order_relaxed) ||
           atomic_load_explicit(&block->next, memory_order_relaxed);
}

static int take_frame(psm2_am_token_t token, psm2_amarg_t *arguments, int argument_count,
                      void *frame, uint32_t bytes)
{
    (void)arguments, (void)argument_count;
    psm2_epaddr_t source;
    weft_psm2.psm2_am_get_source(token, &source);
    struct weft_psm2_link *link = delivers_at_once ? weft_psm2.psm2_epaddr_getctxt(source) : NULL;
    if (weft_unlikely(bytes == 0))
        self.greetings++;
    else if (weft_likely(link && link->up && (uintptr_t)frame % 8 == 0 && !frames_are_kept()))
        weft_frame_arrived(&link->link, frame, bytes);
    else
        keep_frame(source, frame, bytes);
    return 0;
}

static bool deliver_kept_frames(void)
{
    for (bool any = false;;) {
        struct block *block = self.reading;
        /* In this order: a block that has a successor is complete. */
        struct block *next = atomic_load_explicit(&block->next, memory_order_acquire);
        size_t filled = atomic_load_explicit(&block->filled, memory_order_acquire);
        while (self.read_at < filled) {
            const struct record *record = (void *)&block->records[self.read_at];
            struct weft_psm2_link *link = weft_psm2.psm2_epaddr_getctxt(record->source);
            self.read_at += record_size(record->bytes);
            weft_psm2_link_raise(link);
            weft_frame_arrived(&link->link, record->frame, record->bytes);
            any = true;
        }
        if (!next)
            return any;
        free(block);
        self.reading = next;
        self.read_at = 0;
    }
}

static void *reserve(struct weft_link *link, size_t bytes)
{
    (void)link, (void)bytes;
    return delivers_at_once ? NULL : self.outgoing;
}

static void commit(struct weft_link *link, void *frame, size_t bytes)
{
    check(weft_psm2.psm2_am_request_short(link_of(link)->address, self.handler, NULL, 0, frame,
                                          bytes, PSM2_AM_FLAG_NOREPLY, NULL, NULL));
}

/* Tags are in the host's byte order: the library exists for x86-64 alone. */
static weft_status expect(struct weft_link *link, struct weft_chunk *chunk)
{
    (void)link;
    if (delivers_at_once)
        return WEFT_AGAIN;
    psm2_mq_req_t request;
    uint64_t tag = ++self.last_tag;
    memcpy(chunk->key.bytes, &tag, sizeof tag);
    check(weft_psm2.psm2_mq_irecv(self.queue, tag, UINT64_MAX, 0, chunk->memory,
                                  (uint32_t)chunk->bytes, chunk, &request));
    self.chunks_moving++;
    return WEFT_OK;
}

static weft_status push(struct weft_link *link, struct weft_chunk *chunk)
{
    if (delivers_at_once)
        return WEFT_AGAIN;
    psm2_mq_req_t request;
    uint64_t tag;
    memcpy(&tag, chunk->key.bytes, sizeof tag);
    check(weft_psm2.psm2_mq_isend(self.queue, link_of(link)->address, 0, tag, chunk->memory,
                                  (uint32_t)chunk->bytes, chunk, &request));
    self.chunks_moving++;
    return WEFT_OK;
}

/* The library cannot take back a send, so a link cannot be given up and the job go on. */
static void stop(struct weft_link *link)
{
    (void)link;
    die_of(PSM2_EPID_NETWORK_ERROR);
}

/* No push is ever declined, so no expect is withdrawn. */
static const struct weft_link_ops link_ops = {
    .reserve = reserve, .commit = commit, .expect = expect, .push = push, .stop = stop};

/* Ends on a peek that finds nothing, because that also sends the library's last acknowledgement. */
static bool finish_chunks(void)
{
    bool any = false;
    psm2_mq_req_t request;
    while (weft_psm2.psm2_mq_ipeek(self.queue, &request, NULL) == PSM2_OK) {
        psm2_mq_status_t status;
        check(weft_psm2.psm2_mq_test(&request, &status));
        check(status.error_code);
        self.chunks_moving--;
        struct weft_chunk *chunk = status.context;
        chunk->done(chunk, WEFT_OK);
        any = true;
    }
    return any;
}

/* A port that is down for a moment makes polls fail; only the error handler means that it stays
 * down. */
static bool poll_endpoint(void)
{
    bool any = weft_psm2.psm2_poll(self.endpoint) == PSM2_OK;
    if (weft_unlikely(atomic_load_explicit(&weft_psm2.troubled, memory_order_relaxed)))
        die_of(PSM2_EP_NO_NETWORK);
    return any;
}

bool weft_psm2_progress(void)
{
    delivers_at_once = true;
    bool any = poll_endpoint();
    delivers_at_once = false;
    if (weft_unlikely(frames_are_kept()))
        any |= deliver_kept_frames();
    if (self.chunks_moving)
        any |= finish_chunks();
    if (any)
        self.nap_us = 0;
    return any;
}

/* Nothing announces an arrival, so naps start short and lengthen while it stays quiet. A chunk
 * may need polling to move at all. */
int weft_psm2_arm(void)
{
    if (self.chunks_moving)
        return NAP_STEP_US;
    if (self.nap_us < LONGEST_NAP_US)
        self.nap_us += NAP_STEP_US;
    return self.nap_us;
}

void weft_psm2_link_raise(struct weft_psm2_link *link)
{
    if (weft_likely(link->up))
        return;
    link->up = true;
    weft_link_up(&link->link, link->rank);
}

void weft_psm2_link_greet(struct weft_psm2_link *link)
{
    link->link.ops = &link_ops;
    link->link.max_chunk = MAX_CHUNK;
    link->link.eager_limit = EAGER_LIMIT;
    link->link.sole = true;
    weft_psm2.psm2_epaddr_setctxt(link->address, link);
    commit(&link->link, NULL, 0);
}

void weft_psm2_await_greetings(int count)
{
    while (self.greetings < count)
        if (!poll_endpoint())
            sched_yield();
}

psm2_error_t weft_psm2_links_open(psm2_ep_t endpoint, size_t *max_frame)
{
    const psm2_am_handler_fn_t handler = take_frame;
    struct psm2_am_parameters limits;
    size_t limits_size;
    int index;
    psm2_error_t error;
    self.endpoint = endpoint;
    self.reading = self.writing = new_block();
    if ((error = weft_psm2.psm2_mq_init(endpoint, PSM2_MQ_ORDERMASK_NONE, NULL, 0, &self.queue)) ||
        (error = weft_psm2.psm2_am_register_handlers(endpoint, &handler, 1, &index)) ||
        (error = weft_psm2.psm2_am_get_parameters(endpoint, &limits, sizeof limits, &limits_size)))
        return error;
    self.handler = (psm2_handler_t)index;
    *max_frame = weft_min(MAX_FRAME, limits.max_request_short) / 8 * 8;
    return PSM2_OK;
}

void weft_psm2_links_close(void)
{
    while (self.reading) {
        struct block *next = self.reading->next;
        free(self.reading);
        self.reading = next;
    }
}
