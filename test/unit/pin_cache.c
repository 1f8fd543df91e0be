/* The registration cache over a device that counts. A pin is stale if it was made before the pages
 * changed, so each test changes them and demands a new one. */
#include "transports/engine/pin_cache.h"
#include "runtime/memory.h"
#include "test/harness/test.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 65536, SIZE = 4 * PAGE, MIB = 1 << 20, READ_WRITE = PROT_READ | PROT_WRITE };

static struct {
    struct weft_pin_domain domain;
    uint32_t registrations;
    size_t pinned, limit;
} device;

static weft_status pin_pages(struct weft_pin_domain *domain, struct weft_pin *pin)
{
    (void)domain;
    if (device.pinned + pin->bytes > device.limit)
        return WEFT_NO_MEMORY;
    device.pinned += pin->bytes;
    pin->local_key = ++device.registrations;
    return WEFT_OK;
}

static void unpin_pages(struct weft_pin_domain *domain, struct weft_pin *pin)
{
    (void)domain;
    device.pinned -= pin->bytes;
}

static weft_status acquire(char *memory, size_t bytes, bool writable, struct weft_pin **pin)
{
    struct weft_chunk chunk = {.bytes = bytes, .message_bytes = bytes};
    chunk.memory = chunk.message = memory;
    return weft_pin_acquire(&device.domain, &chunk, writable, pin);
}

/* Which registration a transfer would use. */
static uint32_t key_of(char *memory, size_t bytes)
{
    struct weft_pin *pin;
    CHECK_EQ(acquire(memory, bytes, false, &pin), WEFT_OK);
    CHECK(pin->start <= memory && memory + bytes <= pin->start + pin->bytes);
    uint32_t key = pin->local_key;
    weft_pin_release(pin);
    return key;
}

static char *map(char *where, size_t bytes, int flags, int file)
{
    char *memory = mmap(where, bytes, READ_WRITE, flags | (where ? MAP_FIXED : 0), file, 0);
    CHECK(memory != MAP_FAILED);
    memset(memory, 1, bytes);
    return memory;
}

