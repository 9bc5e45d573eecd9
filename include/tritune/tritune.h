/* tritune: compile, launch and autotune Triton kernels.
 *
 * Errors. A function that can fail returns a tritune_status and, on failure, describes the cause
 * in its last argument, which may be NULL. Outputs are set only on success unless stated.
 *
 * Ownership. Functions copy what they are given. Bytes that they return are released with free().
 * Every *_free function takes NULL.
 *
 * Threads. Set an object up on one thread. After that any number of threads may launch, tune, save
 * and describe it at once.
 *
 * Growth. A struct that you fill starts with `size`: set it to the struct's sizeof and zero what
 * you do not use. A struct that the library hands you is read-only and may gain fields at its end.
 *
 * Streams. A stream is the driver's own handle (a CUstream, cudaStream_t or hipStream_t), and it
 * selects the context. With a null stream that is the thread's current context or HIP device, or
 * else the primary context of the device that holds the first buffer. The host driver runs at once
 * and ignores the stream. */
#ifndef TRITUNE_TRITUNE_H
#define TRITUNE_TRITUNE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The version of this header. */
#define TRITUNE_VERSION "0.2.0"

/* The version of the library that is loaded. */
const char *tritune_version(void);

/* ---- Errors and the log ---------------------------------------------------------------------- */

/* Whether a function succeeded and, if not, the kind of failure. */
typedef enum tritune_status {
  TRITUNE_OK = 0,
  TRITUNE_INVALID = 1,        /* a bad argument, setting or file; nothing ran */
  TRITUNE_NO_MEMORY = 2,      /* host or device memory ran out */
  TRITUNE_SYSTEM = 3,         /* a file, thread or process could not be used */
  TRITUNE_UNAVAILABLE = 4,    /* no such driver, device, compiler or feature here */
  TRITUNE_NOT_FOUND = 5,      /* a look-up missed */
  TRITUNE_COMPILE_FAILED = 6, /* the compiler refused the source, or crashed on it */
  TRITUNE_DOES_NOT_FIT = 7,   /* the kernel needs more than the device has */
  TRITUNE_TIMED_OUT = 8,      /* a time limit passed */
  TRITUNE_DRIVER = 9,         /* the driver refused; this operation is lost, the context is not */
  TRITUNE_CONTEXT_LOST = 10,  /* a kernel faulted in this process; its context is unusable */
  TRITUNE_NO_CANDIDATE = 11,  /* every candidate was rejected */
  TRITUNE_CHECK_FAILED = 12,  /* a check failed under the fail_on_check setting */
  TRITUNE_NOT_TUNED = 13,     /* no stored result, and tuning is not allowed here */
  TRITUNE_CANCELLED = 14      /* the progress callback said to stop */
} tritune_status;

/* The cause of a failure, in words. */
typedef struct tritune_error {
  char message[16384]; /* UTF-8, always terminated */
} tritune_error;

/* How much a message of the log matters. A warning says that something was not done as usual. */
typedef enum tritune_level {
  TRITUNE_DEBUG = 0,
  TRITUNE_INFO = 1,
  TRITUNE_WARNING = 2
} tritune_level;

/* Receives one message of the log, and the `user` pointer that it was set with. */
typedef void (*tritune_log_fn)(void *user, tritune_level level, const char *message);
/* Sets the process's log callback, which any thread may call. Without one nothing is printed. */
void tritune_log_set(tritune_log_fn log, void *user);

/* ---- Settings -------------------------------------------------------------------------------- */

/* A value for each setting, and optionally a progress callback and an exchange. */
typedef struct tritune_settings tritune_settings;

/* The description of one setting. */
typedef struct tritune_setting {
  const char *name; /* "time_budget"; its variable is TRITUNE_TIME_BUDGET */
  const char *kind; /* "bool", "number", "count", "bytes", "seconds", "text", or choices: "a|b" */
  const char *default_value;
  const char *help;
} tritune_setting;

/* The table of settings; NULL past its end. */
const tritune_setting *tritune_setting_at(size_t index);

/* The defaults, overridden by TRITUNE_* variables. A NULL settings argument means the same. */
tritune_status tritune_settings_create(tritune_settings **settings, tritune_error *error);
/* Sets one setting from text, such as "time_budget" to "2s". An unknown name or a bad value
 * fails. */
