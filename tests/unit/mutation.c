/* Seeded damage to valid inputs. Under the sanitizers, a stray read fails the test too. The
 * variable ROUNDS makes a longer run. */
#include <zlib.h>

#include "call/envelope.h"
#include "call/ptx.h"

#include "common.h"

/* From malloc(), with not a byte to spare. */
static bytes mutate(bytes from, bool as_text) {
  static const char marks[] = "{}[]();,.:@!\"/*\n\0\x7f\x80\xff\x01\x08\x0a\x12";
  char *data = memcpy(malloc(2 * from.size), from.data, from.size);
  size_t size = from.size;
  for (uint32_t edits = 1 + random_below(4); edits-- && size > 8;) {
    uint32_t at = random_below(size), span = random_below(TT_MIN(size - at, from.size / 8));
    switch (random_below(8)) {
    case 0: memmove(data + at, data + at + span, size - at - span), size -= span; break;
    case 1: memmove(data + at + span, data + at, size - at), size += span; break;
    case 2: memmove(data + random_below(size - span), data + at, TT_MIN(span, 16)); break;
    case 3: data[at] = marks[random_below(sizeof marks)]; break;
    case 4: data[at] = (char)random_below(256); break;
    default: data[at] ^= (char)(1 << random_below(8));
    }
  }
  if (as_text) data[size++] = 0;
  return (bytes){realloc(data, size), size};
}

/* Whatever loads can be saved, and loads again as the same call. */
static bool loads(bytes input) {
  tritune_call *call = NULL;
  void *saved[2] = {0};
  size_t sizes[2] = {0};
  *rig.error.message = 0;
  if (tritune_call_load(input.data, input.size, &call, &rig.error)) {
    SAYS(rig.error.message, "cannot load the call: ");
    return false;
  }
  OK(tritune_call_save(call, TRITUNE_FORMAT_CALL, &saved[0], &sizes[0], &rig.error));
  tritune_call_free(call);
  OK(tritune_call_load(saved[0], sizes[0], &call, &rig.error));
  OK(tritune_call_save(call, TRITUNE_FORMAT_CALL, &saved[1], &sizes[1], &rig.error));
  tritune_call_free(call);
  assert_same_bytes((bytes){saved[0], sizes[0]}, (bytes){saved[1], sizes[1]});
  free(saved[0]);
  free(saved[1]);
  return true;
}

/* A stored zlib stream, so that damage reaches the container's message and not the checksum. */
static bytes in_container(bytes message) {
  uLongf size = compressBound(message.size);
  char *data = memcpy(malloc(12 + size), "\x89TRITUNE\1\0\0", 12);
  compress2((Bytef *)data + 12, &size, (Bytef *)message.data, message.size, Z_NO_COMPRESSION);
  free(message.data);
  return (bytes){data, 12 + size};
}

/* Little code, so that most of the damage is to the structure. */
static const tritune_call *small_set(void) {
  const tritune_descriptor d = {NULL, 7, 1, 0, 2, {5, 300}, {304, 1}, {2, 8}};
  tritune_call *call = cuda_call((tritune_call_spec){
      .name = "n", .aliases = &(tritune_alias){1, 2, 3}, .alias_count = 1, .set_name = "s"});
  for (uint32_t i = 1; i <= 2; i++)
    OK(try_add(call,
               make_kernel(SPEC(PARAMS({TRITUNE_POINTER, .divisibility = 16, .name = "x"},
                                       {TRITUNE_F64}, {TRITUNE_DESCRIPTOR, .layout = &d}),
                                .source = "p", .image = "i", .image_size = 1, .num_ctas = i,
                                .scratch_bytes = 8),
                           0),
               ARGS({TRITUNE_POINTER}, {TRITUNE_F64}, {TRITUNE_DESCRIPTOR, {.descriptor = &d}})));
  return call;
}

static size_t rounds = 2000;

static void damaged_messages(void **state) {
  const tritune_call *set = small_set();
  void *whole = NULL;
  size_t size = 0;
  OK(tt_call_save_whole(set, &whole, &size, &rig.error));
  bytes bare = save_call(set, TRITUNE_FORMAT_PROTO);
  const bytes seeds[] = {inflated((bytes){(char *)whole + 12, size - 12}), bare, JOIN(bare, bare),
                         save_call(set, TRITUNE_FORMAT_STATE)};
  free(whole);
  for (size_t s = 0; s < COUNT(seeds); s++) {
    size_t accepted = 0;
    for (size_t i = 0; i < rounds; i++) {
      bytes input = s ? mutate(seeds[s], false) : in_container(mutate(seeds[s], false));
      accepted += loads(input);
      free(input.data);
    }
    assert_in_range(accepted, 1, rounds - 1);
  }
}

static void damaged_cubins(void **state) {
  static tt_declared declared;
  const bytes seeds[] = {cubin("sm_80"), cubin("sm_100a")};
  size_t accepted = 0;
  for (size_t i = 0; i < 4 * rounds; i++) {
    tt_image_facts facts;
    bytes input = mutate(seeds[i % 2], false);
    accepted += !tt_image_inspect(input.data, input.size, "probe", &facts, &declared, NULL);
    free(input.data);
  }
  assert_in_range(accepted, 1, 4 * rounds - 1);
}

static void damaged_ptx(void **state) {
  const tritune_kernel_spec *kernel =
      tritune_kernel_describe(tritune_call_config(load_call(real_call("host_tma")), 0)->kernel);
  bytes seed = {(char *)kernel->source, strlen(kernel->source)};
  size_t followed = 0;
  for (size_t i = 0; i < rounds / 2; i++) {
    tt_use uses[6];
    bytes input = mutate(seed, true);
    tt_ptx_target(input.data);
    tt_ptx_uses(input.data, kernel->name, uses, COUNT(uses));
    followed += uses[5] != TT_USE_UNKNOWN;
    free(input.data);
  }
  assert_in_range(followed, 1, rounds / 2 - 1);
}

int main(int argc, char **argv) {
  const char *wanted = getenv("ROUNDS");
  if (wanted) rounds = strtoul(wanted, NULL, 10);
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(damaged_messages),
      TEST(damaged_cubins),
      TEST(damaged_ptx),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
