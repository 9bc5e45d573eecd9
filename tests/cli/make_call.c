/* Writes a host call or kernel file to stdout, for the command line's tests.
 *
 *   cli-make-call call|kernel NAME METADATA PARAMETERS [DESCRIPTION PROGRAMS SOURCE]...
 *
 * PARAMETERS is a list such as "pointer,pointer=16,i32=7": a number is a pointer's divisibility or
 * a scalar's bits. Each source defines the function `k`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tritune/tritune.h>

enum { MOST_PARAMS = 32 };

static tritune_error error;

static void check(tritune_status status) {
  if (!status) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static size_t parse_params(char *list, tritune_param *params, tritune_arg *args) {
  size_t count = 0;
  for (char *item; count < MOST_PARAMS && (item = strsep(&list, ",")); count++) {
    const char *name = strsep(&item, "=");
    uint64_t number = item ? strtoull(item, NULL, 0) : 0;
    tritune_type type = TRITUNE_BOOL;
    while (type < TRITUNE_POINTER && strcmp(name, tritune_type_name(type)) != 0) type++;
    params[count] = (tritune_param){type, .divisibility = type == TRITUNE_POINTER ? number : 0};
    args[count] = (tritune_arg){type, {.u64 = type == TRITUNE_POINTER ? 0 : number}};
  }
  return count;
}

int main(int argc, char **argv) {
  if (argc < 8 || (argc - 5) % 3) return 2;
  tritune_param params[MOST_PARAMS];
  tritune_arg args[MOST_PARAMS];
  size_t count = parse_params(argv[4], params, args), size;
  void *bytes;
  tritune_call *call;
  tritune_call_spec call_spec = {sizeof call_spec, "host", argv[2], argv[3], strlen(argv[3])};
  check(tritune_call_create(&call_spec, &call, &error));
  for (int i = 5; i < argc; i += 3) {
    tritune_kernel_spec spec = {sizeof spec, "host", "k", argv[i + 2], NULL, 0, params, count};
    if (!strcmp(argv[1], "kernel")) spec.metadata = argv[3];
    uint32_t programs = (uint32_t)strtoul(argv[i + 1], NULL, 10);
    tritune_config config = {sizeof config, argv[i], NULL, {programs, 1, 1}, false, args, count};
    check(tritune_kernel_create(&spec, &config.kernel, &error));
    check(tritune_call_add(call, &config, &error));
    tritune_kernel_free(config.kernel);
  }
  if (!strcmp(argv[1], "kernel"))
    check(tritune_kernel_save(tritune_call_config(call, 0)->kernel, &bytes, &size, &error));
  else
    check(tritune_call_save(call, TRITUNE_FORMAT_CALL, &bytes, &size, &error));
  bool written = fwrite(bytes, 1, size, stdout) == size;
  free(bytes);
  tritune_call_free(call);
  return !written;
}
