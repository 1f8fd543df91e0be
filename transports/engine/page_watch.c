/* Mappings are registered for write-protection faults and never protected, so no fault comes, only
 * news of changes. The kernel holds the thread that made a change until the news is read, so a
 * thread of ours reads it; that one never allocates or frees. */
#include "transports/engine/page_watch.h"

#include "runtime/memory.h"
#include "runtime/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef UFFDIO_CONTINUE

enum { NEWS_SLOTS = 256 };

static struct {
    enum { UNTRIED, RUNNING, UNAVAILABLE } state;
    int kernel, stop;
    pthread_t reader;
    atomic_bool reading; /* news may have left the kernel and not be in the ring yet */
    atomic_bool lost;    /* anything may have changed */
    atomic_uint written, taken;
    struct {
        uintptr_t start, end;
    } news[NEWS_SLOTS];
} watch;

static void record(uintptr_t start, uintptr_t end)
{
    unsigned slot = watch.written;
    if (slot - watch.taken == NEWS_SLOTS) {
        watch.lost = true;
        return;
    }
    watch.news[slot % NEWS_SLOTS].start = start;
    watch.news[slot % NEWS_SLOTS].end = end;
    watch.written = slot + 1;
}

static void *read_news(void *unused)
{
    struct pollfd sources[] = {{.fd = watch.kernel, .events = POLLIN},
                               {.fd = watch.stop, .events = POLLIN}};
    while (poll(sources, 2, -1) < 0 || !sources[1].revents) {
        struct uffd_msg news;
        watch.reading = true;
        if (read(watch.kernel, &news, sizeof news) == sizeof news) {
            if (news.event == UFFD_EVENT_REMAP)
                record(news.arg.remap.from, news.arg.remap.from + news.arg.remap.len);
            else
                record(news.arg.remove.start, news.arg.remove.end);
        }
        watch.reading = false;
    }
    /* Now, because an ending thread empties its own stack, which may be watched. */
    close(watch.kernel);
    return unused;
}

/* UFFDIO_CONTINUE has nothing to do on anonymous memory, but its refusal tells what we need:
 * ENOENT unless the range lies in one watched mapping, EAGAIN while news is on its way. */
static int refusal(uintptr_t start, uintptr_t end)
{
    struct uffdio_continue request = {.range = {.start = start, .len = end - start}};
    return ioctl(watch.kernel, UFFDIO_CONTINUE, &request) ? errno : 0;
}

static bool is_watched(uintptr_t start, uintptr_t end)
{
    int answer;
    while ((answer = refusal(start, end)) == EAGAIN)
        sched_yield();
    return answer == EINVAL;
}

/* Older kernels let parent and child share pinned pages, and give the writer the copy. */
static void after_fork_in_parent(void)
{
    watch.lost = true;
}

/* A descriptor left open in a child would keep the parent's watches alive, with no reader. */
static void after_fork_in_child(void)
{
    if (watch.state == RUNNING) {
        close(watch.kernel);
        close(watch.stop);
    }
    watch.state = UNAVAILABLE;
    watch.reading = false;
}

static void handle_forks(void)
{
    pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child);
}

static bool start_watching(uintptr_t start, uintptr_t end)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, handle_forks);
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    watch.kernel = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (watch.kernel < 0)
        return false;
    watch.stop = eventfd(0, EFD_CLOEXEC);
    if (watch.stop >= 0 && ioctl(watch.kernel, UFFDIO_API, &api) == 0 &&
        refusal(start, end) == ENOENT && weft_start_thread(&watch.reader, read_news, NULL))
        return true;
    close(watch.kernel);
    if (watch.stop >= 0)
        close(watch.stop);
    return false;
}

/* A line of /proc/self/maps: "START-END PERMISSIONS OFFSET DEVICE INODE NAME". */
static bool parse_mapping(char *line, uintptr_t *start, uintptr_t *end)
{
    *start = strtoull(line, &line, 16);
    *end = strtoull(line + 1, &line, 16);
    static const char private_and_anonymous[] = "p 00000000 00:00 0 ";
    return strncmp(line + 4, private_and_anonymous, sizeof private_and_anonymous - 1) == 0;
}

/* Whole, because watching a part would split the mapping, and the program's mremap would fail. */
static bool watch_mapping(uintptr_t start, uintptr_t end, weft_pages_changed *changed)
{
    if (is_watched(start, end))
        return true;
    /* A watched mapping that stood here may have gone without news, as under shmat's SHM_REMAP. */
    changed(start, end);
    struct uffdio_register request = {.range = {.start = start, .len = end - start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(watch.kernel, UFFDIO_REGISTER, &request) == 0;
}

static bool watch_mappings(struct weft_watched_pages *pages, uintptr_t end,
                           weft_pages_changed *changed)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    char *line = NULL;
    size_t room = 0;
    uintptr_t reached = pages->edges[0];
    pages->pieces = 0;
    while (reached < end && pages->pieces + 1 < weft_countof(pages->edges) &&
           getline(&line, &room, maps) > 0) {
        uintptr_t from, to;
        bool anonymous = parse_mapping(line, &from, &to);
        if (to <= reached)
            continue;
        if (from > reached || !anonymous || !watch_mapping(from, to, changed))
            break;
        pages->edges[++pages->pieces] = reached = weft_min(to, end);
    }
    free(line);
    (void)fclose(maps);
    return reached == end;
}

bool weft_pages_watch(struct weft_watched_pages *pages, uintptr_t start, uintptr_t end,
                      weft_pages_changed *changed)
{
    if (watch.state == UNTRIED)
        watch.state = start_watching(start, end) ? RUNNING : UNAVAILABLE;
    *pages = (struct weft_watched_pages){.edges = {start, end}, .pieces = 1};
    return watch.state == RUNNING &&
           (is_watched(start, end) || watch_mappings(pages, end, changed));
}

bool weft_pages_still_watched(const struct weft_watched_pages *pages)
{
    for (unsigned i = 0; i < pages->pieces; i++)
        if (watch.state != RUNNING || !is_watched(pages->edges[i], pages->edges[i + 1]))
            return false;
    return true;
}

void weft_pages_changes(weft_pages_changed *changed)
{
    while (watch.reading)
        sched_yield();
    for (; watch.taken != watch.written; watch.taken++)
        changed(watch.news[watch.taken % NEWS_SLOTS].start,
                watch.news[watch.taken % NEWS_SLOTS].end);
    if (watch.lost && atomic_exchange(&watch.lost, false))
        changed(0, UINTPTR_MAX);
}

void weft_pages_unwatch_all(void)
{
    if (watch.state != RUNNING)
        return;
    eventfd_write(watch.stop, 1);
    pthread_join(watch.reader, NULL);
    close(watch.stop);
    watch.state = UNTRIED;
}

#else /* headers from before Linux 5.13 */

bool weft_pages_watch(struct weft_watched_pages *pages, uintptr_t start, uintptr_t end,
                      weft_pages_changed *changed)
{
    *pages = (struct weft_watched_pages){.edges = {start, end}};
    (void)changed;
    return false;
}

bool weft_pages_still_watched(const struct weft_watched_pages *pages)
{
    (void)pages;
    return false;
}

void weft_pages_changes(weft_pages_changed *changed)
{
    (void)changed;
}

void weft_pages_unwatch_all(void)
{
}

#endif
