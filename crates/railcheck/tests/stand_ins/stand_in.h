/* What the stand-in libraries share. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition)                                          \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "stand-in: broken: %s\n", #condition);  \
            abort();                                                \
        }                                                           \
    } while (0)

/* A GPU's addresses have this bit set, so that the CPU crashes if it follows one. */
#define IN_GPU ((uint64_t)1 << 60)

static inline char *behind(uint64_t address) {
    REQUIRE(address & IN_GPU);
    return (char *)(uintptr_t)(address & ~IN_GPU);
}

/* NCCL_STAND_IN is a fault, for every host; or "FAULT@HOST". Workers get the variables that start with NCCL_. */
static inline int planted(const char *name) {
    const char *value = getenv("NCCL_STAND_IN");
    char here[128], host[64] = "";
    gethostname(host, sizeof host - 1);
    snprintf(here, sizeof here, "%s@%s", name, host);
    return value && (strcmp(value, name) == 0 || strcmp(value, here) == 0);
}

/* Calls in a row take this long each, whatever else the machine does: a late one shortens the next. */
static inline void take_microseconds(long length) {
    static __thread long due;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    long now = clock.tv_sec * 1000000 + clock.tv_nsec / 1000;
    due = (now > due + 50000 ? now : due) + length;
    if (due > now) usleep(due - now);
}
