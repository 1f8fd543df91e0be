/* Put, get, accumulates and atomics. */
#include "mpi/coll/op.h"
#include "mpi/p2p/request.h"
#include "mpi/rma/origin.h"
#include "runtime/memory.h"

#include "mpi/rma/calls.def"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))

enum { MOST_AT_ONCE = 256 << 10 };

struct local_arguments {
    const void *address;
    MPI_Count count;
    MPI_Datatype datatype;
};

struct target_arguments {
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    MPI_Datatype datatype;
    MPI_Win win;
    bool gives_request;
    MPI_Request *request;
};

ALWAYS_INLINE bool check_local(struct local_arguments local, struct weft_buffer *buffer)
{
    return weft_check_buffer(local.address, local.count, local.datatype, buffer);
}

/* The target's buffer, with its base as an offset from the displacement. A big-endian target needs
 * a layout even for a dense type, to know what to swap. */
static bool check_any_shape(MPI_Count count, MPI_Datatype datatype, bool swaps_bytes,
                            struct weft_buffer *shape)
{
    struct weft_datatype *type;
    ptrdiff_t bytes;
    if (!weft_check_count(count) || !weft_check_committed(datatype, &type) ||
        !weft_require(!__builtin_mul_overflow(count, type->size, &bytes), MPI_ERR_COUNT,
                      "the target count %lld is too large.", (long long)count))
        return false;
    *shape = swaps_bytes && bytes > 0 ? (struct weft_buffer){NULL, (size_t)bytes, type->layout}
                                      : weft_typed_buffer(NULL, (size_t)count, type);
    return true;
}

ALWAYS_INLINE bool check_shape(MPI_Count count, MPI_Datatype datatype, bool swaps_bytes,
                               struct weft_buffer *shape)
{
    struct weft_plain_type plain = weft_plain_types[weft_number_of(datatype) & 0xff];
    if (weft_unlikely(plain.handle != weft_number_of(datatype) || (uint64_t)count > INT32_MAX ||
                      swaps_bytes))
        return check_any_shape(count, datatype, swaps_bytes, shape);
    *shape = weft_plain_buffer(NULL, (size_t)count * plain.size);
    return true;
}

ALWAYS_INLINE bool check_range(const struct weft_window *window, MPI_Aint displacement,
                               struct weft_window_access *access)
{
    const struct weft_target *target = &window->targets[access->rank];
    struct weft_buffer *buffer = &access->target;
    ptrdiff_t place;
    bool overflows = __builtin_mul_overflow(displacement, (ptrdiff_t)target->unit, &place) ||
                     __builtin_add_overflow(place, (ptrdiff_t)buffer->base, &place);
    access->place = (size_t)place;
    buffer->base = weft_displace(target->memory, place);
    if (weft_unlikely(window->flavor == MPI_WIN_FLAVOR_DYNAMIC))
        return weft_require(!target->control || weft_is_attached(window, buffer, 0, buffer->bytes),
                            MPI_ERR_RMA_RANGE,
                            "the %zu bytes at %p lie outside the memory that this rank has "
                            "attached to the window.",
                            buffer->bytes, buffer->base);
    return weft_require(displacement >= 0, MPI_ERR_DISP, "the displacement %ld is negative.",
                        (long)displacement) &&
           weft_require(
               !overflows && weft_fits(buffer, access->place, target->bytes), MPI_ERR_RMA_RANGE,
               "the %zu bytes at displacement %ld reach outside rank %d's window, which "
               "has %zu bytes in units of %zu.",
               buffer->bytes, (long)displacement, access->rank, target->bytes, target->unit);
}

ALWAYS_INLINE bool is_open(const struct weft_window *window, const struct weft_target *target)
{
    return window->locked_all || window->fenced || target->epoch != WEFT_EPOCH_NONE;
}

