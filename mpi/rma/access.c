/* Put, get, accumulates and atomics. */
#include "mpi/coll/op.h"
#include "mpi/p2p/request.h"
#include "mpi/rma/origin.h"
#include "runtime/memory.h"

enum { MOST_AT_ONCE = 256 << 10 };

/* The arguments of any call. A put is a replacement and a get is no operation; neither is atomic.
 */
struct call {
    const char *function;
    enum weft_access_kind kind;
    enum weft_operation operation;
    struct side {
        const void *address;
        MPI_Count count;
        MPI_Datatype datatype;
    } origin, result;
    MPI_Win win;
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    MPI_Datatype datatype;
    bool gives_request;
    MPI_Request *request;
    const void *compared;
};

/* In pieces, for layouts and so that no other rank waits long for the control. */
static void update_in_pieces(struct weft_control *control, const struct weft_window_access *access)
{
    _Alignas(64) char staged[WEFT_UPDATE_PIECE], fetched[WEFT_UPDATE_PIECE];
    bool fetches = access->kind & WEFT_ACCESS_FETCHES;
    for (size_t offset = 0; offset < access->target.bytes; offset += WEFT_UPDATE_PIECE) {
        size_t bytes = weft_min(access->target.bytes - offset, WEFT_UPDATE_PIECE);
        const char *operand = weft_displace(access->origin.base, (ptrdiff_t)offset);
        if (access->origin.layout || access->compared)
            operand = weft_pack_operand(access, offset, staged, bytes);
        weft_update(control, &access->target,
                    &(struct weft_update){access->operation, access->element, offset, bytes,
                                          operand, fetches ? fetched : NULL});
        if (fetches)
            weft_unpack(&access->result, offset, fetched, bytes);
    }
}

/* Keeps account for flushes, of an access to a mapped target. */
WEFT_INLINE void note_mapped(enum weft_access_kind kind, enum weft_operation operation)
{
    if (kind == WEFT_ACCESS_PUT)
        weft_mapped.stored = true;
    else if (operation != WEFT_OP_NO_OP)
        weft_mapped.updated = true;
    else if (kind == WEFT_ACCESS_GET && weft_unlikely(weft_mapped.updated))
        weft_mapped_fence();
}

static void access_mapped(struct weft_control *control, const struct weft_window_access *access)
{
    const struct weft_buffer *target = &access->target;
    note_mapped(access->kind, access->operation);
    if (access->kind == WEFT_ACCESS_PUT)
        weft_buffer_copy(target, &access->origin, target->bytes);
    else if (access->kind == WEFT_ACCESS_GET)
        weft_buffer_copy(&access->result, target, target->bytes);
    else
        update_in_pieces(control, access);
}

/* Sets the access's target and place. A big-endian target needs a layout even for a dense type, to
 * know what to swap. */
static bool check_target(const struct weft_window *window, const struct call *call,
                         struct weft_window_access *access)
{
    struct weft_datatype *type;
    ptrdiff_t bytes, place;
    if (!weft_check_target(window, call->rank) ||
        !weft_require(weft_epochs_on(window, call->rank), MPI_ERR_RMA_SYNC,
                      "no epoch is open on rank %d. Call MPI_Win_fence, MPI_Win_start, "
                      "MPI_Win_lock or MPI_Win_lock_all first.",
                      call->rank) ||
        !weft_check_count(call->count) || !weft_check_committed(call->datatype, &type) ||
        !weft_require(!__builtin_mul_overflow(call->count, type->size, &bytes), MPI_ERR_COUNT,
                      "the target count %lld is too large.", (long long)call->count))
        return false;
    if (bytes == 0)
        return true;

    const struct weft_target *target = &window->targets[call->rank];
    struct weft_buffer *buffer = &access->target;
    *buffer = target->swaps_bytes ? (struct weft_buffer){NULL, (size_t)bytes, type->layout}
                                  : weft_typed_buffer(NULL, (size_t)call->count, type);
    bool overflows = __builtin_mul_overflow(call->displacement, (ptrdiff_t)target->unit, &place) ||
                     __builtin_add_overflow(place, (ptrdiff_t)buffer->base, &place);
    access->place = (size_t)place;
    buffer->base = weft_displace(target->memory, place);
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return weft_require(!target->control || weft_is_attached(window, buffer, 0, buffer->bytes),
                            MPI_ERR_RMA_RANGE,
                            "the %zu bytes at %p lie outside the memory that this rank has "
                            "attached to the window.",
                            buffer->bytes, buffer->base);
    return weft_require(call->displacement >= 0, MPI_ERR_DISP, "the displacement %ld is negative.",
                        (long)call->displacement) &&
           weft_require(
               !overflows && weft_fits(buffer, access->place, target->bytes), MPI_ERR_RMA_RANGE,
               "the %zu bytes at displacement %ld reach outside rank %d's window, which "
               "has %zu bytes in units of %zu.",
               buffer->bytes, (long)call->displacement, call->rank, target->bytes, target->unit);
}

