#include "compile/toolchain.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/fork.h"
#include "driver/host_abi.h"
#include "store/store.h"

/* A compiler that lacked memory or disk says nothing about the source. */
static bool ran_short(int ending, const char *printed) {
  static const char *const signs[] = {"No space left", "Cannot allocate memory", "out of memory",
                                      "Memory allocation failure", "Killed signal"};
  for (size_t i = 0; i < TT_COUNT(signs); i++)
    if (strstr(printed, signs[i])) return true;
  return tt_process_was_stopped(ending);
}

static tritune_status judge_ending(const tt_tool_run *run, int ending, tritune_error *error) {
  /* With no wait status, what it wrote must tell. */
  bool is_unknown = ending == TT_ENDING_UNKNOWN, complained = strstr(run->printed.data, "error");
  if (!ending || (is_unknown && (run->output.size || !*run->input))) return TRITUNE_OK;
  tt_text said = {0};
  for (const char *at = run->printed.data; *at && said.length < 1500; at += *at == '\n') {
    size_t length = strcspn(at, "\n");
    const char *file = memmem(at, length, "/dev/fd/3, ", 11), *from = file ? file + 11 : at;
    if (length && strncmp(at, "ptxas info", 10) != 0)
      tt_text_add(&said, "%s%.*s", said.length ? "\n" : ": ", (int)TT_MIN(at + length - from, 400),
                  from);
    at += length;
  }
  tt_error_set(error, "%s %s%s", run->name, tt_process_ending(ending).text, tt_text_get(&said));
  tt_text_free(&said);
  return ran_short(is_unknown && complained ? 0 : ending, run->printed.data)
             ? TRITUNE_SYSTEM
             : TRITUNE_COMPILE_FAILED;
}

static tritune_status execute_with(tt_tool_run *run, tt_child_files *files, tritune_error *error) {
  pid_t child;
  int ending, tether;
  TT_TRY(tt_file_in_memory(run->input, strlen(run->input), &files->third, error));
  TT_TRY(tt_file_in_memory(NULL, 0, &files->fourth, error));
  TT_TRY(tt_file_in_memory(NULL, 0, &files->output, error));
  lseek(files->third, 0, SEEK_SET);
  TT_TRY(tt_process_start_tethered(run->argv, *files, &child, &tether, error));
  tritune_status status = tt_process_wait(child, run->seconds, run->meter, &ending);
  close(tether);
  if (status == TRITUNE_CANCELLED) return tt_fail(error, status, "%s was stopped", run->name);
  if (status)
    return tt_fail(error, status, "%s ran past the compile_timeout of %g s", run->name,
                   run->seconds);
  TT_TRY(tt_file_read_open(files->output, "the compiler's messages", TT_MAX_MESSAGE, &run->printed,
                           error));
  TT_TRY(tt_file_read_open(files->fourth, "the compiler's output", TT_MAX_MESSAGE, &run->output,
                           error));
  return judge_ending(run, ending, error);
}

/* Through files in memory, so that nothing is left behind however the process ends. */
tritune_status tt_tool_execute(tt_tool_run *run, tritune_error *error) {
  tt_child_files files = {-1, -1, -1, -1};
  tritune_status status = execute_with(run, &files, error);
  const int opened[] = {files.third, files.fourth, files.output};
  for (size_t i = 0; i < TT_COUNT(opened); i++)
    if (opened[i] >= 0) close(opened[i]);
  return status;
}

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value ? value : "";
}

