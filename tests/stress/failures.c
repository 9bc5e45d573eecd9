/* Each allocation, system call and driver call fails in turn, through every kind of work. Under the
 * sanitizers, leaked memory fails the program too. */

#include "../standin/standin.h"
#include "sweep.h"
#include "worker/worker.h"
#include "xla/site.h"
#include <tritune/xla.h>

enum { ANY = ALLOCATION | SYSTEM_CALL | DRIVER_CALL };
#define TRY(call)                                                                                  \
  if (!status) status = (call)

static tritune_status load(tritune_call **call) {
  tritune_status status = tritune_call_load(candidates.data, candidates.size, call, &rig.error);
  TRY(tritune_call_configure(*call, rig.settings, &rig.error));
  return status;
}

/* Frees the call. */
static tritune_status tune_and_launch(tritune_call *call, tritune_status status) {
  const tritune_report *report = NULL;
  TRY(tritune_call_tune(call, rig.stream, xy, 2, &report, &rig.error));
  if (report) expect_sound(report);
  TRY(tritune_call_launch(call, rig.stream, xy, 2, &rig.error));
  tritune_report_free(report);
  tritune_call_free(call);
  return status;
}

static tritune_status add(void) {
  tritune_call *call = NULL;
  tritune_status status = load(&call);
  return tune_and_launch(call, status);
}

static void stop_worker(void) {
  tt_context *host;
  OK(tt_host_driver.open(0, &host, &rig.error));
  tt_worker_kill(tt_worker_of(host));
}

static void a_tuning_in_the_worker(void **state) {
  set("isolate", "on");
  sweep((work){NULL, add, true, ALLOCATION | DRIVER_CALL | EVERY_STEP, 500});
  sweep((work){stop_worker, add, true, SYSTEM_CALL, 50});
}

static void a_tuning_in_process(void **state) {
  set("cache", "off");
  sweep((work){NULL, add, true, (rig.is_gpu ? ALLOCATION : DRIVER_CALL) | EVERY_STEP, 100});
}

static void a_tuning_in_place(void **state) {
  set("cache", "off");
  set("in_place", "on");
  sweep((work){NULL, add, true, ALLOCATION | DRIVER_CALL, 300});
}

/* Each run has a name of its own, since the process remembers what it has tuned. */
static tritune_status add_and_tune_later(void) {
  static int serial;
  char name[24];
  tritune_call *menu = NULL, *call = NULL;
  snprintf(name, sizeof name, "add %d", serial++);
  tritune_status status = load(&menu);
  TRY(tritune_call_create(
      &(tritune_call_spec){sizeof(tritune_call_spec), rig.driver, name, .key = "n=3"}, &call,
      &rig.error));
  TRY(tritune_call_configure(call, rig.settings, &rig.error));
  for (size_t i = 0; !status && tritune_call_config(menu, i); i++)
    status = tritune_call_add(call, tritune_call_config(menu, i), &rig.error);
  TRY(tritune_call_launch(call, rig.stream, xy, 2, &rig.error));
  expect(!tritune_wait(60, NULL), "the tuning does not end");
  const tritune_report *report = NULL;
  if (!status && !tritune_call_tune(call, rig.stream, xy, 2, &report, NULL)) expect_sound(report);
  tritune_report_free(report);
  tritune_call_free(call);
  tritune_call_free(menu);
  return status;
}

static void a_tuning_in_the_background(void **state) {
#ifdef __SANITIZE_ADDRESS__
  if (!rig.is_gpu) {
    print_message("with the worker it takes many minutes here, so only the stand-in runs it\n");
    skip();
  }
#endif
  set("cache", "off");
  set("background", "on");
  set("buckets", "n=pow2");
  sweep((work){NULL, add_and_tune_later, true, ANY, 500});
}

static void fill_store(void) {
  set("require_stored", "off");
  OK(add());
}

static void require_it(void) {
  fill_store();
  set("require_stored", "on");
}

