/* The warm launch of a Triton kernel, with no Python frame in it. Whatever is new is left to
 * Python.
 *
 *   dispatcher   the C half of a decorated kernel
 *   owner        the Autotuner whose attributes it reads, which may be the same object
 *   launch       one use of it, with the arguments bound to their parameters
 *   entry        what is kept for one config: a ConfigEntry of _launching/launcher.py
 *   variant      a config's code for one fingerprint (scan.h), with its argument map
 *
 * A launch finds its entry by Triton's key (config.c), its variant by fingerprint (variant.c) and
 * its grid (grid.c), and then launches through the argument map. The GIL guards all of this. */
#ifndef TRITUNE_PYTHON_DISPATCHER_H
#define TRITUNE_PYTHON_DISPATCHER_H

#include "argument_map.h"
#include "dicts.h"

enum { MAX_PARAMS = 512 };

/* The members of the tuple that _prepare takes, of an entry, and of a variant. */
enum {
  NAMES,
  INDEXES,
  FLAGS,
  OWNER,
  ENTRIES,
  PLAIN_ENTRY,
  RUN_HOOKS,
  BASE_MEMBERS,
  BASE_RUN,
  FUNCTION_ATTRIBUTES,
  FUNCTION_MEMBERS,
  FUNCTION_RUN,
  STATE_SIZE
};
enum { ENTRY_PRESETS, ENTRY_TEMPLATE, ENTRY_VARIANTS, ENTRY_HOOKED, ENTRY_SNAPSHOT };
enum { VARIANT_MAP, VARIANT_RESULT, VARIANT_WATCHED };
enum { RECENT_PARTS = 48 };

typedef struct dispatcher {
  PyObject ob_base;
  PyObject *state;
  PyObject *parts[STATE_SIZE]; /* borrowed from `state` */
  /* Most launches are like the one before. */
  PyObject *last_entry;
  const PyObject *last_config;   /* borrowed from it */
  const snapshot *last_snapshot; /* likewise */
  struct recent {
    PyObject *fingerprint, *entry, *variant;
    const argument_map *map;
    const char *bytes; /* of the fingerprint */
    PyObject *watched;
  } last;
  PyObject *last_key, *last_parts[RECENT_PARTS]; /* and its members, borrowed */
  Py_ssize_t repeats;                            /* of that key */
  PyObject *cached_key; /* its equal in the owner's `cache`, once that is worth finding */
  PyObject *attributes; /* the owner's __dict__, or else the object's */
  struct {
    Py_ssize_t configs, cache, keys, best_config, run, function_run, cached_key;
  } positions; /* dicts.h */
  const char *flags;
  Py_ssize_t count, positional;
  int variadic;        /* the parameter after the positional ones takes the rest as a tuple */
  int checks_one;      /* even a single config goes to the tuner */
  bool asks_first;     /* Python has something to do before the next launch */
  PyObject *key_names; /* a tuple of the owner's `keys` */
  PyObject *buckets;   /* for each parameter, its bounds or None; NULL if none has any */
  Py_ssize_t key_count;
  short keys[MAX_PARAMS];      /* the parameters that they name */
  PyObject *names[MAX_PARAMS]; /* borrowed */
} dispatcher;

typedef struct launch {
  dispatcher *self;
  PyObject *const *args;
  Py_ssize_t positional, keywords;
  PyObject *names; /* of the keywords */
  long device_index;
  bool is_run;                  /* `grid` and `warmup` are among them */
  bool is_observed;             /* by Triton's launch hooks */
  PyObject *grid, *warmup;      /* borrowed */
  PyObject *device, *rest;      /* owned */
  PyObject *values[MAX_PARAMS]; /* borrowed; NULL where not given */
  tensor_facts tensors[MAX_PARAMS];
  short targets[MAX_PARAMS]; /* each keyword's parameter, or one of the two below */
} launch;

enum { AN_OPTION = -1, NO_ARGUMENT = -2 };

static inline PyObject *item(PyObject *tuple, Py_ssize_t index) {
  return PyTuple_GetItem(tuple, index);
}

extern PyMethodDef bucket_functions[], relaunch_functions[];
bool add_dispatcher(PyObject *module);

PyObject *slice(PyObject *const *values, Py_ssize_t from, Py_ssize_t to);
/* self.method(subject, grid, args, kwargs) */
PyObject *ask_python(const launch *call, const char *method, PyObject *subject);

/* A size's bucket's upper end, and any other value as it is. */
PyObject *round_up(PyObject *value, PyObject *bounds);
/* Triton's key: the values that `key` names, rounded up if they are bucketed, then every dtype, in
 * the caller's order. A device of another model than the first adds its name. */
PyObject *find_key(launch *call);
PyObject *find_entry(launch *call);
PyObject *launch_entry(launch *call, PyObject *entry);

typedef enum grid_origin { GRID_FAILED, GRID_READ, GRID_CALLED } grid_origin;
grid_origin find_grid(const launch *call, PyObject *entry, uint32_t grid[3]);

#endif
