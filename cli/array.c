#include "array.h"

#include "console.h"
#include "files.h"
#include "npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As NumPy and PyTorch name them. */
static const char *const long_names[TRITUNE_F8E5M2 + 1] = {[TRITUNE_I8] = "int8",
                                                           [TRITUNE_U8] = "uint8",
                                                           [TRITUNE_I16] = "int16",
                                                           [TRITUNE_U16] = "uint16",
                                                           [TRITUNE_I32] = "int32",
                                                           [TRITUNE_U32] = "uint32",
                                                           [TRITUNE_I64] = "int64",
                                                           [TRITUNE_U64] = "uint64",
                                                           [TRITUNE_F16] = "float16",
                                                           [TRITUNE_BF16] = "bfloat16",
                                                           [TRITUNE_F32] = "float32",
                                                           [TRITUNE_F64] = "float64",
                                                           [TRITUNE_F8E4M3] = "float8_e4m3fn",
                                                           [TRITUNE_F8E5M2] = "float8_e5m2"};

static bool is_word(const char *word, const char *text, size_t length) {
  return word && strlen(word) == length && !strncasecmp(word, text, length);
}

static tritune_type type_named(const char *name, size_t length) {
  for (tritune_type type = TRITUNE_BOOL; type <= TRITUNE_F8E5M2; type++) {
    const char *known = tritune_type_name(type);
    if (is_word(known, name, length) || is_word(long_names[type], name, length)) return type;
  }
  return TRITUNE_BYTES;
}

static int unknown_type(const char *name) {
  char types[128] = "";
  size_t used = 0;
  for (tritune_type type = TRITUNE_BOOL; type <= TRITUNE_F8E5M2; type++)
    used += snprintf(types + used, sizeof types - used, " %s", tritune_type_name(type));
  return misuse("'%s' is no file, and does not start with a type:%s", name, types);
}

bool array_measure(Array *array) {
  int64_t bytes = (int64_t)tritune_type_size(array->type);
  for (uint32_t axis = 0; axis < array->rank; axis++)
    if (__builtin_mul_overflow(bytes, array->shape[axis], &bytes)) return false;
  array->bytes = (size_t)bytes;
  return true;
}

static int parse_shape(const char *name, const char *at, Array *array) {
  do {
    uint64_t extent;
    if (array->rank == TRITUNE_MAX_RANK)
      return misuse("'%s' has more than %d dimensions", name, TRITUNE_MAX_RANK);
    at++;
    if (!scan_count(&at, INT64_MAX, &extent))
      return misuse("'%s' has a bad shape; write it as in f16:256x128", name);
    array->shape[array->rank++] = (int64_t)extent;
  } while (*at == 'x' || *at == 'X');
  size_t length = strlen(at);
  while (length && isspace((unsigned char)at[length - 1])) length--;
  if (length && !is_word(":random", at, length) && !is_word(":zeros", at, length))
    return misuse("'%s': only :random or :zeros may follow a shape such as 256x128", name);
  if (length) array->random = is_word(":random", at, length);
  return array_measure(array) ? 0 : misuse("'%s' is too large for any memory", name);
}

int array_parse(const char *name, bool random, Array *array) {
  const char *colon = strchr(name, ':'), *suffix = strrchr(name, '.');
  bool is_npy = suffix && !strcmp(suffix, ".npy");
  *array = (Array){.type = colon ? type_named(name, colon - name) : 0, .random = random};
  if (array->type && !is_npy) return parse_shape(name, colon, array);
  if (colon && !array->type && !is_npy && access(name, F_OK)) return unknown_type(name);
  array->path = array->type ? colon + 1 : name;
  return 0;
}

int array_open(Array *array) {
  if (!array->path) return 0;
  tritune_type view = array->type;
  if (input_open(array->path, &array->file) || npy_read_header(array)) return FAILED;
  if (view && tritune_type_size(view) != tritune_type_size(array->type))
    return fail("%s holds %s, which cannot be viewed as %s: their sizes differ", array->path,
                tritune_type_name(array->type), tritune_type_name(view));
  if (view) array->type = view;
  return 0;
}

/* SplitMix64. */
static uint64_t next_bits(uint64_t *state) {
  uint64_t bits = *state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

/* Box-Muller. The result is under 7 in size, which no float type overflows on. */
static double next_normal(uint64_t *state) {
  uint64_t bits = next_bits(state);
  double radius = sqrt(-2 * log(((double)(bits >> 32) + 0.5) * 0x1p-32));
  return radius * cos(2 * M_PI * (double)(uint32_t)bits * 0x1p-32);
}

/* Rounds a value that is in range to the bits of a binary float with these field widths. */
static uint64_t float_bits(double value, int exponent_bits, int fraction_bits) {
  int lowest = 2 - (1 << (exponent_bits - 1)), exponent = ilogb(value);
  if (exponent < lowest) exponent = lowest;
  /* A normal number's leading 1 carries into the exponent field. */
  uint64_t bits = ((uint64_t)(exponent - lowest) << fraction_bits) +
                  (uint64_t)rint(ldexp(fabs(value), fraction_bits - exponent));
  return bits | (uint64_t)(value < 0) << (exponent_bits + fraction_bits);
}

static uint64_t next_element(tritune_type type, uint64_t *state) {
  switch (type) {
  case TRITUNE_BOOL: return next_bits(state) & 1;
  case TRITUNE_F8E4M3: return float_bits(next_normal(state), 4, 3);
  case TRITUNE_F8E5M2: return float_bits(next_normal(state), 5, 2);
  case TRITUNE_F16: return float_bits(next_normal(state), 5, 10);
  case TRITUNE_BF16: return float_bits(next_normal(state), 8, 7);
  case TRITUNE_F32: return float_bits(next_normal(state), 8, 23);
  case TRITUNE_F64: return float_bits(next_normal(state), 11, 52);
  default: return next_bits(state) & 127;
  }
}

int array_fill(Array *array, uint64_t seed) {
  array->data = calloc(array->bytes + 1, 1);
  if (!array->data)
    return fail("there is not enough host memory for %s (%s)", array_phrase(array).text,
                phrase_bytes(array->bytes).text);
  if (array->path) return npy_read_data(array);
  size_t size = tritune_type_size(array->type);
  uint64_t state = next_bits(&seed);
  for (size_t at = 0; array->random && at < array->bytes; at += size) {
    uint64_t element = next_element(array->type, &state);
    memcpy((char *)array->data + at, &element, size);
  }
  return 0;
}

void array_release(Array *array) {
  if (array->file) fclose(array->file);
  free(array->data);
  array->file = array->data = NULL;
}

Phrase array_phrase(const Array *array) {
  Phrase phrase;
  size_t used = snprintf(phrase.text, sizeof phrase.text, "%s", tritune_type_name(array->type));
  for (uint32_t axis = 0; axis < array->rank && used < sizeof phrase.text; axis++)
    used += snprintf(phrase.text + used, sizeof phrase.text - used, "%c%" PRId64, axis ? 'x' : ':',
                     array->shape[axis]);
  return phrase;
}