/* Leaves the path empty if there is none. */
static tritune_status find_ptxas(const tritune_settings *settings, tt_path *path,
                                 tritune_error *error) {
  const char *named = *settings->ptxas ? settings->ptxas : variable("TRITON_PTXAS_PATH");
  if (*named && strcmp(named, "none") != 0)
    return tt_process_find(named, path)
               ? TRITUNE_OK
               : tt_fail(error, TRITUNE_UNAVAILABLE, "%s is %s, which is not a program",
                         *settings->ptxas ? "the ptxas setting" : "TRITON_PTXAS_PATH", named);
  if (!*named && tt_process_find("ptxas", path)) return TRITUNE_OK;
  const char *roots[] = {variable("CUDA_HOME"), variable("CUDA_PATH"), "/usr/local/cuda"};
  for (size_t i = 0; !*named && i < TT_COUNT(roots); i++)
    if (*roots[i] && tt_process_find(tt_path_format("%s/bin/ptxas", roots[i]).text, path))
      return TRITUNE_OK;
  *path->text = 0;
  return TRITUNE_OK;
}

typedef struct version {
  tt_hash program; /* the identity of its file */
  char text[200];
} version;

static void read_version(const char *printed, version *found) {
  const char *release = strstr(printed, "release "), *line = release ? release : printed;
  snprintf(found->text, sizeof found->text, "%.*s", (int)strcspn(line, "\n"), line);
}

static pthread_mutex_t recent_lock = PTHREAD_MUTEX_INITIALIZER;
TT_FORKS_WAIT_FOR(recent_lock)

/* The process remembers the last few answers, for when the store is off or read-only. */
static tritune_status ask_version(const char *name, const char *path, version *found,
                                  tritune_error *error) {
  static version recent[4];
  static size_t next;
  bool known = false;
  pthread_mutex_lock(&recent_lock);
  for (size_t i = 0; !known && i < TT_COUNT(recent); i++) {
    known = tt_hash_equal(recent[i].program, found->program);
    if (known) *found = recent[i];
  }
  pthread_mutex_unlock(&recent_lock);
  if (known) return TRITUNE_OK;

  tt_tool_run run = {name, (const char *[]){path, "--version", NULL}, "", 60};
  tritune_status status = tt_tool_execute(&run, error);
  if (!status) {
    read_version(run.printed.data, found);
    pthread_mutex_lock(&recent_lock);
    recent[next++ % TT_COUNT(recent)] = *found;
    pthread_mutex_unlock(&recent_lock);
  }
  free(run.output.data);
  free(run.printed.data);
  if (status == TRITUNE_COMPILE_FAILED) status = TRITUNE_UNAVAILABLE;
  return tt_within(status, error, "cannot get the version of %s", path);
}

