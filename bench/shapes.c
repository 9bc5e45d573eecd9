/* Replays the searches of one kernel for many shapes, each of which follows those before it. It
 * needs no GPU.
 *
 *   bench-shapes SEEDS quick|full FILE...
 *
 * A file is a recorded space, named with its sizes as in matmul-16x4096x4096.csv.gz, and all files
 * list the same configs in the same order. A seed shuffles the shapes. The simulated machine has 16
 * compile slots, and a config that has been compiled for one shape costs nothing for another. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "history/neighbours.h"
#include "problem/sizes.h"
#include "search/search.h"

enum { MOST_SHAPES = 64, MOST_ROWS = 4096, SLOTS = 16 };

typedef struct shape {
  const char *name;
  double time_us[MOST_ROWS], compile_seconds[MOST_ROWS], best_us; /* by point */
  tt_step steps[MOST_ROWS];
  size_t step_count;
} shape;

typedef struct replay {
  const tt_config_space *space;
  tt_setting_effort effort;
  shape *shapes[MOST_SHAPES];
  size_t shape_count, compiles, timed;
  bool is_compiled[MOST_ROWS];
} replay;

static tritune_error error;
static tt_pool pool;

static void require(bool holds, const char *subject, const char *message) {
  if (holds) return;
  fprintf(stderr, "%s: %s\n", subject, message);
  exit(1);
}

#define OK(call) require(!(call), "the search failed", error.message)

static uint32_t index_of(tritune_parameter *parameter, const char *value) {
  const char **values = (const char **)parameter->values;
  uint32_t at = 0;
  while (at < parameter->value_count && strcmp(values[at], value) != 0) at++;
  if (at == parameter->value_count) values[parameter->value_count++] = tt_pool_string(&pool, value);
  return at;
}

/* The parameters are the columns before time_ms, and the first file gives their values. */
static shape *read_shape(const char *path, replay *r) {
  static tritune_parameter parameters[TT_MAX_AXES];
  static uint32_t indices[MOST_ROWS][TT_MAX_AXES];
  static double times[MOST_ROWS][2];
  char line[512], *rest = line;
  size_t count = 0, rows = 0;
  gzFile file = gzopen(path, "r");
  require(file && gzgets(file, line, sizeof line) && strstr(line, ",time_ms,compile_ms"), path,
          "it is no table with the columns time_ms and compile_ms");
  for (char *name; strcmp(name = strsep(&rest, ","), "time_ms") != 0; count++) {
    require(count < TT_MAX_AXES, path, "it has too many parameters");
    if (!r->space)
      parameters[count] = (tritune_parameter){tt_pool_string(&pool, name),
                                              TT_NEW(&pool, const char *, 2 * (size_t)MOST_ROWS)};
  }
  for (; (rest = gzgets(file, line, sizeof line)); rows++) {
    for (size_t i = 0; i < count + 2; i++) {
      const char *cell = strsep(&rest, ",");
      require(cell && rows < MOST_ROWS && (i >= count || parameters[i].name), path,
              "a row is too short, or there are too many");
      if (i < count)
        indices[rows][i] = index_of(&parameters[i], cell);
      else
        times[rows][i - count] = *cell ? strtod(cell, NULL) : INFINITY;
    }
  }
  gzclose(file);
  if (!r->space)
    OK(tt_config_space_read(&(tritune_space){sizeof(tritune_space), parameters, count}, &pool,
                            &r->space, &error));
  require(rows == r->space->size, path, "it does not list every combination of the first's values");
  shape *read = TT_NEW(&pool, shape, 1);
  read->name = basename(path);
  read->best_us = INFINITY;
  for (size_t i = 0; i < rows; i++) {
    tt_point point;
    OK(tt_point_pack(r->space, indices[i], &point, &error));
    read->time_us[point] = 1e3 * times[i][0];
    read->compile_seconds[point] = times[i][1] / 1e3;
    read->best_us = fmin(read->best_us, read->time_us[point]);
  }
  return read;
}

static int nearest_first(const void *a, const void *b) {
  double gap = ((const tt_precedent *)a)->distance - ((const tt_precedent *)b)->distance;
  return (gap > 0) - (gap < 0);
}

static size_t find_precedents(const replay *r, const shape *own, tt_precedent *precedents) {
  size_t count = 0;
  for (shape *const *other = r->shapes; other < r->shapes + r->shape_count; other++)
    if (*other != own && (*other)->step_count)
      precedents[count++] = (tt_precedent){(*other)->steps, (*other)->step_count,
                                           tt_sizes_distance(own->name, (*other)->name).doublings};
  qsort(precedents, count, sizeof *precedents, nearest_first);
  return TT_MIN(count, (size_t)TT_NEIGHBOURS);
}

static void tell(tt_search *search, const tt_step *step) {
  OK(tt_search_tell(search, step->point, tt_step_has_time(step) ? step->time_us : INFINITY,
                    step->compile_seconds, &error));
}