tritune_status tritune_settings_set(tritune_settings *settings, const char *name, const char *value,
                                    tritune_error *error);
/* The value in plain form: 0 or 1, or a number with no unit. NULL for an unknown name. */
const char *tritune_settings_get(const tritune_settings *settings, const char *name);
/* Frees the settings. Calls that were configured with them keep their own copies. */
void tritune_settings_free(tritune_settings *settings);

/* How far a tuning has come. */
typedef struct tritune_progress {
  const char *name;  /* the problem's */
  const char *phase; /* "waiting", "compiling", "searching", "checking" or "timing" */
  size_t done, total;
  size_t problems_done, problems_total; /* 0 and 1 outside a batch */
  double best_us;                       /* the best time so far, or 0 */
} tritune_progress;

/* Called on the tuning thread after each step, and ten times a second while it waits. Returning
 * false cancels the tuning and leaves the buffers as they were. */
typedef bool (*tritune_progress_fn)(void *user, const tritune_progress *progress);
/* Sets the progress callback of the tunings that use these settings. */
void tritune_settings_set_progress(tritune_settings *settings, tritune_progress_fn progress,
                                   void *user);

/* A key-value store that several processes share. With one, they agree on every winner, and a
 * batch is divided among them. With NULL callbacks, a batch tunes this rank's share alone. */
typedef struct tritune_exchange {
  size_t size;
  uint32_t rank, ranks;
  void *user;
  /* Stores the text unless the key has a value; succeeds either way. */
  tritune_status (*put)(void *user, const char *key, const char *value, tritune_error *error);
  /* Waits up to `seconds`, which may be 0, and returns the text from malloc() or
   * TRITUNE_NOT_FOUND. */
  tritune_status (*get)(void *user, const char *key, double seconds, char **value,
                        tritune_error *error);
} tritune_exchange;

/* Makes the tunings that use these settings share their winners through the exchange. */
tritune_status tritune_settings_set_exchange(tritune_settings *settings,
                                             const tritune_exchange *exchange,
                                             tritune_error *error);

/* ---- Devices ---------------------------------------------------------------------------------
 * For programs with no GPU runtime of their own; others pass their own streams and memory. */

/* An open device, with a stream. */
typedef struct tritune_device tritune_device;

/* A device's model and limits. */
typedef struct tritune_device_info {
  const char *driver;
  int index;
  const char *name; /* the model */
  const char *arch; /* "sm_90", "gfx942", "x86_64" */
  uint64_t memory_bytes, l2_bytes;
  uint32_t cores; /* multiprocessors */
  uint32_t warp_size, max_threads, max_shared_bytes;
  uint32_t max_grid[3];
  const char *features; /* "sramecc+:xnack-" on hip; otherwise empty */
} tritune_device_info;

/* The drivers that are built in, "cuda", "hip" and "host"; NULL past the last. */
const char *tritune_driver_at(size_t index);
/* Fails with the reason where the driver cannot be loaded or has no device. */
tritune_status tritune_device_count(const char *driver, int *count, tritune_error *error);
/* Opens the device's primary context, which then lasts as long as the process, and a stream. */
tritune_status tritune_device_open(const char *driver, int index, tritune_device **device,
                                   tritune_error *error);
/* The device's model and limits. */
const tritune_device_info *tritune_device_describe(const tritune_device *device);
/* The device's stream, to pass to the functions that take one. */
void *tritune_device_stream(const tritune_device *device);
/* Allocates memory on the device. */
tritune_status tritune_device_alloc(tritune_device *device, size_t bytes, void **memory,
                                    tritune_error *error);
/* Frees memory from tritune_device_alloc. */
void tritune_device_dealloc(tritune_device *device, void *memory);
/* Copies between host and device memory in any direction, on the device's stream, and waits. */
tritune_status tritune_device_copy(tritune_device *device, void *to, const void *from, size_t bytes,
                                   tritune_error *error);
/* Waits until the work on the device's stream has ended. */
tritune_status tritune_device_wait(tritune_device *device, tritune_error *error);
/* Frees what tritune_device_open made, apart from the context. */
void tritune_device_free(tritune_device *device);

/* ---- Types and arguments --------------------------------------------------------------------- */

