/* The predefined datatypes. Fortran's have the sizes of gfortran's default kinds. */
#include "mpi/types/recipe.h"
#include "runtime/job.h"
#include "runtime/memory.h"
#include "transports/layout/build.h"

#include <float.h>
#include <stdlib.h>
#include <wchar.h>

/* No handle whose low byte is 0 is 1, so the empty first entry matches nothing, like the others. */
struct weft_plain_type weft_plain_types[256] = {{.handle = 1}};
struct weft_datatype *weft_named_types[256];

#define NAMED(handle) #handle, weft_number_of(handle)

/* A type is one or two words, each of `external` bytes in external32. */
static const struct basic {
    const char *name;
    uint32_t handle;
    uint8_t words, word, external, element;
} basics[] = {
    {NAMED(MPI_BYTE), 1, 1, 1, WEFT_ELEMENT_BYTE},
    {NAMED(MPI_PACKED), 1, 1, 1, WEFT_ELEMENT_NONE},
    {NAMED(MPI_CHAR), 1, 1, 1, WEFT_ELEMENT_INT8},
    {NAMED(MPI_WCHAR), 1, sizeof(wchar_t), 2, WEFT_ELEMENT_NONE},
    {NAMED(MPI_SIGNED_CHAR), 1, 1, 1, WEFT_ELEMENT_INT8},
    {NAMED(MPI_UNSIGNED_CHAR), 1, 1, 1, WEFT_ELEMENT_UINT8},
    {NAMED(MPI_SHORT), 1, 2, 2, WEFT_ELEMENT_INT16},
    {NAMED(MPI_UNSIGNED_SHORT), 1, 2, 2, WEFT_ELEMENT_UINT16},
    {NAMED(MPI_INT), 1, 4, 4, WEFT_ELEMENT_INT32},
    {NAMED(MPI_UNSIGNED), 1, 4, 4, WEFT_ELEMENT_UINT32},
    {NAMED(MPI_LONG), 1, 8, 4, WEFT_ELEMENT_INT64},
    {NAMED(MPI_UNSIGNED_LONG), 1, 8, 4, WEFT_ELEMENT_UINT64},
    {NAMED(MPI_LONG_LONG_INT), 1, 8, 8, WEFT_ELEMENT_INT64},
    {NAMED(MPI_UNSIGNED_LONG_LONG), 1, 8, 8, WEFT_ELEMENT_UINT64},
    {NAMED(MPI_INT8_T), 1, 1, 1, WEFT_ELEMENT_INT8},
    {NAMED(MPI_INT16_T), 1, 2, 2, WEFT_ELEMENT_INT16},
    {NAMED(MPI_INT32_T), 1, 4, 4, WEFT_ELEMENT_INT32},
    {NAMED(MPI_INT64_T), 1, 8, 8, WEFT_ELEMENT_INT64},
    {NAMED(MPI_UINT8_T), 1, 1, 1, WEFT_ELEMENT_UINT8},
    {NAMED(MPI_UINT16_T), 1, 2, 2, WEFT_ELEMENT_UINT16},
    {NAMED(MPI_UINT32_T), 1, 4, 4, WEFT_ELEMENT_UINT32},
    {NAMED(MPI_UINT64_T), 1, 8, 8, WEFT_ELEMENT_UINT64},
    {NAMED(MPI_AINT), 1, 8, 8, WEFT_ELEMENT_INT64},
    {NAMED(MPI_OFFSET), 1, 8, 8, WEFT_ELEMENT_INT64},
    {NAMED(MPI_COUNT), 1, 8, 8, WEFT_ELEMENT_INT64},
    {NAMED(MPI_FLOAT), 1, 4, 4, WEFT_ELEMENT_FLOAT},
    {NAMED(MPI_DOUBLE), 1, 8, 8, WEFT_ELEMENT_DOUBLE},
    {NAMED(MPI_LONG_DOUBLE), 1, sizeof(long double), 16, WEFT_ELEMENT_LONG_DOUBLE},
    {NAMED(MPI_C_BOOL), 1, 1, 1, WEFT_ELEMENT_BOOL},
    {NAMED(MPI_C_COMPLEX), 2, 4, 4, WEFT_ELEMENT_FLOAT_COMPLEX},
    {NAMED(MPI_C_DOUBLE_COMPLEX), 2, 8, 8, WEFT_ELEMENT_DOUBLE_COMPLEX},
    {NAMED(MPI_C_LONG_DOUBLE_COMPLEX), 2, sizeof(long double), 16,
     WEFT_ELEMENT_LONG_DOUBLE_COMPLEX},
    {NAMED(MPI_CXX_BOOL), 1, 1, 1, WEFT_ELEMENT_BOOL},
    {NAMED(MPI_CXX_FLOAT_COMPLEX), 2, 4, 4, WEFT_ELEMENT_FLOAT_COMPLEX},
    {NAMED(MPI_CXX_DOUBLE_COMPLEX), 2, 8, 8, WEFT_ELEMENT_DOUBLE_COMPLEX},
    {NAMED(MPI_CXX_LONG_DOUBLE_COMPLEX), 2, sizeof(long double), 16,
     WEFT_ELEMENT_LONG_DOUBLE_COMPLEX},
    {NAMED(MPI_CHARACTER), 1, 1, 1, WEFT_ELEMENT_INT8},
    {NAMED(MPI_INTEGER), 1, 4, 4, WEFT_ELEMENT_INT32},
    {NAMED(MPI_REAL), 1, 4, 4, WEFT_ELEMENT_FLOAT},
    {NAMED(MPI_DOUBLE_PRECISION), 1, 8, 8, WEFT_ELEMENT_DOUBLE},
    {NAMED(MPI_COMPLEX), 2, 4, 4, WEFT_ELEMENT_FLOAT_COMPLEX},
    {NAMED(MPI_DOUBLE_COMPLEX), 2, 8, 8, WEFT_ELEMENT_DOUBLE_COMPLEX},
    {NAMED(MPI_LOGICAL), 1, 4, 4, WEFT_ELEMENT_INT32},
    {NAMED(MPI_INTEGER1), 1, 1, 1, WEFT_ELEMENT_INT8},
    {NAMED(MPI_INTEGER2), 1, 2, 2, WEFT_ELEMENT_INT16},
    {NAMED(MPI_INTEGER4), 1, 4, 4, WEFT_ELEMENT_INT32},
    {NAMED(MPI_INTEGER8), 1, 8, 8, WEFT_ELEMENT_INT64},
    {NAMED(MPI_INTEGER16), 1, 16, 16, WEFT_ELEMENT_NONE},
    {NAMED(MPI_REAL2), 1, 2, 2, WEFT_ELEMENT_NONE},
    {NAMED(MPI_REAL4), 1, 4, 4, WEFT_ELEMENT_FLOAT},
    {NAMED(MPI_REAL8), 1, 8, 8, WEFT_ELEMENT_DOUBLE},
    {NAMED(MPI_REAL16), 1, 16, 16, WEFT_ELEMENT_NONE},
    {NAMED(MPI_COMPLEX4), 2, 2, 2, WEFT_ELEMENT_NONE},
    {NAMED(MPI_COMPLEX8), 2, 4, 4, WEFT_ELEMENT_FLOAT_COMPLEX},
    {NAMED(MPI_COMPLEX16), 2, 8, 8, WEFT_ELEMENT_DOUBLE_COMPLEX},
    {NAMED(MPI_COMPLEX32), 2, 16, 16, WEFT_ELEMENT_NONE},
    {NAMED(MPI_LOGICAL1), 1, 1, 1, WEFT_ELEMENT_INT8},
    {NAMED(MPI_LOGICAL2), 1, 2, 2, WEFT_ELEMENT_INT16},
    {NAMED(MPI_LOGICAL4), 1, 4, 4, WEFT_ELEMENT_INT32},
    {NAMED(MPI_LOGICAL8), 1, 8, 8, WEFT_ELEMENT_INT64},
    {NAMED(MPI_LOGICAL16), 1, 16, 16, WEFT_ELEMENT_NONE},
#ifndef MPI_ABI
    {NAMED(MPI_LB), 0, 1, 0, WEFT_ELEMENT_NONE},
    {NAMED(MPI_UB), 0, 1, 0, WEFT_ELEMENT_NONE},
#endif
};