/* As with a send and its receive, the destination may be the longer; then it is cut. */
static bool check_room(size_t bytes, struct weft_buffer *to, const char *whose)
{
    if (!weft_require(bytes <= to->bytes, MPI_ERR_TRUNCATE,
                      "%zu bytes do not fit in the %zu that the %s's count and datatype describe.",
                      bytes, to->bytes, whose))
        return false;
    to->bytes = bytes;
    return true;
}

/* Whether a datatype that is already checked is made of the same predefined one as the target's. */
static bool check_alike(MPI_Datatype datatype, const struct weft_datatype *target)
{
    const struct weft_datatype *type = weft_datatype_find(weft_number_of(datatype));
    return weft_require(type->basic && type->element == target->element, MPI_ERR_TYPE,
                        "the datatypes are not made of one and the same predefined type.");
}

WEFT_INLINE bool applies(enum weft_operation operation, const struct weft_datatype *type)
{
    if (operation == WEFT_OP_COMPARE_AND_SWAP)
        return type->predefined && type->element <= WEFT_ELEMENT_BOOL &&
               type->size <= sizeof(uint64_t);
    return weft_elements[type->element].kernels[operation] != NULL;
}

WEFT_INLINE bool is_allowed(enum weft_access_kind kind, enum weft_operation operation)
{
    return operation != WEFT_OP_USER && (operation != WEFT_OP_NO_OP || kind & WEFT_ACCESS_FETCHES);
}

/* Leaves the access's target empty if there is nothing to do. */
static bool check_call(const struct weft_window *window, const struct call *call,
                       struct weft_window_access *access)
{
    bool gives = call->operation != WEFT_OP_NO_OP, fetches = call->kind & WEFT_ACCESS_FETCHES;
    bool compares = call->operation == WEFT_OP_COMPARE_AND_SWAP;
    const struct side *from = &call->origin, *to = &call->result;
    if ((call->gives_request && !weft_check_pointer(call->request, "request")) ||
        (compares && !weft_check_pointer(call->compared, "compare_addr")) ||
        !weft_require(is_allowed(call->kind, call->operation), MPI_ERR_OP,
                      "the operation must be a predefined reduction%s.",
                      fetches ? ", MPI_REPLACE or MPI_NO_OP" : " or MPI_REPLACE") ||
        (gives &&
         !weft_check_buffer(from->address, from->count, from->datatype, &access->origin)) ||
        (fetches && !weft_check_buffer(to->address, to->count, to->datatype, &access->result)))
        return false;
    if (call->rank == MPI_PROC_NULL)
        return true;
    if (!check_target(window, call, access) ||
        (gives && !check_room(access->origin.bytes, &access->target, "target")) ||
        (fetches && !check_room(access->target.bytes, &access->result, "origin")))
        return false;
    if (!(call->kind & WEFT_ACCESS_IS_ATOMIC) || access->target.bytes == 0)
        return true;

    const struct weft_datatype *type = weft_datatype_find(weft_number_of(call->datatype));
    access->element = type->element;
    if (compares)
        return weft_require(applies(call->operation, type), MPI_ERR_TYPE,
                            "the datatype must be a predefined integer, logical or byte.");
    return weft_require(type->basic != NULL, MPI_ERR_TYPE,
                        "the target datatype is not made of a single predefined type.") &&
           weft_require(applies(call->operation, type), MPI_ERR_OP,
                        "%s does not apply to the target datatype.",
                        weft_operation_names[call->operation]) &&
           (!gives || check_alike(from->datatype, type)) &&
           (!fetches || check_alike(to->datatype, type));
}

