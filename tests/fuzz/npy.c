/* The command's reader of .npy files. */
#include "cli/npy.h"
#include "fuzz.h"

bool fuzz_one(input in) {
  Array array = {.path = "input", .file = fmemopen((char *)in.data, in.size, "r")};
  /* A stream in memory has no size to check a header against, as a pipe has none. */
  bool accepted = !npy_read_header(&array) && array.bytes <= 1 << 20;
  if (accepted) {
    array.data = malloc(array.bytes);
    accepted = !npy_read_data(&array);
    CHECK(!accepted || array.bytes < in.size);
  }
  array_release(&array);
  return accepted;
}

static void seed_file(input file) {
  SEED(file);
}

void fuzz_start(void) {
  stderr = fopen("/dev/null", "w"); /* libFuzzer and the sanitizers keep the real one */
  const input header = LITERAL("{\"shape\": (2L, 1, 3,), 'fortran_order': True, 'descr': '>i2'}\n");
  SEED(LITERAL("\x93NUMPY\2\0"), BYTE(header.size), LITERAL("\0\0\0"), header,
       LITERAL("aabbccddeeff"));
  each_file("tests/data/calls/[sz]*.out.npy", seed_file);
}
