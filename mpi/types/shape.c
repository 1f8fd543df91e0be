/* Works out a datatype's size, bounds and layout from its recipe. */
#include "mpi/types/recipe.h"
#include "runtime/memory.h"
#include "transports/layout/build.h"

/* Wide enough for any product of two arguments. */
typedef __int128 wide;

static bool check_fits(wide value)
{
    /* The margin lets bounds be subtracted and padded with no further check. */
    return weft_require(value > PTRDIFF_MIN / 4 && value < PTRDIFF_MAX / 4, MPI_ERR_VALUE_TOO_LARGE,
                        "the datatype is larger than any memory.");
}

/* A type while its parts are added. */
struct shape {
    struct weft_datatype *type;
    ptrdiff_t ub, true_ub;
    bool bounded;
};

static struct shape begin(struct weft_datatype *type)
{
    type->layout = weft_layout_begin();
    type->alignment = 1;
    return (struct shape){.type = type};
}

/* A sticky bound overrides all that are not. */
static void extend(ptrdiff_t *bound, bool *sticky, ptrdiff_t next, bool next_sticky, bool beyond)
{
    if (next_sticky == *sticky ? beyond : next_sticky)
        *bound = next;
    *sticky |= next_sticky;
}

/* Counts in so many parts, of which the outermost start at `low` and `high`. */
static bool account(struct shape *shape, wide low, wide high, wide copies,
                    const struct weft_datatype *part)
{
    struct weft_datatype *type = shape->type;
    wide lb = low + part->lb, ub = high + part->lb + part->extent;
    wide true_lb = low + part->true_lb, true_ub = high + part->true_lb + part->true_extent;
    if (!check_fits(lb) || !check_fits(ub) || !check_fits(true_lb) || !check_fits(true_ub) ||
        !check_fits(type->size + copies * part->size))
        return false;

    bool first = !shape->bounded;
    extend(&type->lb, &type->sticky_lb, (ptrdiff_t)lb, part->sticky_lb, first || lb < type->lb);
    extend(&shape->ub, &type->sticky_ub, (ptrdiff_t)ub, part->sticky_ub, first || ub > shape->ub);
    shape->bounded = true;
    if (part->size == 0)
        return true;

    first = type->size == 0;
    if (first || true_lb < type->true_lb)
        type->true_lb = (ptrdiff_t)true_lb;
    if (first || true_ub > shape->true_ub)
        shape->true_ub = (ptrdiff_t)true_ub;
    type->basic = first || type->basic == part->basic ? part->basic : NULL;
    type->size += (size_t)copies * part->size;
    type->external_size += (size_t)copies * part->external_size;
    type->elements += (size_t)copies * part->elements;
    type->alignment = weft_max(type->alignment, part->alignment);
    if (part->unportable != NULL)
        type->unportable = part->unportable;
    return true;
}

/* Adds `count` blocks, `stride` bytes apart from `offset` on, each of `length` parts. */
static bool add(struct shape *shape, wide offset, MPI_Count count, wide stride, MPI_Count length,
                const struct weft_datatype *part)
{
    if (!weft_check_count(count) ||
        !weft_require(length >= 0, MPI_ERR_ARG, "the block length %lld is negative.",
                      (long long)length))
        return false;
    if (count == 0 || length == 0 || (part->size == 0 && !part->sticky_lb && !part->sticky_ub))
        return true;

    if (count == 1)
        stride = 0;
    wide copies = (wide)count * length, along = (wide)(length - 1) * part->extent;
    if (!check_fits(offset) || !check_fits(stride) || !check_fits(copies) || !check_fits(along))
        return false;
    wide across = (count - 1) * stride;
    wide low = offset + (across < 0 ? across : 0) + (along < 0 ? along : 0);
    wide high = offset + (across > 0 ? across : 0) + (along > 0 ? along : 0);
    if (!account(shape, low, high, copies, part))
        return false;
    weft_layout_append(&shape->type->layout, (ptrdiff_t)offset, (size_t)count, (ptrdiff_t)stride,
                       (size_t)length, part->layout);
    return true;
}

