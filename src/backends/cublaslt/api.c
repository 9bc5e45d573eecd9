#include "backends/cublaslt/api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "driver/cuda_api.h"

struct tt_lt tt_lt;

typedef struct known_handle {
  struct known_handle *next;
  unsigned long long context;
  void *handle;
} known_handle;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static known_handle *handles;
static bool loaded;

tritune_status tt_lt_check(int result, const char *function, tritune_error *error) {
  if (!result) return TRITUNE_OK;
  tt_error_set(error, "%s failed: %s (%d)", function, tt_lt.cublasLtGetStatusName(result), result);
  if (result == TT_CUBLAS_STATUS_ALLOC_FAILED) return TRITUNE_NO_MEMORY;
  return result == TT_CUBLAS_STATUS_NOT_SUPPORTED ? TRITUNE_UNAVAILABLE : TRITUNE_DRIVER;
}

/* A copy that the process has already comes first: PyTorch's and JAX's are on no search path. */
static void *open_library(void) {
  static const char *const names[] = {"libcublasLt.so.13", "libcublasLt.so.12",
                                      "libcublasLt.so.11"};
  void *library = NULL;
  for (size_t i = 0; !library && i < TT_COUNT(names); i++)
    library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
  for (size_t i = 0; !library && i < TT_COUNT(names); i++)
    library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
  return library;
}

/* A failure is not remembered, since the program may load its own copy later. */
static tritune_status load(tritune_error *error) {
#define TT_LT_ENTRY(result, name, parameters) {#name, (void **)&tt_lt.name},
  static const struct {
    const char *name;
    void **slot;
  } entries[] = {TT_LT_FUNCTIONS(TT_LT_ENTRY)};
  void *library = open_library();
  if (!library)
    return tt_fail(error, TRITUNE_UNAVAILABLE,
                   "none of libcublasLt.so.13, .12 and .11 can be loaded; is its folder in "
                   "LD_LIBRARY_PATH? %s",
                   dlerror());
  for (size_t i = 0; i < TT_COUNT(entries); i++)
    if (!(*entries[i].slot = dlsym(library, entries[i].name)))
      return dlclose(library), tt_fail(error, TRITUNE_UNAVAILABLE,
                                       "libcublasLt is too old: it has no %s", entries[i].name);
  loaded = true;
  return TRITUNE_OK;
}

static tritune_status find_handle(unsigned long long context, void **handle, tritune_error *error) {
  for (const known_handle *at = handles; at; at = at->next)
    if (at->context == context) return *handle = at->handle, TRITUNE_OK;
  if (!loaded) TT_TRY(load(error));
  known_handle *made = malloc(sizeof *made);
  if (!made) return tt_no_memory(error);
  tritune_status status = TT_LT(cublasLtCreate, handle);
  if (status) return free(made), status;
  *made = (known_handle){handles, context, *handle};
  handles = made;
  return TRITUNE_OK;
}

tritune_status tt_lt_handle(void **handle, tritune_error *error) {
  void *context;
  unsigned long long id;
  TT_TRY(TT_CU(cuCtxGetCurrent, &context));
  TT_TRY(TT_CU(cuCtxGetId, context, &id));
  pthread_mutex_lock(&lock);
  tritune_status status = find_handle(id, handle, error);
  pthread_mutex_unlock(&lock);
  return status;
}
