/* jaxlib's ahead-of-time state. */
#include "fuzz.h"

static const input version = LITERAL("\x08\x02");

bool fuzz_one(input in) {
  char *state = malloc(version.size + in.size);
  memcpy(mempcpy(state, version.data, version.size), in.data, in.size);
  bool accepted = check_call((input){state, version.size + in.size});
  free(state);
  return accepted;
}

void fuzz_start(void) {
  void *saved;
  size_t size;
  tritune_call *call = sample_call(true);
  OK(tritune_call_save(call, TRITUNE_FORMAT_STATE, &saved, &size, &failure));
  SEED({(char *)saved + version.size, size - version.size});
  free(saved);
  tritune_call_free(call);
}