/* Sets the access's rank, place and target. The target is empty if there is nothing to do. */
ALWAYS_INLINE bool check_target(struct target_arguments to, struct weft_window **found,
                                struct weft_window_access *access)
{
    if (!weft_check_window(to.win, found) ||
        (to.gives_request && !weft_check_pointer(to.request, "request")))
        return false;
    const struct weft_window *window = *found;
    access->rank = to.rank;
    access->target.bytes = 0;
    if (weft_unlikely(to.rank == MPI_PROC_NULL))
        return true;
    if (!weft_check_target(window, to.rank))
        return false;
    const struct weft_target *target = &window->targets[to.rank];
    return weft_require(is_open(window, target), MPI_ERR_RMA_SYNC,
                        "no epoch is open on rank %d. Call MPI_Win_fence, MPI_Win_start, "
                        "MPI_Win_lock or MPI_Win_lock_all first.",
                        to.rank) &&
           check_shape(to.count, to.datatype, target->swaps_bytes, &access->target) &&
           (access->target.bytes == 0 || check_range(window, to.displacement, access));
}

/* As with a send and its receive, the destination may be the longer; then it is cut. */
ALWAYS_INLINE bool check_room(const struct weft_window_access *access,
                              const struct weft_buffer *from, struct weft_buffer *to)
{
    if (weft_unlikely(access->rank == MPI_PROC_NULL))
        return true;
    if (!weft_require(from->bytes <= to->bytes, MPI_ERR_TRUNCATE,
                      "%zu bytes do not fit in the %zu that the %s's count and datatype describe.",
                      from->bytes, to->bytes, to == &access->target ? "target" : "origin"))
        return false;
    to->bytes = from->bytes;
    return true;
}

ALWAYS_INLINE bool is_mapped(const struct weft_window *window,
                             const struct weft_window_access *access)
{
    return window->targets[access->rank].control != NULL;
}

ALWAYS_INLINE int conclude(struct weft_window *window, const struct weft_window_access *access,
                           struct target_arguments to)
{
    if (to.gives_request)
        *to.request =
            access->target.bytes ? weft_origin_request(window, to.rank) : WEFT_REQUEST_DONE;
    return MPI_SUCCESS;
}

/* Calls are given copies here and below, which lets the usual access stay in registers. */
ALWAYS_INLINE void copy(struct weft_buffer to, struct weft_buffer from)
{
    if (weft_unlikely(to.layout || from.layout))
        weft_buffer_copy(&to, &from, from.bytes);
    else
        weft_move(to.base, from.base, from.bytes);
}

ALWAYS_INLINE void put(struct weft_window *window, const struct weft_window_access *access)
{
    if (is_mapped(window, access)) {
        window->stored = true;
        copy(access->target, access->origin);
    } else {
        weft_origin_put(window,
                        &(struct weft_window_access){access->rank, access->place, access->target,
                                                     .origin = access->origin});
    }
}

ALWAYS_INLINE void get(struct weft_window *window, const struct weft_window_access *access)
{
    if (is_mapped(window, access))
        copy(access->result, access->target);
    else
        weft_origin_get(window,
                        &(struct weft_window_access){access->rank, access->place, access->target,
                                                     .result = access->result});
}

OUT_OF_LINE int put_any(struct local_arguments origin, struct target_arguments to)
{
    struct weft_window *window;
    struct weft_window_access access;

    if (!check_target(to, &window, &access) || !check_local(origin, &access.origin) ||
        !check_room(&access, &access.origin, &access.target))
        return weft_raise_on_window(window);
    if (access.target.bytes > 0)
        put(window, &access);
    return conclude(window, &access, to);
}

OUT_OF_LINE int get_any(struct local_arguments result, struct target_arguments from)
{
    struct weft_window *window;
    struct weft_window_access access;

    if (!check_target(from, &window, &access) || !check_local(result, &access.result) ||
        !check_room(&access, &access.target, &access.result))
        return weft_raise_on_window(window);
    if (access.target.bytes > 0)
        get(window, &access);
    return conclude(window, &access, from);
}