/* Asking costs a process, so the answer is stored. */
static tritune_status version_of(const tritune_settings *settings, const char *name,
                                 const char *path, version *found, tritune_error *error) {
  struct stat file;
  if (stat(path, &file)) return tt_fail_errno(error, "cannot run %s", path);
  int64_t facts[] = {(int64_t)file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
  *found = (version){0};
  tt_hash_add_string(&found->program, path);
  tt_hash_add(&found->program, facts, sizeof facts);
  tt_bytes stored;
  if (tt_store_get(settings, "tools", found->program, &stored)) {
    read_version(stored.data, found);
    free(stored.data);
    return TRITUNE_OK;
  }
  TT_TRY(ask_version(name, path, found, error));
  tt_store_put(settings, "tools", found->program, found->text, strlen(found->text));
  return TRITUNE_OK;
}

static const char *ptxas_flags(const tritune_settings *settings, uint32_t capability,
                               tt_pool *pool) {
  const char *debug = variable("JAX_TRITON_PTXAS_DEVICE_DEBUG");
  const char *extra = tt_pool_format(pool, " %s %s ", variable("JAX_TRITON_PTXAS_EXTRA_FLAGS"),
                                     settings->ptxas_flags);
  bool add_debug = (!strcmp(debug, "1") || !strcmp(debug, "true")) && !strstr(extra, " -g ") &&
                   !strstr(extra, " --device-debug ");
  return tt_pool_format(pool, "-arch=sm_%u%s%s%s", capability, capability >= 90 ? "a" : "", extra,
                        add_debug ? "--device-debug" : "");
}

tritune_status tt_toolchain_find(const tritune_settings *settings, uint32_t capability,
                                 tt_pool *pool, tt_toolchain *toolchain, tritune_error *error) {
  tt_path path;
  const char *name = capability ? "ptxas" : "the C compiler";
  version release;
  if (capability)
    TT_TRY(find_ptxas(settings, &path, error));
  else if (!tt_process_find(settings->cc, &path))
    return tt_fail(error, TRITUNE_UNAVAILABLE,
                   "host kernels need a C compiler, and %s is not found", settings->cc);
  if (!*path.text) return *toolchain = (tt_toolchain){name, NULL, "the driver's JIT"}, TRITUNE_OK;
  TT_TRY(version_of(settings, name, path.text, &release, error));

  /* Words of the command: first those that shape the code, then the plumbing. */
  const char *parts[] = {
      capability ? ptxas_flags(settings, capability, pool)
                 : tt_pool_format(pool, "-O2 %s", settings->cc_flags),
      capability ? "-v /dev/fd/3 -o /dev/fd/4"
                 : "-shared -fPIC -Wl,-Bsymbolic -pipe -Werror=implicit-function-declaration "
                   "-Werror=int-conversion "
                   "-Werror=incompatible-pointer-types -x c /dev/fd/3 -o /dev/fd/4 -lm"};
  const char **argv = TT_NEW(pool, const char *, strlen(parts[0]) + strlen(parts[1]) + 2);
  struct utsname system;
  uname(&system);
  const char *identity =
      tt_pool_format(pool, "%s %s", capability ? "ptxas" : system.machine, release.text);
  if (!argv) return tt_no_memory(error);
  size_t count = 0;
  argv[count++] = tt_pool_string(pool, path.text);
  for (size_t part = 0; part < TT_COUNT(parts); part++)
    for (char *rest = tt_pool_string(pool, parts[part]), *word; (word = strsep(&rest, " "));) {
      if (*word) argv[count++] = word;
      if (*word && !part) identity = tt_pool_format(pool, "%s %s", identity, word);
    }
  if (pool->failed) return tt_no_memory(error);
  *toolchain = (tt_toolchain){name, argv, identity};
  return TRITUNE_OK;
}

#define QUOTE(...) #__VA_ARGS__
#define QUOTE_EXPANDED(...) QUOTE(__VA_ARGS__)

void tt_host_unit(const tritune_kernel *kernel, tt_text *unit) {
  static const char *const c_types[] = {
      [TRITUNE_BOOL] = "bool",    [TRITUNE_I8] = "int8_t",     [TRITUNE_U8] = "uint8_t",
      [TRITUNE_I16] = "int16_t",  [TRITUNE_U16] = "uint16_t",  [TRITUNE_I32] = "int32_t",
      [TRITUNE_U32] = "uint32_t", [TRITUNE_I64] = "int64_t",   [TRITUNE_U64] = "uint64_t",
      [TRITUNE_F16] = "uint16_t", [TRITUNE_BF16] = "uint16_t", [TRITUNE_F32] = "float",
      [TRITUNE_F64] = "double",   [TRITUNE_POINTER] = "void *"};
  const tritune_kernel_spec *spec = &kernel->spec;
  tt_text_add(
      unit,
      "#define _GNU_SOURCE\n#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
      "%s;\n#line 1 \"%s\"\n%s\n#line 1 \"the declared parameters\"\n"
      "void " TT_HOST_ENTRY "(const tritune_program *tritune_p, void **tritune_a) { %s(tritune_p",
      QUOTE_EXPANDED(TT_HOST_PROGRAM), spec->name, spec->source, spec->name);
  for (size_t i = 0; i < spec->param_count; i++)
    tt_text_add(unit, ", *(%s *)tritune_a[%zu]", c_types[spec->params[i].type], i);
  tt_text_add(unit, "); }\n");
}
