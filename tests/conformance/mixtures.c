/* Seeded mixtures of good and bad configs, over layouts, promises, starting values and settings. */
#include <math.h>

#include "rig.h"

static uint64_t seed;

static int32_t below(int32_t limit) {
  seed = seed * 6364136223846793005 + 1442695040888963407;
  return (int32_t)((seed >> 33) % (uint64_t)limit);
}

typedef struct mixture {
  int32_t n, stride, adds, promises, holds_y, holds_z, in_place, by_reference, stored;
  int32_t capped, isolated, warm, ticks; /* a first try is cancelled after so many ticks */
  char flaws[8]; /* as the kernel spells them; g is good, and r differs from it by rounding */
  float *before[3], *after[3];
} mixture;

static bool is_good(char flaw) {
  return flaw == 'g' || flaw == 'r';
}

/* Each flaw comes at most once, so two good configs are a majority. */
static void draw_flaws(mixture *m) {
  char pool[] = "szocCebt";
  size_t count = 0, left = m->in_place ? 5 : m->isolated ? 8 : 7; /* the rest would go unstopped */
  for (int32_t good = (m->by_reference ? 1 : 2) + below(2); good--;)
    m->flaws[count++] = "gr"[below(2)];
  for (int32_t bad = below(4); bad--;) {
    char *drawn = &pool[below((int32_t)left)];
    m->flaws[count++] = *drawn;
    *drawn = pool[--left];
  }
  for (size_t i = 1; i < count; i++) {
    char *other = &m->flaws[below((int32_t)i + 1)], own = m->flaws[i];
    m->flaws[i] = *other;
    *other = own;
  }
}

static size_t length_of(const mixture *m, int buffer) {
  return (size_t)(buffer < 2 ? m->n * m->stride : m->n);
}

static void draw_values(mixture *m) {
  float scale = (float[]){1, 1e-6f, 1e6f}[below(3)];
  for (int b = 0; b < 3; b++) {
    m->before[b] = ramp(length_of(m, b), scale * (float[]){1, -0.5f, 7}[b]);
    m->after[b] = ramp(length_of(m, b), scale * (float[]){1, -0.5f, 7}[b]);
  }
  for (int32_t i = 0, at = 0; i < m->n; i++, at += m->stride) {
    m->after[1][at] = 2 * m->before[0][at] + (m->adds ? m->before[1][at] : 0);
    m->after[2][i] = 3 * m->before[0][at];
    if (m->holds_y) m->before[1][at] = m->after[1][at];
    if (m->holds_z) m->before[2][i] = m->after[2][i];
  }
}

static mixture draw(void) {
  mixture m = {.n = (int32_t[]){130, 1000, 4001}[below(3)]};
  m.stride = below(3) ? 1 : 3;
  m.adds = !below(4);
  m.promises = below(3);
  m.holds_y = below(2) && !m.adds;
  m.holds_z = below(2);
  m.in_place = !below(4);
  m.capped = m.in_place && below(2);
  m.isolated = below(6);
  m.warm = below(2);
  m.ticks = below(40);
  m.by_reference = !below(3);
  m.stored = !below(4);
  draw_flaws(&m);
  bool cannot_alter = m.in_place ? m.promises != 1 : !m.isolated && !m.promises;
  if (cannot_alter && strpbrk(m.flaws, "szc")) m.holds_y = m.holds_z = 0; /* a stated limit */
  draw_values(&m);
  return m;
}

/* As a file of expected outputs would, it gives the same answer whatever the inputs are. */
static tritune_status expected(void *user, void *stream, const tritune_buffer *buffers,
                               size_t count, tritune_error *error) {
  const mixture *m = user;
  tritune_status status = TRITUNE_OK;
  for (int b = 1; !status && b < 3; b++)
    status = tritune_device_copy(rig.device, buffers[b].data, m->after[b],
                                 (length_of(m, b) - (b == 1 ? m->stride - 1 : 0)) * sizeof(float),
                                 error);
  return status;
}

static tritune_call *call_of_mixture(mixture *m, bool only_good) {
  tritune_call *call = new_call("mixture");
  for (int32_t i = 0; m->flaws[i]; i++)
    if (!only_good || is_good(m->flaws[i]))
      add_variant(call, m->n,
                  (variant){format("%d", i), "flawed", .tile = 64 + i, .buffers = 3,
                            .knob = m->flaws[i] | m->stride << 8 | m->adds << 16 | 70 << 24});
  if (m->by_reference) tritune_call_set_reference(call, expected, m);
  return call;
}

