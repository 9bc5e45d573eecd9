/* tritune compile */
#include "commands.h"
#include "console.h"
#include "files.h"

static const Flag output_flag = {"output", "FILE", "Where to write the compiled call", 'o'};
static const Flag arch_flag = {"arch", "ARCH", "The target, such as sm_90 [each kernel's own]"};

static int compile(const Arguments *arguments) {
  const char *path = option_text(arguments, &output_flag);
  if (!path) return misuse("compile needs -o FILE");
  Output *output;
  tritune_call *call = NULL, *compiled = NULL;
  int status = output_claim(path, &output);
  if (!status) status = input_call(arguments->operands[0], arguments->settings, &call);
  if (!status) {
    tritune_error error;
    const char *arch = option_text(arguments, &arch_flag);
    work_begin();
    status = work_end(tritune_call_compile(call, arch, &compiled, &error), &error);
  }
  if (!status) status = output_call(output, compiled);
  tritune_call_free(compiled);
  tritune_call_free(call);
  return status;
}

const Command compile_command = {
    .name = "compile",
    .operands = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Write a call with its compiled images inside; needs no GPU",
    .details = "A candidate that does not compile keeps its source, with a warning.\n",
    .flags = {&output_flag, &arch_flag},
    .settings = "@(compile_*|cache*|ptxas*|cc|cc_flags)",
    .run = compile,
};