static bool resize(struct shape *shape, wide lb, wide extent)
{
    if (!check_fits(lb) || !check_fits(lb + extent))
        return false;
    shape->type->lb = (ptrdiff_t)lb;
    shape->ub = (ptrdiff_t)(lb + extent);
    shape->type->sticky_lb = shape->type->sticky_ub = true;
    return true;
}

static void finish(const struct shape *shape)
{
    struct weft_datatype *type = shape->type;
    type->extent = shape->ub - type->lb;
    type->true_extent = shape->true_ub - type->true_lb;
    type->layout = weft_layout_finish(type->layout, type->extent);
    type->dense = type->size == 0 || (weft_layout_is_contiguous(type->layout) &&
                                      type->extent == (ptrdiff_t)type->size);
}

/* Long lists of one dense type are often made for a single message, so they get short loops, and
 * the outermost blocks give the bounds. False, having done nothing, if a block is wrong or so large
 * that its arithmetic needs checks. */
__attribute__((always_inline)) static inline bool
add_dense_list(struct shape *shape, struct weft_integers lengths, bool lengths_vary,
               struct weft_argument places, ptrdiff_t unit, const struct weft_datatype *part)
{
    const ptrdiff_t size = part->extent, start = part->true_lb,
                    common = weft_integer_at(lengths, 0);
    ptrdiff_t low = PTRDIFF_MAX, high = PTRDIFF_MIN, copies = 0;
    ptrdiff_t previous = 0, step = 0, turns = 0, length_bits = 0;
    if (!lengths_vary && (common <= 0 || common > INT32_MAX))
        return false;
    for (MPI_Count i = 0; i < places.count; i++) {
        MPI_Count place = weft_integer_at(places.values, i);
        MPI_Count length = lengths_vary ? weft_integer_at(lengths, i) : common;
        if (length < 0 || length > INT32_MAX || place != (int32_t)place)
            return false;
        if (length == 0)
            continue;
        ptrdiff_t first = place * unit, last = first + (length - 1) * size;
        low = first < low ? first : low;
        high = last > high ? last : high;
        copies += length;
        length_bits |= length;
        turns += first - previous != step;
        step = first - previous;
        previous = first;
    }
    if (copies == 0 || !account(shape, low, high, copies, part))
        return false;

    /* Short blocks with no steady stride go into a table, cut into grains of one length. */
    enum { FEWEST_TURNS = 16, MOST_GRAINS_A_TURN = 8 };
    struct weft_layout **layout = &shape->type->layout;
    ptrdiff_t grain = lengths_vary ? length_bits & -length_bits : common, grains = copies / grain;
    uint32_t *table = NULL, *next = NULL;
    if (turns > FEWEST_TURNS && grains <= MOST_GRAINS_A_TURN * turns && high - low <= UINT32_MAX)
        table = next = weft_alloc((size_t)grains * sizeof *table);
    for (MPI_Count i = 0; i < places.count; i++) {
        ptrdiff_t length = lengths_vary ? weft_integer_at(lengths, i) : common;
        ptrdiff_t first = weft_integer_at(places.values, i) * unit;
        if (!table && length > 0)
            weft_layout_append_bytes(layout, first + start, (size_t)(length * size));
        for (ptrdiff_t inside = 0; table && inside < length; inside += grain)
            *next++ = (uint32_t)(first - low + inside * size);
    }
    if (table)
        weft_layout_append_table(layout, low + start, table, (size_t)grains,
                                 (size_t)(grain * size));
    return true;
}

/* The indexed constructors and struct: count, length or lengths, displacements. */
static bool add_listed(struct shape *shape, const struct weft_recipe *recipe, bool in_bytes)
{
    const struct weft_integers lengths = recipe->arguments[1].values;
    const struct weft_argument places = recipe->arguments[2];
    const struct weft_datatype *part = places.count > 0 ? recipe->types[0] : NULL;
    bool lengths_vary = recipe->arguments[1].count > 1;
    if (part && recipe->type_count == 1 && part->dense && part->size - 1 <= UINT16_MAX &&
        places.count <= INT32_MAX) {
        ptrdiff_t unit = in_bytes ? 1 : part->extent;
        /* Lists of ints get copies of the loops from which most of the tests fall away. */
        if (lengths.wide || places.values.wide
                ? add_dense_list(shape, lengths, lengths_vary, places, unit, part)
            : lengths_vary ? add_dense_list(shape, lengths, true, places, unit, part)
                           : add_dense_list(shape, lengths, false, places, unit, part))
            return true;
    }
    for (MPI_Count i = 0; i < places.count; i++) {
        part = recipe->types[recipe->type_count > 1 ? i : 0];
        if (!add(shape, (wide)weft_integer_at(places.values, i) * (in_bytes ? 1 : part->extent), 1,
                 0, weft_integer_at(lengths, lengths_vary ? i : 0), part))
            return false;
    }
    return true;
}

