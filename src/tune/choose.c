/* The order of choice, and turning the winner into something that launches. */
#include <stdlib.h>

#include "base/clock.h"
#include "tune/capture.h"
#include "tune/problem.h"
#include "tune/worker.h"

static void destroy_choice(tt_attachment *attachment) {
  tt_choice *choice = (tt_choice *)attachment;
  tt_launcher_free(choice->launcher);
  tritune_call_free(choice->holder);
  tritune_report_free(choice->report);
  free(choice);
}

static tritune_status load(tt_problem *p, const tt_candidate *c, tt_choice *choice,
                           tritune_error *error) {
  const tritune_config *config = c->config;
  tritune_call_free(choice->holder);
  choice->holder = NULL;
  TT_TRY(tt_call_like(p->call, true, &choice->holder, error));
  choice->holder->is_listing = !config->kernel;
  tritune_config kept = *config;
  if (kept.kernel) kept.identity = NULL;
  TT_TRY(tritune_call_add(choice->holder, &kept, error));
  choice->config = choice->holder->configs[0];
  choice->backend = c->backend;
  if (config->kernel)
    return tt_launcher_create(config->kernel, config->kernel, p->context, &choice->launcher, error);
  const tt_driver *driver = p->context->driver;
  if (!driver->prepare || !config->scratch_bytes) return TRITUNE_OK;
  return driver->prepare(p->context, &(tt_function){0}, &(tritune_kernel_spec){.scratch_bytes = 1},
                         error);
}

/* Compiles and loads one candidate, with no check. It is rejected if that fails. */
static tritune_status adopt(tt_problem *p, tt_candidate *c, const char *how, tt_choice *choice,
                            tritune_error *error) {
  double start = tt_now();
  tritune_error cause;
  tritune_status status;
  if (tt_is_undecided(c) && c->faulted_before)
    tt_reject(c, TRITUNE_VERDICT_EXECUTION_FAILED, TRITUNE_NO_CANDIDATE,
              "it faulted in an earlier tuning");
  if (tt_is_undecided(c) || tt_has_passed(c)) tt_prepare_one(p, c, NULL);
  if (c->config && (status = load(p, c, choice, &cause))) tt_reject_unready(c, status, &cause);
  p->compile_seconds += tt_now() - start;
  if (!tt_is_undecided(c) && !tt_has_passed(c)) {
    status = c->failure ? c->failure : TRITUNE_NO_CANDIDATE;
    if (p->count == 1) return tt_fail(error, status, "%s", c->found.outcome.message);
    return tt_fail(error, status, "the %s config, \"%s\": %s", how, c->found.outcome.description,
                   c->found.outcome.message);
  }
  if (tt_is_undecided(c)) {
    c->found.outcome.verdict = TRITUNE_VERDICT_PASSED;
    c->found.outcome.message = "";
    c->found.passing = false;
  }
  p->choice = how;
  p->winner = c;
  return TRITUNE_OK;
}

/* Candidates with one reason are listed together, and each reason gets its share of the room. */
static tritune_status none_left(const tt_problem *p, tritune_error *error) {
  tt_text text = {0};
  int room = (int)TT_MAX(sizeof error->message / TT_MAX(p->count, 1), 160) - 100;
  for (size_t i = 0; i < p->count && text.length < sizeof error->message; i++) {
    const tritune_outcome *own = &p->candidates[i].found.outcome;
    size_t j = 0;
    while (strcmp(p->candidates[j].found.outcome.message, own->message) != 0) j++;
    if (j < i) continue;
    for (; j < p->count; j++)
      if (!strcmp(p->candidates[j].found.outcome.message, own->message))
        tt_text_add(&text, "%s\"%s\"", j == i ? "\n  " : ", ",
                    p->candidates[j].found.outcome.description);
    tt_text_add(&text, ": %s: %.*s", tritune_verdict_name(own->verdict), room, own->message);
  }
  tt_error_set(error, "none of the %zu candidates passed:%s", p->count, tt_text_get(&text));
  tt_text_free(&text);
  return TRITUNE_NO_CANDIDATE;
}

static tt_candidate *default_of(const tt_problem *p) {
  for (size_t i = 0; i < p->count; i++)
    if (p->candidates[i].is_default) return &p->candidates[i];
  return NULL;
}

static tritune_status adopt_first(tt_problem *p, tt_choice *choice, tritune_error *error) {
  for (size_t i = 0; i < p->count; i++) {
    TT_TRY(tt_problem_tick(p, "compiling", i, p->count, error));
    if (!adopt(p, &p->candidates[i], "first", choice, error)) return TRITUNE_OK;
  }
  return none_left(p, error);
}

