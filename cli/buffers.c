#include "buffers.h"

#include "console.h"
#include "npy.h"

#include <stdlib.h>
#include <string.h>

const Flag in_flag = {"in", "ARRAY", "The next buffer, which the kernel only reads"};
const Flag out_flag = {"out", "TYPE:SHAPE", "The next buffer, which the kernel writes whole"};
const Flag inout_flag = {"inout", "ARRAY", "The next buffer, which the kernel updates in place"};
const Flag save_flag = {"save", "FILE",
                        "Write the preceding buffer there as .npy after the launch"};
const Flag expect_flag = {"expect", "ARRAY",
                          "The right result for the preceding buffer; candidates that differ are "
                          "rejected. Implies --no-cache"};
const Flag seed_flag = {"seed", "N", "The seed of random arrays [0]"};

static int add_buffer(Buffers *buffers, const Option *option, tritune_access access) {
  Array *array = &buffers->items[buffers->count].array;
  buffers->views[buffers->count++].access = access;
  if (array_parse(option->value, access != TRITUNE_WRITE, array)) return MISUSED;
  if (access == TRITUNE_WRITE && array->path)
    return misuse("--out takes a type and a shape, as in: --out f32:256x128 --save %s",
                  option->value);
  return 0;
}

static int annotate_buffer(Buffers *buffers, const Option *option) {
  if (!buffers->count)
    return misuse("--%s must follow the buffer that it is about", option->flag->name);
  Buffer *buffer = &buffers->items[buffers->count - 1];
  if (option->flag == &save_flag ? buffer->saved != NULL : buffer->has_expected)
    return misuse("buffer %zu has --%s twice", buffers->count - 1, option->flag->name);
  if (option->flag == &save_flag) {
    buffers->has_saved = true;
    return output_claim(option->value, &buffer->saved);
  }
  if (buffers->views[buffers->count - 1].access == TRITUNE_READ)
    return misuse("--expect must follow --out or --inout");
  buffers->has_expected = buffer->has_expected = true;
  return array_parse(option->value, false, &buffer->expected);
}

static int open_buffer(Buffers *buffers, size_t index) {
  Buffer *buffer = &buffers->items[index];
  Array *array = &buffer->array, *expected = &buffer->expected;
  if (buffers->has_expected && !buffer->has_expected &&
      buffers->views[index].access != TRITUNE_READ)
    return misuse("buffer %zu has no --expect; give it for every written buffer or for none",
                  index);
  if (array_open(array) || array_open(expected)) return FAILED;
  if (buffer->has_expected && (expected->type != array->type || expected->rank != array->rank ||
                               memcmp(expected->shape, array->shape, sizeof array->shape) != 0))
    return fail("buffer %zu is %s, but its --expect is %s", index, array_phrase(array).text,
                array_phrase(expected).text);
  return 0;
}

int buffers_parse(const Arguments *arguments, Buffers *buffers) {
  buffers->items = must(calloc(arguments->option_count + 1, sizeof *buffers->items));
  buffers->views = must(calloc(arguments->option_count + 1, sizeof *buffers->views));
  int status = option_count(arguments, &seed_flag, UINT32_MAX, &buffers->seed);
  for (size_t i = 0; i < arguments->option_count && !status; i++) {
    const Option *option = &arguments->options[i];
    if (option->flag == &in_flag) status = add_buffer(buffers, option, TRITUNE_READ);
    if (option->flag == &out_flag) status = add_buffer(buffers, option, TRITUNE_WRITE);
    if (option->flag == &inout_flag) status = add_buffer(buffers, option, TRITUNE_READ_WRITE);
    if (option->flag == &save_flag || option->flag == &expect_flag)
      status = annotate_buffer(buffers, option);
  }
  for (size_t i = 0; i < buffers->count && !status; i++) status = open_buffer(buffers, i);
  return status;
}