static void a_stored_result_with_a_log_and_a_dump(void **state) {
  set("log_file", work_path("log"));
  set("dump_dir", work_path("dump"));
  sweep((work){require_it, add, true, ANY, 300});
}

/* A front end that lists so many of the candidates, and keeps its code in the store. */
static const tritune_call *menu;
static size_t listed;

static tritune_status list(void *user, void *stream, const tritune_buffer *buffers, size_t count,
                           tritune_call *configs, tritune_error *error) {
  tritune_status status = TRITUNE_OK;
  for (size_t i = 0; i < listed; i++) {
    const char *name = tritune_call_config(menu, i)->description;
    TRY(tritune_call_add(
        configs, &(tritune_config){sizeof(tritune_config), name, .identity = name, .tag = i},
        error));
  }
  return status;
}

static tritune_status compile(void *user, const tritune_config *config, tritune_call *compiled,
                              tritune_error *error) {
  tritune_status status = tritune_store_put(rig.settings, config->identity, "code", 4, error);
  TRY(tritune_call_add(compiled, tritune_call_config(menu, config->tag), error));
  return status;
}

static tritune_status add_through_front_end(void) {
  tritune_call *call = NULL;
  tritune_backend backend = {sizeof backend, "front end", false, NULL, list, compile};
  tritune_call_spec spec = {sizeof spec, rig.driver, "add", .key = "key"};
  tritune_status status = tritune_call_create(&spec, &call, &rig.error);
  TRY(tritune_call_configure(call, rig.settings, &rig.error));
  TRY(tritune_call_add_backend(call, &backend, &rig.error));
  return tune_and_launch(call, status);
}

static void store_all_but_one(void) {
  listed = 3;
  OK(add_through_front_end());
  listed = 4;
}

static tritune_status put(void *user, const char *key, const char *value, tritune_error *error) {
  return TRITUNE_OK;
}

static tritune_status get(void *user, const char *key, double seconds, char **value,
                          tritune_error *error) {
  return TRITUNE_NOT_FOUND;
}

static void a_front_end_that_adds_a_config_beside_other_processes(void **state) {
  menu = load_call(candidates);
  tritune_exchange exchange = {sizeof exchange, 0, 2, NULL, put, get};
  OK(tritune_settings_set_exchange(rig.settings, &exchange, &rig.error));
  sweep((work){store_all_but_one, add_through_front_end, true, ALLOCATION, 500});
}

static void take_report(void *user, const tritune_report *report, const char *failure) {
  if (report->outcome_count) expect_sound(report);
}

static tritune_status tune_captures(void) {
  tritune_batch *batch = NULL;
  tritune_status status = tritune_batch_create(rig.settings, &batch, &rig.error);
  TRY(tritune_batch_add_captures(batch, work_path("captures"), 0, &rig.error));
  TRY(tritune_batch_tune(batch, NULL, take_report, NULL, &rig.error));
  tritune_batch_free(batch);
  return status;
}

static tritune_status add_by_default(void) {
  tritune_call *call = NULL;
  tritune_status status = load(&call);
  TRY(tritune_call_launch(call, rig.stream, xy, 2, &rig.error));
  tritune_call_free(call);
  return status;
}

static void start_capturing(void) {
  set("capture", work_path("captures"));
  set("default_config", "on");
  set("require_stored", "off");
}

static void capture(void) {
  start_capturing();
  OK(add_by_default());
  set("default_config", "off");
}

static void the_program_finds_the_result(void) {
  set("require_stored", "on");
  expect(!add(), "the capturing program finds no result");
}

static void the_capture_serves(void) {
  set("default_config", "off");
  expect(!tune_captures(), "the capture is damaged");
  the_program_finds_the_result();
}

static void writing_a_capture(void **state) {
  sweep((work){start_capturing, add_by_default, true, ANY, 200, the_capture_serves});
}

static void a_batch_of_captures(void **state) {
  sweep((work){capture, tune_captures, false, rig.is_gpu ? DRIVER_CALL : ANY, 300,
               the_program_finds_the_result});
}