static const struct pair {
    const char *name;
    uint32_t handle;
    MPI_Datatype parts[2];
    enum weft_element element;
} pairs[] = {
    {NAMED(MPI_FLOAT_INT), {MPI_FLOAT, MPI_INT}, WEFT_ELEMENT_FLOAT_INT},
    {NAMED(MPI_DOUBLE_INT), {MPI_DOUBLE, MPI_INT}, WEFT_ELEMENT_DOUBLE_INT},
    {NAMED(MPI_LONG_INT), {MPI_LONG, MPI_INT}, WEFT_ELEMENT_LONG_INT},
    {NAMED(MPI_SHORT_INT), {MPI_SHORT, MPI_INT}, WEFT_ELEMENT_SHORT_INT},
    {NAMED(MPI_LONG_DOUBLE_INT), {MPI_LONG_DOUBLE, MPI_INT}, WEFT_ELEMENT_LONG_DOUBLE_INT},
    {NAMED(MPI_2INT), {MPI_INT, MPI_INT}, WEFT_ELEMENT_INT_INT},
    {NAMED(MPI_2INTEGER), {MPI_INTEGER, MPI_INTEGER}, WEFT_ELEMENT_INT_INT},
    {NAMED(MPI_2REAL), {MPI_REAL, MPI_REAL}, WEFT_ELEMENT_FLOAT_FLOAT},
    {NAMED(MPI_2DOUBLE_PRECISION),
     {MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION},
     WEFT_ELEMENT_DOUBLE_DOUBLE},
};