/* The type of a parameter, of an argument, or of a buffer's elements. */
typedef enum tritune_type {
  TRITUNE_BYTES = 0, /* a buffer of unknown type, compared bit for bit */
  TRITUNE_BOOL = 1,
  TRITUNE_I8 = 2,
  TRITUNE_U8 = 3,
  TRITUNE_I16 = 4,
  TRITUNE_U16 = 5,
  TRITUNE_I32 = 6,
  TRITUNE_U32 = 7,
  TRITUNE_I64 = 8,
  TRITUNE_U64 = 9,
  TRITUNE_F16 = 10,
  TRITUNE_BF16 = 11,
  TRITUNE_F32 = 12,
  TRITUNE_F64 = 13,
  TRITUNE_F8E4M3 = 14,    /* buffers only; the kind without infinities */
  TRITUNE_F8E5M2 = 15,    /* buffers only */
  TRITUNE_POINTER = 16,   /* as a buffer's type: a table of device pointers */
  TRITUNE_DESCRIPTOR = 17 /* parameters only */
} tritune_type;

/* "f32", "bf16", "pointer"; NULL for a value that is no type. */
const char *tritune_type_name(tritune_type type);
/* The size of one value of the type, in bytes. */
size_t tritune_type_size(tritune_type type);

/* Whether a kernel reads or writes the memory behind a pointer. */
typedef enum tritune_access {
  TRITUNE_ACCESS_UNKNOWN = 0,
  TRITUNE_READ = 1,
  TRITUNE_WRITE = 2,
  TRITUNE_READ_WRITE = 3,
  /* Buffers only, after all others. It is no argument, but an array that arguments are views of. A
   * kernel that reads beyond such a view then finds the array's values while it is tuned, too. */
  TRITUNE_STORAGE = 4
} tritune_access;

/* A tensor for the TMA unit, row-major and in elements. */
typedef struct tritune_descriptor {
  void *data; /* ignored in a call, where it comes from the next buffer */
  uint32_t
      element; /* a CUtensorMapDataType: 0 to 12, or 14 for padded fp4, whose shape is in bytes */
  uint32_t swizzle;  /* a CUtensorMapSwizzle, 0 to 3 */
  uint32_t oob_fill; /* 0 for zero, 1 for NaN */
  uint32_t rank;
  uint64_t shape[5], strides[5];
  uint32_t block[5];
} tritune_descriptor;

/* For example {TRITUNE_I32, {.i32 = n}}. */
typedef struct tritune_arg {
  tritune_type type;
  union {
    uint64_t u64;
    int64_t i64;
    uint32_t u32;
    int32_t i32;
    uint16_t u16; /* also the bits of an f16 or bf16 */
    int16_t i16;
    uint8_t u8;
    int8_t i8;
    bool boolean;
    float f32;
    double f64;
    void *pointer;          /* TRITUNE_POINTER, in a kernel's launch */
    uint64_t bytes_to_zero; /* TRITUNE_POINTER, in a call: the next buffer, so much cleared first */
    const tritune_descriptor *descriptor;
  } value;
} tritune_arg;

/* ---- Kernels: code that takes its grid and arguments at each launch -------------------------- */

/* One function's source or image, with its parameters and launch options. */
typedef struct tritune_kernel tritune_kernel;
/* A kernel that has been loaded into one context, and is ready to launch there. */
typedef struct tritune_launcher tritune_launcher;

/* One parameter of a kernel. */
typedef struct tritune_param {
  tritune_type type;
  tritune_access access; /* what the code does through it; read from the PTX when unknown */
  uint64_t divisibility; /* an address or integer must be a multiple of this, unless it is 0 */
  const char *name;      /* optional, for messages */
  /* Optional, for a descriptor: the element, swizzle, rank and block that the code expects. */
  const tritune_descriptor *layout;
} tritune_param;

/* Flags for the `options` of a tritune_kernel_spec. */
enum {
  TRITUNE_COOPERATIVE = 1, /* all programs are resident at once */
  TRITUNE_DEPENDENT = 2    /* programmatic dependent launch */
};