static void fill_other_store(void) {
  set("cache_dir", work_path("other"));
  fill_store();
  set("cache_dir", work_path("store"));
}

static tritune_status keep_up(void) {
  tritune_status status = tritune_store_merge(rig.settings, work_path("other"), NULL, &rig.error);
  TRY(tritune_store_list(rig.settings, NULL, NULL, NULL, &rig.error));
  TRY(tritune_store_prune(rig.settings, 3600, NULL, &rig.error));
  return status;
}

static void merging_listing_and_pruning(void **state) {
  sweep((work){fill_other_store, keep_up, false, ANY, 100, the_program_finds_the_result});
}

static tritune_kernel_spec from_source;

static tritune_status bind_and_launch(void) {
  tritune_kernel *kernel = NULL;
  const tritune_launcher *launcher;
  tritune_status status = tritune_kernel_create(&from_source, &kernel, &rig.error);
  TRY(tritune_kernel_bind(kernel, rig.settings, rig.stream, &launcher, &rig.error));
  TRY(tritune_launcher_launch(
      launcher, rig.stream, (uint32_t[]){N / 64, 1, 1},
      ARGS({TRITUNE_POINTER, {.pointer = xy[0].data}}, {TRITUNE_POINTER, {.pointer = xy[1].data}}),
      &rig.error));
  tritune_kernel_free(kernel);
  return status;
}

/* The compiler is a script that hands over an image that was made before, which is quicker. */
static void compiling_and_binding(void **state) {
  from_source = *tritune_kernel_describe(tritune_call_config(load_call(candidates), 1)->kernel);
  const char *image = format("%s/image", rig.directory);
  if (!rig.is_gpu) {
    OK(tt_file_write(image, from_source.image, from_source.image_size, &rig.error));
    set("cc", write_script("cc", format("cat %s >&4", image)));
  }
  from_source.image_size = 0;
  sweep((work){NULL, bind_and_launch, true, ANY, 20});
}

static tritune_status add_at_site(void) {
  tt_shared_call *shared = NULL;
  tt_attachments scratches = NULL;
  standin_stream capturing = {0, true};
  tritune_status status =
      tt_shared_acquire(&(tt_site_spec){candidates.data, candidates.size}, &shared, &rig.error);
  TRY(tt_site_launch(shared, &scratches, &capturing, xy, 2, &rig.error));
  tt_attachments_destroy(&scratches);
  if (shared) tt_shared_release(shared);
  return status;
}

static void a_first_execute_under_xlas_capture(void **state) {
  OK(tritune_xla_configure(rig.settings, &rig.error));
  sweep((work){NULL, add_at_site, true, ALLOCATION | DRIVER_CALL, 500});
  OK(tritune_xla_configure(NULL, &rig.error));
}

int main(int argc, char **argv) {
  sweep_start(argc, argv);
  const struct CMUnitTest on_host[] = {SWEEP(a_tuning_in_the_worker),
                                       SWEEP(a_tuning_in_process),
                                       SWEEP(a_tuning_in_place),
                                       SWEEP(a_tuning_in_the_background),
                                       SWEEP(a_stored_result_with_a_log_and_a_dump),
                                       SWEEP(a_front_end_that_adds_a_config_beside_other_processes),
                                       SWEEP(writing_a_capture),
                                       SWEEP(a_batch_of_captures),
                                       SWEEP(merging_listing_and_pruning),
                                       SWEEP(compiling_and_binding)};
  const struct CMUnitTest on_standin[] = {
      SWEEP(a_tuning_in_process), SWEEP(a_tuning_in_the_background), SWEEP(a_batch_of_captures),
      SWEEP(compiling_and_binding), SWEEP(a_first_execute_under_xlas_capture)};
  return rig.is_gpu ? cmocka_run_group_tests(on_standin, NULL, NULL)
                    : cmocka_run_group_tests(on_host, NULL, NULL);
}
