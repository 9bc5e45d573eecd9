/* The narrow interface that every kind of device implements. */
#ifndef TT_DRIVER_DRIVER_H
#define TT_DRIVER_DRIVER_H

#include <pthread.h>

#include "base/error.h"
#include "driver/scan.h"

typedef struct tt_driver tt_driver;

/* Ends the message of a driver's failure that says nothing about the kernel that met it. */
#define TT_MACHINE_TROUBLE "; the machine may be at fault, not the kernel"

/* One for each driver context that has been seen. It is never freed. */
typedef struct tt_context {
  const tt_driver *driver;
  tritune_device_info info;
  char name[256], arch[72];
  char identity[40];    /* tells this device from every other on the machine */
  int runtime_version;  /* the vendor driver's */
  const char *library;  /* optional: the vendor's, where the worker might not find it by name */
  uint32_t capability;  /* 90 for 9.0; 0 but on CUDA */
  uint32_t max_cluster; /* 1 where there are no clusters */
  uint32_t max_axis_threads; /* in a grid's row of blocks; 0 for no limit */
  size_t granule;            /* device memory is taken in multiples of this */
  uint64_t cache_bytes;      /* optional: what a cold cache must evict, if more than the L2 */
  bool is_partition;         /* it has fewer cores than the worker's context would */
  bool shares_faults;        /* with other processes, as under MPS */
  pthread_mutex_t modules_lock;
  struct tt_module *modules; /* the launch layer's */
} tt_context;

struct tritune_device {
  tt_context *context;
  void *stream;
};

/* What entering a context replaced. */
typedef struct tt_scope {
  tt_context *context;
  int previous, previous_device;
} tt_scope;

typedef enum tt_memory_kind {
  TT_DEVICE_MEMORY,
  TT_SHARED_MEMORY, /* device memory that another process can map, and nothing beside it */
  TT_HOST_MEMORY,   /* host memory that kernels can reach */
  TT_MAPPED_MEMORY  /* another process's shared memory */
} tt_memory_kind;

/* With its `file` replaced by the receiver's, shared memory is all that `map` needs. */
typedef struct tt_memory {
  char *data;
  size_t size;
  tt_memory_kind kind;
  int file; /* -1 if there is none */
  unsigned char handle[64];
  /* Folded memory is `size` bytes that are mapped again and again over `span` bytes of addresses,
   * with nothing mapped on either side. For other memory this is 0. */
  size_t span;
} tt_memory;

typedef struct tt_function {
  void *module, *handle;
  uint32_t max_threads, static_shared, registers, local_bytes;
  void *image; /* a copy, for a driver that needs one */
} tt_function;

typedef struct tt_dispatch {
  void *function;
  uint32_t grid[3]; /* in blocks */
  uint32_t threads, shared_bytes, options;
  const uint32_t *cluster; /* NULL for none */
  void **params;
  char *scratch;
  size_t scratch_step; /* from one program's scratch to the next */
} tt_dispatch;

typedef struct tt_tensor_map {
  _Alignas(128) unsigned char bytes[128];
} tt_tensor_map;

/* Timestamps on a stream, and a gate that holds the stream while work is queued behind it. */
typedef struct tt_timer tt_timer;
enum { TT_TIMER_MARKS = 128 };
#define TT_GATE_SECONDS 0.1

struct tt_driver {
  const char *name;
  double bytes_per_microsecond; /* about the most that a kernel can touch */
  bool scans_on_host;           /* through copies, so that it cannot store to single elements */
  tritune_status (*count)(int *count, tritune_error *error);
  tritune_status (*open)(int index, tt_context **context, tritune_error *error);
  /* Optional: changes the environment so that a new program may see only the device of that
   * identity. Each call tries another way to name it, and false says that none is left. */
  bool (*show_only)(const char *identity);
  /* The stream's context. `pointer`, which may be NULL, helps where there is none. */
  tritune_status (*locate)(void *stream, const void *pointer, tt_context **context, bool *capturing,
                           tritune_error *error);
  /* Makes the context current, and shields this thread's work from graph captures under way. */
  tritune_status (*enter)(tt_context *context, tt_scope *scope, tritune_error *error);
  void (*leave)(tt_scope *scope);
  /* Needs no `enter`. */
  tritune_status (*launch)(tt_context *context, const tt_dispatch *dispatch, void *stream,
                           tritune_error *error);

