/* tritune inspect */
#include "commands.h"
#include "console.h"
#include "files.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const Flag source_flag = {"source", "FILE", "Write a candidate's PTX or C there instead"};
static const Flag candidate_flag = {"candidate", "N", "Only this candidate, counted from 0"};

static double half_value(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = ldexp(fraction + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

/* JSON has no NaN or infinity, so those are strings. */
static json_object *real_json(double value, int digits) {
  char text[40];
  snprintf(text, sizeof text, "%.*g", digits, value);
  return isfinite(value) ? json_object_new_double_s(value, text) : json_object_new_string(text);
}

static json_object *scalar_json(const tritune_arg *arg) {
  tritune_arg widened = {.value.u32 = (uint32_t)arg->value.u16 << 16};
  switch (arg->type) {
  case TRITUNE_BOOL: return json_object_new_boolean(arg->value.boolean);
  case TRITUNE_I8: return json_object_new_int64(arg->value.i8);
  case TRITUNE_U8: return json_object_new_int64(arg->value.u8);
  case TRITUNE_I16: return json_object_new_int64(arg->value.i16);
  case TRITUNE_U16: return json_object_new_int64(arg->value.u16);
  case TRITUNE_I32: return json_object_new_int64(arg->value.i32);
  case TRITUNE_U32: return json_object_new_int64(arg->value.u32);
  case TRITUNE_I64: return json_object_new_int64(arg->value.i64);
  case TRITUNE_F16: return real_json(half_value(arg->value.u16), 5);
  case TRITUNE_BF16: return real_json(widened.value.f32, 4);
  case TRITUNE_F32: return real_json(arg->value.f32, 9);
  case TRITUNE_F64: return real_json(arg->value.f64, 17);
  default: return json_object_new_uint64(arg->value.u64);
  }
}

static void set_list(json_object *json, const char *key, const uint64_t *values, size_t count) {
  json_object *list = json_object_new_array();
  for (size_t i = 0; i < count; i++) json_object_array_add(list, json_object_new_uint64(values[i]));
  json_object_object_add(json, key, list);
}

static void set_descriptor(json_object *json, const tritune_descriptor *descriptor, bool bound) {
  uint64_t block[5];
  size_t rank = descriptor->rank < 5 ? descriptor->rank : 5;
  for (size_t i = 0; i < rank; i++) block[i] = descriptor->block[i];
  if (bound) set_list(json, "shape", descriptor->shape, rank);
  if (bound) set_list(json, "strides", descriptor->strides, rank);
  set_list(json, "block", block, rank);
  json_set_count(json, "element", descriptor->element);
  json_set_count(json, "swizzle", descriptor->swizzle);
  json_set_count(json, "oob_fill", descriptor->oob_fill);
}

/* `arg` is NULL in a kernel file. */
static json_object *parameter_json(const tritune_param *param, const tritune_arg *arg,
                                   size_t *buffers) {
  static const char *const accesses[] = {NULL, "read", "write", "read-write"};
  json_object *json = json_object_new_object();
  bool is_buffer = param->type == TRITUNE_POINTER || param->type == TRITUNE_DESCRIPTOR;
  json_set_text(json, "type", tritune_type_name(param->type));
  if (param->name && *param->name) json_set_text(json, "name", param->name);
  if (arg && is_buffer) json_set_count(json, "buffer", (*buffers)++);
  if (arg && !is_buffer) json_object_object_add(json, "value", scalar_json(arg));
  if (is_buffer && param->access) json_set_text(json, "access", accesses[param->access & 3]);
  if (param->divisibility) json_set_count(json, "divisibility", param->divisibility);
  if (arg && param->type == TRITUNE_POINTER && arg->value.bytes_to_zero)
    json_set_count(json, "bytes_to_zero", arg->value.bytes_to_zero);
  if (param->type == TRITUNE_DESCRIPTOR && (arg || param->layout))
    set_descriptor(json, arg ? arg->value.descriptor : param->layout, arg);
  return json;
}

static json_object *parameters_json(const tritune_kernel_spec *kernel, const tritune_arg *args) {
  json_object *list = json_object_new_array();
  size_t buffers = 0;
  for (size_t i = 0; i < kernel->param_count; i++)
    json_object_array_add(list,
                          parameter_json(&kernel->params[i], args ? &args[i] : NULL, &buffers));
  return list;
}

/* `config` is NULL for a kernel file. */
static json_object *candidate_json(const tritune_kernel_spec *kernel, const tritune_config *config,
                                   size_t index) {
  json_object *json = json_object_new_object();
  json_set_count(json, "index", index);
  json_set_text(json, "description", config && config->description ? config->description : "");
  json_set_text(json, "kernel", kernel->name);
  if (config)
    set_list(json, "grid", (uint64_t[]){config->grid[0], config->grid[1], config->grid[2]}, 3);
  json_set_count(json, "compute_capability", kernel->compute_capability);
  json_set_count(json, "num_warps", kernel->num_warps ? kernel->num_warps : 1);
  json_set_count(json, "num_ctas", kernel->num_ctas ? kernel->num_ctas : 1);
  json_set_count(json, "shared_bytes", kernel->shared_bytes);
  json_set_count(json, "scratch_bytes", kernel->scratch_bytes);
  json_set_count(json, "scratch_align", kernel->scratch_align);
  json_object_object_add(json, "cooperative",
                         json_object_new_boolean(kernel->options & TRITUNE_COOPERATIVE ? 1 : 0));
  json_object_object_add(json, "dependent",
                         json_object_new_boolean(kernel->options & TRITUNE_DEPENDENT ? 1 : 0));
  json_set_count(json, "source_bytes", kernel->source ? strlen(kernel->source) : 0);
  json_set_count(json, "image_bytes", kernel->image_size);
  json_set_text(json, "image_arch", kernel->image_arch);
  json_set_count(json, "registers", kernel->registers);
  json_set_count(json, "spill_bytes", kernel->spill_bytes);
  json_object_object_add(json, "parameters", parameters_json(kernel, config ? config->args : NULL));
  return json;
}

static void print_field(const char *label, const char *text) {
  printf("%-13s", label);
  text_print(stdout, text);
  putchar('\n');
}

static void print_parameters(const tritune_kernel_spec *kernel, const tritune_arg *args) {
  json_object *list = parameters_json(kernel, args);
  for (size_t i = 0; i < kernel->param_count; i++) {
    printf("  %-11s", i ? "" : "parameters");
    const char *separator = "";
    json_object_object_foreach(json_object_array_get_idx(list, i), key, value) {
      if (!strcmp(key, "value"))
        fputs(" = ", stdout);
      else if (!strcmp(key, "type") || !strcmp(key, "name") || !strcmp(key, "access"))
        fputs(separator, stdout);
      else
        printf("%s%s ", separator, key);
      text_print(stdout, json_object_is_type(value, json_type_array)
                             ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN)
                             : json_object_get_string(value));
      separator = ", ";
    }
    putchar('\n');
  }
  json_object_put(list);
}

static void print_candidate(const tritune_kernel_spec *kernel, const tritune_config *config,
                            size_t index) {
  if (config) {
    printf("\ncandidate %zu%s", index, config->description && *config->description ? ": " : "");
    text_print(stdout, config->description ? config->description : "");
  }
  putchar('\n');
  print_field("  kernel", kernel->name);
  if (config)
    printf("  grid       %u x %u x %u\n", config->grid[0], config->grid[1], config->grid[2]);
  printf("  resources  %s, %s shared memory",
         phrase_count(kernel->num_warps ? kernel->num_warps : 1, "warp").text,
         phrase_bytes(kernel->shared_bytes).text);
  if (kernel->num_ctas > 1) printf(", clusters of %u", kernel->num_ctas);
  if (kernel->scratch_bytes)
    printf(", %s scratch per program", phrase_bytes(kernel->scratch_bytes).text);
  if (kernel->registers) printf(", %u registers", kernel->registers);
  if (kernel->spill_bytes) printf(", %s spilled", phrase_bytes(kernel->spill_bytes).text);
  if (kernel->options & TRITUNE_COOPERATIVE) fputs(", cooperative", stdout);
  if (kernel->options & TRITUNE_DEPENDENT) fputs(", dependent launch", stdout);
  size_t source = kernel->source ? strlen(kernel->source) : 0;
  printf("\n  code       %s source", source ? phrase_bytes(source).text : "no");
  if (kernel->compute_capability) printf(" for sm_%u", kernel->compute_capability);
  printf(", %s image%s%s\n", kernel->image_size ? phrase_bytes(kernel->image_size).text : "no",
         *kernel->image_arch ? " for " : "", kernel->image_arch);
  print_parameters(kernel, config ? config->args : NULL);
}

/* A call or a kernel file, and the range of its candidates to show. */
typedef struct {
  tritune_call *call;
  tritune_kernel *kernel;
  tritune_call_spec spec;
  size_t first, end;
} Subject;

static const tritune_config *config_at(const Subject *subject, size_t index) {
  return subject->call ? tritune_call_config(subject->call, index) : NULL;
}

static const tritune_kernel_spec *kernel_at(const Subject *subject, size_t index) {
  const tritune_config *config = config_at(subject, index);
  return tritune_kernel_describe(config ? config->kernel : subject->kernel);
}

static int load(const char *path, Subject *subject) {
  char *bytes;
  size_t size;
  if (input_read(path, &bytes, &size)) return FAILED;
  int status = 0;
  tritune_error error;
  if (!tritune_call_load(bytes, size, &subject->call, &error)) {
    subject->spec = *tritune_call_describe(subject->call);
    while (config_at(subject, subject->end)) subject->end++;
  } else if (!tritune_kernel_load(bytes, size, &subject->kernel, NULL)) {
    const tritune_kernel_spec *kernel = kernel_at(subject, 0);
    subject->spec.driver = kernel->driver;
    subject->spec.name = kernel->name;
    subject->spec.metadata = kernel->metadata;
    subject->spec.metadata_size = kernel->metadata ? strlen(kernel->metadata) : 0;
    subject->end = 1;
  } else {
    status = fail("%s: %s", path, error.message);
  }
  free(bytes);
  return status;
}

static void print_json(const Subject *subject) {
  const tritune_call_spec *spec = &subject->spec;
  json_object *json = json_object_new_object();
  json_set_text(json, "kind", subject->call ? "call" : "kernel");
  json_set_text(json, "name", spec->name ? spec->name : "");
  json_set_text(json, "set_name", spec->set_name);
  json_set_text(json, "driver", spec->driver);
  json_set_text(json, "matmul", subject->call ? tritune_call_matmul(subject->call) : NULL);

  const char *metadata = spec->metadata ? spec->metadata : "";
  json_object_object_add(json, "metadata",
                         json_object_new_string_len(metadata, (int)spec->metadata_size));
  char *hex = must(calloc(spec->metadata_size + 1, 2));
  for (size_t i = 0; i < 2 * spec->metadata_size; i++)
    hex[i] = "0123456789abcdef"[(uint8_t)metadata[i / 2] >> (i % 2 ? 0 : 4) & 15];
  json_set_text(json, "metadata_hex", hex);
  free(hex);

  json_object *aliases = json_object_new_array(), *candidates = json_object_new_array();
  for (size_t i = 0; i < spec->alias_count; i++) {
    json_object *alias = json_object_new_object();
    json_set_count(alias, "input", spec->aliases[i].input);
    json_set_count(alias, "output", spec->aliases[i].output);
    json_set_count(alias, "bytes", spec->aliases[i].bytes);
    json_object_array_add(aliases, alias);
  }
  for (size_t i = subject->first; i < subject->end; i++)
    json_object_array_add(candidates,
                          candidate_json(kernel_at(subject, i), config_at(subject, i), i));
  json_object_object_add(json, "aliases", aliases);
  json_object_object_add(json, "candidates", candidates);
  json_print(stdout, json);
  json_object_put(json);
}

static void print_text(const Subject *subject) {
  const tritune_call_spec *spec = &subject->spec;
  if (spec->name && *spec->name) print_field("name", spec->name);
  if (spec->set_name && *spec->set_name) print_field("set", spec->set_name);
  print_field("driver", spec->driver);
  if (subject->call && tritune_call_matmul(subject->call))
    print_field("matmul", tritune_call_matmul(subject->call));
  if (spec->metadata_size) {
    fputs("metadata     ", stdout);
    text_write(stdout, spec->metadata, spec->metadata_size, 0);
    putchar('\n');
  }
  for (size_t i = 0; i < spec->alias_count; i++)
    printf("in place     output %u overwrites input %u (%s)\n", spec->aliases[i].output,
           spec->aliases[i].input, phrase_bytes(spec->aliases[i].bytes).text);
  for (size_t i = subject->first; i < subject->end; i++)
    print_candidate(kernel_at(subject, i), config_at(subject, i), i);
}

static int write_source(const Subject *subject, Output *output) {
  if (!subject->end) return fail("the call has no candidates");
  if (subject->end - subject->first != 1)
    return misuse("there are %zu candidates: choose one with --candidate", subject->end);
  const char *source = kernel_at(subject, subject->first)->source;
  if (!source || !*source) return fail("candidate %zu has an image but no source", subject->first);
  FILE *stream;
  if (output_stream(output, &stream)) return FAILED;
  if (isatty(fileno(stream)))
    text_write(stream, source, strlen(source), TEXT_LINES);
  else
    fputs(source, stream);
  return 0;
}

static int show(const Arguments *arguments, Subject *subject, Output *source) {
  if (option_text(arguments, &candidate_flag)) {
    uint64_t index = 0;
    if (!subject->end) return fail("the call has no candidates");
    if (option_count(arguments, &candidate_flag, subject->end - 1, &index)) return MISUSED;
    subject->first = index;
    subject->end = index + 1;
  }
  if (source) return write_source(subject, source);
  (option_text(arguments, &json_flag) ? print_json : print_text)(subject);
  return 0;
}

static int inspect(const Arguments *arguments) {
  const char *path = option_text(arguments, &source_flag);
  if (path && option_text(arguments, &json_flag)) return misuse("--source has no JSON form");
  Output *source = NULL;
  Subject subject = {0};
  int status = path ? output_claim(path, &source) : 0;
  if (!status) status = load(arguments->operands[0], &subject);
  if (!status) status = show(arguments, &subject, source);
  tritune_call_free(subject.call);
  tritune_kernel_free(subject.kernel);
  return status;
}

const Command inspect_command = {
    .name = "inspect",
    .operands = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Show a call's candidates, or write out their source",
    .details = "FILE is a call, compressed or not, jaxlib's state message, or a kernel file.\n",
    .flags = {&source_flag, &candidate_flag, &json_flag},
    .run = inspect,
};
