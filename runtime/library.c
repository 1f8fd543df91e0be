#include "runtime/library.h"

#include <string.h>

weft_status weft_library_open(const char *soname, int scope, const char *names, void *table)
{
    void *library = dlopen(soname, RTLD_LAZY | scope);
    if (!library)
        return weft_fail(WEFT_ABSENT, "%s", dlerror());
    char *slot = table;
    for (const char *name = names; *name; name += strlen(name) + 1) {
        void *function = dlsym(library, name);
        if (!function)
            return weft_fail(WEFT_FAILED, "%s is too old: it has no %s", soname, name);
        slot = mempcpy(slot, (const void *)&function, sizeof function);
    }
    return WEFT_OK;
}
