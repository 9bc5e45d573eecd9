#include "npy.h"

#include "console.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays are kept little-endian");

enum { HEADER_LIMIT = 65535 };

/* NumPy saves ml_dtypes' bfloat16 as V2 and float8_e4m3fn as V1. It saves float8_e5m2 as f1, which
 * it cannot load, so that type is written as V1 too. */
static const char *const codes[] = {
    [TRITUNE_BOOL] = "b1", [TRITUNE_I8] = "i1",     [TRITUNE_U8] = "u1",    [TRITUNE_I16] = "i2",
    [TRITUNE_U16] = "u2",  [TRITUNE_I32] = "i4",    [TRITUNE_U32] = "u4",   [TRITUNE_I64] = "i8",
    [TRITUNE_U64] = "u8",  [TRITUNE_F16] = "f2",    [TRITUNE_BF16] = "V2",  [TRITUNE_F32] = "f4",
    [TRITUNE_F64] = "f8",  [TRITUNE_F8E4M3] = "V1", [TRITUNE_F8E5M2] = "f1"};

/* The header is a Python dictionary literal. The take functions move past what they match. */
static void skip_spaces(const char **at) {
  *at += strspn(*at, " \t\r\n");
}

static bool take(const char **at, const char *token) {
  skip_spaces(at);
  if (strncmp(*at, token, strlen(token)) != 0) return false;
  *at += strlen(token);
  return true;
}

static bool take_string(const char **at, Phrase *string) {
  if (!take(at, "'") && !take(at, "\"")) return false;
  const char *end = strchr(*at, (*at)[-1]);
  if (!end) return false;
  snprintf(string->text, sizeof string->text, "%.*s", (int)(end - *at), *at);
  *at = end + 1;
  return true;
}

static int damaged(const Array *array) {
  return fail("%s has a damaged .npy header", array->path);
}

static const char *unusable_kind(char letter) {
  switch (letter) {
  case 'O': return "Python objects";
  case 'c': return "complex numbers";
  case 'S':
  case 'U': return "strings";
  case 'M':
  case 'm': return "dates or durations";
  default: return "elements";
  }
}

static int parse_type(const char **at, Array *array) {
  Phrase descr;
  if (take(at, "["))
    return fail("%s holds a structured array; save each field as a file of its own", array->path);
  if (!take_string(at, &descr)) return damaged(array);
  const char *code = descr.text + strspn(descr.text, "<>|=");
  array->big_endian = descr.text[0] == '>';
  for (array->type = TRITUNE_BOOL; array->type <= TRITUNE_F8E5M2; array->type++)
    if (!strcmp(code, codes[array->type])) return 0;
  return fail("%s holds %s of dtype '%s'; a buffer needs bool, integers or floats of up to 64 bits",
              array->path, unusable_kind(*code), descr.text);
}

static int parse_shape(const char **at, Array *array) {
  if (!take(at, "(")) return damaged(array);
  for (array->rank = 0; !take(at, ")");) {
    uint64_t extent;
    if (!scan_count(at, INT64_MAX, &extent)) return damaged(array);
    if (array->rank == TRITUNE_MAX_RANK)
      return fail("%s has more than %d dimensions", array->path, TRITUNE_MAX_RANK);
    array->shape[array->rank++] = (int64_t)extent;
    take(at, "L"); /* Python 2 */
    if (!take(at, ",") && **at != ')') return damaged(array);
  }
  return 0;
}

static int parse_order(const char **at, Array *array) {
  array->fortran_order = take(at, "True");
  return array->fortran_order || take(at, "False") ? 0 : damaged(array);
}

static int parse_header(const char *at, Array *array) {
  static const struct {
    const char *key;
    int (*parse)(const char **at, Array *array);
  } fields[] = {{"descr", parse_type}, {"shape", parse_shape}, {"fortran_order", parse_order}};
  unsigned seen = 0;
  if (!take(&at, "{")) return damaged(array);
  while (!take(&at, "}")) {
    Phrase key;
    if (!take_string(&at, &key) || !take(&at, ":")) return damaged(array);
    int field = 0;
    while (field < 3 && strcmp(key.text, fields[field].key) != 0) field++;
    if (field == 3) return damaged(array);
    if (fields[field].parse(&at, array)) return FAILED;
    seen |= 1U << field;
    take(&at, ",");
  }
  if (seen != 7) return damaged(array);
  return array_measure(array) ? 0
                              : fail("%s declares a shape too large for any memory", array->path);
}