int buffers_match(const Buffers *buffers, const tritune_call *call) {
  size_t needed = 0;
  const tritune_config *config;
  for (size_t i = 0; (config = tritune_call_config(call, i)); i++) {
    size_t taken = 0;
    for (size_t arg = 0; arg < config->arg_count; arg++)
      taken +=
          config->args[arg].type == TRITUNE_POINTER || config->args[arg].type == TRITUNE_DESCRIPTOR;
    if (taken > needed) needed = taken;
  }
  if (buffers->count == needed || !tritune_call_config(call, 0)) return 0;
  /* The library ignores a surplus buffer, so saving one would pass off zeros as a result. */
  return misuse("the call takes %s, and the command line gives %zu: %s",
                phrase_count(needed, "buffer").text, buffers->count,
                buffers->count < needed
                    ? "list each with --in, --out or --inout"
                    : "a result that overwrites an input is that input's --inout");
}

static int upload(Buffers *buffers, size_t index) {
  Buffer *buffer = &buffers->items[index];
  Array *array = &buffer->array;
  tritune_buffer *view = &buffers->views[index];
  *view =
      (tritune_buffer){NULL, array->bytes, array->type, view->access, array->rank, array->shape};
  tritune_error error;
  if (tritune_device_alloc(buffers->device, array->bytes ? array->bytes : 1, &view->data, &error))
    return fail("buffer %zu: %s", index, error.message);
  uint64_t seed = buffers->seed << 32 | index;
  if (array_fill(array, seed) || (buffer->has_expected && array_fill(&buffer->expected, seed)))
    return FAILED;
  if (tritune_device_copy(buffers->device, view->data, array->data, array->bytes, &error))
    return fail("buffer %zu: %s", index, error.message);
  if (!buffer->saved) array_release(array);
  return 0;
}

int buffers_upload(Buffers *buffers, tritune_device *device) {
  buffers->device = device;
  uint64_t memory = tritune_device_describe(device)->memory_bytes, left = memory;
  for (size_t i = 0; i < buffers->count; i++) {
    const Array *array = &buffers->items[i].array;
    if (__builtin_sub_overflow(left, array->bytes, &left))
      return fail("with buffer %zu (%s, %s), the buffers exceed the device's memory of %s", i,
                  array_phrase(array).text, phrase_bytes(array->bytes).text,
                  phrase_bytes(memory).text);
  }
  for (size_t i = 0; i < buffers->count; i++)
    if (upload(buffers, i)) return FAILED;
  return 0;
}

tritune_status buffers_reference(void *user, void *stream, const tritune_buffer *copies,
                                 size_t count, tritune_error *error) {
  const Buffers *buffers = user;
  (void)stream; /* the device's own, which tritune_device_copy works on */
  tritune_status status = TRITUNE_OK;
  for (size_t i = 0; i < count && !status; i++) {
    const Array *expected = &buffers->items[i].expected;
    if (expected->data)
      status = tritune_device_copy(buffers->device, copies[i].data, expected->data, expected->bytes,
                                   error);
  }
  return status;
}

int buffers_save(Buffers *buffers) {
  for (size_t i = 0; i < buffers->count; i++) {
    Buffer *buffer = &buffers->items[i];
    if (!buffer->saved) continue;
    tritune_error error;
    if (tritune_device_copy(buffers->device, buffer->array.data, buffers->views[i].data,
                            buffer->array.bytes, &error))
      return fail("buffer %zu: %s", i, error.message);
    if (npy_write(&buffer->array, buffer->saved)) return FAILED;
  }
  return 0;
}

void buffers_free(Buffers *buffers) {
  for (size_t i = 0; i < buffers->count; i++) {
    array_release(&buffers->items[i].array);
    array_release(&buffers->items[i].expected);
    if (buffers->views[i].data) tritune_device_dealloc(buffers->device, buffers->views[i].data);
  }
  free(buffers->items);
  free(buffers->views);
}