/* All that MPI_Finalize frees. Each pair or Fortran kind comes after the types that it uses. */
static struct weft_datatype **predefined;
static size_t predefined_count;

static void keep(struct weft_datatype *type)
{
    type->predefined = type->committed = true;
    predefined = weft_realloc(predefined, predefined_count + 1, sizeof(void *));
    predefined[predefined_count++] = type;
}

static void enter(struct weft_datatype *type, uint32_t handle, const char *name,
                  enum weft_element element)
{
    keep(type);
    type->object.handle = handle;
    type->object.name = weft_copy_text(name, MPI_MAX_OBJECT_NAME);
    type->basic = type;
    type->element = element;
    if (handle >= WEFT_FIRST_DATATYPE) {
        weft_handle_preset(&weft_objects[WEFT_DATATYPE], handle, type);
        return;
    }
    weft_named_types[handle & 0xff] = type;
    if (type->dense)
        weft_plain_types[handle & 0xff] = (struct weft_plain_type){handle, (uint32_t)type->size};
}

static void open_basic(const struct basic *basic)
{
    size_t size = (size_t)basic->words * basic->word;
    bool is_long_double = basic->element == WEFT_ELEMENT_LONG_DOUBLE ||
                          basic->element == WEFT_ELEMENT_LONG_DOUBLE_COMPLEX;
    /* Only where orders differ do layouts keep words apart, and then on both kinds of host. */
    size_t word = weft_job.mixes_byte_orders && basic->word > 1 ? basic->word : 0;
    struct weft_datatype *type = weft_alloc(sizeof *type);
    *type = (struct weft_datatype){
        .object = {.kind = WEFT_DATATYPE},
        .size = size,
        .extent = (ptrdiff_t)size,
        .true_extent = (ptrdiff_t)size,
        .layout = weft_layout_of_bytes(size, word),
        .dense = word == 0,
        .sticky_lb = WEFT_ABI(basic->handle == MPI_LB, false),
        .sticky_ub = WEFT_ABI(basic->handle == MPI_UB, false),
        .alignment = weft_min(basic->word, _Alignof(long double)),
        .elements = size > 0,
        .word = basic->word,
        .external_size = (size_t)basic->words * basic->external,
        .unportable = is_long_double && weft_job.mixes_byte_orders ? basic->name : NULL};
    enter(type, basic->handle, basic->name, basic->element);
}

static void open_pair(const struct pair *pair)
{
    const struct weft_datatype *value = weft_datatype_find(weft_number_of(pair->parts[0]));
    const int count = 2, lengths[] = {1, 1},
              places[] = {0, (int)weft_max(value->size, sizeof(int))};
    struct weft_recipe model = {
        MPI_COMBINER_NAMED, .type_count = count,
        .arguments = {WEFT_SCALAR(count), WEFT_ARRAY(lengths, count), WEFT_ARRAY(places, count)}};
    enter(weft_datatype_construct(&model, pair->parts), pair->handle, pair->name, pair->element);
}

void weft_datatypes_open(void)
{
    for (size_t i = 0; i < weft_countof(basics); i++)
        open_basic(&basics[i]);
    for (size_t i = 0; i < weft_countof(pairs); i++)
        open_pair(&pairs[i]);
}

void weft_datatypes_close(void)
{
    while (predefined_count > 0) {
        weft_datatype_empty(predefined[--predefined_count]);
        free(predefined[predefined_count]);
    }
    free(predefined);
    weft_handles_clear(&weft_objects[WEFT_DATATYPE]);
    memset(weft_named_types, 0, sizeof weft_named_types);
    memset(weft_plain_types + 1, 0, sizeof weft_plain_types - sizeof *weft_plain_types);
    weft_plain_types[0] = (struct weft_plain_type){.handle = 1};
}

