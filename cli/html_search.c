#include "html_search.h"

#include "importance.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>

/* The plot's place in the picture, whose size is WIDTH by HEIGHT. */
enum { WIDTH = 600, HEIGHT = 250, LEFT = 66, RIGHT = 580, TOP = 26, BOTTOM = 200, FAILURES = 9 };
enum { TICKS = 4, MOST_MARKS = 4096 };

typedef struct {
  const Search *search;
  double range; /* the time at the top over the best time */
} Plot;

static double x_of(const Plot *plot, size_t tried) {
  return LEFT + (RIGHT - LEFT) * (double)tried / (double)plot->search->count;
}

static double y_of(const Plot *plot, double time) {
  double height = log(time / plot->search->best->time_us) / log(plot->range);
  return BOTTOM - (BOTTOM - TOP) * fmin(height, 1);
}

static Plot plan_plot(const Search *search) {
  double slowest = 0;
  for (size_t i = 0; i < search->count; i++) slowest = fmax(slowest, search->steps[i].time_us);
  return (Plot){search, fmin(fmax(slowest / search->best->time_us, 1.1), 8)};
}

static void put_axes(FILE *to, const Plot *plot) {
  const Search *search = plot->search;
  fprintf(to, "<g text-anchor=end><text x=%d y=%d>failed</text>", LEFT - 8, FAILURES + 4);
  for (int tick = 0; tick <= TICKS; tick++) {
    double time = search->best->time_us * pow(plot->range, (double)tick / TICKS);
    fprintf(to, "<path class=rule d='M%d %.1fH%d'/><text x=%d y=%.1f>%s</text>", LEFT,
            y_of(plot, time), RIGHT, LEFT - 8, y_of(plot, time) + 4, phrase_time(time).text);
  }
  fprintf(to, "<text x=%d y=%d>tried</text><text x=%d y=%d>after</text></g><g text-anchor=middle>",
          LEFT - 8, BOTTOM + 24, LEFT - 8, BOTTOM + 40);
  for (size_t tick = 1, last = 0; tick <= TICKS; tick++) {
    size_t tried = search->count * tick / TICKS;
    if (tried == last) continue;
    fprintf(to, "<path class=rule d='M%.1f %dV%d'/>", x_of(plot, tried), TOP, BOTTOM + 10);
    fprintf(to, "<text x=%.1f y=%d>%zu</text><text x=%.1f y=%d>%.*f s</text>", x_of(plot, tried),
            BOTTOM + 24, tried, x_of(plot, tried), BOTTOM + 40,
            search->steps[tried - 1].seconds < 100, search->steps[tried - 1].seconds);
    last = tried;
  }
  fputs("</g>\n", to);
}

static void put_marks(FILE *to, const Plot *plot) {
  const Search *search = plot->search;
  for (size_t i = 0; i < search->count; i += (search->count - 1) / MOST_MARKS + 1) {
    double time = search->steps[i].time_us;
    const char *kind = time == 0                                    ? "failed"
                       : time > plot->range * search->best->time_us ? "beyond"
                                                                    : "timed";
    fprintf(to, "<circle class=%s cx=%.1f cy=%.1f r=2.5 />", kind, x_of(plot, i + 1),
            time > 0 ? y_of(plot, time) : FAILURES);
  }
}

static void put_best_so_far(FILE *to, const Plot *plot) {
  double best = INFINITY;
  fputs("\n<path class=best d='", to);
  for (size_t i = 0; i < plot->search->count; i++) {
    double time = plot->search->steps[i].time_us;
    if (time == 0 || time >= best) continue;
    fprintf(to, isinf(best) ? "M%.1f %.1f" : "H%.1fV%.1f", x_of(plot, i + 1), y_of(plot, time));
    best = time;
  }
  fprintf(to, "H%d'/>", RIGHT);
}

static void put_effort(FILE *to, const Search *search) {
  Plot plot = plan_plot(search);
  const Step *near = search->steps;
  while (near->time_us == 0 || near->time_us > 1.02 * search->best->time_us) near++;
  fprintf(to, "<div><h3>The best time against effort</h3><svg viewBox='0 0 %d %d' role=img>", WIDTH,
          HEIGHT);
  put_axes(to, &plot);
  put_marks(to, &plot);
  put_best_so_far(to, &plot);
  fprintf(
      to,
      "</svg><p>The line is the best time so far, and was within 2%% of its last value after %s "
      "and %.1f s. A dot is one config's time during the search, on a logarithmic scale; a "
      "hollow one lies above the chart.</div>\n",
      phrase_count((uint64_t)(near - search->steps) + 1, "config").text, near->seconds);
}

static void put_share(FILE *to, const Search *search, const Importance *importance, size_t p) {
  html_put(to, "<tr><td><div class=name>", search->parameters[p].name, "</div>");
  if (importance->varies[p])
    fprintf(to, "<td class=plot><i class=share style=width:%.2f%%></i><td class=n>%.0f%%\n",
            100 * importance->shares[p], 100 * importance->shares[p]);
  else
    fputs("<td class=plot><td class='n dim'>one value\n", to);
}

static void put_importance(FILE *to, const Search *search) {
  Importance importance;
  fputs("<div><h3>How much each parameter matters</h3>", to);
  if (!importance_estimate(search, &importance)) {
    fputs("<p>The times are too few, or too alike, to tell.</div>\n", to);
    return;
  }
  fputs("<table style=--ticks:4><thead><tr><th>Parameter<th class=plot>"
        "<th class=n>Share<tbody>\n",
        to);
  bool shown[MOST_PARAMETERS] = {0};
  for (size_t row = 0; row < search->parameter_count; row++) {
    size_t next = SIZE_MAX;
    for (size_t p = 0; p < search->parameter_count; p++)
      if (!shown[p] && (next == SIZE_MAX || importance.shares[p] > importance.shares[next]))
        next = p;
    put_share(to, search, &importance, next);
    shown[next] = true;
  }
  fprintf(to,
          "</table><p>A share is the part of the variance in the logarithms of %zu measured times "
          "that only this parameter explains, beyond chance, in a least-squares fit that adds up "
          "an effect for each parameter's value. The whole fit explains %.0f%%.</div>\n",
          importance.times, 100 * importance.explained);
}

void html_print_search(FILE *to, const Search *search) {
  fprintf(to,
          "<p>A search tried %zu of the %" PRIu64
          " combinations of its parameters, and %zu passed.",
          search->count, search->size, search->timed);
  if (*search->effort) html_put(to, " Its effort was ", search->effort, ".");
  fputs("</p>\n", to);
  if (!search->best) return;
  fputs("<div class=search>", to);
  put_effort(to, search);
  put_importance(to, search);
  fputs("</div>\n", to);
}