static bool count_ticks(void *left, const tritune_progress *progress) {
  return (*(int32_t *)left)-- != 0;
}

/* Returns what went wrong, or NULL. */
static const char *try_mixture(mixture *m) {
  const tritune_access promises[][3] = {
      {0},
      {TRITUNE_READ, m->adds ? TRITUNE_READ_WRITE : TRITUNE_WRITE, TRITUNE_WRITE},
      {TRITUNE_READ, TRITUNE_READ_WRITE, TRITUNE_READ_WRITE}};
  int64_t shape = m->n, stride = m->stride;
  tritune_buffer whole[3], views[3];
  for (int b = 0; b < 3; b++) {
    whole[b] = views[b] = upload(m->before[b], length_of(m, b) * sizeof(float), TRITUNE_F32,
                                 promises[m->promises][b]);
    if (b < 2) views[b].rank = 1, views[b].shape = &shape, views[b].strides = &stride;
  }
  forget_verdicts();
  set("in_place", m->in_place && !m->capped ? "on" : "off");
  set("memory_cap", m->capped ? "64K" : "0");
  set("isolate", m->isolated ? "on" : "off");
  set("l2", m->warm ? "warm" : "cold");
  if (m->stored && try_tune(call_of_mixture(m, true), views, 3, NULL)) return rig.error.message;
  tritune_settings_set_progress(rig.settings, count_ticks, &m->ticks);
  tritune_call *call = call_of_mixture(m, false);
  tritune_settings_set_progress(rig.settings, NULL, NULL);
  tritune_status status = try_tune(call, views, 3, NULL);
  if (status && status != TRITUNE_CANCELLED) return rig.error.message;
  for (int b = 0; b < 3; b++)
    if (memcmp(download(whole[b]), m->before[b], whole[b].bytes) != 0)
      return format("tuning changed buffer %d", b);
  if (try_tune(call, views, 3, NULL)) return rig.error.message;
  const tritune_report *report = launch(call, views, 3);
  for (size_t i = 0; m->flaws[i]; i++)
    if ((report->outcomes[i]->verdict == TRITUNE_VERDICT_PASSED) != is_good(m->flaws[i]))
      return format("config %zu (%c): %s %s", i, m->flaws[i],
                    tritune_verdict_name(report->outcomes[i]->verdict),
                    report->outcomes[i]->message);
  for (int b = 0; b < 3; b++) {
    const float *got = download(whole[b]), *wanted = m->after[b];
    for (size_t i = 0; i < length_of(m, b); i++)
      if (!(fabsf(got[i] - wanted[i]) <= 2e-5f * fabsf(wanted[i])))
        return format("buffer %d at %zu is %g, not %g", b, i, got[i], wanted[i]);
  }
  return NULL;
}

static void only_the_good_configs_pass(void **state) {
  int failures = 0;
  for (int number = 0; number < (rig.is_gpu ? 30 : 300); number++) {
    seed = (uint64_t)number * 0x9e3779b97f4a7c15;
    mixture m = draw();
    const char *wrong = try_mixture(&m);
    if (!wrong) continue;
    failures++;
    print_error("mixture %d, %s, stride %d, adds %d, promises %d, holds %d%d, in place %d, "
                "reference %d, stored %d, capped %d: %s\n",
                number, m.flaws, m.stride, m.adds, m.promises, m.holds_y, m.holds_z, m.in_place,
                m.by_reference, m.stored, m.capped, wrong);
  }
  assert_int_equal(failures, 0);
}

static void in_place_an_unknown_output_that_holds_the_answer_costs_a_warning(void **state) {
  set("in_place", "on");
  launch(CALL(1000, {"a", "twice"}, {"b", "twice", 50}),
         BUFFERS(upload_ramp(1000, 1, 0), upload_ramp(1000, 2, 0)));
  if (rig.is_cuda) /* the PTX tells which is the output */
    assert_string_equal(rig.warnings, "");
  else
    SAYS(rig.warnings, "skipped work could go unseen");
}

int main(int argc, char **argv) {
  rig_start(argc, argv);
  const struct CMUnitTest tests[] = {
      TEST(only_the_good_configs_pass),
      TEST(in_place_an_unknown_output_that_holds_the_answer_costs_a_warning)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