/* Fortran's kinds, from the smallest of each class up, with their decimal digits and exponents. */
static const struct fortran_kind {
    int class, size, precision, range;
    MPI_Datatype handle;
} kinds[] = {
    {MPI_TYPECLASS_INTEGER, 1, 0, 2, MPI_INTEGER1},
    {MPI_TYPECLASS_INTEGER, 2, 0, 4, MPI_INTEGER2},
    {MPI_TYPECLASS_INTEGER, 4, 0, 9, MPI_INTEGER4},
    {MPI_TYPECLASS_INTEGER, 8, 0, 18, MPI_INTEGER8},
    {MPI_TYPECLASS_INTEGER, 16, 0, 38, MPI_INTEGER16},
    {MPI_TYPECLASS_REAL, 4, FLT_DIG, 37, MPI_REAL4},
    {MPI_TYPECLASS_REAL, 8, DBL_DIG, 307, MPI_REAL8},
    {MPI_TYPECLASS_REAL, 16, LDBL_DIG, 4931, MPI_LONG_DOUBLE},
    {MPI_TYPECLASS_REAL, 16, 33, 4931, MPI_REAL16},
    {MPI_TYPECLASS_COMPLEX, 8, FLT_DIG, 37, MPI_COMPLEX8},
    {MPI_TYPECLASS_COMPLEX, 16, DBL_DIG, 307, MPI_COMPLEX16},
    {MPI_TYPECLASS_COMPLEX, 32, LDBL_DIG, 4931, MPI_C_LONG_DOUBLE_COMPLEX},
    {MPI_TYPECLASS_COMPLEX, 32, 33, 4931, MPI_COMPLEX32},
};

WEFT_API(MPI_Type_match_size, int type_class, int size, MPI_Datatype *type)
{
    WEFT_ENTER;
    const struct fortran_kind *match = NULL;
    for (size_t i = 0; i < weft_countof(kinds); i++)
        if (kinds[i].class == type_class && kinds[i].size == size)
            match = &kinds[i];
    if (!weft_check_pointer(type, "datatype") ||
        !weft_require(match != NULL, MPI_ERR_ARG, "no type of that class has %d bytes.", size))
        return weft_raise(NULL);
    *type = match->handle;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Type_get_value_index, MPI_Datatype value, MPI_Datatype index, MPI_Datatype *pair)
{
    WEFT_ENTER;
    struct weft_datatype *part;
    if (!weft_check_datatype(value, &part) || !weft_check_datatype(index, &part) ||
        !weft_check_pointer(pair, "pair_type"))
        return weft_raise(NULL);
    *pair = MPI_DATATYPE_NULL;
    for (size_t i = 0; i < weft_countof(pairs); i++)
        if (pairs[i].parts[0] == value && pairs[i].parts[1] == index)
            *pair = weft_handle_as(MPI_Datatype, pairs[i].handle);
    return MPI_SUCCESS;
}

/* The same request must give the same handle. */
static struct weft_datatype *find_kind(int combiner, const int *numbers, int count)
{
    for (size_t i = 0; i < predefined_count; i++) {
        const struct weft_recipe *recipe = predefined[i]->recipe;
        if (recipe != NULL && recipe->combiner == combiner &&
            memcmp(recipe->arguments[0].values.array, numbers, (size_t)count * sizeof *numbers) ==
                0)
            return predefined[i];
    }
    return NULL;
}

static int give_kind(int combiner, int class, int precision, int range, MPI_Datatype *handle)
{
    const struct fortran_kind *kind = kinds, *end = kinds + weft_countof(kinds);
    while (kind < end &&
           (kind->class != class || kind->precision < precision || kind->range < range))
        kind++;
    struct weft_datatype *model;
    if (!weft_check_pointer(handle, "newtype") ||
        !weft_require(kind < end && (precision != MPI_UNDEFINED || range != MPI_UNDEFINED),
                      MPI_ERR_ARG, "no Fortran kind has that precision and range.") ||
        !weft_check_datatype(kind->handle, &model))
        return weft_raise(NULL);

    int count = class == MPI_TYPECLASS_INTEGER ? 1 : 2;
    const int both[] = {precision, range}, *numbers = both + 2 - count;
    struct weft_datatype *type = find_kind(combiner, numbers, count);
    if (type == NULL) {
        type = weft_alloc(sizeof *type);
        *type = *model;
        type->object = (struct weft_object){.kind = WEFT_DATATYPE};
        type->recipe = weft_recipe_copy(
            &(struct weft_recipe){combiner, .arguments = {WEFT_ARRAY(numbers, count)}});
        weft_layout_retain(type->layout);
        keep(type);
    }
    *handle = weft_datatype_publish(type);
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Type_create_f90_integer, (int range, MPI_Datatype *type),
             give_kind(MPI_COMBINER_F90_INTEGER, MPI_TYPECLASS_INTEGER, MPI_UNDEFINED, range, type))
WEFT_FORWARD(MPI_Type_create_f90_real, (int precision, int range, MPI_Datatype *type),
             give_kind(MPI_COMBINER_F90_REAL, MPI_TYPECLASS_REAL, precision, range, type))
WEFT_FORWARD(MPI_Type_create_f90_complex, (int precision, int range, MPI_Datatype *type),
             give_kind(MPI_COMBINER_F90_COMPLEX, MPI_TYPECLASS_COMPLEX, precision, range, type))
