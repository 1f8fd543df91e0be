/* Each rank's doorbell: a datagram socket with an abstract name. Any rank of the node can ring it
 * with no descriptor of its own for the purpose, and it leaves no file behind. */
#ifndef WEFT_SHM_BELL_H
#define WEFT_SHM_BELL_H

#include "runtime/status.h"

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

struct weft_bell_address {
    socklen_t length;
    struct sockaddr_un name;
};

/* Blocking. Until weft_bell_listen, the ranks use it to meet. */
extern int weft_bell_fd;

weft_status weft_bell_open(struct weft_bell_address *address);
void weft_bell_listen(void);
void weft_bell_close(void);

/* From now on the next weft_bell_ring for this rank makes a watched descriptor ready. */
void weft_bell_arm(void);
void weft_bell_ring(int local_rank);

#endif
