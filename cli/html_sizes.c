#include "html_sizes.h"

#include "console.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The plot's place in the picture, whose size is WIDTH by HEIGHT. */
enum { WIDTH = 600, HEIGHT = 250, LEFT = 66, RIGHT = 580, TOP = 16, BOTTOM = 216 };
enum { TICKS = 4, LEAST_LABEL_GAP = 44 };

/* The first range in a record's arguments, as in "M=65..128". */
typedef struct {
  const Record *record;
  size_t number;
  char *series; /* the name, the device, and the arguments without the range */
  const char *name;
  int name_length;
  uint64_t least, most;
} Range;

static bool find_range(const Record *record, Range *range) {
  const char *text = record->arguments;
  if (!record->winner || record->winner->time_us <= 0 || !strcmp(record->choice, "interim"))
    return false;
  for (const char *sign = text; (sign = strchr(sign, '=')); sign++) {
    const char *at = sign + 1, *name = sign;
    if (!scan_count(&at, INT64_MAX, &range->least) || strncmp(at, "..", 2) != 0) continue;
    at += 2;
    if (!scan_count(&at, INT64_MAX, &range->most) || !range->least || range->most < range->least)
      continue;
    while (name > text && !strchr(",; ", name[-1])) name--;
    range->record = record;
    range->name = name;
    range->name_length = (int)(sign - name);
    range->series = format_text("%s\n%s\n%.*s%s", record->name, record->device,
                                (int)(sign + 1 - text), text, at);
    return true;
  }
  return false;
}

static int by_series_and_size(const void *a, const void *b) {
  const Range *x = a, *y = b;
  int order = strcmp(x->series, y->series);
  if (order) return order;
  if (x->most != y->most) return x->most < y->most ? -1 : 1;
  return x->number < y->number ? -1 : 1;
}

/* Both scales are logarithmic. A range reaches from just below its least size to its most. */
typedef struct {
  double least_size, most_size, least_time, most_time;
} Plot;

static double left_end(const Range *range) {
  return fmax((double)range->least - 1, 0.5);
}

static double x_of(const Plot *plot, double size) {
  return LEFT +
         (RIGHT - LEFT) * log(size / plot->least_size) / log(plot->most_size / plot->least_size);
}

static double y_of(const Plot *plot, double time) {
  return BOTTOM -
         (BOTTOM - TOP) * log(time / plot->least_time) / log(plot->most_time / plot->least_time);
}

static Plot plan_plot(const Range *ranges, size_t count) {
  Plot plot = {INFINITY, 0, INFINITY, 0};
  for (const Range *range = ranges; range < ranges + count; range++) {
    plot.least_size = fmin(plot.least_size, left_end(range));
    plot.most_size = fmax(plot.most_size, (double)range->most);
    plot.least_time = fmin(plot.least_time, range->record->winner->time_us / 1.1);
    plot.most_time = fmax(plot.most_time, range->record->winner->time_us * 1.1);
  }
  plot.most_size = fmax(plot.most_size, 1.001 * plot.least_size);
  return plot;
}

static void put_plot(FILE *to, const Range *ranges, size_t count) {
  Plot plot = plan_plot(ranges, count);
  fprintf(to, "<svg viewBox='0 0 %d %d' role=img><g text-anchor=end>", WIDTH, HEIGHT);
  for (int tick = 0; tick <= TICKS; tick++) {
    double time = plot.least_time * pow(plot.most_time / plot.least_time, (double)tick / TICKS);
    fprintf(to, "<path class=rule d='M%d %.1fH%d'/><text x=%d y=%.1f>%s</text>", LEFT,
            y_of(&plot, time), RIGHT, LEFT - 8, y_of(&plot, time) + 4, phrase_time(time).text);
  }
  fputs("</g><g text-anchor=middle>\n", to);
  double labelled = -INFINITY;
  for (const Range *range = ranges; range < ranges + count; range++) {
    double right = x_of(&plot, (double)range->most),
           y = y_of(&plot, range->record->winner->time_us);
    fprintf(to, "<path class=rule d='M%.1f %dV%d'/><path class=best d='M%.1f %.1fH%.1f'/>\n", right,
            TOP, BOTTOM + 4, x_of(&plot, left_end(range)), y, right);
    if (right - labelled < LEAST_LABEL_GAP) continue;
    fprintf(to, "<text x=%.1f y=%d>%" PRIu64 "</text>", right, BOTTOM + 18, range->most);
    labelled = right;
  }
  fputs("</g></svg>", to);
}

static void put_series(FILE *to, const Range *ranges, size_t count) {
  char *name = format_text("%.*s", ranges->name_length, ranges->name);
  html_put(to, "<section><header><div><h2>", ranges->record->name, "</h2>");
  html_put(to, "<p><span class=name>", strrchr(ranges->series, '\n') + 1, "</span>");
  html_put(to, "<p>", ranges->record->device, "</div></header>\n");
  html_put(to, "<div class='search sizes'><div><h3>Time against ", name, "</h3>");
  put_plot(to, ranges, count);
  fputs("<p>A line is the winner's time at the one size that its range was tuned for. Both scales "
        "are logarithmic.</div>\n",
        to);
  html_put(to, "<div><h3>The config of each range</h3><table><thead><tr><th class=n>", name,
           "<th>Winner<th class=n>Time<tbody>\n");
  for (const Range *range = ranges; range < ranges + count; range++) {
    const Candidate *winner = range->record->winner;
    fprintf(to, "<tr><td class=n><a href=#p%zu>%" PRIu64 "..%" PRIu64 "</a>", range->number,
            range->least, range->most);
    html_put(to, "<td class=name>", winner->description, "");
    fprintf(to, "<td class=n>%s\n", phrase_time(winner->time_us).text);
  }
  fputs("</table></div></div></section>\n", to);
  free(name);
}

void html_print_sizes(FILE *to, const Records *records) {
  Range *ranges = must(calloc(records->count + 1, sizeof *ranges));
  size_t count = 0;
  for (size_t i = 0; i < records->count; i++) {
    ranges[count].number = i + 1;
    count += find_range(&records->items[i], &ranges[count]);
  }
  qsort(ranges, count, sizeof *ranges, by_series_and_size);
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && !strcmp(ranges[first].series, ranges[end].series)) end++;
    if (end - first > 1) put_series(to, ranges + first, end - first);
  }
  for (size_t i = 0; i < count; i++) free(ranges[i].series);
  free(ranges);
}
