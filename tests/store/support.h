/* What the store's tests share: quick kernels, child processes, and a look at the files. */
#ifndef TESTS_STORE_SUPPORT_H
#define TESTS_STORE_SUPPORT_H

#include <sys/types.h>

#include "rig.h"

enum { N = 1000, SLOW = 300 };

/* Source that differs with `number`. It has `twice` and `twice_and_trap`. On the host it is quick
 * to compile, and has `favoured`, a `twice` that idles unless x[0] is its knob. */
const char *edition(int number);
/* Two configs of the first edition, "slow" and "fast". */
tritune_call *pair(const char *name, int32_t n);
/* Configs "1" to "4" of `favoured`, so that the factor of the input ramp picks the fastest. */
tritune_call *quartet(const char *name, int32_t n);
/* Launches on a ramp of that factor, and checks that the output is twice it. */
const tritune_report *run_on(tritune_call *call, int32_t n, float factor);
#define RUN(call) run_on(call, N, 1)
/* Tunes on the usual buffers, and may fail. */
tritune_status attempt(tritune_call *call, int32_t n);

#define CHOICE(report, how) assert_string_equal((report)->choice, how)
void check_untouched(const tritune_report *report, const char *file, int line);
/* It came from the store, with no compiling and no measuring. */
#define STORED(report) check_untouched(report, __FILE__, __LINE__)
/* The candidates that were judged or timed in this tuning. */
size_t count_fresh(const tritune_report *report);

/* A path in the test's directory. */
char *place(const char *name);
/* Moves to the store of that name, which shares nothing with any other. */
char *use_store(const char *name);
tritune_store_totals store_totals(void);
/* The regular files under a directory whose path holds `part`, sorted and ending with NULL. */
char **files_under(const char *directory, const char *part);
size_t count_files(const char *directory, const char *part);
void write_file(const char *path, const void *bytes, size_t size);
void copy_files(const char *from, const char *to);

/* Zeroed memory that children write to, until the program ends. */
void *shared_memory(size_t bytes);
/* Returns 0 in the child, where a failed assertion aborts. It ends with _exit(). */
pid_t start_child(void);
/* The exit status, or minus the signal. */
int ending_of(pid_t child);
void make_writable(const char *directory, bool writable);
/* In a child: makes the directory read-only, and gives up root's right to ignore that. */
void lose_write_access(const char *directory);

/* A backend whose configs have no kernel until it is asked to compile them. As a front end does, it
 * keeps its code in the store. */
typedef struct front_end {
  tritune_call *configs;     /* what it compiles to; their descriptions are their identities */
  const char *failing;       /* the description of one that does not compile, or NULL */
  tritune_status failure;    /* how */
  _Atomic(int) asked, built; /* calls to compile, and those that the store did not answer */
} front_end;

/* `key` may be NULL. */
tritune_call *call_through(front_end *backend, const char *name, const char *key);

/* What a batch reported. */
typedef struct tally {
  size_t reports, tuned, stored, shared, failures;
  size_t compiled, timed_launches;
  char names[512], failure[4096]; /* each followed by a line break */
} tally;

void count_report(void *user, const tritune_report *report, const char *failure);
tritune_batch *new_batch(void);
/* With a ramp of that factor as its input. */
void add_to_batch(tritune_batch *batch, tritune_call *call, int32_t n, float factor);
/* Tunes and frees the batch. */
tritune_status finish_batch(tritune_batch *batch, const char *filter, tally *result);

#endif
