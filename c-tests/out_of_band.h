/* Signaling between ranks, and process statistics, without calling MPI. */
#ifndef OUT_OF_BAND_H
#define OUT_OF_BAND_H

#include "check.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

static inline void sleep_ms(int milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

/* A flag is a file in the job's working directory. */
static inline void set_flag(const char *name)
{
    CHECK_EQ(close(creat(name, 0600)), 0);
}

static inline int is_flag_set(const char *name)
{
    return access(name, F_OK) == 0;
}

/* Waits for the flag and clears it. */
static inline void wait_and_clear_flag(const char *name)
{
    for (int waited = 0; unlink(name); waited++) {
        CHECK_THAT(waited < 30000, "timed out waiting for the flag '%s'", name);
        sleep_ms(1);
    }
}

/* A value in kB from /proc/self/status, such as "VmSize". */
static inline long get_status_kilobytes(const char *field)
{
    char line[256];
    long kilobytes = -1;
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field)))
            kilobytes = atol(line + strlen(field) + 1);
    fclose(status);
    CHECK(kilobytes >= 0);
    return kilobytes;
}

/* Without the pages of program files, which vary with the kernel's read-ahead. */
static inline long get_resident_kilobytes(void)
{
    return get_status_kilobytes("RssAnon") + get_status_kilobytes("RssShmem");
}

#endif
