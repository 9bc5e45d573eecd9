/* Both C and C++. It survives only if the worker is found, since its first candidate crashes. */
#include <stdio.h>
#include <stdlib.h>
#include <tritune/tritune.h>

/* The names of the library's own dependencies must be free for a program to use. */
int inflate, json_object_get, protobuf_c_message_unpack;

static tritune_error error;

static void check(tritune_status status) {
  if (status) fprintf(stderr, "%s\n", error.message), exit(1);
}

int main(void) {
  static tritune_param param;
  static tritune_arg arg;
  static tritune_kernel_spec kernel;
  static tritune_call_spec spec;
  static tritune_config config;
  static tritune_buffer buffer;
  static int32_t value = 41;
  tritune_call *call = NULL;
  param.type = arg.type = TRITUNE_POINTER;
  spec.size = sizeof spec;
  spec.driver = kernel.driver = "host";
  check(tritune_call_create(&spec, &call, &error));
  kernel.size = sizeof kernel;
  kernel.source = "void crash(const tritune_program *p, int32_t *x) { __builtin_trap(); }\n"
                  "void add(const tritune_program *p, int32_t *x) { ++*x; }\n";
  kernel.params = &param;
  kernel.param_count = config.arg_count = 1;
  config.size = sizeof config;
  config.grid[0] = config.grid[1] = config.grid[2] = 1;
  config.args = &arg;
  for (int i = 0; i < 2; i++) {
    kernel.name = i ? "add" : "crash";
    check(tritune_kernel_create(&kernel, &config.kernel, &error));
    check(tritune_call_add(call, &config, &error));
    tritune_kernel_free(config.kernel);
  }
  buffer.data = &value;
  buffer.bytes = sizeof value;
  check(tritune_call_launch(call, NULL, &buffer, 1, &error));
  tritune_call_free(call);
  printf("%d\n", value);
  return 0;
}
