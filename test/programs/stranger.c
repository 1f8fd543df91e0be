/* stranger SEED SECONDS PORT...: calls those ports on loopback with everything but the job key.
 * Fails if one is ever answered, or if a silent call is still open after SECONDS (0: do not wait).
 */
#include <netinet/in.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SILENT_CALLS = 100, NOISY_CALLS = 300, HELLO_BYTES = 56 };

static void die(const char *why)
{
    fprintf(stderr, "stranger: %s\n", why);
    exit(1);
}

static int call(const char *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        die("cannot connect");
    return fd;
}

static void expect_hangup(int fd, int seconds)
{
    char byte;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, seconds * 1000) != 1)
        die("a call was kept open");
    if (recv(fd, &byte, 1, 0) > 0)
        die("a call was answered");
    close(fd);
}

static void make_noise(const char *port)
{
    uint8_t noise[4096];
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)random();
    size_t bytes = random() % 2 != 0 ? HELLO_BYTES : (size_t)random() % sizeof noise;
    if (random() % 4 != 0)
        memcpy(noise, (uint8_t[]){'W', 'f', 't', (uint8_t)(random() % 3), 1, 0, 0, 0}, 8);
    int fd = call(port);
    size_t first = (size_t)random() % (bytes + 1);
    send(fd, noise, first, MSG_NOSIGNAL);
    send(fd, noise + first, bytes - first, MSG_NOSIGNAL);
    if (bytes >= HELLO_BYTES && random() % 16 == 0)
        expect_hangup(fd, 20);
    else
        close(fd);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        die("no port");
    srandom((unsigned)strtoul(argv[1], NULL, 0));
    int patience = (int)strtol(argv[2], NULL, 10);
    for (char **port = argv + 3; *port != NULL; port++) {
        int silent[SILENT_CALLS];
        for (int i = 0; i < SILENT_CALLS; i++)
            silent[i] = call(*port);
        for (int i = 0; i < NOISY_CALLS; i++)
            make_noise(*port);
        /* So many cannot all be kept, however briefly. */
        expect_hangup(silent[0], 5);
        for (int i = 1; i < SILENT_CALLS && patience > 0; i++)
            expect_hangup(silent[i], patience);
    }
    return 0;
}
