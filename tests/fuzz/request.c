/* The bytes that the worker reads from its socket. The call in a request to load is not compressed
 * here. Addresses are the parent's to get right, so the device touches no memory. */
#include <sys/socket.h>

#include "call/envelope.h"
#include "fuzz.h"

#define main worker_main
#include "worker/worker_main.c" /* NOLINT(bugprone-suspicious-include) */

static tritune_status no_map(tt_memory *memory, tritune_error *error) {
  memory->data = NULL;
  return TRITUNE_OK;
}

static tritune_status no_copy(void *to, const void *from, size_t size, void *stream,
                              tritune_error *error) {
  return TRITUNE_OK;
}

static tritune_status no_fill(void *to, uint8_t byte, size_t size, void *stream,
                              tritune_error *error) {
  return TRITUNE_OK;
}

static tritune_status no_scan(tt_context *context, const tt_scan_job *job, void *stream,
                              tritune_error *error) {
  return TRITUNE_OK;
}

bool fuzz_one(input in) {
  int ends[2], file;
  CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  CHECK(tt_file_write_all(ends[1], in.data, TT_MIN(in.size, 1 << 16)));
  close(ends[1]);
  bool accepted = true;
  tt_header header;
  for (tt_bytes request; tt_receive(ends[0], 1 << 16, &header, &request, &file);) {
    if (header.kind == TT_LOAD) {
      tt_bytes wrapped = wrap((input){request.data, request.size}, true);
      free(request.data);
      request = wrapped;
    }
    for (size_t i = 0; header.kind == TT_TIME && i < request.size / sizeof(tt_sample); i++)
      ((tt_sample *)request.data)[i].repeats %= 64; /* an empty grid never runs out of launches */
    tt_text reply = {0};
    accepted &= succeeded(serve(header, request, file, &reply, &failure));
    tt_text_free(&reply);
    free(request.data);
  }
  close(ends[0]);
  end();
  return accepted;
}

#define BYTES(...) ((input){(char *)&(__VA_ARGS__), sizeof(__VA_ARGS__)})
#define HEADER(kind, slot, size) BYTES((tt_header){kind, slot, size})

void fuzz_start(void) {
  dry_driver.map = no_map;
  dry_driver.copy = no_copy;
  dry_driver.fill = no_fill;
  dry_driver.scan = no_scan;
  state.executor = (tt_executor){.context = dry_context, .slots = state.slots};

  void *saved;
  size_t size;
  tritune_call *call = dry_call();
  OK(tt_config_save(call->configs[0], &saved, &size, &failure));
  input config = unwrap(saved, size);
  struct {
    tt_addresses stage;
    void *addresses[DRY_BUFFERS];
    tt_scan_job restore;
  } staging = {{DRY_BUFFERS, 1, 64}, {[2] = dry_buffers[2].data}, {.count = 1, .format = {4}}};
  const tt_sample samples[] = {{1, 1}, {1, 3}};
  SEED(HEADER(TT_MAP, 0, sizeof(tt_memory)), BYTES((tt_memory){0}),
       HEADER(TT_ADDRESSES, 0, sizeof staging), BYTES(staging), HEADER(TT_LOAD, 1, config.size),
       config, HEADER(TT_RUN, 1, 0), HEADER(TT_TIME, 0, sizeof samples), BYTES(samples),
       HEADER(TT_END, 0, 0));
  free(saved);
  tritune_call_free(call);
}
