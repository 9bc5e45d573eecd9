/* The XLA entry points, driven by a small host of our own. tests/jax runs them inside real JAX. */
#include <tritune/xla.h>

#include "../../src/xla/ffi.h"
#include "cuda.h"
#include "rig.h"

enum { N = 4000, SLOW = 200, F32 = 11 };

typedef struct executable {
  tt_xla_span opaque;
  tt_xla_span reference; /* optional */
  void *state;
} executable;

static void (*delete_state)(void *);
static bool has_stream;

static void *create_error(tt_xla_error_create *args) {
  return format("%d %s", args->errc, args->message);
}

static void destroy_error(tt_xla_error_destroy *args) {}

static void *get_stream(tt_xla_stream_get *args) {
  args->stream = rig.stream;
  return has_stream ? NULL : "no stream";
}

static void *register_type(tt_xla_type_register *args) {
  *args->type_id = 7;
  bool again = delete_state;
  delete_state = args->type_info->deleter;
  return again ? "registered twice" : NULL;
}

static void *set_state(tt_xla_state *args) {
  ((executable *)args->ctx)->state = args->state;
  return NULL;
}

static void *get_state(tt_xla_state *args) {
  args->state = ((executable *)args->ctx)->state;
  return *args->type_id == 7 ? NULL : "another type";
}

static const tt_xla_api api = {.api_version = {.minor_version = 4},
                               .XLA_FFI_Error_Create = create_error,
                               .XLA_FFI_Error_Destroy = destroy_error,
                               .XLA_FFI_Stream_Get = get_stream,
                               .XLA_FFI_Type_Register = register_type,
                               .XLA_FFI_State_Set = set_state,
                               .XLA_FFI_State_Get = get_state};

/* The last buffer is the result. Returns the error, or "". */
static const char *run_stage(executable *e, int stage, const tritune_buffer *buffers,
                             size_t count) {
  tt_xla_buffer described[4], *pointers[4];
  for (size_t i = 0; i < count; i++) {
    described[i] = (tt_xla_buffer){.dtype = F32, .data = buffers[i].data, .rank = 1};
    described[i].dims = memcpy(scrap(sizeof(int64_t)), &(int64_t){N}, sizeof(int64_t));
    pointers[i] = &described[i];
  }
  size_t operands = count ? count - 1 : 0;
  tt_xla_frame frame = {
      .api = &api,
      .ctx = e,
      .stage = stage,
      .args = {.size = (int64_t)operands, .buffers = pointers},
      .rets = {.size = count > 0, .buffers = pointers + operands},
      .attrs = {.size = e->reference.ptr ? 3 : 2,
                .types = (int[]){3, TT_XLA_FFI_AttrType_STRING, TT_XLA_FFI_AttrType_STRING},
                .names = (tt_xla_span *[]){&(tt_xla_span){"other", 5}, &(tt_xla_span){"opaque", 6},
                                           &(tt_xla_span){"reference", 9}},
                .attrs = (void *[]){NULL, &e->opaque, &e->reference}}};
  const char *failure = tritune_xla_handler(&frame);
  return failure ? failure : "";
}

#define EXECUTE(e, ...) run_stage(e, TT_XLA_FFI_ExecutionStage_EXECUTE, BUFFERS(__VA_ARGS__))

static tt_xla_span opaque_of(const tritune_call *call) {
  void *bytes = NULL;
  size_t size = 0;
  OK(tritune_call_save(call, TRITUNE_FORMAT_CALL, &bytes, &size, &rig.error));
  tt_xla_span opaque = {memcpy(scrap(size), bytes, size), size};
  free(bytes);
  return opaque;
}

static executable instantiate(const tritune_call *call) {
  executable e = {opaque_of(call)};
  assert_string_equal(run_stage(&e, TT_XLA_FFI_ExecutionStage_INSTANTIATE, NULL, 0), "");
  return e;
}

static void configure(void) {
  has_stream = rig.is_gpu;
  set("log_file", format("%s/log", rig.directory));
  OK(tritune_xla_configure(rig.settings, &rig.error));
}

static size_t tunings(void) {
  size_t count = 0;
  for (const char *at = read_file(format("%s/log", rig.directory), NULL);
       (at = strstr(at, "\"tuned\"")); at++)
    count++;
  return count;
}

#define UPDATE                                                                                     \
  CALL(N, {"skipper", "add_into", .programs = 15}, {"a", "add_into", SLOW},                        \
       {"b", "add_into", 2 * SLOW})

static void equal_sites_share_one_tuning_until_their_state_is_freed(void **state) {
  set("cache", "off");
  configure();
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 3, 0);
  executable first = instantiate(UPDATE), second = instantiate(UPDATE);
  assert_string_equal(EXECUTE(&first, x, y, y), "");
  delete_state(first.state);
  assert_string_equal(EXECUTE(&second, x, y, y), "");
  assert_int_equal(tunings(), 1);
  delete_state(second.state);
  executable third = instantiate(UPDATE);
  assert_string_equal(EXECUTE(&third, x, y, y), "");
  delete_state(third.state);
  assert_int_equal(tunings(), 2);
  HOLDS_RAMP(y, 6);
}

/* Counts its runs in `user`. */
static tritune_status add_on_the_host(void *user, tritune_device *device,
                                      const tritune_buffer *buffers, size_t count,
                                      tritune_error *error) {
  size_t size = N * sizeof(float);
  float *x = scrap(size), *y = scrap(size);
  ++*(int *)user;
  tritune_status status = tritune_device_copy(device, x, buffers[0].data, size, error);
  if (!status) status = tritune_device_copy(device, y, buffers[1].data, size, error);
  if (status) return status;
  for (size_t i = 0; i < N; i++) y[i] += x[i];
  return tritune_device_copy(device, buffers[count - 1].data, y, size, error);
}

