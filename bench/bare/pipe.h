/* Bytes in order from one process to another, with nothing that MPI needs besides: both ends know
 * each message's length. WITHOUT_COPIES, only a ready notification is transferred. */
#ifndef PIPE_H
#define PIPE_H

#include "../program/job.h"

#include <sched.h>

/* Moves `length` bytes, from `offset` on, between a fragment of a pipe and a message. */
typedef void copy_function(char *fragment, char *message, size_t offset, size_t length);

struct message {
    int peer;
    char *start;
    size_t bytes;
    /* NULL to copy. */
    copy_function *move;
    /* Then it is slow to move, and goes in short fragments. Both ends must agree. */
    int is_scattered;
    size_t done;
};

/* Before the fork. TCP is for two ranks. */
void open_pipes(int over_tcp);
int is_over_tcp(void);

void send_message(struct message out);
void receive_message(struct message in);
void exchange_messages(struct message out, struct message in);

/* For two ranks that strictly take iteration, and so can use the same lines in both directions. */
void send_half_duplex(struct message out);
void receive_half_duplex(struct message in);

/* Waits for all ranks on one counter, and returns the value of each. */
const double *allgather_value(double value);

static inline void yield_if_oversubscribed(void)
{
    if (ranks > 2)
        sched_yield();
}

#endif