/* In pieces, for layouts and so that no other rank waits long for the control. */
static void update_in_pieces(struct weft_control *control, const struct weft_window_access *access)
{
    _Alignas(64) char operand[WEFT_UPDATE_PIECE], fetched[WEFT_UPDATE_PIECE];
    const struct weft_buffer *origin = &access->origin;
    for (size_t offset = 0; offset < access->target.bytes; offset += WEFT_UPDATE_PIECE) {
        size_t bytes = weft_min(access->target.bytes - offset, WEFT_UPDATE_PIECE);
        if (origin->layout)
            weft_pack(origin, offset, operand, weft_operand_bytes(access->operation, bytes));
        weft_update(control, &access->target,
                    &(struct weft_update){
                        access->operation, access->element, offset, bytes,
                        origin->layout ? operand : weft_displace(origin->base, (ptrdiff_t)offset),
                        access->fetches ? fetched : NULL});
        if (access->fetches)
            weft_unpack(&access->result, offset, fetched, bytes);
    }
}

ALWAYS_INLINE void update(struct weft_window *window, const struct weft_window_access *access)
{
    size_t bytes = access->target.bytes;
    if (weft_unlikely(bytes == 0))
        return;
    struct weft_control *control = window->targets[access->rank].control;
    window->stored |= access->operation != WEFT_OP_NO_OP;
    struct weft_window_access copied;
    if (!control)
        weft_origin_update(window, (copied = *access, &copied));
    else if (weft_unlikely(access->target.layout || access->origin.layout ||
                           access->result.layout || bytes > MOST_AT_ONCE))
        update_in_pieces(control, (copied = *access, &copied));
    else
        weft_update(control, &access->target,
                    &(struct weft_update){access->operation, access->element, 0, bytes,
                                          access->origin.base, access->result.base});
}

/* Whether a datatype that is already checked is made of the same predefined one as the target's. */
ALWAYS_INLINE bool check_alike(MPI_Datatype datatype, MPI_Datatype target_datatype)
{
    if (weft_likely(datatype == target_datatype))
        return true;
    const struct weft_datatype *type = weft_datatype_find(weft_number_of(datatype));
    const struct weft_datatype *other = weft_datatype_find(weft_number_of(target_datatype));
    return weft_require(type->basic && type->element == other->element, MPI_ERR_TYPE,
                        "the datatypes are not made of one and the same predefined type.");
}

ALWAYS_INLINE bool check_operation(MPI_Datatype datatype, struct weft_window_access *access)
{
    const struct weft_datatype *type = weft_datatype_find(weft_number_of(datatype));
    access->element = type->element;
    return weft_require(type->basic != NULL, MPI_ERR_TYPE,
                        "the target datatype is not made of a single predefined type.") &&
           weft_require(weft_elements[type->element].kernels[access->operation] != NULL, MPI_ERR_OP,
                        "%s does not apply to the target datatype.",
                        weft_operation_names[access->operation]);
}

/* `result` is NULL for MPI_Accumulate. */
OUT_OF_LINE int accumulate_any(struct local_arguments origin, const struct local_arguments *result,
                               struct target_arguments to, MPI_Op op)
{
    struct weft_window *window;
    struct weft_window_access access;
    access.operation = weft_operation_of(op);
    access.fetches = result != NULL;
    access.origin = access.result = (struct weft_buffer){0};
    bool writes = access.operation != WEFT_OP_NO_OP;
    if (!check_target(to, &window, &access) ||
        !weft_require(access.operation != WEFT_OP_USER && (writes || result), MPI_ERR_OP,
                      "the operation must be a predefined reduction%s.",
                      result ? ", MPI_REPLACE or MPI_NO_OP" : " or MPI_REPLACE") ||
        (writes && (!check_local(origin, &access.origin) ||
                    !check_room(&access, &access.origin, &access.target))) ||
        (result && (!check_local(*result, &access.result) ||
                    !check_room(&access, &access.target, &access.result))))
        return weft_raise_on_window(window);
    if (access.target.bytes > 0 && (!check_operation(to.datatype, &access) ||
                                    (writes && !check_alike(origin.datatype, to.datatype)) ||
                                    (result && !check_alike(result->datatype, to.datatype))))
        return weft_raise_on_window(window);
    update(window, &access);
    return conclude(window, &access, to);
}

ALWAYS_INLINE bool is_like_target(struct local_arguments local, struct target_arguments to)
{
    return local.datatype == to.datatype && local.count == to.count &&
           weft_is_ordinary_address(local.address);
}