static char *map_private(char *where, size_t bytes)
{
    return map(where, bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void close_device(void *unused)
{
    (void)unused;
    weft_pin_domain_close(&device.domain);
}

/* Gives SIZE bytes that are in the cache. */
static char *begin(void)
{
    device.domain = (struct weft_pin_domain){.pin = pin_pages, .unpin = unpin_pages};
    device.limit = SIZE_MAX;
    device.pinned = 0;
    test_defer(close_device, NULL);
    char *memory = map_private(NULL, SIZE);
    uint32_t key = key_of(memory, SIZE);
    NEED(key_of(memory, SIZE) == key, "userfaultfd with write protection");
    return memory;
}

static void check_registered_anew(char *memory, size_t bytes)
{
    uint32_t before = device.registrations;
    CHECK(key_of(memory, bytes) > before);
}

TEST(pin_cache, serves_parts_of_a_range_but_not_more_rights)
{
    char *memory = begin();
    uint32_t key = key_of(memory, SIZE);
    CHECK_EQ(key_of(memory + PAGE + 1, PAGE), key);
    struct weft_pin *pin;
    CHECK_EQ(acquire(memory, SIZE, true, &pin), WEFT_OK);
    CHECK(pin->writable && pin->local_key != key);
    weft_pin_release(pin);
    weft_pin_domain_close(&device.domain);
    CHECK_EQ(device.pinned, 0);
}

TEST(pin_cache, notices_munmap)
{
    char *memory = begin();
    CHECK_EQ(munmap(memory, SIZE), 0);
    weft_pin_sweep();
    CHECK_EQ(device.pinned, 0);
    check_registered_anew(map_private(memory, SIZE), SIZE);
}

TEST(pin_cache, notices_one_page_mapped_over)
{
    char *memory = begin();
    map_private(memory + PAGE, PAGE);
    check_registered_anew(memory, SIZE);
}

TEST(pin_cache, notices_mremap_and_lets_it_move_a_whole_mapping)
{
    begin();
    char *memory = map_private(NULL, SIZE), *target = map_private(NULL, SIZE);
    key_of(memory + PAGE, PAGE);
    key_of(target, SIZE);
    CHECK(mremap(memory, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    check_registered_anew(target, SIZE);
    check_registered_anew(map_private(memory, SIZE) + PAGE, PAGE);
}

TEST(pin_cache, notices_mremap_that_leaves_the_mapping_behind)
{
    char *memory = begin();
    CHECK(mremap(memory, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL) != MAP_FAILED);
    check_registered_anew(memory, SIZE);
}

TEST(pin_cache, notices_madvise)
{
    char *memory = begin();
    CHECK_EQ(madvise(memory + PAGE, PAGE, MADV_DONTNEED), 0);
    check_registered_anew(memory, SIZE);
    CHECK_EQ(madvise(memory, PAGE, MADV_FREE), 0);
    check_registered_anew(memory, SIZE);
}

TEST(pin_cache, notices_brk)
{
    begin();
    char *memory = sbrk(SIZE);
    memset(memory, 1, SIZE);
    uint32_t key = key_of(memory + PAGE, PAGE);
    CHECK_EQ(key_of(memory + PAGE, PAGE), key);
    if (sbrk(0) != memory + SIZE)
        SKIP("the allocator has moved the break");
    CHECK(brk(memory) == 0 && brk(memory + SIZE) == 0);
    check_registered_anew(memory + PAGE, PAGE);
}

TEST(pin_cache, notices_free)
{
#ifdef __SANITIZE_ADDRESS__
    SKIP("this allocator keeps what is freed");
#endif
    begin();
    for (int round = 0; round < 3; round++) {
        char *memory = weft_alloc((size_t)64 * MIB);
        check_registered_anew(memory, SIZE);
        free(memory);
    }
}

TEST(pin_cache, notices_shmat_and_shmdt_which_send_no_news)
{
    char *memory = begin();
    int segment = shmget(IPC_PRIVATE, PAGE, 0600);
    CHECK(shmat(segment, memory + PAGE, SHM_REMAP) == memory + PAGE);
    shmctl(segment, IPC_RMID, NULL);
    CHECK_EQ(shmdt(memory + PAGE), 0);
    map_private(memory + PAGE, PAGE);
    /* A miss on the new mapping starts to watch it, which must not revive the old registration. */
    struct weft_pin *pin;
    CHECK_EQ(acquire(memory + PAGE, PAGE, true, &pin), WEFT_OK);
    weft_pin_release(pin);
    check_registered_anew(memory, SIZE);
}

TEST(pin_cache, keeps_nothing_that_others_can_change)
{
    begin();
    int file = memfd_create("pages", MFD_CLOEXEC);
    CHECK_EQ(ftruncate(file, SIZE), 0);
    char *kinds[] = {map(NULL, SIZE, MAP_SHARED, file), map(NULL, SIZE, MAP_PRIVATE, file),
                     map(NULL, SIZE, MAP_SHARED | MAP_ANONYMOUS, -1)};
    close(file);
    for (size_t i = 0; i < weft_countof(kinds); i++) {
        key_of(kinds[i], SIZE);
        check_registered_anew(kinds[i], SIZE);
        munmap(kinds[i], SIZE);
    }
}

static void check_child(pid_t child)
{
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

TEST(pin_cache, starts_afresh_after_fork_and_holds_up_no_child)
{
    char *memory = begin();
    pid_t child = fork();
    if (child == 0)
        _exit(munmap(memory, SIZE));
    check_child(child);
    check_registered_anew(memory, SIZE);
}

TEST(pin_cache, does_not_cache_where_userfaultfd_is_denied)
{
    char *memory = begin();
    weft_pin_domain_close(&device.domain);
    pid_t child = fork();
    if (child == 0) {
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        struct sock_fprog filter = {.len = weft_countof(rules), .filter = rules};
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
            _exit(2);
        uint32_t first = key_of(memory, SIZE);
        _exit(key_of(memory, SIZE) == first || device.pinned);
    }
    check_child(child);
}

TEST(pin_cache, survives_more_news_than_it_can_hold)
{
    char *memory = begin(), *other = map_private(NULL, SIZE);
    key_of(other, SIZE);
    for (int i = 0; i < 1000; i++)
        madvise(other, PAGE, MADV_DONTNEED);
    madvise(memory, PAGE, MADV_DONTNEED);
    check_registered_anew(memory, SIZE);
}

TEST(pin_cache, keeps_a_changed_range_pinned_until_its_transfer_ends)
{
    char *memory = begin();
    struct weft_pin *pin;
    CHECK_EQ(acquire(memory, SIZE, false, &pin), WEFT_OK);
    check_registered_anew(map_private(memory, SIZE), SIZE);
    CHECK_EQ(device.pinned, 2 * SIZE);
    weft_pin_release(pin);
    CHECK_EQ(device.pinned, SIZE);
}

TEST(pin_cache, makes_room_under_a_limit_but_not_by_taking_what_is_in_use)
{
    char *first = begin(), *second = map_private(NULL, SIZE);
    device.limit = SIZE;
    struct weft_pin *pin, *refused;
    CHECK_EQ(acquire(second, SIZE, false, &pin), WEFT_OK);
    CHECK_EQ(acquire(first, SIZE, false, &refused), WEFT_NO_MEMORY);
    weft_pin_release(pin);
    check_registered_anew(first, SIZE);
}

TEST(pin_cache, registers_nothing_for_a_repeated_message_however_it_is_cut)
{
    begin();
    struct weft_chunk chunk = {.message_bytes = 9 * MIB + 5};
    chunk.message = map_private(NULL, chunk.message_bytes + 3) + 3;
    uint32_t after_first = 0;
    for (int round = 0; round < 20; round++) {
        for (size_t offset = 0; offset < chunk.message_bytes; offset += chunk.bytes) {
            chunk.memory = (char *)chunk.message + offset;
            chunk.bytes =
                weft_min(1 + test_random_below(WEFT_PIN_CHUNK_BYTES), chunk.message_bytes - offset);
            struct weft_pin *pin;
            CHECK_EQ(weft_pin_acquire(&device.domain, &chunk, true, &pin), WEFT_OK);
            CHECK(pin->start <= (char *)chunk.memory &&
                  (char *)chunk.memory + chunk.bytes <= pin->start + pin->bytes);
            weft_pin_release(pin);
        }
        if (round == 0)
            after_first = device.registrations;
    }
    CHECK_EQ(device.registrations, after_first);
}

TEST(pin_cache, is_never_stale_under_random_changes)
{
    enum { PAGES = 24 };
    begin();
    char *memory = map_private(NULL, (size_t)PAGES * PAGE);
    uint32_t changed_at[PAGES] = {0};
    for (int step = 0; step < 1500; step++) {
        size_t first = test_random_below(PAGES), count = 1 + test_random_below(PAGES - first) / 3;
        char *start = memory + first * PAGE;
        uint64_t action = test_random_below(8);
        uint32_t key = action > 1 ? key_of(start, count * PAGE) : 0;
        if (action == 0)
            map_private(start, count * PAGE);
        if (action == 1)
            madvise(start, count * PAGE, MADV_DONTNEED);
        for (size_t page = first; page < first + count; page++)
            if (key)
                CHECK(key > changed_at[page]);
            else
                changed_at[page] = device.registrations;
    }
}

static void *map_over(void *memory)
{
    return mmap(memory, SIZE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

/* The new pages are visible before the thread that mapped them has delivered its news. */
TEST(pin_cache, notices_a_change_that_another_thread_has_not_finished)
{
    char *memory = begin();
    for (int round = 0; round < 50; round++) {
        *memory = 1;
        key_of(memory, SIZE);
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, map_over, memory), 0);
        while (*(volatile char *)memory)
            sched_yield();
        check_registered_anew(memory, SIZE);
        pthread_join(thread, NULL);
    }
}
