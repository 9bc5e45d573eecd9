#include "html.h"

#include "console.h"
#include "html_search.h"
#include "html_sizes.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* report.css, which the build turns into bytes. */
static const char report_style[] = {
#include "report_style.inc"
};

typedef struct {
  double step, end, best;
  int ticks;
  bool has_registers, has_spills, has_scratch;
} Chart;

static Chart plan_chart(const Record *record) {
  double longest = record_longest(record), unit = pow(10, floor(log10(longest / 5)));
  double rough = longest / 5 / unit;
  Chart chart = {.step = unit * (rough <= 1 ? 1 : rough <= 2 ? 2 : rough <= 5 ? 5 : 10)};
  chart.ticks = (int)ceil(longest / chart.step);
  chart.end = chart.ticks * chart.step;
  for (size_t i = 0; i < record->count; i++) {
    const Candidate *candidate = &record->candidates[i];
    if (candidate->time_us <= 0) continue;
    if (chart.best == 0) chart.best = candidate->time_us;
    chart.has_registers |= candidate->registers > 0;
    chart.has_spills |= candidate->spill_bytes > 0;
    chart.has_scratch |= candidate->scratch_bytes > 0;
  }
  return chart;
}

static double percent(const Chart *chart, double time) {
  return 100 * fmax(0, fmin(time / chart->end, 1));
}

static void put_axis(FILE *to, const Chart *chart) {
  double scale = chart->step >= 1e6 ? 1e6 : chart->step >= 500 ? 1e3 : 1;
  const char *unit = scale == 1 ? " µs" : scale == 1e3 ? " ms" : " s";
  fputs("<th class=plot><div class=axis>", to);
  for (int tick = 0; tick <= chart->ticks; tick++)
    fprintf(to, "<span style=left:%.2f%%>%g%s</span>", 100.0 * tick / chart->ticks,
            tick * chart->step / scale, tick == chart->ticks ? unit : "");
  fputs("</div>", to);
}

static void put_bytes(FILE *to, const char *style, uint64_t bytes) {
  fprintf(to, "<td class='n %s'>%s", style, bytes ? phrase_bytes(bytes).text : "");
}

static void put_bar(FILE *to, const Chart *chart, const Candidate *candidate, size_t place,
                    bool won) {
  double time = candidate->time_us, spread = candidate->spread_us;
  double low = percent(chart, time - spread), high = percent(chart, time + spread);
  fprintf(to, "<tr%s><td class='n dim'>%zu", won ? " class=won" : "", place);
  html_put(to, "<td><div class=name>", candidate->description, "</div>");
  fprintf(to, "<td class=plot><i class='bar%s' style=width:%.2f%%></i>",
          time > chart->end ? " cut" : "", percent(chart, time));
  if (time <= chart->end)
    fprintf(to, "<i class=spread style=left:%.2f%%;width:%.2f%%></i>", low, high - low);
  fprintf(to, "<td class=n>%s<td class='n dim'>±%.1f%%<td class=n>%.2f×", phrase_time(time).text,
          100 * spread / time, time / chart->best);
  fprintf(to, "<td class='n dim'>%" PRIu64, candidate->samples);
  if (chart->has_registers) fprintf(to, "<td class='n dim'>%" PRIu64, candidate->registers);
  if (chart->has_spills) put_bytes(to, "warn", candidate->spill_bytes);
  if (chart->has_scratch) put_bytes(to, "dim", candidate->scratch_bytes);
  fputc('\n', to);
}

static void put_chart(FILE *to, const Record *record) {
  Chart chart = plan_chart(record);
  fprintf(to, "<div class=scroll><table class=chart style=--ticks:%d>", chart.ticks);
  fputs("<thead><tr><th class=n>#<th>Candidate", to);
  put_axis(to, &chart);
  fprintf(to, "<th class=n>Time<th class=n>Spread<th class=n>Ratio<th class=n>Samples%s%s%s",
          chart.has_registers ? "<th class=n>Regs" : "",
          chart.has_spills ? "<th class=n>Spills" : "",
          chart.has_scratch ? "<th class=n>Scratch" : "");
  fputs("<tbody>\n", to);
  for (size_t i = 0; i < record->count; i++) {
    const Candidate *candidate = &record->candidates[i];
    if (candidate->time_us > 0) put_bar(to, &chart, candidate, i + 1, candidate == record->winner);
  }
  fputs("</table></div>\n", to);
}

/* The candidates that have no bar: the rejected ones, or else the rest. */
static void put_untimed(FILE *to, const Record *record, bool rejected) {
  bool any = false;
  for (size_t i = 0; i < record->count; i++) {
    const Candidate *candidate = &record->candidates[i];
    if (candidate->time_us > 0 || candidate->rejected != rejected || candidate == record->winner)
      continue;
    const char *title = !rejected        ? "Not timed"
                        : record->search ? "Among the rejected"
                                         : "Rejected";
    if (!any) fprintf(to, "<h3>%s</h3><ul class=verdicts>\n", title);
    any = true;
    html_put(to, rejected ? "<li><span class='tag bad'>" : "<li><span class=tag>",
             candidate->verdict, "</span>");
    html_put(to, "<div><span class=name>", candidate->description, "</span>");
    if (*candidate->message) html_put(to, "<p>", candidate->message, "</p>");
    fputs("</div>\n", to);
  }
  if (any) fputs("</ul>\n", to);
}