/* All that defines a kernel. */
typedef struct tritune_kernel_spec {
  size_t size;
  const char *driver;
  const char *name;   /* the entry point */
  const char *source; /* PTX for cuda, C for host, none for hip; optional beside an image */
  const void *image;  /* a cubin, an hsaco, or a shared object that tritune compiled */
  size_t image_size;
  const tritune_param *params; /* without Triton's hidden scratch and profiling pointers */
  size_t param_count;
  uint32_t num_warps; /* 0 means 1 on the host */
  uint32_t num_ctas;  /* 0 means 1 */
  uint32_t shared_bytes;
  uint32_t scratch_bytes, scratch_align; /* global scratch for each program */
  uint32_t options;                      /* TRITUNE_COOPERATIVE, TRITUNE_DEPENDENT */
  uint32_t compute_capability;           /* the source's target, 90 for 9.0; optional */
  uint32_t registers, spill_bytes;       /* of the image; read from it when 0 */
  const char *ttir;                      /* optional, only carried along */
  const char *metadata;                  /* optional, only carried along */
  const char *image_arch; /* ignored when given; read from the image: "sm_90", "gfx942" or empty */
} tritune_kernel_spec;

/* Makes a kernel from its spec. It is compiled and loaded only when it is needed. */
tritune_status tritune_kernel_create(const tritune_kernel_spec *spec, tritune_kernel **kernel,
                                     tritune_error *error);
/* The kernel's spec, which belongs to the kernel. */
const tritune_kernel_spec *tritune_kernel_describe(const tritune_kernel *kernel);
/* A kernel file is tritune's container, with an open signature. */
tritune_status tritune_kernel_load(const void *bytes, size_t size, tritune_kernel **kernel,
                                   tritune_error *error);
/* Writes the bytes of a kernel file, which tritune_kernel_load reads. */
tritune_status tritune_kernel_save(const tritune_kernel *kernel, void **bytes, size_t *size,
                                   tritune_error *error);
/* Compiles the kernel if need be and loads it into the stream's context, once. The launcher
 * belongs to the kernel. */
tritune_status tritune_kernel_bind(tritune_kernel *kernel, const tritune_settings *settings,
                                   void *stream, const tritune_launcher **launcher,
                                   tritune_error *error);
/* Launches on any stream of the bound context: no lock, no host allocation, and no query but
 * for the current device where HIP has several. */
tritune_status tritune_launcher_launch(const tritune_launcher *launcher, void *stream,
                                       const uint32_t grid[3], const tritune_arg *args,
                                       size_t arg_count, tritune_error *error);
/* Calls that hold the kernel keep it alive. Keep it while a graph that captured it may run, and
 * free it before destroying a context that it was bound to. The same goes for a call. */
void tritune_kernel_free(tritune_kernel *kernel);

/* ---- Calls: one or more configs, each a kernel with its grid and scalars fixed --------------- */

/* The configs to choose among. A launch of a call gives only the buffers. */
typedef struct tritune_call tritune_call;

/* The most axes that a buffer's shape may have. */
#define TRITUNE_MAX_RANK 16

/* Only `data` is needed to launch. Tuning copies, guards and compares what it knows the size and
 * type of; with no size it works in place. */
typedef struct tritune_buffer {
  void *data;
  size_t bytes; /* 0 if unknown; ignored where there is a shape */
  tritune_type type;
  /* A promise: READ must not change; WRITE is to be written whole, whatever it held. */
  tritune_access access;
  uint32_t rank;
  const int64_t *shape;   /* optional */
  const int64_t *strides; /* in elements; NULL for row-major */
} tritune_buffer;

/* One way to run a call: a kernel, its grid and its scalar arguments. */
typedef struct tritune_config {
  size_t size;
  const char *description;
  tritune_kernel *kernel; /* NULL only in a backend's list */
  uint32_t grid[3];
  bool is_default;         /* a call's first config is its default unless one says so */
  const tritune_arg *args; /* each pointer or descriptor takes the next buffer */
  size_t arg_count;
  /* Stands for the config's code and options in the store. Needed where there is no kernel. */
  const char *identity;
  uint64_t tag;           /* a backend's own */
  uint64_t scratch_bytes; /* for a config that its backend launches */
  /* From a backend's compile: the backend launches it all the same, and the kernel only tells the
   * parameters' names and what the code does through them. */
  bool launched_by_backend;
} tritune_config;

/* An input that a result overwrites. Tuning needs it only where the buffer's size is unknown. */
typedef struct tritune_alias {
  uint32_t input, output;
  uint64_t bytes;
} tritune_alias;

