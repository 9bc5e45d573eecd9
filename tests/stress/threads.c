/* Everything that the header lets threads do at once, at once. It is for ThreadSanitizer. */
#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <tritune/xla.h>
#include <unistd.h>

#include "rig.h"

enum { N = 1000, THREADS = 6, ROUNDS = 3 };

static tritune_call *common[ROUNDS];
static pthread_barrier_t start;

typedef struct hand {
  pthread_t thread;
  size_t index;
  tritune_call *own[ROUNDS];
  tritune_buffer x;
  tritune_status status;
  tritune_error error;
} hand;

#define TRY(call)                                                                                  \
  if ((h->status = (call))) return

static void launch_call(hand *h, size_t round) {
  TRY(tritune_call_launch(common[round], NULL, &h->x, 1, &h->error));
}

static void launch_winner(hand *h, size_t round) {
  const tritune_report *report;
  tritune_call *winner;
  TRY(tritune_call_tune(common[round], NULL, &h->x, 1, &report, &h->error));
  tritune_report_free(report);
  TRY(tritune_call_winner(common[round], NULL, &winner, &h->error));
  h->status = tritune_call_launch(winner, NULL, &h->x, 1, &h->error);
  tritune_call_free(winner);
}

static void launch_kernel(hand *h, size_t round) {
  const tritune_config *config = tritune_call_config(common[round], 0);
  const tritune_launcher *launcher;
  tritune_arg args[5];
  memcpy(args, config->args, sizeof args);
  args[0].value.pointer = h->x.data;
  TRY(tritune_kernel_bind(config->kernel, rig.settings, NULL, &launcher, &h->error));
  TRY(tritune_launcher_launch(launcher, NULL, config->grid, args, COUNT(args), &h->error));
}

static void launch_through_xla(hand *h, size_t round) {
  void *bytes;
  size_t size;
  TRY(tritune_xla_configure(rig.settings, &h->error));
  TRY(tritune_call_save(common[round], TRITUNE_FORMAT_CALL, &bytes, &size, &h->error));
  tritune_xla_legacy(NULL, &h->x.data, bytes, size, NULL);
  free(bytes);
}

static void tune_a_batch(hand *h, size_t round) {
  tritune_batch *batch;
  TRY(tritune_batch_create(rig.settings, &batch, &h->error));
  h->status = tritune_batch_add(batch, h->own[round], NULL, &h->x, 1, &h->error);
  if (!h->status) h->status = tritune_batch_add(batch, common[round], NULL, &h->x, 1, &h->error);
  if (!h->status) h->status = tritune_batch_tune(batch, NULL, NULL, NULL, &h->error);
  tritune_batch_free(batch);
}

static void walk_the_store(hand *h, size_t round) {
  TRY(tritune_store_put(rig.settings, "key", "code", 4, &h->error));
  TRY(tritune_store_list(rig.settings, NULL, NULL, NULL, &h->error));
  TRY(tritune_store_prune(rig.settings, 3600, NULL, &h->error));
}

/* Two threads start each round at each job of a half of them, so that a cold one is raced for. */
static void *work(void *argument) {
  static void (*const jobs[])(hand *, size_t) = {launch_call,        launch_winner, launch_kernel,
                                                 launch_through_xla, tune_a_batch,  walk_the_store};
  hand *h = argument;
  for (size_t round = 0; round < ROUNDS; round++) {
    pthread_barrier_wait(&start);
    for (size_t i = 0; !h->status && i < COUNT(jobs); i++)
      jobs[(i + round + h->index / 2 * 2) % COUNT(jobs)](h, round);
  }
  return NULL;
}

