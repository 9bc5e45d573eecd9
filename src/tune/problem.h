/* A call's candidates together with its arguments, and all that one choice among them learns. */
#ifndef TT_TUNE_PROBLEM_H
#define TT_TUNE_PROBLEM_H

#include "base/json.h"
#include "base/threads.h"
#include "call/ptx.h"
#include "call/view.h"
#include "compile/compile.h"
#include "launch/launch.h"
#include "store/store.h"

#define TT_NO_RANK SIZE_MAX

/* A verdict, as a record holds it. One that has passed and has no rank is yet to be timed. */
typedef struct tt_finding {
  tt_hash identity;
  tritune_outcome outcome;
  size_t rank;
  bool trusted;
  bool passing; /* the failure may not recur, so the candidate is to be tried again */
  double limit; /* the seconds that it timed out at */
} tt_finding;

typedef struct tt_candidate {
  tt_finding found;
  const tritune_config *listed;
  const tritune_backend *backend; /* NULL for the call's own */
  bool is_default;
  bool faulted_before; /* by any stored verdict, whether or not that was taken */

  /* From preparing. Each candidate has its own pool, since that happens on many threads. */
  const tritune_config *config; /* NULL until it is ready to load */
  tritune_call *made;           /* holds what its backend compiled */
  tt_text front_end_code;       /* what the backend kept in the store, for a capture */
  tritune_call *built;          /* holds its compiled form, if it has a kernel */
  tt_use *uses;                 /* for each buffer */
  tritune_status failure;       /* what rejected it */
  tt_pool pool;
} tt_candidate;

enum {
  TT_KEY_NAME,
  TT_KEY_ARGUMENTS,
  TT_KEY_SCALARS,
  TT_KEY_DEVICE,
  TT_KEY_COMPILER,
  TT_KEY_SETTINGS,
  TT_KEY_PARTS
};
extern const char *const tt_key_part_names[TT_KEY_PARTS];

typedef struct tt_problem {
  tritune_call *call;
  tritune_settings *settings;
  tt_context *context;
  void *stream;
  bool capturing;
  const char *name;

  tritune_buffer *buffers;
  tt_view *views;
  size_t buffer_count; /* all that were given */
  size_t used_count;   /* those that candidates or the reference take */

  tt_candidate *candidates;
  size_t count;
  tritune_call **listings; /* for each backend */
  tt_finding *absent;      /* stored findings about candidates that are not in this call */
  size_t absent_count;

  const char *key[TT_KEY_PARTS];
  tt_address address;
  tt_hash identity;      /* of the key and the set of candidates */
  tt_hash superseded[2]; /* records to remove when the next is written: a base, a checkpoint */

  tt_compiler compiler;
  atomic_uint backend_compiles;
  tt_crew *crew;
  size_t *queue, queue_length;
  atomic_size_t ready_count;

  const char *choice;
  tt_candidate *winner;
  const char **notes;
  size_t note_count;
  bool partial;
  size_t postponed_ties; /* each one makes the next vote hear more candidates */
  uint32_t timed_launches;
  double started, compile_seconds, measure_seconds, created, checkpointed;
  tritune_progress progress;
  tritune_progress_fn on_progress;
  void *progress_user;
  void (*on_compiled)(void *user); /* a batch's cue to start on the next problems */
  void *compiled_user;
  struct tt_capture *capture; /* where its buffers come from when they are needed, if anywhere */
  tt_pool pool;
} tt_problem;

/* problem.c. Lists the candidates and makes the key; reads no device memory. */
tritune_status tt_problem_open(tritune_call *call, void *stream, const tritune_buffer *buffers,
                               size_t count, tt_problem **problem, tritune_error *error);
tritune_status tt_problem_open_capture(struct tt_capture *capture, void *stream,
                                       tt_problem **problem, tritune_error *error);
/* Takes the same buffers at other addresses. */
tritune_status tt_problem_move(tt_problem *p, const tritune_buffer *buffers, tritune_error *error);
void tt_problem_free(tt_problem *p);
/* Warns, once, and keeps the text for the report. */
void tt_problem_note(tt_problem *p, const char *format, ...) TT_PRINTF(2);
/* Reports progress; `phase` is NULL to repeat the last. Fails if the caller cancels. */
tritune_status tt_problem_tick(tt_problem *p, const char *phase, size_t done, size_t total,
                               tritune_error *error);
/* Waits for a claim, reporting progress. `nested` is set if this thread holds it already. */
tritune_status tt_problem_claim(tt_problem *p, tt_claim *claim, tt_hash key, bool *nested,
                                tritune_error *error);
/* Whether that share of the time budget has been spent. */
bool tt_problem_is_late(const tt_problem *p, double share);
bool tt_problem_has_reference(const tt_problem *p);
/* Only a lone candidate with no reference is taken unchecked. */
bool tt_problem_is_trivial(const tt_problem *p);
/* A record's entries are mostly in our order, so the search starts at `cursor`. */
tt_candidate *tt_candidate_find(const tt_problem *p, tt_hash identity, size_t *cursor);
void tt_problem_add_absent(tt_problem *p, const tt_finding *found);
tt_hash tt_device_key(const tt_context *context);