/* All that defines a call, apart from its configs. */
typedef struct tritune_call_spec {
  size_t size;
  const char *driver;
  const char *name;
  const void *metadata; /* optional, only carried along */
  size_t metadata_size;
  const tritune_alias *aliases;
  size_t alias_count;
  /* Optional: stands for the scalars, grids and buffer shapes in the store's key. The `buckets`
   * setting rounds the sizes in one such as "M=100, N=4096". */
  const char *key;
  /* Optional: the name of the candidate set. With one, even a single config is saved as a set. */
  const char *set_name;
} tritune_call_spec;

/* Makes a call that has no configs yet. */
tritune_status tritune_call_create(const tritune_call_spec *spec, tritune_call **call,
                                   tritune_error *error);
/* Adds a config after the call's others. */
tritune_status tritune_call_add(tritune_call *call, const tritune_config *config,
                                tritune_error *error);
/* Copies the settings. Without this, a call reads the TRITUNE_* variables when it needs them. */
tritune_status tritune_call_configure(tritune_call *call, const tritune_settings *settings,
                                      tritune_error *error);
/* The call's spec, which belongs to the call. */
const tritune_call_spec *tritune_call_describe(const tritune_call *call);
/* The call's own configs; NULL past the last. A winner that is a matmul's algorithm has none. */
const tritune_config *tritune_call_config(const tritune_call *call, size_t index);

/* The forms in which a call can be saved. */
typedef enum tritune_format {
  TRITUNE_FORMAT_CALL = 0,  /* jaxlib's, compressed; the container where that cannot hold it */
  TRITUNE_FORMAT_PROTO = 1, /* jaxlib's, not compressed */
  TRITUNE_FORMAT_STATE = 2  /* jaxlib's ahead-of-time state; every kernel needs an image */
} tritune_format;

/* Reads any of the formats, and the hsaco files that a call from jaxlib on ROCm names. */
tritune_status tritune_call_load(const void *bytes, size_t size, tritune_call **call,
                                 tritune_error *error);
/* Writes the call as bytes, which tritune_call_load reads. */
tritune_status tritune_call_save(const tritune_call *call, tritune_format format, void **bytes,
                                 size_t *size, tritune_error *error);
/* A copy with images inside, for `arch` ("sm_90") or, if NULL, the kernels' own target. Needs no
 * device. A config that does not compile keeps its source, with a warning; it fails if none do. */
tritune_status tritune_call_compile(const tritune_call *call, const char *arch,
                                    tritune_call **compiled, tritune_error *error);
/* Launches the winner, choosing it first if this is the call's first use in the context. The
 * buffers end as if the winner had run exactly once. Surplus buffers are ignored. Buffers that are
 * smaller than those that the winner was checked on get a choice of their own. Under the
 * `background` setting, an interim config runs until the winner is known. */
tritune_status tritune_call_launch(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                   size_t buffer_count, tritune_error *error);
/* Frees the call. Keep it while a graph that captured it may run. */
void tritune_call_free(tritune_call *call);

/* ---- Spaces: configs that are searched, and never listed whole --------------------------------
 * A point of a space holds, for each parameter in order, the index of one of its values. */

/* One parameter of a space, with the values that it may take. */
typedef struct tritune_parameter {
  const char *name;
  /* As descriptions show them. If all are numbers, near ones are taken to behave alike. */
  const char *const *values;
  size_t value_count;
} tritune_parameter;

/* All combinations of the parameters' values, less those that `allows` refuses. */
typedef struct tritune_space {
  size_t size;
  const tritune_parameter *parameters; /* up to 32 */
  size_t parameter_count;
  /* Optional: points to try first, one after another. The first is the default config. */
  const uint32_t *starts;
  size_t start_count;
  /* Optional. Says whether a point belongs to the space. A failure ends the search. */
  tritune_status (*allows)(void *user, const uint32_t *point, bool *allowed, tritune_error *error);
  void *user;
} tritune_space;

/* The tuner's search, for a program that compiles and measures by itself. It is for one thread at a
 * time. Equal seeds and equal answers give equal questions. Of the settings, it reads `effort`. */
typedef struct tritune_search tritune_search;

/* Starts a search of the space. */
tritune_status tritune_search_create(const tritune_space *space, const tritune_settings *settings,
                                     uint64_t seed, tritune_search **search, tritune_error *error);
/* Writes the next point to try, or returns TRITUNE_NOT_FOUND if the search wants no more. Any
 * number may be outstanding, and an answer to one of those can make it want more again. */