static void put_winner(FILE *to, const Record *record) {
  const Candidate *winner = record->winner;
  if (!winner) {
    fputs("<div class='result none'><b>No winner</b></div>", to);
    return;
  }
  html_put(to, "<div class=result><b><small>Winner</small> ",
           winner->time_us > 0 ? phrase_time(winner->time_us).text : "not timed", "</b>");
  html_put(to, "<span class=name>", winner->description, "</span></div>");
}

static void put_key(FILE *to, const Record *record) {
  char *summary = record_summary(record);
  html_put(to, "<details><summary>", summary, "</summary><dl>");
  free(summary);
  html_put(to, "<dt>date<dd>", phrase_date(record->created).text, "");
  html_put(to, "<dt>id<dd>", record_id(record), "");
  if (record->key) {
    json_object_object_foreach(record->key, part, value) {
      html_put(to, "<dt>", part, "");
      html_put(to, "<dd>", value ? json_object_get_string(value) : "", "");
    }
  }
  fputs("</dl></details>\n", to);
}

static void put_search(FILE *to, const Record *record) {
  Candidate shown[MOST_SELECTED];
  Record few = record_select(record, shown);
  html_print_search(to, record->search);
  if (few.timed) {
    fputs("<h3>The best configs</h3>", to);
    put_chart(to, &few);
  }
  put_untimed(to, &few, true);
}

static void put_problem(FILE *to, const Record *record, size_t number) {
  fprintf(to, "<section id=p%zu><header><div>", number);
  html_put(to, "<h2>", record->name,
           record->partial ? " <span class='tag warn'>partial</span>" : "");
  html_put(to, "</h2><p><span class=name>", record->arguments, "</span>");
  html_put(to, "<p>", record->device, "</div>");
  put_winner(to, record);
  fputs("</header>\n", to);
  const char *note;
  for (size_t i = 0; (note = record_note(record, i)); i++)
    html_put(to, "<p class=note>", note, "</p>\n");
  if (record->search) {
    put_search(to, record);
  } else {
    if (record->timed) put_chart(to, record);
    put_untimed(to, record, true);
    put_untimed(to, record, false);
  }
  put_key(to, record);
  fputs("</section>\n", to);
}

static void put_index(FILE *to, const Records *records) {
  fputs("<nav class=scroll><table><thead><tr><th>Problem<th>Arguments<th>Winner<th class=n>Time"
        "<th class=n>Passed<th class=n>Rejected<tbody>\n",
        to);
  for (size_t i = 0; i < records->count; i++) {
    const Record *record = &records->items[i];
    const Candidate *winner = record->winner;
    Counts counts = record_counts(record);
    fprintf(to, "<tr><td><a href=#p%zu>", i + 1);
    html_put(to, "", record->name, record->search ? "</a> <span class=tag>search</span>" : "</a>");
    html_put(to, "<td class='name dim'>", record->arguments, "");
    html_put(to, winner ? "<td class=name>" : "<td class=bad>",
             winner ? winner->description : "none", "");
    fprintf(to, "<td class=n>%s<td class=n>%zu<td class='n %s'>%zu\n",
            winner && winner->time_us > 0 ? phrase_time(winner->time_us).text : "", counts.passed,
            counts.rejected ? "bad" : "dim", counts.rejected);
  }
  fputs("</table></nav>\n", to);
}

void html_print(FILE *to, const Records *records) {
  size_t candidates = 0, rejected = 0;
  for (size_t i = 0; i < records->count; i++) {
    Counts counts = record_counts(&records->items[i]);
    candidates += counts.all;
    rejected += counts.rejected;
  }
  fprintf(
      to,
      "<!DOCTYPE html>\n<html lang=en><meta charset=utf-8>\n"
      "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
      "<meta http-equiv=Content-Security-Policy"
      " content=\"default-src 'none';style-src 'unsafe-inline'\">\n"
      "<title>tritune report</title>\n<style>\n%s</style>\n"
      "<header><h1>tritune <span class=dim>report</span></h1><p>%s, %s, %zu rejected</header>\n",
      report_style, phrase_count(records->count, "problem").text,
      phrase_count(candidates, "candidate").text, rejected);
  if (records->count > 1) put_index(to, records);
  html_print_sizes(to, records);
  for (size_t i = 0; i < records->count; i++) put_problem(to, &records->items[i], i + 1);
  fprintf(to,
          "<footer>A bar is a candidate's typical time, and its whisker reaches half the "
          "interquartile range to each side. A bar that fades out is cut off. Written by tritune "
          "%s.</footer>\n</html>\n",
          tritune_version());
}