WEFT_NOT_INLINE int perform_any(const struct call *call)
{
    WEFT_ENTER_AS(call->function);
    struct weft_window *window;
    struct weft_window_access access; /* an initialiser would clear it with a slow instruction */
    access.kind = call->kind;
    access.operation = call->operation;
    access.element = WEFT_ELEMENT_NONE;
    access.target = access.origin = access.result = (struct weft_buffer){0};
    access.compared = call->compared;
    if (!weft_check_window(call->win, &window) || !check_call(window, call, &access))
        return weft_raise_on_window(window);
    bool moves = access.target.bytes > 0;
    if (moves && window->targets[call->rank].control)
        access_mapped(window->targets[call->rank].control, &access);
    else if (moves)
        weft_origin_access(window, call->rank, &access);
    if (call->gives_request)
        *call->request = moves ? weft_origin_request(window, call->rank) : WEFT_REQUEST_DONE;
    return MPI_SUCCESS;
}

WEFT_INLINE bool is_like_target(struct side side, struct call call)
{
    return side.datatype == call.datatype && side.count == call.count &&
           weft_is_ordinary_address(side.address);
}

WEFT_NOT_INLINE void send_plain(const char *function, struct weft_window *window, int rank,
                                const struct weft_window_access *access)
{
    WEFT_ENTER_AS(function);
    weft_origin_access(window, rank, access);
}

/* Touches nothing that the library's lock guards. False, with nothing done, in rare cases. */
WEFT_INLINE bool access_plain(struct weft_control *control, struct call call, char *memory,
                              size_t bytes, const struct weft_datatype *type)
{
    void *result = (void *)call.result.address;
    note_mapped(call.kind, call.operation);
    if (call.kind == WEFT_ACCESS_PUT)
        weft_move(memory, call.origin.address, bytes);
    if (call.kind == WEFT_ACCESS_GET)
        weft_move(result, memory, bytes);
    if (!(call.kind & WEFT_ACCESS_IS_ATOMIC))
        return true;

    struct weft_update update = {call.operation, type->element,       0,
                                 bytes,          call.origin.address, result};
    if (weft_update_word(control, memory, sizeof(uint64_t), update, call.compared) ||
        weft_update_word(control, memory, sizeof(uint32_t), update, call.compared))
        return true;
    if (call.compared || bytes > MOST_AT_ONCE || !applies(call.operation, type))
        return false;
    weft_update(control, &(struct weft_buffer){memory, bytes, NULL},
                &(struct weft_update){call.operation, type->element, 0, bytes, call.origin.address,
                                      result});
    return true;
}

/* Takes the usual call, which is right and has one count of one predefined type on all sides.
 * False, with nothing done, for any other. */
WEFT_INLINE bool perform_plain(struct call call)
{
    bool gives = call.operation != WEFT_OP_NO_OP, fetches = call.kind & WEFT_ACCESS_FETCHES;
    const struct weft_plain_type *plain = &weft_plain_types[weft_number_of(call.datatype) & 0xff];
    struct weft_window *window;
    if (weft_unlikely(call.gives_request || !is_allowed(call.kind, call.operation)) ||
        weft_unlikely(gives && !is_like_target(call.origin, call)) ||
        weft_unlikely(fetches && !is_like_target(call.result, call)) ||
        weft_unlikely(plain->handle != weft_number_of(call.datatype)) ||
        weft_unlikely((uint64_t)call.count > INT32_MAX) ||
        !weft_find_without_lock(call.win, call.rank, &window))
        return false;

    const struct weft_target *target = &window->targets[call.rank];
    size_t bytes = (size_t)call.count * plain->size, room;
    ptrdiff_t place;
    if (weft_unlikely(!weft_epochs_on(window, call.rank)) ||
        __builtin_mul_overflow(call.displacement, (ptrdiff_t)target->unit, &place) ||
        __builtin_sub_overflow(target->bytes, (size_t)place, &room) ||
        weft_unlikely(bytes - 1 >= room))
        return false;

    const struct weft_datatype *type = weft_named_types[weft_number_of(call.datatype) & 0xff];
    if (call.operation == WEFT_OP_COMPARE_AND_SWAP &&
        !(call.compared && applies(call.operation, type)))
        return false;
    if (weft_likely(target->control))
        return access_plain(target->control, call, target->memory + place, bytes, type);
    bool is_atomic = call.kind & WEFT_ACCESS_IS_ATOMIC;
    if (weft_unlikely(target->swaps_bytes || (is_atomic && !applies(call.operation, type))))
        return false;
    send_plain(call.function, window, call.rank,
               &(struct weft_window_access){
                   call.kind, call.operation, is_atomic ? type->element : WEFT_ELEMENT_NONE,
                   (size_t)place, weft_plain_buffer(NULL, bytes),
                   weft_plain_buffer(call.origin.address, bytes),
                   weft_plain_buffer(call.result.address, bytes), call.compared});
    return true;
}

