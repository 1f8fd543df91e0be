/* Finds a rank's program, and sees to it that the program finds Weft. */
#include "runtime/text.h"
#include "tools/mpirun/rank.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

/* What the dynamic section of a program says. */
struct linking {
    bool is_foreign;      /* for an emulator to run */
    const char *mpi;      /* which of Weft's sonames it needs, if any */
    bool needs_sanitizer; /* one with very much thread-local data */
    const char *rpath, *runpath;
};

static bool is_file(const char *path, int access_mode)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, access_mode) == 0;
}

/* The first file of that name in a list like PATH, or NULL. */
static char *search(const char *directories, const char *name, int access_mode)
{
    for (char **directory = weft_split(directories, ":"); *directory; directory++) {
        char *path = weft_format("%s/%s", *directory, name);
        if (is_file(path, access_mode))
            return path;
    }
    return NULL;
}

static const char *variable(const char *name, const char *if_unset)
{
    const char *value = getenv(name);
    return value ? value : if_unset;
}

/* Looks in PATH, the rank's directory and mpirun's. Gives the name itself if it is in none. */
static const char *find(const char *name)
{
    if (*name == '/')
        return name;
    const char *path = strchr(name, '/') ? "" : variable("PATH", "/usr/bin:/bin");
    const char *found = search(weft_format("%s:.:%s", path, plan.directory), name, X_OK);
    return found ? found : name;
}

/* Reads what lies at an address of the loaded program; the rest of `data` stays as it is. */
static void read_at(int fd, const ElfW(Phdr) * segments, size_t count, size_t address, void *data,
                    size_t bytes)
{
    for (const ElfW(Phdr) *segment = segments; segment < segments + count; segment++)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz &&
            pread(fd, data, bytes, (off_t)(address - segment->p_vaddr + segment->p_offset)) > 0)
            return;
}

static void read_linking(int fd, struct linking *linking)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[64];
    ElfW(Dyn) entries[512] = {0};
    if (read(fd, &header, sizeof header) != sizeof header || memcmp(&header, ELFMAG, SELFMAG) != 0)
        return;
    extern const ElfW(Ehdr) __ehdr_start; /* mpirun's own */
    linking->is_foreign = header.e_machine != __ehdr_start.e_machine;
    size_t count = weft_min(header.e_phnum, weft_countof(segments)), strings = 0;
    if (linking->is_foreign || pread(fd, segments, sizeof segments, (off_t)header.e_phoff) <
                                   (ssize_t)(count * sizeof *segments))
        return;
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_DYNAMIC)
            read_at(fd, segments, count, segments[i].p_vaddr, entries,
                    sizeof entries - sizeof *entries);
    for (const ElfW(Dyn) *entry = entries; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB)
            strings = entry->d_un.d_ptr;

    for (const ElfW(Dyn) *entry = entries; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != DT_NEEDED && entry->d_tag != DT_RPATH && entry->d_tag != DT_RUNPATH)
            continue;
        char *text = weft_alloc_zeroed(PATH_MAX, 1);
        read_at(fd, segments, count, strings + entry->d_un.d_val, text, PATH_MAX - 1);
        if (entry->d_tag != DT_NEEDED)
            *(entry->d_tag == DT_RPATH ? &linking->rpath : &linking->runpath) = text;
        else if (strcmp(text, "libmpi.so.12") == 0 || strcmp(text, "libmpi_abi.so.1") == 0)
            linking->mpi = text;
        else if (strncmp(text, "libtsan.", 8) == 0 || strncmp(text, "liblsan.", 8) == 0)
            linking->needs_sanitizer = true;
    }
}

static bool finds_weft(const struct linking *linking, const char *lib)
{
    char *order = weft_format("%s:%s:%s", *linking->runpath ? "" : linking->rpath,
                              variable("LD_LIBRARY_PATH", ""), linking->runpath);
    order[strcspn(order, "$")] = '\0'; /* $ORIGIN may hold anything */
    const char *first = linking->mpi ? search(order, linking->mpi, R_OK) : NULL;
    struct stat found, own;
    return first && stat(first, &found) == 0 &&
           stat(weft_format("%s/%s", lib, linking->mpi), &own) == 0 && found.st_dev == own.st_dev &&
           found.st_ino == own.st_ino;
}

static void prepend(const char *name, const char *item)
{
    const char *others = variable(name, "");
    if (!strstr(others, item))
        putenv(weft_format("%s=%s%s%s", name, item, *others ? ":" : "", others));
}

/* Unless the command runs a program that would load Weft anyway, names in LD_AUDIT the module that
 * turns the libraries of other MPIs to Weft's. */
static void redirect_libraries(const struct words *command)
{
    enum { MOST_WORDS = 12 }; /* the program may follow gdb, numactl or the like */
    char *lib =
        weft_format("%.*s" BIN_TO_LIB, (int)(basename(plan.agent) - plan.agent), plan.agent);
    const char *module = realpath(weft_format("%s/weft/libweft-audit.so", lib), NULL);
    if (!module || *variable("LD_AUDIT", "unset") == '\0')
        return;
    bool needs_sanitizer = false;
    for (int i = 0; i < command->count && i < MOST_WORDS; i++) {
        const char *path = *command->items[i] == '-' ? "" : find(command->items[i]);
        struct linking linking = {.rpath = "", .runpath = ""};
        if (!is_file(path, X_OK))
            continue;
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        read_linking(fd, &linking);
        close(fd);
        if (linking.is_foreign || finds_weft(&linking, lib))
            return;
        needs_sanitizer |= linking.needs_sanitizer;
    }
    prepend("LD_AUDIT", module);
    /* With a module, glibc sizes thread-local storage before it has seen the program's libraries.
     * The spare room comes out of every thread's stack; 4 KiB is enough for jemalloc. */
    prepend("GLIBC_TUNABLES", needs_sanitizer ? "glibc.rtld.optional_static_tls=1048576"
                                              : "glibc.rtld.optional_static_tls=4096");
}

void executable_run(const struct words *command)
{
    redirect_libraries(command);
    execvp(find(command->items[0]), command->items);
}