/* What a subarray or darray takes of one dimension: equal blocks, and then a shorter one. */
struct axis {
    MPI_Count size, start, count, stride, length, last_length;
};

static bool subarray_axis(const struct weft_recipe *recipe, int i, struct axis *axis)
{
    *axis = (struct axis){.size = weft_recipe_at(recipe, 1, i),
                          .start = weft_recipe_at(recipe, 3, i),
                          .count = 1,
                          .length = weft_recipe_at(recipe, 2, i)};
    return weft_require(axis->size >= 0 && axis->length >= 0 && axis->start >= 0 &&
                            axis->length <= axis->size - axis->start,
                        MPI_ERR_ARG, "in dimension %d, %lld elements from %lld on are not in %lld.",
                        i, (long long)axis->length, (long long)axis->start, (long long)axis->size);
}

/* The arguments of a darray. */
enum { PROCESSES, RANK, DIMENSIONS, SIZES, WAYS, BLOCKS, GRID, ORDER };

static bool check_grid(const struct weft_recipe *recipe)
{
    MPI_Count size = weft_recipe_number(recipe, PROCESSES), cells = 1;
    MPI_Count rank = weft_recipe_number(recipe, RANK);
    for (int i = 0; i < weft_recipe_number(recipe, DIMENSIONS) && cells <= size; i++) {
        MPI_Count side = weft_recipe_at(recipe, GRID, i);
        cells *= side > 0 ? side : 0;
    }
    return weft_require(cells == size && size > 0, MPI_ERR_ARG,
                        "the grid of processes does not hold %lld.", (long long)size) &&
           weft_require(rank >= 0 && rank < size, MPI_ERR_RANK, "there is no rank %lld among %lld.",
                        (long long)rank, (long long)size);
}

static bool darray_axis(const struct weft_recipe *recipe, int i, struct axis *axis)
{
    MPI_Count side = weft_recipe_at(recipe, GRID, i);
    MPI_Count size = weft_recipe_at(recipe, SIZES, i);
    MPI_Count way = weft_recipe_at(recipe, WAYS, i);
    MPI_Count block = weft_recipe_at(recipe, BLOCKS, i);
    MPI_Count place = weft_recipe_number(recipe, RANK);
    for (MPI_Count later = weft_recipe_number(recipe, DIMENSIONS) - 1; later > i; later--)
        place /= weft_recipe_at(recipe, GRID, later);
    place %= side;

    if (!check_fits(size) ||
        !weft_require(size > 0, MPI_ERR_ARG, "the size of dimension %d is not positive.", i))
        return false;
    if (way == MPI_DISTRIBUTE_NONE || block == MPI_DISTRIBUTE_DFLT_DARG)
        block = way == MPI_DISTRIBUTE_CYCLIC ? 1 : (size + side - 1) / side;
    bool valid = way == MPI_DISTRIBUTE_BLOCK    ? (wide)block * side >= size
                 : way == MPI_DISTRIBUTE_CYCLIC ? block > 0
                                                : way == MPI_DISTRIBUTE_NONE && side == 1;
    if (!weft_require(valid, MPI_ERR_ARG, "dimension %d cannot be distributed in that way.", i) ||
        !check_fits((wide)block * side))
        return false;

    *axis = (struct axis){
        .size = size, .start = place * block, .stride = block * side, .length = block};
    MPI_Count left = size - axis->start;
    axis->count = left < block ? 0 : (left - block) / axis->stride + 1;
    left -= axis->count * axis->stride;
    axis->last_length = left > 0 ? left : 0;
    return true;
}

