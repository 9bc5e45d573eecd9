/* Memory that is not the kernel's alone: others write it, it is huge, or no argument names it. */
#include <sys/mman.h>

#include "rig.h"

enum { N = 4000, SLOW = 200 };

static void both_passed(const tritune_report *report) {
  WINNER(report, "fast");
  VERDICT(report, "slow", PASSED, "");
}

/* Stands for another stream: each step of the tuning adds one to an element. */
typedef struct writer {
  float *at;
  int steps;
} writer;

static bool write_meanwhile(void *user, const tritune_progress *progress) {
  writer *w = user;
  float value;
  w->steps++;
  if (tritune_device_copy(rig.device, &value, w->at, sizeof value, NULL)) return false;
  value++;
  return !tritune_device_copy(rig.device, w->at, &value, sizeof value, NULL);
}

static void what_another_writes_is_neither_lost_nor_blamed_on_a_config(void **state) {
  int ways = rig.is_gpu && !rig.is_cuda ? 1 : 2; /* HIP cannot tell the writers apart in place */
  for (int in_place = 0; in_place < ways; in_place++) {
    tritune_buffer x = upload_ramp(2 * (size_t)N, 1, 0);
    writer w = {(float *)x.data + N + 100};
    forget_verdicts();
    set("in_place", in_place ? "on" : "off");
    tritune_settings_set_progress(rig.settings, write_meanwhile, &w);
    both_passed(launch(CALL(N, {"slow", "increment", SLOW, .buffers = 1},
                            {"fast", "increment", .tile = 128, .buffers = 1}),
                       BUFFERS(x)));
    float *wanted = ramp(2 * (size_t)N, 1);
    for (size_t i = 0; i < N; i++) wanted[i]++;
    wanted[N + 100] += (float)w.steps;
    assert_true(w.steps > 2);
    assert_memory_equal(download(x), wanted, x.bytes);
  }
}

static void a_disturbed_tuning_is_tried_only_once_more(void **state) {
  tritune_buffer x = upload_ramp(2 * (size_t)N, 1, 0);
  tritune_settings_set_progress(rig.settings, write_meanwhile, &(writer){(float *)x.data + N});
  if (rig.is_gpu && !rig.is_cuda) {
    print_message("skipped: the hip driver cannot tell the writers apart in place\n");
    skip();
  }
  set("in_place", "on");
  for (int turn = 0; turn < 3; turn++) {
    tritune_call *call = CALL(N, {"slow", "increment", SLOW, .buffers = 1},
                              {"fast", "increment", .tile = 128, .buffers = 1});
    assert_string_equal(launch(call, BUFFERS(x))->choice, turn < 2 ? "tuned" : "stored");
  }
}

static void on_copies_a_wrong_config_is_found_all_the_same(void **state) {
  tritune_buffer x = upload_ramp(N, 1, 0);
  writer w = {(float *)x.data + 7};
  tritune_settings_set_progress(rig.settings, write_meanwhile, &w);
  const tritune_report *report = launch(
      CALL(N, {"slow", "twice", SLOW}, {"fast", "twice", SLOW / 2}, {"short", "twice_from", 0, 9}),
      BUFFERS(x, upload_ramp(N, 0, 0)));
  both_passed(report);
  VERDICT(report, "short", WRONG_RESULT, "buffer 1 at");
}

typedef struct flag {
  void *at;
  double checks_began;
} flag;

static bool raise_flag_late(void *user, const tritune_progress *progress) {
  flag *f = user;
  if (!f->checks_began && !strcmp(progress->phase, "checking")) f->checks_began = seconds_now();
  if (!f->checks_began || seconds_now() < f->checks_began + 0.1) return true;
  return !tritune_device_copy(rig.device, f->at, &(int32_t){1}, sizeof(int32_t), NULL);
}

static void a_kernel_may_wait_for_a_flag_that_is_set_meanwhile(void **state) {
  tritune_buffer lowered = upload(&(int32_t){0}, sizeof(int32_t), TRITUNE_I32, 0);
  flag f = {lowered.data};
  tritune_settings_set_progress(rig.settings, raise_flag_late, &f);
  both_passed(launch(CALL(N, {"slow", "twice_after_flag", SLOW, .buffers = 3},
                          {"fast", "twice_after_flag", .buffers = 3}),
                     BUFFERS(upload_ramp(N, 1, 0), lowered, upload_ramp(N, 0, 0))));
}

