/* A tuning is the work of answering one problem. It owns the parts below, and grows in rounds: the
 * strategy proposes candidates, the builder compiles them, and the evaluator checks and times them.
 * The builder works on during a round, and the leaders so far say which compiles to cut.
 * All results go through the ledger, and only the tuning writes them to the store.
 *
 * One thread drives a tuning at a time, and it need not be the thread that opened it. */
#ifndef TT_TUNING_TUNING_H
#define TT_TUNING_TUNING_H

#include "evaluate/evaluator.h"
#include "history/exchange.h"
#include "history/history.h"
#include "tuning/builder.h"
#include "tuning/searcher.h"

typedef struct tt_tuning tt_tuning;

/* A step that the layers above add to a tuning. A failure ends the tuning. */
typedef struct tt_hook {
  tritune_status (*run)(void *user, tt_tuning *tuning, tritune_error *error); /* optional */
  void *user;
} tt_hook;

struct tt_tuning {
  const tt_problem *problem;
  tt_space space;
  tt_hash identity;   /* of the key and the set of candidates */
  bool capturing;     /* the stream is capturing a graph, so nothing may run on it */
  bool is_of_capture; /* another program posed the problem */
  bool is_in_background;
  bool has_data; /* the inputs can be read before any trial */
  tt_ledger ledger;
  tt_trail trail;
  tt_searcher searcher; /* both only if the space has a searched backend */
  tt_builder builder;
  tt_evaluator evaluator;
  tt_history history;
  tt_exchange exchange;
  tt_progress progress;
  tt_hook before_choice, before_trials;
  const tritune_report *earlier; /* the call's choice for larger buffers, or NULL */

  size_t *proposed;      /* room for the candidates of a round */
  tt_entry *selected;    /* room for the entries of a search's stored record */
  size_t costs_recalled; /* for so many candidates it has asked the store what compiling took */
  double round_seconds, round_end; /* how long the last round spent on the device, and until when */
  double checkpoint_time;
  size_t checkpoint_changes; /* the ledger's, at that time */
  const char *choice;        /* how the winner was chosen, as in a report */
  size_t winner;             /* TT_NONE until there is one */
  tt_pool pool;
};

/* Poses the problem. Compiles nothing, and reads neither the store nor device memory. */
tritune_status tt_tuning_open(const tt_question *question, tt_tuning **tuning,
                              tritune_error *error);
/* Starts the clock of the time budget. */
void tt_tuning_start_clock(tt_tuning *tuning);
/* Starts to compile the next round's candidates, and does not wait. */
tritune_status tt_tuning_propose(tt_tuning *tuning, tritune_error *error);
/* Runs one round. The last one sets `done`, and stores the result, which may have no winner. The
 * context is current. */
tritune_status tt_tuning_step(tt_tuning *tuning, bool *done, tritune_error *error);
/* Writes a checkpoint of a tuning that cannot go on. The next process must not run a candidate that
 * faulted in this one. */
void tt_tuning_keep_verdicts(tt_tuning *tuning);
/* What is known so far. It points into the tuning. A report leaves the absent entries out. */
tt_record tt_tuning_record(tt_tuning *tuning, bool for_store);
void tt_tuning_free(tt_tuning *tuning);

#endif
