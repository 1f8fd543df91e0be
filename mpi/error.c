/* Error classes, codes and their texts. The library's own codes are their classes. */
#include "mpi/error.h"

#include "runtime/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAMED(class, text) class, #class ": " text
static const struct {
    int class;
    const char *text;
} classes[] = {
    {NAMED(MPI_SUCCESS, "no error")},
    {NAMED(MPI_ERR_ABI, "mismatched binary interface")},
    {NAMED(MPI_ERR_ACCESS, "permission denied")},
    {NAMED(MPI_ERR_AMODE, "invalid access mode")},
    {NAMED(MPI_ERR_ARG, "invalid argument")},
    {NAMED(MPI_ERR_ASSERT, "invalid assertion")},
    {NAMED(MPI_ERR_BAD_FILE, "invalid file name")},
    {NAMED(MPI_ERR_BASE, "invalid base address")},
    {NAMED(MPI_ERR_BUFFER, "invalid buffer")},
    {NAMED(MPI_ERR_COMM, "invalid communicator")},
    {NAMED(MPI_ERR_CONVERSION, "data cannot be converted")},
    {NAMED(MPI_ERR_COUNT, "invalid count")},
    {NAMED(MPI_ERR_DIMS, "invalid dimensions")},
    {NAMED(MPI_ERR_DISP, "invalid displacement")},
    {NAMED(MPI_ERR_DUP_DATAREP, "data representation already defined")},
    {NAMED(MPI_ERR_ERRHANDLER, "invalid error handler")},
    {NAMED(MPI_ERR_FILE, "invalid file handle")},
    {NAMED(MPI_ERR_FILE_EXISTS, "file exists")},
    {NAMED(MPI_ERR_FILE_IN_USE, "file in use")},
    {NAMED(MPI_ERR_GROUP, "invalid group")},
    {NAMED(MPI_ERR_INFO, "invalid info object")},
    {NAMED(MPI_ERR_INFO_KEY, "invalid info key")},
    {NAMED(MPI_ERR_INFO_NOKEY, "info key not set")},
    {NAMED(MPI_ERR_INFO_VALUE, "invalid info value")},
    {NAMED(MPI_ERR_INTERN, "internal error")},
    {NAMED(MPI_ERR_IN_STATUS, "the statuses hold the errors")},
    {NAMED(MPI_ERR_IO, "input or output failed")},
    {NAMED(MPI_ERR_KEYVAL, "invalid attribute key")},
    {NAMED(MPI_ERR_LOCKTYPE, "invalid lock type")},
    {NAMED(MPI_ERR_NAME, "unknown service name")},
    {NAMED(MPI_ERR_NOT_SAME, "ranks disagree about a collective call")},
    {NAMED(MPI_ERR_NO_MEM, "out of memory")},
    {NAMED(MPI_ERR_NO_SPACE, "no space left")},
    {NAMED(MPI_ERR_NO_SUCH_FILE, "no such file")},
    {NAMED(MPI_ERR_OP, "invalid operation")},
    {NAMED(MPI_ERR_OTHER, "the call failed")},
    {NAMED(MPI_ERR_PENDING, "request still pending")},
    {NAMED(MPI_ERR_PORT, "invalid port")},
    {NAMED(MPI_ERR_PROC_ABORTED, "a process aborted")},
    {NAMED(MPI_ERR_QUOTA, "quota exceeded")},
    {NAMED(MPI_ERR_RANK, "invalid rank")},
    {NAMED(MPI_ERR_READ_ONLY, "read-only file")},
    {NAMED(MPI_ERR_REQUEST, "invalid request")},
    {NAMED(MPI_ERR_RMA_ATTACH, "memory cannot be attached")},
    {NAMED(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window")},
    {NAMED(MPI_ERR_RMA_FLAVOR, "wrong kind of window")},
    {NAMED(MPI_ERR_RMA_RANGE, "access outside a window")},
    {NAMED(MPI_ERR_RMA_SHARED, "memory cannot be shared")},
    {NAMED(MPI_ERR_RMA_SYNC, "wrong synchronization of a window")},
    {NAMED(MPI_ERR_ROOT, "invalid root")},
    {NAMED(MPI_ERR_SERVICE, "invalid service")},
    {NAMED(MPI_ERR_SESSION, "invalid session")},
    {NAMED(MPI_ERR_SIZE, "invalid size")},
    {NAMED(MPI_ERR_SPAWN, "processes cannot be spawned")},
    {NAMED(MPI_ERR_TAG, "invalid tag")},
    {NAMED(MPI_ERR_TOPOLOGY, "invalid topology")},
    {NAMED(MPI_ERR_TRUNCATE, "message truncated")},
    {NAMED(MPI_ERR_TYPE, "invalid datatype")},
    {NAMED(MPI_ERR_UNKNOWN, "unknown error")},
    {NAMED(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation")},
    {NAMED(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation")},
    {NAMED(MPI_ERR_VALUE_TOO_LARGE, "value too large")},
    {NAMED(MPI_ERR_WIN, "invalid window")},
    {NAMED(MPI_ERR_LASTCODE, "the highest predefined code")},
    {NAMED(MPI_T_ERR_CANNOT_INIT, "tool interface cannot start")},
    {NAMED(MPI_T_ERR_CVAR_SET_NEVER, "variable can never be set")},
    {NAMED(MPI_T_ERR_CVAR_SET_NOT_NOW, "variable cannot be set now")},
    {NAMED(MPI_T_ERR_INVALID, "invalid use of the tool interface")},
    {NAMED(MPI_T_ERR_INVALID_HANDLE, "invalid handle")},
    {NAMED(MPI_T_ERR_INVALID_INDEX, "invalid index")},
    {NAMED(MPI_T_ERR_INVALID_ITEM, "invalid item")},
    {NAMED(MPI_T_ERR_INVALID_NAME, "no such name")},
    {NAMED(MPI_T_ERR_INVALID_SESSION, "invalid session")},
    {NAMED(MPI_T_ERR_MEMORY, "out of memory")},
    {NAMED(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible")},
    {NAMED(MPI_T_ERR_NOT_INITIALIZED, "tool interface not initialized")},
    {NAMED(MPI_T_ERR_NOT_SUPPORTED, "not supported")},
    {NAMED(MPI_T_ERR_OUT_OF_HANDLES, "out of handles")},
    {NAMED(MPI_T_ERR_OUT_OF_SESSIONS, "out of sessions")},
    {NAMED(MPI_T_ERR_PVAR_NO_ATOMIC, "variable cannot be read and reset at once")},
    {NAMED(MPI_T_ERR_PVAR_NO_STARTSTOP, "variable cannot be started or stopped")},
    {NAMED(MPI_T_ERR_PVAR_NO_WRITE, "variable cannot be written")},
};

/* The program's own classes and codes, numbered on from MPI_ERR_LASTCODE. */
static struct added_code {
    int class; /* MPI_SUCCESS once removed */
    char *text;
} * added;
int weft_last_used_code = MPI_ERR_LASTCODE;

static _Thread_local int recorded_class;

void weft_record_error(int class, const char *format, ...)
{
    char reason[2 * MPI_MAX_ERROR_STRING];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    weft_fail(WEFT_FAILED, "%s", reason);
    recorded_class = class;
}

int weft_recorded_class(void)
{
    return recorded_class;
}

void weft_record_bad_handle(int class, const char *what, uint32_t number, uint32_t null_number)
{
    if (!weft_check_running())
        return;
    if (number == null_number)
        weft_record_error(class, "the %s is the null handle.", what);
    else
        weft_record_error(class, "0x%x is no %s: it was freed, or never made.", number, what);
}

int weft_class_of(weft_status status)
{
    switch (status) {
    case WEFT_OK:
        return MPI_SUCCESS;
    case WEFT_TRUNCATED:
        return MPI_ERR_TRUNCATE;
    case WEFT_MISMATCH:
        return MPI_ERR_NOT_SAME;
    case WEFT_NO_MEMORY:
        return MPI_ERR_NO_MEM;
    default:
        return MPI_ERR_OTHER;
    }
}

int weft_answer_text(struct weft_object *object, char *out, int *length, size_t room,
                     const char *text)
{
    if (!weft_check_pointer(out, "string") || !weft_check_pointer(length, "length"))
        return weft_raise_on(object);
    *length = (int)weft_min(strlen(text), room - 1);
    memcpy(out, text, (size_t)*length);
    out[*length] = '\0';
    return MPI_SUCCESS;
}

static struct added_code *find_added(int code)
{
    if (code <= MPI_ERR_LASTCODE || code > weft_last_used_code)
        return NULL;
    struct added_code *entry = &added[code - MPI_ERR_LASTCODE - 1];
    return entry->class == MPI_SUCCESS ? NULL : entry;
}

const char *weft_error_text(int code)
{
    for (size_t i = 0; i < weft_countof(classes); i++)
        if (classes[i].class == code)
            return classes[i].text;
    const struct added_code *entry = find_added(code);
    if (entry == NULL)
        return NULL;
    return entry->text ? entry->text : "";
}

static bool check_code(int code)
{
    return weft_require(weft_error_text(code) != NULL, MPI_ERR_ARG, "%d is no error code.", code);
}

static bool check_added(int code, struct added_code **entry)
{
    *entry = find_added(code);
    return weft_require(*entry != NULL, MPI_ERR_ARG, "%d is no error code that the program added.",
                        code);
}

static int class_of_code(int code)
{
    const struct added_code *entry = find_added(code);
    return entry ? entry->class : code;
}

WEFT_API(MPI_Error_class, int code, int *error_class)
{
    WEFT_ENTER;
    if (!check_code(code))
        return weft_raise(NULL);
    return weft_answer(NULL, error_class, "errorclass", class_of_code(code));
}

WEFT_API(MPI_Error_string, int code, char *string, int *length)
{
    WEFT_ENTER;
    if (!check_code(code))
        return weft_raise(NULL);
    /* The code that this thread met last comes with its cause. */
    bool explained = code == recorded_class && code != MPI_SUCCESS && code <= MPI_ERR_LASTCODE;
    char text[2 * MPI_MAX_ERROR_STRING];
    (void)snprintf(text, sizeof text, "%s%s%.*s", weft_error_text(code), explained ? ": " : "",
                   explained ? MPI_MAX_ERROR_STRING : 0, weft_reason());
    return weft_answer_text(NULL, string, length, MPI_MAX_ERROR_STRING, text);
}

static int add_code(int class, int *code)
{
    if (!weft_check_pointer(code, "errorcode"))
        return weft_raise(NULL);
    *code = ++weft_last_used_code;
    size_t count = (size_t)(weft_last_used_code - MPI_ERR_LASTCODE);
    added = weft_realloc(added, count, sizeof *added);
    added[count - 1] = (struct added_code){.class = class};
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Add_error_class, (int *error_class),
             add_code(weft_last_used_code + 1, error_class))

WEFT_API(MPI_Add_error_code, int error_class, int *code)
{
    WEFT_ENTER;
    if (!weft_require(error_class != MPI_SUCCESS && weft_error_text(error_class) != NULL &&
                          class_of_code(error_class) == error_class,
                      MPI_ERR_ARG, "%d is no error class.", error_class))
        return weft_raise(NULL);
    return add_code(error_class, code);
}

WEFT_API(MPI_Add_error_string, int code, const char *string)
{
    WEFT_ENTER;
    struct added_code *entry;
    if (!check_added(code, &entry) || !weft_check_pointer(string, "string") ||
        !weft_require(strlen(string) < MPI_MAX_ERROR_STRING, MPI_ERR_ARG,
                      "the string is longer than MPI_MAX_ERROR_STRING allows."))
        return weft_raise(NULL);
    free(entry->text);
    entry->text = weft_copy_text(string, MPI_MAX_ERROR_STRING);
    return MPI_SUCCESS;
}

WEFT_API(MPI_Remove_error_string, int code)
{
    WEFT_ENTER;
    struct added_code *entry;
    if (!check_added(code, &entry) ||
        !weft_require(entry->text != NULL, MPI_ERR_ARG, "the code %d has no string.", code))
        return weft_raise(NULL);
    free(entry->text);
    entry->text = NULL;
    return MPI_SUCCESS;
}

static int remove_code(int code, bool is_class)
{
    struct added_code *entry;
    if (!check_added(code, &entry) ||
        !weft_require((entry->class == code) == is_class, MPI_ERR_ARG, "%d is %s.", code,
                      is_class ? "a code, not a class" : "a class, not a code"))
        return weft_raise(NULL);
    bool used = entry->text != NULL;
    for (int other = code + 1; other <= weft_last_used_code; other++)
        used |= class_of_code(other) == code;
    if (!weft_require(!used, MPI_ERR_ARG, "%d still has a string or codes. Remove those first.",
                      code))
        return weft_raise(NULL);
    entry->class = MPI_SUCCESS;
    return MPI_SUCCESS;
}

WEFT_FORWARD(MPI_Remove_error_code, (int code), remove_code(code, false))
WEFT_FORWARD(MPI_Remove_error_class, (int error_class), remove_code(error_class, true))