static bool add_axis(struct shape *shape, const struct axis *axis, const struct weft_datatype *row)
{
    wide unit = row->extent;
    return add(shape, axis->start * unit, axis->count, axis->stride * unit, axis->length, row) &&
           add(shape, (axis->start + axis->count * axis->stride) * unit, 1, 0, axis->last_length,
               row) &&
           resize(shape, 0, axis->size * unit);
}

/* Nests one type a dimension, from the one that varies fastest outwards. */
static bool add_array(struct shape *shape, const struct weft_recipe *recipe, MPI_Count dimensions,
                      MPI_Count order,
                      bool (*axis_of)(const struct weft_recipe *, int, struct axis *))
{
    if (!weft_require(dimensions > 0, MPI_ERR_DIMS, "an array needs at least one dimension.") ||
        !weft_require(order == MPI_ORDER_C || order == MPI_ORDER_FORTRAN, MPI_ERR_ARG,
                      "the order is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN."))
        return false;
    struct weft_datatype row = *recipe->types[0];
    weft_layout_retain(row.layout);
    bool valid = true;
    for (int i = 0; valid && i < dimensions; i++) {
        struct axis axis;
        struct weft_datatype rows = {0};
        struct shape inner = begin(&rows);
        valid = axis_of(recipe, order == MPI_ORDER_C ? (int)dimensions - 1 - i : i, &axis) &&
                add_axis(&inner, &axis, &row);
        finish(&inner);
        weft_layout_release(row.layout);
        row = rows;
    }
    valid = valid && add(shape, 0, 1, 0, 1, &row);
    weft_layout_release(row.layout);
    return valid;
}

static bool add_struct(struct shape *shape, const struct weft_recipe *recipe)
{
    struct weft_datatype *type = shape->type;
    if (!add_listed(shape, recipe, true))
        return false;
    if (!type->sticky_ub && shape->ub > type->lb)
        shape->ub =
            type->lb + (ptrdiff_t)weft_round_up((size_t)(shape->ub - type->lb), type->alignment);
    return true;
}

static bool add_parts(struct shape *shape, const struct weft_recipe *recipe)
{
    const struct weft_datatype *old = recipe->type_count > 0 ? recipe->types[0] : NULL;
    MPI_Count numbers[3]; /* the leading arguments, where they are single numbers */
    for (int i = 0; i < 3; i++)
        numbers[i] = recipe->arguments[i].count > 0 ? weft_recipe_number(recipe, i) : 0;
    switch (recipe->combiner) {
    case MPI_COMBINER_DUP:
        return add(shape, 0, 1, 0, 1, old);
    case MPI_COMBINER_CONTIGUOUS:
        return add(shape, 0, numbers[0], old->extent, 1, old);
    case MPI_COMBINER_VECTOR:
        return add(shape, 0, numbers[0], (wide)numbers[2] * old->extent, numbers[1], old);
    case MPI_COMBINER_HVECTOR:
        return add(shape, 0, numbers[0], numbers[2], numbers[1], old);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return add_listed(shape, recipe, false);
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return add_listed(shape, recipe, true);
    case MPI_COMBINER_RESIZED:
        return add(shape, 0, 1, 0, 1, old) && resize(shape, numbers[0], numbers[1]);
    case MPI_COMBINER_SUBARRAY:
        return add_array(shape, recipe, numbers[0], weft_recipe_number(recipe, 4), subarray_axis);
    case MPI_COMBINER_DARRAY:
        return check_grid(recipe) && add_array(shape, recipe, numbers[DIMENSIONS],
                                               weft_recipe_number(recipe, ORDER), darray_axis);
    default:
        return add_struct(shape, recipe);
    }
}

struct weft_datatype *weft_datatype_build(struct weft_recipe *recipe)
{
    struct weft_datatype *type = weft_alloc(sizeof *type);
    *type = (struct weft_datatype){.object = {.kind = WEFT_DATATYPE, .references = 1},
                                   .recipe = recipe};
    struct shape shape = begin(type);
    bool valid = add_parts(&shape, recipe);
    /* A type with no data still takes part in reductions as what it was made from. */
    if (type->size == 0 && recipe->type_count > 0)
        type->basic = recipe->types[0]->basic;
    type->element = type->basic ? type->basic->element : WEFT_ELEMENT_NONE;
    finish(&shape);
    if (valid)
        return type;
    weft_datatype_release(type);
    return NULL;
}