/* A macro, so that the arguments are gathered in memory only for the general case. */
#define PERFORM(...)                                                                               \
    (perform_plain((struct call){__func__, __VA_ARGS__})                                           \
         ? MPI_SUCCESS                                                                             \
         : perform_any(&(struct call){__func__, __VA_ARGS__}))

#define LOCAL_PARAMETERS(side, Count)                                                              \
    void *side##_addr, Count side##_count, MPI_Datatype side##_datatype
#define LOCAL(name) ((struct side){name##_addr, name##_count, name##_datatype})
#define TARGET_PARAMETERS(Count)                                                                   \
    int target_rank, MPI_Aint target_disp, Count target_count, MPI_Datatype target_datatype
#define NO_SIDE ((struct side){NULL, 0, MPI_DATATYPE_NULL})
#define TARGET(gives_request, request)                                                             \
    win, target_rank, target_disp, target_count, target_datatype, gives_request, request, NULL

/* The four calls in one form. The last arguments end their parameters. */
#define FORM(put, get, accumulate, get_accumulate, Count, target, ...)                             \
    WEFT_API(put, const LOCAL_PARAMETERS(origin, Count), TARGET_PARAMETERS(Count), __VA_ARGS__)    \
    {                                                                                              \
        return PERFORM(WEFT_ACCESS_PUT, WEFT_OP_REPLACE, LOCAL(origin), NO_SIDE, target);          \
    }                                                                                              \
    WEFT_API(get, LOCAL_PARAMETERS(origin, Count), TARGET_PARAMETERS(Count), __VA_ARGS__)          \
    {                                                                                              \
        return PERFORM(WEFT_ACCESS_GET, WEFT_OP_NO_OP, NO_SIDE, LOCAL(origin), target);            \
    }                                                                                              \
    WEFT_API(accumulate, const LOCAL_PARAMETERS(origin, Count), TARGET_PARAMETERS(Count),          \
             MPI_Op op, __VA_ARGS__)                                                               \
    {                                                                                              \
        return PERFORM(WEFT_ACCESS_UPDATE, weft_operation_of(op), LOCAL(origin), NO_SIDE, target); \
    }                                                                                              \
    WEFT_API(get_accumulate, const LOCAL_PARAMETERS(origin, Count),                                \
             LOCAL_PARAMETERS(result, Count), TARGET_PARAMETERS(Count), MPI_Op op, __VA_ARGS__)    \
    {                                                                                              \
        return PERFORM(WEFT_ACCESS_FETCHING_UPDATE, weft_operation_of(op), LOCAL(origin),          \
                       LOCAL(result), target);                                                     \
    }

FORM(MPI_Put, MPI_Get, MPI_Accumulate, MPI_Get_accumulate, int, TARGET(false, NULL), MPI_Win win)
FORM(MPI_Put_c, MPI_Get_c, MPI_Accumulate_c, MPI_Get_accumulate_c, MPI_Count, TARGET(false, NULL),
     MPI_Win win)
FORM(MPI_Rput, MPI_Rget, MPI_Raccumulate, MPI_Rget_accumulate, int, TARGET(true, request),
     MPI_Win win, MPI_Request *request)
FORM(MPI_Rput_c, MPI_Rget_c, MPI_Raccumulate_c, MPI_Rget_accumulate_c, MPI_Count,
     TARGET(true, request), MPI_Win win, MPI_Request *request)

WEFT_API(MPI_Fetch_and_op, const void *origin_addr, void *result_addr, MPI_Datatype datatype,
         int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    return PERFORM(WEFT_ACCESS_FETCHING_UPDATE, weft_operation_of(op), {origin_addr, 1, datatype},
                   {result_addr, 1, datatype}, win, target_rank, target_disp, 1, datatype, false,
                   NULL, NULL);
}

WEFT_API(MPI_Compare_and_swap, const void *origin_addr, const void *compare_addr, void *result_addr,
         MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win)
{
    return PERFORM(WEFT_ACCESS_FETCHING_UPDATE, WEFT_OP_COMPARE_AND_SWAP,
                   {origin_addr, 1, datatype}, {result_addr, 1, datatype}, win, target_rank,
                   target_disp, 1, datatype, false, NULL, compare_addr);
}
