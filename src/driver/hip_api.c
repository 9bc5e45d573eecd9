#include "driver/hip_api.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

struct tt_hip tt_hip;

tritune_status tt_hip_failure(int result, const char *function, tritune_error *error) {
  /* The program's next check of its own launch would otherwise find our error. */
  tt_hip.hipGetLastError();
  const char *name = tt_hip.hipGetErrorName(result), *text = tt_hip.hipGetErrorString(result);
  if (strcmp(name, text) != 0)
    tt_error_set(error, "%s failed: %s (%s, %d)", function, text, name, result);
  else
    tt_error_set(error, "%s failed: %s (%d)", function, name, result);
  switch (result) {
  case TT_hipErrorOutOfMemory: return TRITUNE_NO_MEMORY;
  case TT_hipErrorLaunchOutOfResources:
  case TT_hipErrorCooperativeLaunchTooLarge: return TRITUNE_DOES_NOT_FIT;
  case TT_hipErrorECCNotCorrectable:
  case TT_hipErrorIllegalAddress:
  case TT_hipErrorLaunchTimeOut:
  case TT_hipErrorAssert:
  case TT_hipErrorLaunchFailure: return TRITUNE_CONTEXT_LOST;
  default: return TRITUNE_DRIVER;
  }
}

/* The program's own copy comes first, since its streams and memory mean nothing to another. */
static tritune_status open_library(void **library, tritune_error *error) {
  static const char *const endings[] = {".7", ".6", ".5", ""};
  const char *root = getenv("ROCM_PATH");
  const tt_path folder = tt_path_format("%s/lib/", root && *root ? root : "/opt/rocm");
  static tritune_error found_but; /* this runs once */
  for (int pass = 0; pass < 3; pass++)
    for (size_t i = 0; i < TT_COUNT(endings); i++) {
      tt_path path = tt_path_format("%slibamdhip64.so%s", pass == 2 ? folder.text : "", endings[i]);
      if ((*library = dlopen(path.text, RTLD_NOW | RTLD_LOCAL | (pass ? 0 : RTLD_NOLOAD))))
        return TRITUNE_OK;
      /* A library that is there and does not load is named otherwise, or is missing another. */
      const char *why = dlerror();
      bool absent =
          !why || (!strncmp(why, path.text, strlen(path.text)) && strstr(why, "cannot open"));
      if (pass && !absent && !*found_but.message) tt_error_set(&found_but, "%s", why);
    }
  if (*found_but.message)
    return tt_fail(error, TRITUNE_UNAVAILABLE, "cannot load ROCm: %s", found_but.message);
  return tt_fail(
      error, TRITUNE_UNAVAILABLE,
      "no ROCm: there is no libamdhip64.so.7, .6, .5 or .so on the library path or in %s",
      folder.text);
}

static tritune_status load(tritune_error *error) {
#define TT_HIP_REQUIRED(result, name, parameters) {#name, (void **)&tt_hip.name, true},
#define TT_HIP_OPTIONAL(result, name, parameters) {#name, (void **)&tt_hip.name, false},
  static const struct {
    const char *name;
    void **slot;
    bool required;
  } entries[] = {TT_HIP_FUNCTIONS(TT_HIP_REQUIRED) TT_HIP_LATER_FUNCTIONS(TT_HIP_OPTIONAL)
                     TT_HIP_LATEST_FUNCTIONS(TT_HIP_OPTIONAL)};
  void *library;
  struct link_map *module;
  TT_TRY(open_library(&library, error));
  tt_hip.path = dlinfo(library, RTLD_DI_LINKMAP, &module) ? "libamdhip64" : module->l_name;
  for (size_t i = 0; i < TT_COUNT(entries); i++)
    if (!(*entries[i].slot = dlsym(library, entries[i].name)) && entries[i].required)
      return tt_fail(error, TRITUNE_UNAVAILABLE, "%s is not of ROCm 5 to 7: it has no %s",
                     tt_hip.path, entries[i].name);
  tritune_status status = TT_HIP(hipGetDeviceCount, &tt_hip.device_count);
  if (status) return tt_within(status, error, "there is no AMD device");
  return tt_hip.device_count ? TRITUNE_OK
                             : tt_fail(error, TRITUNE_UNAVAILABLE, "there is no AMD device");
}

static bool started;
static tritune_error start_error;

static void start(void) {
  started = !load(&start_error);
}

tritune_status tt_hip_start(tritune_error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  return started ? TRITUNE_OK : tt_fail(error, TRITUNE_UNAVAILABLE, "%s", start_error.message);
}
