/* tritune run, and tritune tune for one call */
#include "buffers.h"
#include "commands.h"
#include "console.h"
#include "table.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const Flag device_flag = {"device", "N", "Which of the call's driver's devices to use [0]"};
static const Flag winner_flag = {"output", "FILE", "Write the winner as a self-contained call",
                                 'o'};

static const Flag matmul_flag = {
    "matmul", "FORMULA",
    "Check against cuBLASLt, and race it. Buffers go by number: '2 = 0 @ 1', '2 += 0 @ 1.T, tf32'"};

typedef struct {
  Buffers buffers;
  Output *winner;
  tritune_call *call;
  tritune_device *device;
} Job;

static int prepare(const Arguments *arguments, int device_index, Job *job) {
  const char *winner = option_text(arguments, &winner_flag);
  int status = winner ? output_claim(winner, &job->winner) : 0;
  if (!status) status = buffers_parse(arguments, &job->buffers);
  if (status) return status;

  /* The store cannot tell one expectation from another, so its verdicts would be no answer. */
  tritune_error error;
  if (job->buffers.has_expected &&
      tritune_settings_set(arguments->settings, "cache", "false", &error))
    return fail("%s", error.message);
  if (input_call(arguments->operands[0], arguments->settings, &job->call)) return FAILED;
  const char *matmul = option_text(arguments, &matmul_flag);
  if (matmul && tritune_call_add_matmul(job->call, matmul, &error))
    return misuse("--matmul: %s", error.message);
  if (buffers_match(&job->buffers, job->call)) return MISUSED;
  if (job->buffers.has_expected)
    tritune_call_set_reference(job->call, buffers_reference, &job->buffers);

  const char *driver = tritune_call_describe(job->call)->driver;
  if (tritune_device_open(driver, device_index, &job->device, &error))
    return fail("%s", error.message);
  return buffers_upload(&job->buffers, job->device);
}

static int choose(const Job *job, bool json, bool table) {
  const tritune_report *report = NULL;
  tritune_error error;
  work_begin();
  tritune_status status =
      tritune_call_tune(job->call, tritune_device_stream(job->device), job->buffers.views,
                        job->buffers.count, &report, &error);
  console_clear_progress();
  Record record;
  if (report && !work_interrupted() && (json || table) && !record_parse(report->json, &record)) {
    if (json)
      json_print(report_stream(), record.json);
    else
      table_print(report_stream(), &record);
    fflush(report_stream());
    if (!json && status == TRITUNE_NO_CANDIDATE && isatty(fileno(report_stream())))
      snprintf(error.message, sizeof error.message, "every candidate was rejected");
    record_free(&record);
  }
  tritune_report_free(report);
  return work_end(status, &error);
}

static int launch(Job *job) {
  tritune_error error;
  if (tritune_call_launch(job->call, tritune_device_stream(job->device), job->buffers.views,
                          job->buffers.count, &error) ||
      tritune_device_wait(job->device, &error))
    return fail("%s", error.message);
  return buffers_save(&job->buffers);
}

static int write_winner(const Job *job) {
  tritune_call *winner;
  tritune_error error;
  if (tritune_call_winner(job->call, tritune_device_stream(job->device), &winner, &error))
    return fail("%s", error.message);
  int status = output_call(job->winner, winner);
  tritune_call_free(winner);
  return status;
}

static int run_file(const Arguments *arguments, int device_index, bool tuning) {
  Job job = {0};
  int status = prepare(arguments, device_index, &job);
  if (!status) status = choose(&job, option_text(arguments, &json_flag), tuning);
  if (!status && job.winner) status = write_winner(&job);
  if (!status && (!tuning || job.buffers.has_saved)) status = launch(&job);
  tritune_call_free(job.call);
  buffers_free(&job.buffers);
  tritune_device_free(job.device);
  return status;
}

static int run(const Arguments *arguments) {
  uint64_t device = 0;
  if (option_count(arguments, &device_flag, INT_MAX, &device)) return MISUSED;
  return run_file(arguments, (int)device, false);
}

static int tune(const Arguments *arguments) {
  const char *path = arguments->operands[0];
  struct stat about;
  bool exists = !stat(path, &about), directory = exists && S_ISDIR(about.st_mode);
  for (size_t i = 0; i < arguments->option_count; i++) {
    const Flag *flag = arguments->options[i].flag;
    bool for_directory = flag == &filter_flag || flag == &shard_flag;
    if (flag == &json_flag || flag == &device_flag || for_directory == directory) continue;
    if (!exists) return fail("cannot read %s: %s", path, strerror(errno));
    return misuse("--%s does not apply to a %s", flag->name, directory ? "directory" : "call");
  }
  uint64_t device = 0;
  if (option_count(arguments, &device_flag, INT_MAX, &device)) return MISUSED;
  return directory ? tune_captures(arguments, (int)device) : run_file(arguments, (int)device, true);
}

#define BUFFER_FLAGS                                                                               \
  &in_flag, &out_flag, &inout_flag, &save_flag, &expect_flag, &seed_flag, &matmul_flag
#define BUFFER_HELP                                                                                \
  "List the call's buffers in order. An ARRAY is one of:\n"                                        \
  "  x.npy             a file that NumPy saved\n"                                                  \
  "  bf16:x.npy        the same bytes, viewed as another type of that size\n"                      \
  "  f16:256x128       seeded random data: normal floats, integers from 0 to 127\n"                \
  "  f16:256x128:zeros\n"                                                                          \
  "Types: bool i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64 f8e4m3 f8e5m2\n"

const Command run_command = {
    .name = "run",
    .operands = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Launch a call once, tuning it first if need be",
    .details =
        BUFFER_HELP "\nExample:\n"
                    "  tritune run add.call --in x.npy --in y.npy --out f32:1000 --save z.npy\n",
    .flags = {BUFFER_FLAGS, &device_flag, &json_flag},
    .settings = "*",
    .run = run,
};

const Command tune_command = {
    .name = "tune",
    .operands = "FILE|DIR",
    .least = 1,
    .most = 1,
    .summary = "Check, time and rank a call's candidates, or tune a directory of captures",
    .details = BUFFER_HELP
    "\nDIR holds the problems that a program wrote under TRITUNE_CAPTURE=DIR. It takes --filter\n"
    "and --shard in place of buffers, and the results go to the store.\n"
    "\nExamples:\n"
    "  tritune tune matmul.call --in f16:256x256 --in f16:256x256 --out f16:256x256 -o best.call\n"
    "  tritune tune captures --filter 'matmul*' --shard 0/4\n",
    .flags = {BUFFER_FLAGS, &winner_flag, &filter_flag, &shard_flag, &device_flag, &json_flag},
    .settings = "*",
    .run = tune,
};