static void a_few_rows_of_a_huge_buffer_are_checked_with_little_memory(void **state) {
  const int64_t count = rig.is_gpu ? 1 << 28 : 1 << 26;
  const int64_t starts[] = {count / 2, 0, count - 1000, count / 3};
  if (rig.is_gpu && !rig.is_cuda) {
    print_message("skipped: the hip driver cannot fold memory\n");
    skip();
  }
  tritune_buffer cache = upload(scrap((size_t)count * 4), (size_t)count * 4, TRITUNE_F32, 0);
  set("memory_cap", "100M");
  set("backup_cap", "1M");
  const tritune_report *report =
      launch(CALL(N, {"slow", "write_rows", SLOW, .buffers = 3},
                  {"fast", "write_rows", SLOW / 2, .buffers = 3},
                  {"wrong", "write_rows", 0, 50, .buffers = 3},
                  {"short", "write_rows", .buffers = 3, .programs = 15}),
             BUFFERS(upload_ramp(N, 1, 0), upload(starts, sizeof starts, TRITUNE_I64, 0), cache));
  both_passed(report);
  VERDICT(report, "wrong", WRONG_RESULT, "buffer 2");
  VERDICT(report, "short", WRONG_RESULT, "160 of");
  const float *held = download(cache), *rows = ramp(N, 1);
  int64_t written = 0;
  for (int64_t i = 0; i < count; i++) written += held[i] != 0;
  assert_int_equal(written, N);
  for (size_t i = 0; i < COUNT(starts); i++)
    assert_memory_equal(&held[starts[i]], &rows[1000 * i], 1000 * sizeof *rows);
}

static void a_kernel_may_read_its_storage_beyond_its_view(void **state) {
  tritune_buffer storage = upload_ramp(2 * (size_t)N, 1, TRITUNE_STORAGE);
  tritune_buffer x = {storage.data, N * sizeof(float), TRITUNE_F32};
  both_passed(
      launch(CALL(N, {"slow", "twice_and_peek", SLOW, N + 5}, {"fast", "twice_and_peek", 1, N + 5}),
             BUFFERS(x, upload_ramp(N, 0, 0), storage)));
}

static void a_config_that_would_read_unmapped_memory_does_not_win(void **state) {
  if (rig.is_gpu) {
    print_message("skipped: only PyTorch's tests can place an array before unmapped memory\n");
    skip();
  }
  const size_t block = 2 << 20, bytes = N * sizeof(float);
  char *memory = mmap(NULL, 3 * block, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *end = memory + 2 * block - (uintptr_t)memory % block;
  mprotect(end - block, block, PROT_READ | PROT_WRITE);
  tritune_buffer x = {memcpy(end - bytes, ramp(N, 1), bytes), bytes, TRITUNE_F32};
  tritune_call *call = CALL(N, {"safe", "twice", SLOW}, {"peeker", "twice_and_peek", 0, N + 5});
  const tritune_report *report;
  OK(try_tune(call, BUFFERS(x, upload_ramp(N, 0, 0)), &report));
  munmap(memory, 3 * block);
  WINNER(report, "safe");
  VERDICT(report, "peeker", EXECUTION_FAILED, "past the end of buffer 0");
}

static void distances_to_other_arrays_lead_to_tuning_in_place(void **state) {
  tritune_buffer both = upload_ramp(100 * (size_t)N, 1, 0);
  tritune_buffer x = {both.data, N * sizeof(float), TRITUNE_F32};
  const int64_t distance = 251L * 1024;
  both_passed(launch(CALL(N, {"slow", "twice_at_distance", SLOW}, {"fast", "twice_at_distance"}),
                     BUFFERS(x, upload(&distance, sizeof distance, TRITUNE_I64, 0))));
  HOLDS_RAMP(((tritune_buffer){(float *)both.data + distance, x.bytes}), 2);
  SAYS(rig.warnings, "buffer 1 holds distances from buffer 0 to other arrays");
}

static void where_every_config_faults_on_copies_the_error_names_the_setting(void **state) {
  FAILS(try_tune(CALL(N, {"a", "twice_and_trap"}, {"b", "twice_and_wander"}),
                 BUFFERS(upload_ramp(N, 1, 0), upload_ramp(N, 0, 0)), NULL),
        TRITUNE_NO_CANDIDATE, "in_place");
}

static void a_pointer_with_no_size_that_is_input_and_output_is_updated_once(void **state) {
  tritune_buffer x = upload_ramp(N, 1, 0);
  launch(CALL(N, {"slow", "twice", SLOW}, {"fast", "twice"}),
         BUFFERS({x.data, .access = TRITUNE_READ}, {x.data, .access = TRITUNE_WRITE}));
  HOLDS_RAMP(x, 2);
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(what_another_writes_is_neither_lost_nor_blamed_on_a_config),
      TEST(a_disturbed_tuning_is_tried_only_once_more),
      TEST(on_copies_a_wrong_config_is_found_all_the_same),
      TEST(a_kernel_may_wait_for_a_flag_that_is_set_meanwhile),
      TEST(a_few_rows_of_a_huge_buffer_are_checked_with_little_memory),
      TEST(a_kernel_may_read_its_storage_beyond_its_view),
      TEST(a_config_that_would_read_unmapped_memory_does_not_win),
      TEST(distances_to_other_arrays_lead_to_tuning_in_place),
      TEST(where_every_config_faults_on_copies_the_error_names_the_setting),
      TEST(a_pointer_with_no_size_that_is_input_and_output_is_updated_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
