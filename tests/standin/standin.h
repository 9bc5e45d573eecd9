/* A stand-in for libcuda.so.1, with two devices whose memory is the host's. It records calls,
 * injects failures and notes what a real driver would punish. It checks plumbing only.
 *
 * It runs no kernel but the tuner's own scan. A launch takes 1 us for each warp of its block, plus
 * 2, on a clock of its own. It has no IPC, so the worker cannot run. It also
 * loads an hsaco, for the forwarding libamdhip64.
 *
 * A program gets it through LD_LIBRARY_PATH=BUILD/standin, and may set STANDIN_DEVICES (0 to 2),
 * STANDIN_CAPABILITY (90), STANDIN_MPS and STANDIN_INIT_RESULT. With STANDIN_NAME, any other value
 * of CUDA_VISIBLE_DEVICES hides the devices. A C test finds `standin` with dlsym. */
#ifndef TESTS_STANDIN_H
#define TESTS_STANDIN_H

#include "driver/cuda_api.h"

enum {
  STANDIN_MAX_SHARED = 227 << 10,
  STANDIN_OVERSIZED_SHARED = 300 << 10,
  STANDIN_TRACE = 1 << 12
};
enum { STANDIN_INVALID_VALUE = 1, STANDIN_UNKNOWN = 999 };

/* CUDA_MEMCPY2D, which only the forwarding libamdhip64 uses. */
enum { CUDA_UNIFIED = 4 };
typedef struct cuda_copy_2d {
  struct {
    size_t x, y;
    int type;
    void *host, *device, *array;
    size_t pitch;
  } from, to;
  size_t width, height;
} cuda_copy_2d;

typedef struct standin_stream {
  int device;
  bool capturing; /* a test's to set: work on it is then accepted and not done */
  unsigned graph; /* a test's to set: which capture that is */
} standin_stream;

typedef struct standin_function {
  char name[128];
  int device;
  bool from_ptx;
  int max_dynamic_shared, shared_memory_mode, cache_config, non_portable_cluster;
} standin_function;

typedef struct standin_launch {
  standin_function function;
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  unsigned cluster[3], cluster_policy, cooperative, dependent; /* 0 where not given */
  void **params;                                               /* valid only in `on_launch` */
} standin_launch;

/* The arguments of cuTensorMapEncodeTiled. The map that it makes starts with `data`. */
typedef struct standin_tensor_map {
  void *data;
  uint32_t element, rank, interleave, swizzle, promotion, fill;
  uint64_t shape[5], strides[5];
  uint32_t block[5], steps[5];
} standin_tensor_map;

typedef struct standin_live {
  int modules, memory, host_memory, scratch, events, streams, pushed, relaxed;
} standin_live;

typedef struct standin_user_object {
  void (*destroy)(void *data);
  void *data, *graph;
  unsigned references;
} standin_user_object;

typedef struct standin_state {
  /* A test sets these. */
  struct {
    const char *function; /* every call of this one fails; or else */
    size_t call;          /* the call that brings `calls` to this */
    int result;
  } fail;
  int capability;                 /* of contexts that tritune has yet to meet */
  unsigned generation;            /* changing it makes the contexts new ones, under old handles */
  int static_shared, max_threads; /* of every function */
  int captures;                   /* under way, in the global mode */
  unsigned green_cores;           /* of contexts that tritune has yet to meet; 0 for all 4 */
  unsigned load_microseconds;
  double library_microseconds; /* what other stand-ins have added to the clock */
  void (*on_launch)(const standin_launch *launch); /* not for the tuner's own kernels */
  int launch_result;                               /* that may set it, for the one launch */

  /* The stand-in sets these. */
  size_t calls, loads, launches, gates; /* loads and launches leave out the tuner's own kernels */
  const char *trace[STANDIN_TRACE];     /* the first calls' names */
  const char *failed;                   /* the last function that was made to fail */
  size_t filled_bytes;
  standin_launch launch;
  standin_tensor_map map;
  struct {
    char *data;
    size_t size;
    void *stream, *freed_on;
  } scratch, fill;
  standin_user_object user_object; /* the last; a test calls `destroy` for its graph's end */
  int graph_allocations; /* made for a graph that then took a user object; they are not in `live` */
  standin_live live;     /* without the tuner's own module, which lasts as long as its context */
  char misuse[256];      /* the first */
} standin_state;

#endif
