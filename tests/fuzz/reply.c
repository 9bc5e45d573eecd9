/* A whole tuning with a worker that a candidate has corrupted. For each reply that is due, a byte
 * of the input says what to send. */
#include <math.h>
#include <unistd.h>

#include "fuzz.h"
#include "worker/executor.h"
#include "worker/worker.h"

enum { AS_DUE, ANY_PAYLOAD, A_FAILURE, ANY_BYTES_THEN_DIE, KINDS };

static input script;
static int socket_there = -1;

static void die(void) {
  if (socket_there >= 0) close(socket_there);
  socket_there = -1;
}

static void answer(const void *due, size_t size) {
  tt_header header = {TRITUNE_OK, 0, size};
  char *payload = string_of((input){due, size});
  uint64_t kind = take_number(&script, 1) % KINDS;
  input given = take(&script, kind == AS_DUE        ? 0
                              : kind == ANY_PAYLOAD ? size
                                                    : take_number(&script, 1));
  if (kind == ANY_PAYLOAD) memcpy(payload, given.data, given.size);
  if (kind == A_FAILURE) header = (tt_header){(uint32_t)take_number(&script, 1), 0, given.size};
  if (kind != ANY_BYTES_THEN_DIE) tt_file_write_all(socket_there, &header, sizeof header);
  if (kind <= ANY_PAYLOAD) given = (input){payload, size};
  tt_file_write_all(socket_there, given.data, given.size);
  if (kind == ANY_BYTES_THEN_DIE) die();
  free(payload);
}

static void greet(int socket) {
  die();
  socket_there = dup(socket);
  answer(dry_context->identity, strlen(dry_context->identity));
}

bool __wrap_tt_send(int socket, tt_header header, const void *payload, int file) {
  static const double zeros[TT_MAX_CONFIGS];
  if (socket_there < 0) return false;
  size_t samples = header.kind == TT_TIME ? header.size / sizeof(tt_sample) : 0;
  if (header.kind != TT_PING)
    answer(zeros, header.kind == TT_MAP ? sizeof(void *) : samples * sizeof *zeros);
  return true;
}

bool fuzz_one(input in) {
  uint64_t options = take_number(&in, 1);
  set("l2", options & 1 ? "warm" : "cold");
  set("prefer_less_scratch", options & 2 ? "on" : "off");
  child = (struct child){.ending = (int)take_number(&in, 1), .on_start = greet};
  script = in;
  bool accepted = dry_tune("tuned") && socket_there >= 0;
  tt_worker_kill(tt_worker_of(dry_context));
  die();
  return accepted;
}

void fuzz_start(void) {
  static const char all_due[64];
  set("isolate", "on");
  SEED({all_due, sizeof all_due});
  SEED({all_due, 6}, BYTE(A_FAILURE), LITERAL("\5fault"), BYTE(TRITUNE_CONTEXT_LOST));

  /* In place of each reply in turn: a status that is the parent's own, a failure with no cause, and
   * times that are none. */
  const double times[][3] = {{NAN, NAN, NAN}, {-1, -1, -1}, {1, 1e308, 1}};
  for (size_t before = 2; before < 20; before++) {
    const input due = {all_due, before};
    TRY(due, BYTE(A_FAILURE), LITERAL("\1?"), BYTE(TRITUNE_NOT_FOUND));
    TRY(due, BYTE(A_FAILURE), BYTE(0), BYTE(TRITUNE_DRIVER));
    for (size_t i = 0; i < TT_COUNT(times); i++)
      TRY(due, BYTE(ANY_PAYLOAD), {(char *)times[i], sizeof times[i]});
  }
}