static int cannot_read(const Array *array) {
  return fail("cannot read %s: %s", array->path, strerror(errno));
}

static int truncated_data(const Array *array, size_t found) {
  return fail("%s is truncated: %s needs %zu bytes of data, and it has %zu", array->path,
              array_phrase(array).text, array->bytes, found);
}

static int read_header_part(const Array *array, void *bytes, size_t size) {
  if (fread(bytes, 1, size, array->file) == size) return 0;
  return ferror(array->file) ? cannot_read(array)
                             : fail("%s is truncated inside its .npy header", array->path);
}

int npy_read_header(Array *array) {
  uint8_t magic[6], version[2];
  size_t found = fread(magic, 1, sizeof magic, array->file);
  if (ferror(array->file)) return cannot_read(array);
  if (!found) return fail("%s is empty", array->path);
  if (found >= 2 && !memcmp(magic, "PK", 2))
    return fail("%s is a zip archive, such as .npz, and not a .npy file; save each array with "
                "numpy.save",
                array->path);
  if (memcmp(magic, "\x93NUMPY", found) != 0)
    return fail("%s is not a .npy file; save the array with numpy.save", array->path);
  if (read_header_part(array, version, sizeof version)) return FAILED;
  if (version[0] < 1 || version[0] > 3)
    return fail("%s has .npy format version %u.%u; versions 1 to 3 can be read", array->path,
                version[0], version[1]);

  uint32_t length = 0;
  if (read_header_part(array, &length, version[0] == 1 ? 2 : 4)) return FAILED;
  if (length > HEADER_LIMIT)
    return fail("%s has a header of %u bytes; the limit is %d", array->path, length, HEADER_LIMIT);
  char *header = must(calloc(length + 1, 1));
  bool failed = read_header_part(array, header, length) || parse_header(header, array);
  free(header);
  if (failed) return FAILED;
  int64_t left = input_remaining(array->file);
  return left >= 0 && (size_t)left < array->bytes ? truncated_data(array, left) : 0;
}

/* Reads elements in the file's order, first axis fastest, each into its row-major place. */
static size_t read_transposed(Array *array, size_t size) {
  size_t strides[TRITUNE_MAX_RANK], stride = size, to = 0, found = 0;
  int64_t index[TRITUNE_MAX_RANK] = {0};
  for (uint32_t axis = array->rank; axis--; stride *= array->shape[axis]) strides[axis] = stride;
  for (; found < array->bytes; found += size) {
    if (!fread_unlocked((char *)array->data + to, size, 1, array->file)) break;
    for (uint32_t axis = 0; axis < array->rank; axis++) {
      to += strides[axis];
      if (++index[axis] < array->shape[axis]) break;
      to -= strides[axis] * index[axis];
      index[axis] = 0;
    }
  }
  return found;
}

int npy_read_data(Array *array) {
  size_t size = tritune_type_size(array->type);
  size_t found = array->fortran_order ? read_transposed(array, size)
                                      : fread(array->data, 1, array->bytes, array->file);
  if (ferror(array->file)) return cannot_read(array);
  if (found < array->bytes) return truncated_data(array, found);
  for (size_t at = 0; array->big_endian && at < array->bytes; at += size) {
    uint64_t element = 0;
    memcpy(&element, (char *)array->data + at, size);
    element = __builtin_bswap64(element) >> (64 - 8 * size);
    memcpy((char *)array->data + at, &element, size);
  }
  return 0;
}

int npy_write(const Array *array, Output *output) {
  enum { PREFIX = 10, ALIGNMENT = 64 };
  char header[512] = "\x93NUMPY\x01";
  const char *code = codes[array->type == TRITUNE_F8E5M2 ? TRITUNE_F8E4M3 : array->type];
  size_t used = PREFIX;
  used += snprintf(header + used, sizeof header - used,
                   "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   code[0] == 'V' || code[1] == '1' ? '|' : '<', code);
  for (uint32_t axis = 0; axis < array->rank; axis++)
    used += snprintf(header + used, sizeof header - used, "%s%" PRId64, axis ? ", " : "",
                     array->shape[axis]);
  used += snprintf(header + used, sizeof header - used, "%s), }", array->rank == 1 ? "," : "");
  while ((used + 1) % ALIGNMENT) header[used++] = ' ';
  header[used++] = '\n';
  memcpy(header + PREFIX - 2, &(uint16_t){(uint16_t)(used - PREFIX)}, 2);
  if (output_write(output, header, used)) return FAILED;
  return output_write(output, array->data, array->bytes);
}
