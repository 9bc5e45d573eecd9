/* The ledger holds what is known of each candidate, and is the only writer of verdicts. Others tell
 * it what happened through the functions below, and read its entries.
 *
 * A candidate's state moves like this. A stored entry can put it in any state.
 *
 *   UNTRIED --pass--> PASSED --set_time, rank--> RANKED
 *   RANKED --forget_time--> PASSED
 *   any state --reject--> REJECTED, or TO_RETRY if the failure may not recur
 *   any state --reopen--> UNTRIED
 *
 * Invariants, which the sanitizer builds assert:
 *   1. The verdict is "not reached" exactly in UNTRIED, and "passed" exactly in PASSED and RANKED.
 *   2. An entry has a rank exactly in RANKED.
 *   3. A failure never turns into a pass without being reopened.
 *   4. Only an entry that has passed, or has lost a vote, is given a time.
 *
 * The ledger is pure: it has no device, clock or file. One thread uses it at a time. */
#ifndef TT_PROBLEM_LEDGER_H
#define TT_PROBLEM_LEDGER_H

#include "base/hash.h"
#include "base/settings.h"

/* No candidate, or no rank. */
#define TT_NONE SIZE_MAX

typedef enum tt_state { TT_UNTRIED, TT_PASSED, TT_RANKED, TT_TO_RETRY, TT_REJECTED } tt_state;

typedef struct tt_entry {
  tt_hash identity;
  tt_state state;
  tritune_outcome outcome;
  size_t rank;
  bool trusted;
  bool fixes_answer;      /* it has passed, and no later candidates may outvote it */
  bool loses_ties;        /* it has tied, and was then clearly slower with a warm cache */
  double limit;           /* the seconds that it timed out at */
  double compile_seconds; /* of the processor, until the compile ended or was cut; 0 if unknown */
  tritune_status failure; /* what rejected it */
  bool faulted_before;    /* by any stored record, whether or not that was used */
} tt_entry;

/* Why a candidate cannot be used. There is no failure where the status is TRITUNE_OK. */
typedef struct tt_failure {
  tritune_status status;
  tritune_verdict verdict;
  const char *message;
  bool retry;   /* it may not recur; a shortage or a cancellation implies this */
  double limit; /* the seconds that it timed out at */
} tt_failure;

/* Starts zeroed. The candidates come first. The entries after them are absent: they are stored
 * verdicts on configs that this call lacks, kept for the lists that have them. */
typedef struct tt_ledger {
  const tt_entry *entries;
  size_t count, total; /* without and with the absent ones */
  size_t changes;      /* grows when there is something new to store */
  tt_pool pool;
} tt_ledger;

/* It is timed, but wins only if nothing else has passed. */
static inline bool tt_is_last_resort(const tt_entry *entry, const tritune_settings *given) {
  return entry->trusted && given->reference_only;
}

static inline bool tt_has_passed(const tt_entry *entry) {
  return entry->state == TT_PASSED || entry->state == TT_RANKED;
}

static inline bool tt_has_failed(const tt_entry *entry) {
  return entry->state == TT_TO_RETRY || entry->state == TT_REJECTED;
}

/* Whether it will hold next time too. */
static inline bool tt_is_final(const tt_entry *entry) {
  return entry->state != TT_UNTRIED && entry->state != TT_TO_RETRY;
}

/* Whether others are checked or timed against it. */
static inline bool tt_is_standard(const tt_entry *entry) {
  return tt_has_passed(entry) || entry->trusted;
}

/* The failure of a candidate whose compile was cut after so much processor time. */
tt_failure tt_failure_of_cut(double seconds, tt_pool *pool);
/* The failure of a candidate that could not be compiled or loaded. */
tt_failure tt_failure_to_build(tritune_status status, const char *message);
/* Gives an entry that was read from a record the state that its verdict and rank mean. */
void tt_entry_derive_state(tt_entry *entry, bool retry);

/* Adds an untried candidate, whose strings must outlive the ledger. All candidates are added before
 * any absent entry. Returns false if memory ran out. */
bool tt_ledger_add(tt_ledger *ledger, tt_hash identity, tritune_outcome names, bool trusted);
/* Takes over a stored entry for a candidate or, with TT_NONE, as an absent one. */
void tt_ledger_restore(tt_ledger *ledger, size_t index, const tt_entry *stored);
void tt_ledger_mark_faulted_before(tt_ledger *ledger, size_t index);
void tt_ledger_set_resources(tt_ledger *ledger, size_t index, uint32_t registers,
                             uint32_t spill_bytes, uint64_t scratch_bytes);
void tt_ledger_set_compile_seconds(tt_ledger *ledger, size_t index, double seconds);

void tt_ledger_pass(tt_ledger *ledger, size_t index);
void tt_ledger_reject(tt_ledger *ledger, size_t index, tt_failure failure);
/* `why` is its message, which must outlive the ledger; NULL for the usual one. */
void tt_ledger_reopen(tt_ledger *ledger, size_t index, const char *why);
/* Reopens the verdicts that rest on a vote, and drops the absent entries. Returns whether any of
 * them was stored. */
bool tt_ledger_reopen_votes(tt_ledger *ledger, bool stored_only);

/* Those that have passed now fix the answer. */
void tt_ledger_fix_answer(tt_ledger *ledger);
bool tt_ledger_has_fixed_answer(const tt_ledger *ledger);

void tt_ledger_forget_time(tt_ledger *ledger, size_t index);
void tt_ledger_set_time(tt_ledger *ledger, size_t index, double time_us, double spread_us,
                        uint32_t samples);
/* From now on, the candidate is ranked behind the others that it ties with. */
void tt_ledger_lose_ties(tt_ledger *ledger, size_t index);
/* Multiplies all times, to put them on the scale of those just measured. */
void tt_ledger_rescale(tt_ledger *ledger, double factor);
/* Ranks all entries that have a time. Returns false if memory ran out. */
bool tt_ledger_rank(tt_ledger *ledger, const tritune_settings *settings);

/* The candidate of least rank, or TT_NONE. */
size_t tt_ledger_leader(const tt_ledger *ledger);
/* The candidate that is ranked behind this one, or TT_NONE. */
size_t tt_ledger_next_in_rank(const tt_ledger *ledger, size_t index);
/* Of the candidates. */
size_t tt_ledger_count(const tt_ledger *ledger, tt_state state);
void tt_ledger_free(tt_ledger *ledger);

#endif