static void execute_with_reference(tritune_buffer x, tritune_buffer y) {
  executable e = {opaque_of(CALL(N, {"a", "add_into", .programs = 15},
                                 {"b", "add_into", 1, .programs = 15}, {"c", "add_into", SLOW})),
                  {"sum", 3}};
  assert_string_equal(run_stage(&e, TT_XLA_FFI_ExecutionStage_INSTANTIATE, NULL, 0), "");
  assert_string_equal(EXECUTE(&e, x, y, y), "");
  delete_state(e.state);
}

static void a_named_reference_decides_and_its_result_outlasts_it(void **state) {
  configure();
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 3, 0);
  int runs = 0;
  OK(tritune_xla_set_reference("sum", add_on_the_host, &runs, &rig.error));
  execute_with_reference(x, y);
  OK(tritune_xla_set_reference("sum", NULL, NULL, &rig.error));
  assert_true(runs > 0);
  HOLDS_RAMP(y, 4);
  execute_with_reference(x, y);
  HOLDS_RAMP(y, 5);
  assert_int_equal(tunings(), 1);
  set("cache", "off");
  configure();
  execute_with_reference(x, y);
  SAYS(rig.warnings, "has a reference that this process lacks");
  assert_int_equal(tunings(), 2);
}

static void failures_become_xla_errors(void **state) {
  configure();
  executable junk = {{"junk", 4}}, e = instantiate(UPDATE);
  SAYS(run_stage(&junk, TT_XLA_FFI_ExecutionStage_INSTANTIATE, NULL, 0),
       "3 tritune: cannot load the call");
  tritune_buffer x = upload_ramp(N, 1, 0);
  has_stream = !has_stream;
  SAYS(EXECUTE(&e, x, x), "but XLA runs it on");
  has_stream = !has_stream;
  SAYS(EXECUTE(&e, x), "takes 2 buffers, but only 1 are given");
  delete_state(e.state);
}

static void a_first_execute_under_capture_ends_right(void **state) {
  if (!rig.is_gpu) print_message("the host has no graphs\n"), skip();
  configure();
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 0, 0);
#define BY_SCRATCH(name, us) {name, "twice_by_scratch", us, 1024, .scratch_bytes = 1024}
  executable e = instantiate(CALL(N, {"skipper", "twice_below", .knob = 256}, BY_SCRATCH("a", SLOW),
                                  BY_SCRATCH("b", 2 * SLOW)));
  void *context = NULL, *inner = NULL, *outer = NULL, *node = NULL, *ready = NULL;
  assert_int_equal(CUDA(cuStreamGetCtx, rig.stream, &context) || CUDA(cuCtxSetCurrent, context), 0);
  assert_int_equal(CUDA(cuStreamBeginCapture_v2, rig.stream, 0), 0);
  const char *failure = EXECUTE(&e, x, y);
  assert_int_equal(CUDA(cuStreamEndCapture, rig.stream, &inner), 0);
  assert_string_equal(failure, "");
  assert_int_equal(CUDA(cuGraphCreate, &outer, 0), 0);
  assert_int_equal(CUDA(cuGraphAddChildGraphNode, &node, outer, NULL, (size_t)0, inner), 0);
  assert_int_equal(CUDA(cuGraphInstantiateWithFlags, &ready, outer, 0ull), 0);
  assert_int_equal(CUDA(cuGraphLaunch, ready, rig.stream), 0);
  HOLDS_RAMP(y, 2);
  SAYS(rig.warnings, "made-up data");
  assert_string_equal(EXECUTE(&e, x, y), "");
  assert_int_equal(tunings(), 2);
  HOLDS_RAMP(y, 2);
  delete_state(e.state);
}

__attribute__((visibility("default"))) void
XlaCustomCallStatusSetFailure(void *status, const char *message, size_t length) {
  *(char **)status = format("%.*s", (int)length, message);
}

static void the_legacy_entry_point_restores_aliases_and_reports_failures(void **state) {
  configure();
  tritune_buffer x = upload_ramp(N, 1, 0), y = upload_ramp(N, 3, 0);
  tritune_call *call = NULL;
  OK(tritune_call_create(&(tritune_call_spec){sizeof(tritune_call_spec), rig.driver,
                                              .aliases = &(tritune_alias){1, 0, y.bytes},
                                              .alias_count = 1},
                         &call, &rig.error));
  add_variant(keep_call(call), N, (variant){"a", "add_into", SLOW});
  add_variant(call, N, (variant){"b", "add_into"});
  tt_xla_span opaque = opaque_of(call);
  const char *failure = "";
  for (int i = 0; i < 2; i++)
    tritune_xla_legacy(rig.stream, (void *[]){x.data, y.data, y.data}, opaque.ptr, opaque.len,
                       (void *)&failure);
  assert_string_equal(failure, "");
  HOLDS_RAMP(y, 5);
  assert_int_equal(tunings(), 1);
  tritune_xla_legacy(rig.stream, NULL, opaque.ptr, 20, (void *)&failure);
  SAYS(failure, "truncated");
  tritune_xla_legacy(rig.stream, NULL, opaque.ptr, 20, NULL);
  SAYS(rig.warnings, "an XLA custom call failed");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(equal_sites_share_one_tuning_until_their_state_is_freed),
      TEST(a_named_reference_decides_and_its_result_outlasts_it),
      TEST(failures_become_xla_errors),
      TEST(a_first_execute_under_capture_ends_right),
      TEST(the_legacy_entry_point_restores_aliases_and_reports_failures),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