  /* All that follows is called between `enter` and `leave`. */
  tritune_status (*stream_create)(void **stream, tritune_error *error);
  void (*stream_destroy)(void *stream);
  tritune_status (*wait)(void *stream, tritune_error *error);

  /* Optional, as a set, for a driver that queues work. An event marks a place on a stream. */
  tritune_status (*event_record)(void *stream, void **event, tritune_error *error);
  tritune_status (*event_query)(void *event, bool *is_reached, tritune_error *error);
  void (*event_destroy)(void *event);

  /* Takes `size` and `kind` from `memory`, and sets the rest. */
  tritune_status (*alloc)(tt_memory *memory, tritune_error *error);
  tritune_status (*map)(tt_memory *memory, tritune_error *error);
  void (*dealloc)(tt_memory *memory);
  /* Optional, as a pair. Maps folded memory from its `file`, or makes that first if it is -1. The
   * size is a multiple of the context's granule, and the span of the size. */
  tritune_status (*fold)(const tt_context *context, tt_memory *memory, tritune_error *error);
  void (*unfold)(tt_memory *memory);
  uint64_t (*free_bytes)(void);
  bool (*is_pointer)(uint64_t value); /* whether memory is mapped there */
  tritune_status (*copy)(void *to, const void *from, size_t size, void *stream,
                         tritune_error *error);
  tritune_status (*fill)(void *to, uint8_t byte, size_t size, void *stream, tritune_error *error);
  /* Ordered on the stream. `prepare` has readied the context for it. */
  tritune_status (*scratch_alloc)(tt_context *context, size_t size, void *stream, void **scratch,
                                  tritune_error *error);
  void (*scratch_free)(void *scratch, void *stream);

  /* The image is followed by a zero byte. The context's modules are locked for `load` alone. */
  tritune_status (*load)(const void *image, size_t size, const char *name, tt_function *function,
                         tritune_error *error);
  void (*unload)(tt_function *function);
  /* Optional: readies a function for launches with the kernel's resources. */
  tritune_status (*prepare)(tt_context *context, const tt_function *function,
                            const tritune_kernel_spec *kernel, tritune_error *error);
  /* Optional. */
  tritune_status (*encode)(const tritune_descriptor *descriptor, uint32_t width, tt_tensor_map *map,
                           tritune_error *error);

  /* Optional: loads what `scan` and timers need, if that has not been done. */
  tritune_status (*warm_up)(tt_context *context, tritune_error *error);
  tritune_status (*scan)(tt_context *context, const tt_scan_job *job, void *stream,
                         tritune_error *error);
  tritune_status (*timer_create)(tt_context *context, tt_timer **timer, tritune_error *error);
  void (*timer_destroy)(tt_timer *timer);
  tritune_status (*timer_mark)(tt_timer *timer, size_t mark, void *stream, tritune_error *error);
  /* From an even mark to the next, once the stream has passed both. */
  tritune_status (*timer_read)(tt_timer *timer, size_t mark, double *microseconds,
                               tritune_error *error);
  /* Optional, as a pair: a driver that runs work at once has no launch time to hide. */
  tritune_status (*gate_close)(tt_timer *timer, void *stream, tritune_error *error);
  void (*gate_open)(tt_timer *timer);
  /* Optional, as a set: work that is recorded once and replayed with no gaps from the host. A
   * recording that has begun must be ended. */
  tritune_status (*graph_begin)(void *stream, tritune_error *error);
  tritune_status (*graph_end)(void *stream, void **graph, tritune_error *error);
  tritune_status (*graph_launch)(void *graph, void *stream, tritune_error *error);
  void (*graph_destroy)(void *graph);
};

extern const tt_driver tt_cuda_driver, tt_hip_driver, tt_host_driver;

tritune_status tt_driver_find(const char *name, const tt_driver **driver, tritune_error *error);
tritune_status tt_memory_alloc(const tt_context *context, tt_memory_kind kind, size_t size,
                               tt_memory *memory, tritune_error *error);
/* Also takes memory that is zeroed, and leaves it so. */
void tt_memory_free(const tt_context *context, tt_memory *memory);
/* Copies and waits. */
tritune_status tt_copy_now(const tt_context *context, void *to, const void *from, size_t size,
                           void *stream, tritune_error *error);

#endif
