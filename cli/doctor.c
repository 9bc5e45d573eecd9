/* tritune doctor: tries each part that a tuning needs, and says what to do where one fails. */
#include "commands.h"
#include "console.h"
#include "record.h"
#include "text.h"

#include "base/limits.h"

#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

enum { LABEL = 10 };

static void say(const char *label, char *text) {
  printf("%-*s", LABEL, label);
  text_print(stdout, text);
  putchar('\n');
  free(text);
}

/* Returns 1, so that problems can be counted. */
static int complain(const char *cause, const char *advice) {
  char *text = format_text("problem: %s%s%s", cause, *advice ? "\nto do: " : "", advice);
  text_indented(stdout, text, LABEL);
  free(text);
  return 1;
}

/* Two configs of a kernel that does nothing. */
static tritune_status make_call(const char *driver, const tritune_settings *settings,
                                tritune_call **call, tritune_error *error) {
  const char *source = strcmp(driver, "host")
                           ? ".version 7.8\n.target sm_70\n.address_size 64\n"
                             ".visible .entry nothing(.param .u64 a, .param .u64 b) { ret; }\n"
                           : "void nothing(const tritune_program *p) {}";
  tritune_kernel *kernel = NULL;
  tritune_kernel_spec spec = {sizeof spec, driver, "nothing", source, .num_warps = 1};
  tritune_status status = tritune_kernel_create(&spec, &kernel, error);
  if (!status)
    status = tritune_call_create(
        &(tritune_call_spec){sizeof(tritune_call_spec), driver, "the trial"}, call, error);
  for (uint32_t programs = 1; !status && programs <= 2; programs++) {
    tritune_config config = {
        sizeof config, programs == 1 ? "one" : "two", kernel, {programs, 1, 1}};
    status = tritune_call_add(*call, &config, error);
  }
  tritune_kernel_free(kernel);
  return status ? status : tritune_call_configure(*call, settings, error);
}

/* A note on the times says nothing of the machine, since the kernel takes none. */
static int judge_trial(const tritune_report *report) {
  Record record;
  int problems = 0;
  if (record_parse(report->json, &record)) return 0;
  say("", format_text("compiler: %s",
                      json_object_get_string(json_object_object_get(record.key, "compiler"))));
  const char *note;
  bool is_isolated = true;
  for (size_t i = 0; (note = record_note(&record, i)); i++) {
    if (!strstr(note, "in process") && !strstr(note, "MPS")) continue;
    is_isolated = false;
    problems += complain(note, "");
  }
  if (is_isolated) say("", format_text("a trial ran in the worker, which isolates faults"));
  record_free(&record);
  return problems;
}

static int try_tuning(const char *driver, tritune_device *device,
                      const tritune_settings *settings) {
  tritune_error error;
  tritune_call *call = NULL;
  const tritune_report *report = NULL;
  tritune_status status = make_call(driver, settings, &call, &error);
  if (!status)
    status = tritune_call_tune(call, tritune_device_stream(device), NULL, 0, &report, &error);
  const char *advice = strcmp(driver, "host")
                           ? "update the GPU's driver, or name another ptxas in TRITUNE_PTXAS"
                           : "for CPU kernels, install a C compiler or name it in TRITUNE_CC";
  int problems = status ? complain(error.message, advice) : judge_trial(report);
  tritune_report_free(report);
  tritune_call_free(call);
  return problems;
}

/* A driver that is absent is no problem by itself. */
static int check_driver(const char *driver, const tritune_settings *settings, int *gpus) {
  tritune_error error;
  int count = 0, problems = 0;
  if (tritune_device_count(driver, &count, &error))
    say(driver, format_text("unavailable: %s", error.message));
  if (strcmp(driver, "host") != 0) *gpus += count;
  for (int index = 0; index < count; index++) {
    tritune_device *device = NULL;
    if (tritune_device_open(driver, index, &device, &error)) {
      say(driver, format_text("device %d does not open", index));
      problems += complain(error.message, "see whether another process holds all of its memory");
      continue;
    }
    const tritune_device_info *info = tritune_device_describe(device);
    say(driver, format_text("device %d: %s, %s, %s", index, info->name, info->arch,
                            phrase_bytes(info->memory_bytes).text));
    if (strcmp(driver, "hip") != 0) /* which has no compiler to make a trial with */
      problems += try_tuning(driver, device, settings);
    tritune_device_free(device);
  }
  return problems;
}

static void ignore_record(void *user, const char *json) {
  (void)user, (void)json;
}

static int check_store(const tritune_settings *settings) {
  const char *folder = tritune_settings_get(settings, "cache_dir");
  const char *advice = "set TRITUNE_CACHE_DIR to a directory that you can write to";
  tritune_store_totals totals = {0};
  tritune_error error;
  if (!strcmp(tritune_settings_get(settings, "cache"), "0")) {
    say("store", format_text("off, so every process tunes again"));
    return 0;
  }
  tritune_status status = tritune_store_list(settings, ignore_record, NULL, &totals, &error);
  say("store",
      format_text("%s: %s, %s", *folder ? folder : "~/.cache/tritune or $XDG_CACHE_HOME/tritune",
                  phrase_count(totals.records, "record").text, phrase_bytes(totals.bytes).text));
  if (!status) status = tritune_store_put(settings, "doctor", "ok", 2, &error);
  return status ? complain(error.message, advice) : 0;
}

static void describe_machine(void) {
  struct utsname system = {0};
  char line[256];
  uname(&system);
  say("tritune", format_text("%s", tritune_version()));
  say("system", format_text("%s %s on %s, glibc %s", system.sysname, system.release, system.machine,
                            gnu_get_libc_version()));
  say("limits",
      format_text("%s at once, %s of memory", phrase_count(tt_compile_limit(), "compile").text,
                  phrase_bytes(tt_memory_limit()).text));
  FILE *nvidia = fopen("/proc/driver/nvidia/version", "re");
  if (nvidia && fgets(line, sizeof line, nvidia))
    say("nvidia", format_text("%.*s", (int)strcspn(line, "\n"), line));
  if (nvidia) fclose(nvidia);
}

static int run_doctor(const Arguments *arguments) {
  static const char *const for_trials[][2] = {{"cache", "off"},          {"isolate", "on"},
                                              {"in_place", "off"},       {"require_stored", "off"},
                                              {"default_config", "off"}, {"first_config", "off"},
                                              {"capture", ""},           {"log_file", ""}};
  int gpus = 0;
  const char *driver;
  describe_machine();
  int problems = check_store(arguments->settings);
  tritune_log_set(NULL, NULL); /* the trials' notes are printed in their places */
  for (size_t i = 0; i < sizeof for_trials / sizeof *for_trials; i++)
    tritune_settings_set(arguments->settings, for_trials[i][0], for_trials[i][1], NULL);
  for (size_t i = 0; (driver = tritune_driver_at(i)); i++)
    problems += check_driver(driver, arguments->settings, &gpus);
  say("GPUs", format_text("%d", gpus));
  if (!gpus)
    problems += complain("there is no GPU, so only CPU kernels can run",
                         "install the GPU's driver, give a container the GPU (docker run --gpus "
                         "all), and check CUDA_VISIBLE_DEVICES");
  printf("\n%s found.\n", phrase_count((size_t)problems, "problem").text);
  return problems ? FAILED : 0;
}

const Command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Check this machine, and print what a bug report needs",
    .details =
        "It tunes an empty kernel on each device. The exit status is 1 if it finds a problem.\n",
    .settings = "@(cache|cache_dir|worker|ptxas|cc)",
    .run = run_doctor,
};