static tritune_status refuse_to_tune(tt_problem *p, tritune_error *error) {
  tt_text why = {0};
  tt_explain_miss(p, &why);
  tt_error_set(
      error, "%s; %s",
      p->settings->require_stored
          ? "require_stored is on, and no result is stored"
          : "it cannot be tuned while its stream is capturing a graph: launch or tune it once "
            "before the capture. No result is stored",
      tt_text_get(&why));
  tt_text_free(&why);
  return TRITUNE_NOT_TUNED;
}

/* Without waiting, so that the start hides behind the compiler. */
static void start_worker(tt_problem *p) {
  tt_claim device = {0};
  if (p->settings->isolate && !p->settings->in_place &&
      tt_claim_take(&device, tt_device_key(p->context), 0) == TT_TAKEN) {
    tt_worker *worker = tt_worker_of(p->context);
    if (worker) tt_worker_wake(worker, p->settings, true, NULL);
    tt_claim_drop(&device);
  }
}

static bool any_undecided(const tt_problem *p) {
  for (size_t i = 0; i < p->count; i++)
    if (tt_is_undecided(&p->candidates[i])) return true;
  return false;
}

/* Images are stored as they are made, but failures to compile only with a record. */
static bool any_refused(const tt_problem *p) {
  for (const tt_candidate *c = p->candidates; c < p->candidates + p->count; c++)
    if (!c->found.passing && !c->found.outcome.stored) return true;
  return false;
}

/* The caller may have told a trusted backend something untrue, and must hear of it. */
static void note_a_clean_sweep(tt_problem *p) {
  const tritune_outcome *wrong = NULL;
  for (const tt_candidate *c = p->candidates + p->count; c-- > p->candidates;) {
    if (c->found.trusted) continue;
    if (tt_has_passed(c)) return;
    if (c->found.outcome.verdict == TRITUNE_VERDICT_WRONG_RESULT) wrong = &c->found.outcome;
  }
  if (wrong)
    tt_problem_note(p, "no config agrees with backend %s, which is used in their place. \"%s\": %s",
                    p->winner->found.outcome.backend, wrong->description, wrong->message);
}

static tritune_status tune(tt_problem *p, tritune_error *error) {
  const tt_driver *driver = p->context->driver;
  do {
    start_worker(p);
    TT_TRY(tt_prepare_start(p, false, error));
    if (driver->warm_up) driver->warm_up(p->context, NULL);
    TT_TRY(tt_prepare_finish(p, true, error));
    if (any_refused(p)) tt_checkpoint(p);
    if (p->on_compiled) p->on_compiled(p->compiled_user);
    if (p->capture) TT_TRY(tt_capture_upload(p->capture, p, error));
    TT_TRY(tt_measure(p, error));
    p->winner = tt_problem_leader(p);
  } while (!p->winner && any_undecided(p));
  if (!p->winner) return tt_remember_outcome(p), none_left(p, error);

  size_t left = 0;
  for (tt_candidate *c = p->candidates; c < p->candidates + p->count; c++)
    if (tt_is_undecided(c)) left++, c->found.outcome.message = "the time budget ran out";
  p->partial |= left > 0;
  if (p->partial)
    tt_problem_note(p,
                    "the result is partial: the time_budget of %g s ran out with %zu of %zu "
                    "candidates not reached",
                    p->settings->time_budget, left, p->count);
  p->choice = "tuned";
  p->created = tt_clock_read(CLOCK_REALTIME);
  tt_remember_outcome(p);
  return TRITUNE_OK;
}

static bool take_published(tt_problem *p, const char *own) {
  char *published = tt_exchange_get(p, "winner", 0);
  bool foreign = published && !(own && !strcmp(own, published));
  bool taken = foreign && tt_recall_shared(p, published);
  if (foreign && !taken)
    tt_problem_note(p, "what the exchange holds is no record of this problem, so this process may "
                       "not agree with the others");
  free(published);
  return taken;
}

/* The first winner published stands. Returns how ours was chosen after that. */
static const char *agree(tt_problem *p, const char *how) {
  if (!p->settings->exchange.put) return how;
  p->winner = tt_problem_leader(p);
  p->choice = "tuned";
  const char *own = tt_record_write(p, true, &p->pool);
  if (own) tt_exchange_put(p, "winner", own);
  return take_published(p, own) ? "shared" : how;
}

static tritune_status adopt_leader(tt_problem *p, const char *how, tt_choice *choice,
                                   tritune_error *error) {
  tt_candidate *leader = tt_problem_leader(p);
  p->winner = NULL;
  p->choice = "none";
  TT_TRY(leader ? adopt(p, leader, how, choice, error) : none_left(p, error));
  return note_a_clean_sweep(p), TRITUNE_OK;
}

