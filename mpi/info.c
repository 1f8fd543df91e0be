/* Info objects, which work before MPI_Init and after MPI_Finalize too. */
#include "mpi/info.h"

#include "runtime/job.h"
#include "runtime/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct weft_info {
    uint32_t handle;
    int count;
    struct entry {
        char *key, *value;
    } * entries;
};

static struct weft_handles infos = {.first = WEFT_FIRST_INFO + 1};

static struct entry *find(const struct weft_info *info, const char *key)
{
    for (int i = 0; info != NULL && i < info->count; i++)
        if (strcmp(info->entries[i].key, key) == 0)
            return &info->entries[i];
    return NULL;
}

const char *weft_info_get(const struct weft_info *info, const char *key)
{
    const struct entry *entry = find(info, key);
    return entry ? entry->value : NULL;
}

void weft_info_set(struct weft_info *info, const char *key, const char *value)
{
    struct entry *entry = find(info, key);
    if (entry == NULL) {
        info->entries = weft_realloc(info->entries, (size_t)info->count + 1, sizeof *entry);
        entry = &info->entries[info->count++];
        *entry = (struct entry){weft_copy_text(key, MPI_MAX_INFO_KEY + 1), NULL};
    }
    free(entry->value);
    entry->value = weft_copy_text(value, MPI_MAX_INFO_VAL + 1);
}

struct weft_info *weft_info_copy(const struct weft_info *info)
{
    struct weft_info *copy = weft_alloc_zeroed(1, sizeof *copy);
    copy->handle = weft_handle_add(&infos, copy);
    for (int i = 0; info != NULL && i < info->count; i++)
        weft_info_set(copy, info->entries[i].key, info->entries[i].value);
    return copy;
}

MPI_Info weft_info_handle(const struct weft_info *info)
{
    return weft_handle_as(MPI_Info, info->handle);
}

static struct weft_info *environment(void)
{
    static struct weft_info info = {.handle = weft_number_of(MPI_INFO_ENV)};
    if (info.count == 0)
        weft_info_set(&info, "command", program_invocation_name);
    if (info.count == 1 && weft_job.size > 0) {
        char size[16];
        (void)snprintf(size, sizeof size, "%d", weft_job.size);
        weft_info_set(&info, "maxprocs", size);
        weft_info_set(&info, "host", weft_job.host);
    }
    return &info;
}

static bool check_object(MPI_Info handle, struct weft_info **info)
{
    *info =
        handle == MPI_INFO_ENV ? environment() : weft_handle_find(&infos, weft_number_of(handle));
    return weft_require(*info != NULL, MPI_ERR_INFO,
                        "0x%x is no info object: it is null, was freed, or was never made.",
                        weft_number_of(handle));
}

bool weft_check_info(MPI_Info handle, struct weft_info **info)
{
    *info = NULL;
    return handle == MPI_INFO_NULL || check_object(handle, info);
}

bool weft_check_ignored_info(MPI_Info handle)
{
    struct weft_info *ignored;
    return weft_check_info(handle, &ignored);
}

static bool check_changeable(MPI_Info handle, struct weft_info **info)
{
    return check_object(handle, info) &&
           weft_require(handle != MPI_INFO_ENV, MPI_ERR_INFO, "MPI_INFO_ENV cannot be changed.");
}

/* The standard ABI's limits count the terminator, and MPICH's do not. */
enum {
    LONGEST_KEY = MPI_MAX_INFO_KEY - WEFT_ABI(0, 1),
    LONGEST_VALUE = MPI_MAX_INFO_VAL - WEFT_ABI(0, 1)
};

static bool check_key(const char *key)
{
    return weft_require(key != NULL && *key != '\0' && strlen(key) <= LONGEST_KEY, MPI_ERR_INFO_KEY,
                        "a key has 1 to %d characters.", LONGEST_KEY);
}

static int give_copy(const struct weft_info *info, MPI_Info *copy)
{
    if (!weft_check_pointer(copy, "info"))
        return weft_raise(NULL);
    *copy = weft_info_handle(weft_info_copy(info));
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Info_create, (MPI_Info * info), give_copy(NULL, info))