/* Passes the usual access, which is right and has one count of one predefined type on both sides.
 * Sets rank, place and target. */
ALWAYS_INLINE struct weft_window *plain_window(struct local_arguments local,
                                               struct target_arguments to,
                                               struct weft_window_access *access)
{
    struct weft_window *window =
        weft_handle_find(&weft_objects[WEFT_WINDOW], weft_number_of(to.win));
    if (weft_unlikely(to.gives_request || !window || (unsigned)to.rank >= (unsigned)window->size))
        return NULL;
    const struct weft_target *target = &window->targets[to.rank];
    struct weft_plain_type plain = weft_plain_types[weft_number_of(to.datatype) & 0xff];
    access->rank = to.rank;
    access->target = weft_plain_buffer(NULL, (size_t)to.count * plain.size);
    if (weft_unlikely(
            plain.handle != weft_number_of(to.datatype) || (uint64_t)to.count > INT32_MAX ||
            access->target.bytes == 0 || !is_like_target(local, to) || !is_open(window, target) ||
            target->swaps_bytes ||
            __builtin_mul_overflow((size_t)to.displacement, target->unit, &access->place) ||
            !weft_fits(&access->target, access->place, target->bytes)))
        return NULL;
    access->target.base = weft_displace(target->memory, (ptrdiff_t)access->place);
    return window;
}

ALWAYS_INLINE bool put_plain(struct local_arguments origin, struct target_arguments to)
{
    struct weft_window_access access;
    struct weft_window *window = plain_window(origin, to, &access);
    if (!window)
        return false;
    access.origin = weft_plain_buffer(origin.address, access.target.bytes);
    put(window, &access);
    return true;
}

ALWAYS_INLINE bool get_plain(struct local_arguments result, struct target_arguments from)
{
    struct weft_window_access access;
    struct weft_window *window = plain_window(result, from, &access);
    if (!window)
        return false;
    access.result = weft_plain_buffer(result.address, access.target.bytes);
    get(window, &access);
    return true;
}

ALWAYS_INLINE bool accumulate_plain(struct local_arguments origin,
                                    const struct local_arguments *result,
                                    struct target_arguments to, MPI_Op op)
{
    struct weft_window_access access;
    access.operation = weft_operation_of(op);
    bool writes = !result || access.operation != WEFT_OP_NO_OP;
    struct weft_window *window = plain_window(writes ? origin : *result, to, &access);
    if (!window || (result && !is_like_target(*result, to)) ||
        (writes && access.operation >= WEFT_OP_NO_OP))
        return false;
    access.element = weft_named_types[weft_number_of(to.datatype) & 0xff]->element;
    if (weft_unlikely(!weft_elements[access.element].kernels[access.operation]))
        return false;
    access.fetches = result != NULL;
    access.origin = weft_plain_buffer(origin.address, access.target.bytes);
    access.result = weft_plain_buffer(result ? result->address : NULL, access.target.bytes);
    update(window, &access);
    return true;
}