static tritune_status decide(tt_problem *p, const char *shared, tt_choice *choice,
                             tritune_error *error) {
  const tritune_settings *settings = p->settings;
  TT_TRY(tt_prepare_finish(p, true, error)); /* what a batch started */
  if (*settings->capture) TT_TRY(tt_capture_write(p, error));
  tt_dump(p, "before", p->call);
  if (tt_problem_is_trivial(p)) return adopt(p, p->candidates, "only", choice, error);
  if (shared && tt_recall_shared(p, shared)) return adopt_leader(p, "stored", choice, error);
  if (take_published(p, NULL)) return adopt_leader(p, "shared", choice, error);
  if (tt_recall(p) == TT_RECALLED_ALL) return adopt_leader(p, agree(p, "stored"), choice, error);
  if (settings->require_stored) return refuse_to_tune(p, error);
  if (settings->default_config && default_of(p))
    return adopt(p, default_of(p), "default", choice, error);
  if (settings->first_config) return adopt_first(p, choice, error);
  if (p->capturing) return refuse_to_tune(p, error);

  tritune_error cause;
  tritune_status status = tune(p, &cause);
  if (!status) return adopt_leader(p, agree(p, "tuned"), choice, error);
  if (status != TRITUNE_NOT_TUNED) return tt_fail(error, status, "%s", cause.message);
  tt_problem_note(p, "using the default config, unchecked and untimed: %s", cause.message);
  if (default_of(p) && !adopt(p, default_of(p), "default", choice, error)) return TRITUNE_OK;
  return adopt_first(p, choice, error);
}

void tt_look_ahead(tt_problem *p) {
  const tritune_settings *s = p->settings;
  if (p->crew || s->require_stored || s->default_config || s->first_config) return;
  if (tt_problem_is_trivial(p) || tt_recall(p) != TT_RECALLED_ALL) tt_prepare_start(p, false, NULL);
}

static void log_choice(tt_problem *p, const tritune_report *report) {
  tritune_error error;
  if (p->winner)
    tt_log(tt_problem_is_trivial(p) ? TRITUNE_DEBUG : TRITUNE_INFO, "%s: chose \"%s\" (%s)",
           p->name, p->winner->found.outcome.description, p->choice);
  if (!*p->settings->log_file) return;
  const char *line = tt_pool_format(&p->pool, "%s\n", report->json);
  if (tt_file_append(p->settings->log_file, line, strlen(line), &error))
    tt_log(TRITUNE_WARNING, "%s", error.message);
}

/* A call keeps its first winner, unless the processes have since agreed on this problem's. Then the
 * new choice goes in front, and the old one lasts for the threads that are launching it. */
static void attach(tt_problem *p, tt_choice *choice) {
  tt_attachments *list = &p->call->choices;
  const tt_choice *made = (tt_choice *)tt_attachment_find(list, p->context);
  if (!made || !tt_hash_equal(made->problem, p->identity)) {
    tt_attachment_add(list, &choice->attachment);
    return;
  }
  while (!atomic_compare_exchange_weak(list, &choice->attachment.next, &choice->attachment))
    continue;
}

/* Holds the problem's claim. */
static tritune_status choose_anew(tt_problem *p, const char *shared, const tritune_report **report,
                                  tritune_error *error) {
  tt_scope scope;
  TT_TRY(p->context->driver->enter(p->context, &scope, error));
  tt_choice *choice = calloc(1, sizeof *choice);
  p->started = tt_now();
  tritune_status status = choice ? decide(p, shared, choice, error) : tt_no_memory(error);
  tt_prepare_abandon(p);
  p->context->driver->leave(&scope);
  if (!choice) return status;
  choice->attachment = (tt_attachment){NULL, p->context, destroy_choice};
  choice->problem = p->identity;
  if (status)
    p->winner = NULL, p->choice = "none";
  else if (choice->config->kernel)
    tt_dump(p, "after", choice->holder);
  choice->report = tt_report_make(p);
  if (choice->report)
    log_choice(p, choice->report);
  else if (!status)
    status = tt_no_memory(error);
  *report = tt_report_retain(choice->report);
  if (status)
    destroy_choice(&choice->attachment);
  else
    attach(p, choice);
  return status;
}

tritune_status tt_choose(tt_problem *p, const char *shared, const tritune_report **report,
                         tritune_error *error) {
  /* Equal problems take turns, so that all but the first find its result in the store. */
  tt_claim claim = {0};
  bool nested;
  *report = NULL;
  tritune_status status = tt_problem_claim(p, &claim, p->identity, &nested, error);
  const tt_choice *made = (tt_choice *)tt_attachment_find(&p->call->choices, p->context);
  if (!status && nested)
    status = tt_invalid(error, "it is launched from within its own tuning");
  else if (!status && made && tt_hash_equal(made->problem, p->identity) &&
           !p->settings->exchange.put)
    *report = tt_report_retain(made->report);
  else if (!status)
    status = choose_anew(p, shared, report, error);
  tt_claim_drop(&claim);
  return tt_within(status, error, "%s", p->name);
}