/* Refills the slots as they come free, and cuts compiles at the search's limit. */
static void run(replay *r, shape *s, tt_search *search) {
  struct {
    tt_point point;
    double began;
  } slots[SLOTS];
  size_t busy = 0;
  for (double now = 0;;) {
    for (bool found = true; found && busy < SLOTS; busy += found) {
      OK(tt_search_ask(search, &slots[busy].point, &found, &error));
      slots[busy].began = now;
    }
    if (!busy) return;
    double limit = tt_search_compile_limit(search), end = INFINITY;
    size_t first = 0;
    for (size_t i = 0; i < busy; i++) {
      tt_point point = slots[i].point;
      double ends =
          slots[i].began + (r->is_compiled[point] ? 0 : fmin(s->compile_seconds[point], limit));
      if (ends < end) end = ends, first = i;
    }
    tt_point point = slots[first].point;
    bool is_cut = !r->is_compiled[point] && s->compile_seconds[point] > limit;
    tt_step step = {point, TRITUNE_VERDICT_PASSED, s->time_us[point], s->compile_seconds[point]};
    if (is_cut) step = (tt_step){point, TRITUNE_VERDICT_COMPILE_CUT, 0, limit};
    if (isinf(step.time_us)) step.verdict = TRITUNE_VERDICT_DOES_NOT_FIT;
    r->compiles += !r->is_compiled[point];
    r->timed += tt_step_has_time(&step);
    r->is_compiled[point] = !is_cut;
    now = fmax(now, end);
    slots[first] = slots[--busy];
    s->steps[s->step_count++] = step;
    tell(search, &step);
  }
}

/* A shape that has had its search tries only what has been good elsewhere since. */
static void search_shape(replay *r, shape *s, uint64_t seed) {
  tt_precedent precedents[MOST_SHAPES];
  tt_search *search;
  OK(tt_search_create(r->space, r->effort, seed, &search, &error));
  for (size_t i = 0; i < s->step_count; i++) tell(search, &s->steps[i]);
  if (s->step_count) tt_search_close(search);
  OK(tt_search_follow(search, precedents, find_precedents(r, s, precedents), &error));
  run(r, s, search);
  tt_search_free(search);
}

/* The mean logarithm of the picks over the bests. */
static double loss_of(const replay *r, double *worst) {
  double sum = 0;
  for (shape *const *s = r->shapes; s < r->shapes + r->shape_count; s++) {
    double pick = INFINITY;
    for (const tt_step *step = (*s)->steps; step < (*s)->steps + (*s)->step_count; step++)
      if (tt_step_has_time(step)) pick = fmin(pick, step->time_us);
    sum += log(pick / (*s)->best_us);
    *worst = fmax(*worst, pick / (*s)->best_us);
  }
  return sum / (double)r->shape_count;
}

int main(int argc, char **argv) {
  static replay r;
  long seeds = argc > 3 ? strtol(argv[1], NULL, 10) : 0;
  require(seeds > 0 && argc - 3 <= MOST_SHAPES, "usage", "bench-shapes SEEDS quick|full FILE...");
  r.effort = strcmp(argv[2], "full") ? TT_QUICK : TT_FULL;
  for (int i = 3; i < argc; i++) r.shapes[r.shape_count++] = read_shape(argv[i], &r);
  double losses[2] = {0}, worst[2] = {0};
  size_t most_compiles = 0;
  for (long seed = 0; seed < seeds; seed++) {
    size_t before = r.compiles;
    memset(r.is_compiled, 0, sizeof r.is_compiled);
    for (size_t i = 0; i < r.shape_count; i++) {
      shape *moved = r.shapes[i],
            **place = &r.shapes[tt_scan_mix(seed * MOST_SHAPES + i) % (i + 1)];
      moved->step_count = 0;
      r.shapes[i] = *place;
      *place = moved;
    }
    for (int visit = 0; visit < 2; visit++) {
      for (size_t i = 0; i < r.shape_count; i++) search_shape(&r, r.shapes[i], (uint64_t)seed);
      losses[visit] += loss_of(&r, &worst[visit]) / (double)seeds;
    }
    most_compiles = TT_MAX(most_compiles, r.compiles - before);
  }
  printf("%zu shapes, effort %s, %ld seeds\n", r.shape_count, tt_effort_names[r.effort], seeds);
  printf("compiles in all: %.0f on average, %zu at most\n", (double)r.compiles / (double)seeds,
         most_compiles);
  printf("configs timed for each shape: %.0f\n",
         (double)r.timed / (double)seeds / (double)r.shape_count);
  printf("pick over best after each shape's own search: %.4f, %.3f at worst\n", exp(losses[0]),
         worst[0]);
  printf("after trying the neighbours' later winners:   %.4f, %.3f at worst\n", exp(losses[1]),
         worst[1]);
  tt_pool_free(&pool);
  return 0;
}