tritune_status tritune_search_ask(tritune_search *search, uint32_t *point, tritune_error *error);
/* Answers for a point, which need not have been asked for. A time of INFINITY says that it failed,
 * and `compile_seconds` may be 0 if it is not known. */
tritune_status tritune_search_tell(tritune_search *search, const uint32_t *point, double time_us,
                                   double compile_seconds, tritune_error *error);
/* The seconds after which a compile is best ended and told as failed; INFINITY at first. */
double tritune_search_compile_limit(const tritune_search *search);
/* Frees the search, whether or not it has ended. */
void tritune_search_free(tritune_search *search);

/* ---- Tuning ---------------------------------------------------------------------------------- */

/* Whether a config passed the checks and, if not, why. */
typedef enum tritune_verdict {
  TRITUNE_VERDICT_PASSED = 0,
  TRITUNE_VERDICT_COMPILE_FAILED = 1,
  TRITUNE_VERDICT_DOES_NOT_FIT = 2,
  TRITUNE_VERDICT_SPILLS = 3,
  TRITUNE_VERDICT_EXECUTION_FAILED = 4,
  TRITUNE_VERDICT_TIMED_OUT = 5,
  TRITUNE_VERDICT_OUT_OF_BOUNDS = 6,
  TRITUNE_VERDICT_WRONG_RESULT = 7,
  TRITUNE_VERDICT_NOT_REACHED = 8,
  TRITUNE_VERDICT_COMPILE_CUT = 9
} tritune_verdict;

/* "passed", "wrote out of bounds"; NULL for a value that is no verdict. */
const char *tritune_verdict_name(tritune_verdict verdict);

/* One config's verdict and time. */
typedef struct tritune_outcome {
  const char *description;
  const char *backend; /* "call" for the call's own configs, which come first and in order */
  uint64_t tag;
  tritune_verdict verdict;
  const char *message; /* the cause; empty if it passed */
  /* The fastest's median times this one's ratio to it; half the interquartile range. */
  double time_us, spread_us; /* 0 if not timed */
  uint32_t samples, registers, spill_bytes;
  uint64_t scratch_bytes;
  bool stored; /* an earlier tuning's verdict */
} tritune_outcome;

/* The result of a tuning: the winner, every config's outcome, and what the tuning cost. */
typedef struct tritune_report {
  const char *name;
  const char *device;
  /* "tuned", "stored", "shared" (by another process), "default", "first", "only" or "none". Until
   * a tuning in the background ends, it is "interim" or "borrowed" (from another bucket). */
  const char *choice;
  const tritune_outcome *winner; /* NULL if there is none */
  const tritune_outcome *const *outcomes;
  size_t outcome_count;
  const char *const *notes; /* what was not done as usual; each was also logged as a warning */
  size_t note_count;
  bool partial; /* the time budget ran out */
  uint32_t compiled, timed_launches;
  double compile_seconds, measure_seconds;
  const char *json; /* all of this as one line of the log file */
} tritune_report;

/* Chooses the winner for the stream's context, unless that is done, and leaves the buffers as they
 * were. `report` may be NULL. It is set on failure too: to NULL, or to the verdicts so far. */
tritune_status tritune_call_tune(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                 size_t buffer_count, const tritune_report **report,
                                 tritune_error *error);
/* Frees a report from tritune_call_tune or tritune_call_begin. */
void tritune_report_free(const tritune_report *report);
/* The chosen config as a call of its own, with its image or its matmul's algorithm inside. */
tritune_status tritune_call_winner(tritune_call *call, void *stream, tritune_call **winner,
                                   tritune_error *error);

/* Computes the right answer in the buffers given, which are copies of the caller's, by work on the
 * stream. */
typedef tritune_status (*tritune_reference_fn)(void *user, void *stream,
                                               const tritune_buffer *buffers, size_t buffer_count,
                                               tritune_error *error);
/* Has the candidates compared with what the reference writes, in place of the vote. Setting another
 * on a call that has a winner makes its next launch choose again. */
void tritune_call_set_reference(tritune_call *call, tritune_reference_fn reference, void *user);