/* A macro, so that the arguments are gathered in memory only for the general case. */
#define ACCESS(call, ...)                                                                          \
    (weft_likely(call##_plain(__VA_ARGS__)) ? MPI_SUCCESS : call##_any(__VA_ARGS__))

#define ORIGIN ((struct local_arguments){origin_addr, origin_count, origin_datatype})
#define RESULT (&(struct local_arguments){result_addr, result_count, result_datatype})
#define TARGET(gives_request, request)                                                             \
    ((struct target_arguments){target_rank, target_disp, target_count, target_datatype, win,       \
                               gives_request, request})
#define LOCAL_PARAMETERS(side, count_type)                                                         \
    void *side##_addr, count_type side##_count, MPI_Datatype side##_datatype
#define TARGET_PARAMETERS(count_type)                                                              \
    int target_rank, MPI_Aint target_disp, count_type target_count, MPI_Datatype target_datatype

/* The four calls in one form: `target` gives their arguments, and the rest ends their parameters.
 */
#define FORM(put_name, get_name, accumulate_name, fetch_name, count_type, target, ...)             \
    WEFT_API(put_name, const LOCAL_PARAMETERS(origin, count_type), TARGET_PARAMETERS(count_type),  \
             __VA_ARGS__)                                                                          \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return ACCESS(put, ORIGIN, target);                                                        \
    }                                                                                              \
    WEFT_API(get_name, LOCAL_PARAMETERS(origin, count_type), TARGET_PARAMETERS(count_type),        \
             __VA_ARGS__)                                                                          \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return ACCESS(get, ORIGIN, target);                                                        \
    }                                                                                              \
    WEFT_API(accumulate_name, const LOCAL_PARAMETERS(origin, count_type),                          \
             TARGET_PARAMETERS(count_type), MPI_Op op, __VA_ARGS__)                                \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return ACCESS(accumulate, ORIGIN, NULL, target, op);                                       \
    }                                                                                              \
    WEFT_API(fetch_name, const LOCAL_PARAMETERS(origin, count_type),                               \
             LOCAL_PARAMETERS(result, count_type), TARGET_PARAMETERS(count_type), MPI_Op op,       \
             __VA_ARGS__)                                                                          \
    {                                                                                              \
        WEFT_ENTER;                                                                                \
        return ACCESS(accumulate, ORIGIN, RESULT, target, op);                                     \
    }

FORM(MPI_Put, MPI_Get, MPI_Accumulate, MPI_Get_accumulate, int, TARGET(false, NULL), MPI_Win win)
FORM(MPI_Put_c, MPI_Get_c, MPI_Accumulate_c, MPI_Get_accumulate_c, MPI_Count, TARGET(false, NULL),
     MPI_Win win)
FORM(MPI_Rput, MPI_Rget, MPI_Raccumulate, MPI_Rget_accumulate, int, TARGET(true, request),
     MPI_Win win, MPI_Request *request)
FORM(MPI_Rput_c, MPI_Rget_c, MPI_Raccumulate_c, MPI_Rget_accumulate_c, MPI_Count,
     TARGET(true, request), MPI_Win win, MPI_Request *request)

ALWAYS_INLINE struct target_arguments one_element(int rank, MPI_Aint displacement,
                                                  MPI_Datatype datatype, MPI_Win win)
{
    return (struct target_arguments){rank, displacement, 1, datatype, win, false, NULL};
}

WEFT_API(MPI_Fetch_and_op, const void *origin_addr, void *result_addr, MPI_Datatype datatype,
         int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    WEFT_ENTER;
    return ACCESS(accumulate, (struct local_arguments){origin_addr, 1, datatype},
                  &(struct local_arguments){result_addr, 1, datatype},
                  one_element(target_rank, target_disp, datatype, win), op);
}

WEFT_API(MPI_Compare_and_swap, const void *origin_addr, const void *compare_addr, void *result_addr,
         MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win)
{
    WEFT_ENTER;
    struct weft_window *window;
    struct weft_window_access access;
    struct weft_datatype *type;
    if (!check_target(one_element(target_rank, target_disp, datatype, win), &window, &access) ||
        !weft_check_datatype(datatype, &type) ||
        !weft_require(type->predefined && type->element <= WEFT_ELEMENT_BOOL &&
                          type->size <= sizeof(uint64_t),
                      MPI_ERR_TYPE,
                      "the datatype must be a predefined integer, logical or byte.") ||
        !weft_check_pointer(origin_addr, "origin_addr") ||
        !weft_check_pointer(compare_addr, "compare_addr") ||
        !weft_check_pointer(result_addr, "result_addr"))
        return weft_raise_on_window(window);

    _Alignas(uint64_t) char operands[2 * sizeof(uint64_t)];
    weft_move(operands, origin_addr, type->size);
    weft_move(operands + type->size, compare_addr, type->size);
    access.origin = weft_typed_buffer(operands, 2, type);
    access.result = weft_typed_buffer(result_addr, 1, type);
    access.operation = WEFT_OP_COMPARE_AND_SWAP;
    access.element = type->element;
    access.fetches = true;
    update(window, &access);
    return MPI_SUCCESS;
}
