/* Where the store is. */
#include <stdlib.h>

#include "store/store.h"

tritune_status tt_store_directory(const tritune_settings *settings, tt_path *directory,
                                  tritune_error *error) {
  const char *xdg = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  if (*settings->cache_dir)
    *directory = tt_path_format("%s", settings->cache_dir);
  else if (xdg && *xdg == '/')
    *directory = tt_path_format("%s/tritune", xdg);
  else if (home && *home)
    *directory = tt_path_format("%s/.cache/tritune", home);
  else
    return tt_fail(error, TRITUNE_UNAVAILABLE,
                   "none of TRITUNE_CACHE_DIR, XDG_CACHE_HOME and HOME is set");
  return TRITUNE_OK;
}