WEFT_API(MPI_Info_create_env, WEFT_UNUSED int argc, WEFT_UNUSED char *argv[], MPI_Info *info)
{
    WEFT_ENTER;
    if (!weft_check_pointer(info, "info"))
        return weft_raise(NULL);
    struct weft_info *command = weft_info_copy(NULL);
    weft_info_set(command, "command", program_invocation_name);
    *info = weft_info_handle(command);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Info_dup, MPI_Info info, MPI_Info *copy)
{
    WEFT_ENTER;
    struct weft_info *self;
    return check_object(info, &self) ? give_copy(self, copy) : weft_raise(NULL);
}

static void remove_entry(struct weft_info *info, struct entry *entry)
{
    free(entry->key);
    free(entry->value);
    info->count--;
    memmove(entry, entry + 1, (size_t)(info->entries + info->count - entry) * sizeof *entry);
}

WEFT_API(MPI_Info_free, MPI_Info *info)
{
    WEFT_ENTER;
    struct weft_info *self;
    if (!weft_check_pointer(info, "info") || !check_changeable(*info, &self))
        return weft_raise(NULL);
    while (self->count > 0)
        remove_entry(self, &self->entries[self->count - 1]);
    weft_handle_remove(&infos, self->handle);
    free(self->entries);
    free(self);
    *info = MPI_INFO_NULL;
    return MPI_SUCCESS;
}

WEFT_API(MPI_Info_set, MPI_Info info, const char *key, const char *value)
{
    WEFT_ENTER;
    struct weft_info *self;
    if (!check_changeable(info, &self) || !check_key(key) ||
        !weft_require(value != NULL && strlen(value) <= LONGEST_VALUE, MPI_ERR_INFO_VALUE,
                      "a value has at most %d characters.", LONGEST_VALUE))
        return weft_raise(NULL);
    weft_info_set(self, key, value);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Info_delete, MPI_Info info, const char *key)
{
    WEFT_ENTER;
    struct weft_info *self;
    if (!check_changeable(info, &self) || !check_key(key) ||
        !weft_require(find(self, key) != NULL, MPI_ERR_INFO_NOKEY, "the key '%s' is not set.", key))
        return weft_raise(NULL);
    remove_entry(self, find(self, key));
    return MPI_SUCCESS;
}

/* Copies as much of the value as fits, and sets *length to its whole length if there is one. */
static bool look_up(MPI_Info info, const char *key, char *out, long room, int *length, int *flag)
{
    struct weft_info *self;
    if (!check_object(info, &self) || !check_key(key) || !weft_check_pointer(flag, "flag") ||
        !weft_check_pointer(length, "length") ||
        !weft_require(room >= 0, MPI_ERR_ARG, "the length of the buffer is negative.") ||
        (room > 0 && !weft_check_pointer(out, "value")))
        return false;
    const char *value = weft_info_get(self, key);
    *flag = value != NULL;
    if (value != NULL)
        *length = snprintf(out, (size_t)room, "%s", value);
    return true;
}

WEFT_API(MPI_Info_get, MPI_Info info, const char *key, int length, char *value, int *flag)
{
    WEFT_ENTER;
    long room = length < 0 ? -1 : length + 1L;
    return look_up(info, key, value, room, &length, flag) ? MPI_SUCCESS : weft_raise(NULL);
}

WEFT_FORWARD(MPI_Info_get_valuelen, (MPI_Info info, const char *key, int *length, int *flag),
             look_up(info, key, NULL, 0, length, flag) ? MPI_SUCCESS : weft_raise(NULL))

WEFT_API(MPI_Info_get_string, MPI_Info info, const char *key, int *room, char *value, int *flag)
{
    WEFT_ENTER;
    if (!weft_check_pointer(room, "buflen") || !look_up(info, key, value, *room, room, flag))
        return weft_raise(NULL);
    *room += *flag; /* the terminator */
    return MPI_SUCCESS;
}

WEFT_API(MPI_Info_get_nkeys, MPI_Info info, int *count)
{
    WEFT_ENTER;
    struct weft_info *self;
    if (!check_object(info, &self))
        return weft_raise(NULL);
    return weft_answer(NULL, count, "nkeys", self->count);
}

WEFT_API(MPI_Info_get_nthkey, MPI_Info info, int n, char *key)
{
    WEFT_ENTER;
    struct weft_info *self;
    int length;
    if (!check_object(info, &self) ||
        !weft_require(n >= 0 && n < self->count, MPI_ERR_ARG,
                      "there is no key %d: the object has %d.", n, self->count))
        return weft_raise(NULL);
    return weft_answer_text(NULL, key, &length, LONGEST_KEY + 1, self->entries[n].key);
}
