/* An rtld-audit(7) module, which mpirun names in LD_AUDIT. When a program asks for the library of
 * another MPI with Weft's binary interface, it gets Weft's, whatever its RPATH says.
 * It uses no libc, of which the loader would otherwise start a second copy in every rank. */
#include <limits.h>
#include <link.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

static const char own_place[] = "weft/libweft-audit.so"; /* under Weft's lib directory */

static const struct {
    char asked[24], given[24];
} libraries[] = {
    {"libmpi.so.12", "libmpi.so.12"},           {"libmpi.so.0", "libmpi.so.12"},
    {"libmpich.so.12", "libmpi.so.12"},         {"libmpicxx.so.12", "libmpi.so.12"},
    {"libmpicxx.so.0", "libmpi.so.12"},         {"libmpichcxx.so.12", "libmpi.so.12"},
    {"libmpifort.so.12", "libmpifort.so.12"},   {"libmpifort.so.0", "libmpifort.so.12"},
    {"libmpichfort.so.12", "libmpifort.so.12"}, {"libmpi_abi.so.0", "libmpi_abi.so.1"},
    {"libmpi_abi.so.1", "libmpi_abi.so.1"},
};

static char path[PATH_MAX];
static size_t directory_bytes;

/* What follows `start` in the text, or NULL if the text begins otherwise. */
static const char *after(const char *text, const char *start)
{
    for (; *start; text++, start++)
        if (*text != *start)
            return NULL;
    return text;
}

static void find_directory(const char *modules)
{
    for (size_t used = 0; *modules && used + sizeof libraries->given < sizeof path; modules++) {
        if (after(modules, own_place)) {
            directory_bytes = used;
            return;
        }
        path[used] = *modules;
        used = *modules == ':' ? 0 : used + 1;
    }
}

/* The loader passes the arguments of main to constructors. */
__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
    (void)argc, (void)argv;
    for (; *environment; environment++)
        if (after(*environment, "LD_AUDIT="))
            find_directory(after(*environment, "LD_AUDIT="));
}

EXPORTED unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the loader fixes the signature
EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    if (flag != LA_SER_ORIG || directory_bytes == 0)
        return (char *)name;
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        const char *rest = after(name, libraries[i].asked);
        if (rest && *rest == '\0') {
            __builtin_memcpy(path + directory_bytes, libraries[i].given, sizeof libraries->given);
            return path;
        }
    }
    return (char *)name;
}