void tt_reject(tt_candidate *c, tritune_verdict verdict, tritune_status failure, const char *format,
               ...) TT_PRINTF(4);
/* By a failure to compile or load it. */
void tt_reject_unready(tt_candidate *c, tritune_status failure, const tritune_error *cause);
/* Makes it undecided again. */
void tt_reopen(tt_candidate *c);

static inline bool tt_is_undecided(const tt_candidate *c) {
  return c->found.outcome.verdict == TRITUNE_VERDICT_NOT_REACHED;
}

static inline bool tt_has_passed(const tt_candidate *c) {
  return c->found.outcome.verdict == TRITUNE_VERDICT_PASSED;
}

/* The passed candidate of least rank, or NULL if none has a rank. */
tt_candidate *tt_problem_leader(const tt_problem *p);
/* Whether it takes part in the next measuring: undecided, untimed, or the one to beat. */
bool tt_is_wanted(const tt_candidate *c, const tt_candidate *leader);

/* key.c */
tritune_status tt_problem_make_key(tt_problem *p, tritune_error *error);
/* The addresses that the problem has with one config more or less, where these differ: the key
 * holds only the scalars that all candidates share. `visit` returns false to stop. */
void tt_problem_visit_near_keys(const tt_problem *p, bool (*visit)(void *user, tt_address address),
                                void *user);
/* The names of the settings that change the answer, ending with NULL. */
extern const char *const tt_key_settings[];

/* prepare.c. Compiling, in the background. */
void tt_prepare_one(tt_problem *p, tt_candidate *c, const atomic_bool *stop);
/* Starts on the wanted candidates, or on all that lack a kernel. Does nothing if it is at work. */
tritune_status tt_prepare_start(tt_problem *p, bool kernelless, tritune_error *error);
/* Waits for them all or, if `hurry` and the budget is running out, for enough to hold a vote. */
tritune_status tt_prepare_finish(tt_problem *p, bool hurry, tritune_error *error);
void tt_prepare_abandon(tt_problem *p);

/* measure.c. Checks and times the wanted candidates, and ranks all that have passed.
 * TRITUNE_NOT_TUNED means that the arguments cannot be protected, and nothing has run. */
tritune_status tt_measure(tt_problem *p, tritune_error *error);

/* record.c. One line of JSON serves as the report, the log's line and the stored record. */
const char *tt_record_write(tt_problem *p, bool with_absent, tt_pool *pool);
json_object *tt_finding_write(const tt_finding *found, bool *failed);
bool tt_finding_read(json_object *entry, tt_pool *pool, tt_finding *found);
/* From text that starts with 32 hexadecimal digits. */
bool tt_hash_read(const char *hex, tt_hash *hash);
/* Also when there is no winner. NULL if memory ran out. */
const tritune_report *tt_report_make(tt_problem *p);
const tritune_report *tt_report_retain(const tritune_report *report);

/* recall.c */
typedef enum tt_recalled {
  TT_RECALLED_NOTHING,
  TT_RECALLED_SOME,   /* verdicts for some candidates */
  TT_RECALLED_USABLE, /* a winner among all of them, though some deserve another try */
  TT_RECALLED_ALL
} tt_recalled;

/* Applies the stored record that serves best. */
tt_recalled tt_recall(tt_problem *p);
/* Applies an equal problem's record, if it has a winner, and makes the store give that winner. */
bool tt_recall_shared(tt_problem *p, const char *json);
/* Writes the findings so far in place of the records that they grew from. */
void tt_remember(tt_problem *p);
/* The same, when the tuning has ended with or without a winner. */
void tt_remember_outcome(tt_problem *p);
/* As tt_remember, unless it was done a moment ago. */
void tt_checkpoint(tt_problem *p);
void tt_forget_checkpoint(tt_problem *p);

/* explain.c */
void tt_explain_miss(tt_problem *p, tt_text *text);

/* choose.c. Resolves the problem's call in its context. `shared` is an equal problem's record, or
 * NULL. The report is set on failure too, where there is memory for it. */
tritune_status tt_choose(tt_problem *p, const char *shared, const tritune_report **report,
                         tritune_error *error);
/* Starts compiling what tt_choose will need. */
void tt_look_ahead(tt_problem *p);

/* exchange.c. `topic` is "winner" or "done". Failures cost a note. */
void tt_exchange_put(tt_problem *p, const char *topic, const char *value);
/* Returns the text to free, or NULL. */
char *tt_exchange_get(tt_problem *p, const char *topic, double seconds);

/* The result of a choice, attached to the call for one context. */
typedef struct tt_choice {
  tt_attachment attachment;
  tritune_call *holder; /* owns the config */
  const tritune_config *config;
  const tritune_backend *backend;
  tritune_launcher *launcher; /* NULL if the backend launches it */
  const tritune_report *report;
  tt_hash problem; /* its identity */
} tt_choice;

/* call_launch.c. With NULL for `scratch`, the launch takes its own on the stream. */
tritune_status tt_choice_launch(const tt_choice *choice, void *stream,
                                const tritune_buffer *buffers, size_t count, void *scratch,
                                tritune_error *error);

#endif