/* A further source of candidates: a library, or a compiler that is run only when needed. */
typedef struct tritune_backend {
  size_t size;
  const char *name;
  bool trusted; /* its first config that runs cleanly is the reference */
  void *user;
  /* Adds the backend's configs to `configs` with tritune_call_add. TRITUNE_UNAVAILABLE costs a
   * warning; any other failure ends the tuning. */
  tritune_status (*list)(void *user, void *stream, const tritune_buffer *buffers,
                         size_t buffer_count, tritune_call *configs, tritune_error *error);
  /* Optional. Prepares a config that was listed without a kernel, from several threads at once.
   * Adding a config to `compiled` makes it a kernel candidate. The store remembers
   * TRITUNE_COMPILE_FAILED and TRITUNE_DOES_NOT_FIT; other failures are tried again. */
  tritune_status (*compile)(void *user, const tritune_config *config, tritune_call *compiled,
                            tritune_error *error);
  /* Optional. Asks the compile calls under way to return soon. One that fails for that, though its
   * tuning still wants it, is made again. */
  void (*interrupt)(void *user);
  /* Runs a config that has no kernel, in this process. */
  tritune_status (*launch)(void *user, const tritune_config *config, void *stream,
                           const tritune_buffer *buffers, size_t buffer_count, void *scratch,
                           tritune_error *error);
  /* Optional. Called when the call is freed. */
  void (*release)(void *user);
  /* Optional. Joins the store's key: for a trusted backend, what it computes. */
  const char *key;
  /* Optional, for one backend of a call. Its points are searched, and `list` may then be NULL. The
   * `key` should stand for the space's condition too. */
  const tritune_space *space;
  /* Needed with a space. Adds the one config of a point to `configs`, as `list` would, on the
   * tuning thread. TRITUNE_COMPILE_FAILED and TRITUNE_DOES_NOT_FIT cost only that point. */
  tritune_status (*list_point)(void *user, const uint32_t *point, tritune_call *configs,
                               tritune_error *error);
} tritune_backend;

/* For a backend's `compile` to call a few times a second and when it ends, with the call that it
 * was given and the processor time that the config has taken so far. If it returns false, `compile`
 * should return TRITUNE_CANCELLED. A backend that never calls it has no compile cut. */
bool tritune_compile_continues(tritune_call *compiled, double seconds);

/* Has the backend's configs compete with the call's own. */
tritune_status tritune_call_add_backend(tritune_call *call, const tritune_backend *backend,
                                        tritune_error *error);

/* Says that the call is a matrix product, so that cuBLASLt joins its tuning as a trusted backend.
 * The formula names buffers by number: "2 = 0 @ 1", "2 += 0 @ 1.T, tf32". Shapes, strides and
 * types are the buffers' own. Without the library, tuning goes on with a warning. */
tritune_status tritune_call_add_matmul(tritune_call *call, const char *formula,
                                       tritune_error *error);
/* The call's formula, which is saved with it; NULL if it has none. */
const char *tritune_call_matmul(const tritune_call *call);

/* ---- Tuning in the background ------------------------------------------------------------------
 * Under the `background` setting, tritune_call_launch leaves the tuning to one thread of the
 * library's, which works on a snapshot of the buffers. A backend's functions and the log callback
 * then run on that thread too, and the progress callback does not. Freeing a call that has a
 * backend ends its tuning. A forked child has none of its parent's tunings. */

/* Waits until no tuning is under way in the background, or fails as TRITUNE_TIMED_OUT. Tuning is
 * not held to its share of the device meanwhile. `seconds` may be INFINITY, or 0 to only ask. */
tritune_status tritune_wait(double seconds, tritune_error *error);
/* Ends those tunings, and stores what they have found so far. Call it before destroying a context
 * that they use. The process's exit does the same. */
void tritune_stop(void);

/* The rest is for a front end that launches by itself. */

/* As tritune_call_tune, but it settles for an interim config where it can, and tunes no further. */
tritune_status tritune_call_begin(tritune_call *call, void *stream, const tritune_buffer *buffers,
                                  size_t buffer_count, const tritune_report **report,
                                  tritune_error *error);

