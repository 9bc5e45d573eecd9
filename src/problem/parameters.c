#include "problem/parameters.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"

static const char name_letters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static bool is_launch_option(const char *name, size_t length) {
  static const char *const options[] = {"num_warps", "num_stages",   "num_ctas",
                                        "maxnreg",   "waves_per_eu", "kpack"};
  for (size_t i = 0; i < TT_COUNT(options); i++)
    if (length == strlen(options[i]) && !memcmp(name, options[i], length)) return true;
  return false;
}

/* The length of the name in "name=" or "name:", or 0. */
static size_t name_length(const char *text) {
  size_t length = strspn(text, name_letters);
  return text[length] == '=' || text[length] == ':' ? length : 0;
}

/* A value may hold commas, as a tuple does. */
static const char *end_of_value(const char *at) {
  while (*at && !(*at == ',' && name_length(at + 1 + strspn(at + 1, " ")))) at++;
  return at;
}

void tt_parameters_read(const char *description, tt_parameter_names *names, tt_parameters *read) {
  *read = (tt_parameters){0};
  for (const char *at = description; *at;) {
    size_t length = name_length(at);
    const char *end = end_of_value(at);
    uint64_t name = tt_hash_of(at, length).low, value = tt_hash_of(at, (size_t)(end - at)).low;
    size_t index = 0;
    while (index < names->count && names->hashes[index] != name) index++;
    if (index == names->count && index < TT_MAX_PARAMETERS) names->hashes[names->count++] = name;
    index = TT_MIN(index, TT_MAX_PARAMETERS - 1);
    read->values[index] += value;
    if (is_launch_option(at, length))
      names->launch_options |= 1u << index;
    else
      read->witness += value;
    at = end + strspn(end, ", ");
  }
}

double tt_parameters_size(const char *description) {
  static const char warps[] = "num_warps";
  double size = 0;
  for (const char *at = description; *at; at += strspn(at, ", ")) {
    size_t length = name_length(at);
    double value = length ? log(fmax((double)strtol(at + length + 1, NULL, 10), 1)) : 0;
    size += length == strlen(warps) && !memcmp(at, warps, length) ? -value : value;
    at = end_of_value(at);
  }
  return size;
}

uint32_t tt_parameters_differing(const tt_parameters *a, const tt_parameters *b) {
  uint32_t bits = 0;
  for (size_t i = 0; i < TT_MAX_PARAMETERS; i++)
    bits |= (uint32_t)(a->values[i] != b->values[i]) << i;
  return bits;
}