static tritune_call *increments(const char *name) {
  tritune_call *call = NULL;
  tritune_alias alias = {0, 0, N * sizeof(float)};
  tritune_call_spec spec = {sizeof spec, rig.driver, name, .aliases = &alias, .alias_count = 1};
  OK(tritune_call_create(&spec, &call, &rig.error));
  OK(tritune_call_configure(keep_call(call), rig.settings, &rig.error));
  add_variant(call, N, (variant){"fast", "increment", .buffers = 1});
  add_variant(call, N, (variant){"slow", "increment", 300, .buffers = 1});
  return call;
}

static void threads_share_calls_kernels_and_the_store(void **state) {
  hand *hands = scrap(THREADS * sizeof *hands);
  set("log_file", format("%s/log", rig.directory));
  for (size_t round = 0; round < ROUNDS; round++) {
    common[round] = increments(format("common %zu", round));
    for (size_t i = 0; i < THREADS; i++)
      hands[i].own[round] = increments(format("%zu of %zu", round, i % 2));
  }
  pthread_barrier_init(&start, NULL, THREADS);
  for (size_t i = 0; i < THREADS; i++) {
    hands[i].index = i;
    hands[i].x = upload_ramp(N, 1, 0);
    assert_int_equal(pthread_create(&hands[i].thread, NULL, work, &hands[i]), 0);
  }
  for (size_t i = 0; i < THREADS; i++) pthread_join(hands[i].thread, NULL);
  for (size_t i = 0; i < THREADS; i++) {
    rig.error = hands[i].error;
    OK(hands[i].status);
    HOLDS_RAMP_PLUS(hands[i].x, 1, 4 * ROUNDS);
  }
}

static const tritune_kernel_spec *compiled;
static atomic_bool is_done;

static tritune_status load_and_unload(void) {
  tritune_kernel *kernel = NULL;
  const tritune_launcher *launcher;
  tritune_status status = tritune_kernel_create(compiled, &kernel, NULL);
  if (!status) status = tritune_kernel_bind(kernel, rig.settings, NULL, &launcher, NULL);
  tritune_kernel_free(kernel);
  return status;
}

static void *keep_loading(void *unused) {
  while (!is_done) load_and_unload();
  return unused;
}

/* Forks children that call `in_child`, while another thread runs `beside`. */
static void fork_beside(void *(*beside)(void *), tritune_status (*in_child)(void)) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  print_message("a sanitizer's own locks do not survive such a fork\n");
  skip();
#endif
  is_done = false;
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, beside, NULL), 0);
  int ending = 0;
  for (int i = 0; i < 50 && !ending; i++) {
    pid_t child = fork();
    if (!child) alarm(20), _exit(in_child());
    if (waitpid(child, &ending, 0) != child) ending = -1;
  }
  is_done = true;
  pthread_join(thread, NULL);
  assert_int_equal(ending, 0);
}

static void a_child_that_is_forked_beside_a_loading_thread_can_load(void **state) {
  tritune_call *with_images;
  OK(tritune_call_compile(increments("forked"), NULL, &with_images, &rig.error));
  compiled = tritune_kernel_describe(tritune_call_config(keep_call(with_images), 0)->kernel);
  fork_beside(keep_loading, load_and_unload);
}

static void *keep_copying_the_locale(void *unused) {
  while (!is_done) freelocale(duplocale(LC_GLOBAL_LOCALE));
  return unused;
}

static tritune_call *stored;
static tritune_buffer stored_x;

static tritune_status launch_stored(void) {
  return tritune_call_launch(stored, NULL, &stored_x, 1, NULL);
}

static void a_child_that_inherits_the_locales_lock_can_read_the_store(void **state) {
  stored_x = upload_ramp(N, 1, 0);
  stored = increments("stored");
  OK(tritune_call_launch(increments("stored"), NULL, &stored_x, 1, &rig.error));
  fork_beside(keep_copying_the_locale, launch_stored);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(threads_share_calls_kernels_and_the_store),
      TEST(a_child_that_is_forked_beside_a_loading_thread_can_load),
      TEST(a_child_that_inherits_the_locales_lock_can_read_the_store)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