/* A tuning for tritune_tune_later to run in the background. */
typedef struct tritune_later {
  size_t size;
  const char *driver;
  const tritune_settings *settings; /* those that the call will have */
  void *user;
  /* Makes the call for these copies of the buffers, on the library's thread and stream. The call
   * stays the front end's, and must last until `done`. */
  tritune_status (*make)(void *user, void *stream, const tritune_buffer *copies, size_t count,
                         tritune_call **call, tritune_error *error);
  /* Comes last, and exactly once. The report may be NULL on failure. After TRITUNE_CANCELLED it can
   * be tried again; after any other failure, tune in the foreground. TRITUNE_DOES_NOT_FIT says
   * that only these buffers were too large. */
  void (*done)(void *user, tritune_status status, const tritune_report *report,
               const char *failure);
} tritune_later;

/* Queues a snapshot of the buffers on the stream, and a tuning on it. TRITUNE_NO_MEMORY says that
 * there is no room now, TRITUNE_NOT_TUNED that the stream is capturing a graph, and
 * TRITUNE_UNAVAILABLE that these buffers have to be tuned in the foreground. Settings that rule the
 * background out, such as in_place, are TRITUNE_INVALID. */
tritune_status tritune_tune_later(const tritune_later *later, void *stream,
                                  const tritune_buffer *buffers, size_t buffer_count,
                                  tritune_error *error);

/* ---- Batches --------------------------------------------------------------------------------- */

/* Several problems that are tuned together, ahead of their use. */
typedef struct tritune_batch tritune_batch;

/* The settings give the batch its progress callback and exchange, and apply to captures. */
tritune_status tritune_batch_create(const tritune_settings *settings, tritune_batch **batch,
                                    tritune_error *error);
/* The call and the device memory must last until the batch is tuned. */
tritune_status tritune_batch_add(tritune_batch *batch, tritune_call *call, void *stream,
                                 const tritune_buffer *buffers, size_t buffer_count,
                                 tritune_error *error);
/* Adds the problems that the `capture` setting wrote to a directory, to run on their driver's
 * device of that index. */
tritune_status tritune_batch_add_captures(tritune_batch *batch, const char *directory,
                                          int device_index, tritune_error *error);
/* Called once for each distinct problem; `failure` is NULL if it has a winner. */
typedef void (*tritune_report_fn)(void *user, const tritune_report *report, const char *failure);
/* Tunes the problems whose name matches the shell pattern `filter` (NULL for all). One failure
 * does not stop the others; the first is returned. `done` may be NULL. */
tritune_status tritune_batch_tune(tritune_batch *batch, const char *filter, tritune_report_fn done,
                                  void *user, tritune_error *error);
/* Frees the batch. The calls that were added to it stay the caller's. */
void tritune_batch_free(tritune_batch *batch);

/* ---- The store, in the settings' cache_dir --------------------------------------------------- */

/* Counts of the store's records and images, and their size in bytes. */
typedef struct tritune_store_totals {
  uint64_t records, images, bytes;
} tritune_store_totals;

/* Receives one record of the store, as one line of JSON. */
typedef void (*tritune_record_fn)(void *user, const char *json);
/* Visits each sound record, and counts the store's files. `visit` and `totals` may be NULL. */
tritune_status tritune_store_list(const tritune_settings *settings, tritune_record_fn visit,
                                  void *user, tritune_store_totals *totals, tritune_error *error);
/* Removes the least recently used files until cache_limit holds, and those unused for
 * `max_age_seconds` if that is positive. */
tritune_status tritune_store_prune(const tritune_settings *settings, double max_age_seconds,
                                   tritune_store_totals *removed, tritune_error *error);
/* Removes all of the store's own files, and nothing else. */
tritune_status tritune_store_clear(const tritune_settings *settings, tritune_store_totals *removed,
                                   tritune_error *error);
/* Adds the store in `directory`. The result does not depend on the order of merges. */
tritune_status tritune_store_merge(const tritune_settings *settings, const char *directory,
                                   tritune_store_totals *added, tritune_error *error);
/* Room for a front end's own compiled code, counted among the images. A miss is
 * TRITUNE_NOT_FOUND; a store that cannot be written costs one warning and no error. The process
 * keeps up to 64 MiB of what a store does not take in memory. */
tritune_status tritune_store_get(const tritune_settings *settings, const char *key, void **bytes,
                                 size_t *size, tritune_error *error);
/* Keeps bytes under a key, for tritune_store_get. */
tritune_status tritune_store_put(const tritune_settings *settings, const char *key,
                                 const void *bytes, size_t size, tritune_error *error);

#ifdef __cplusplus
}
#endif

#endif
