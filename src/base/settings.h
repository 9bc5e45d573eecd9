/* The one table of settings. The struct, the variables, the flags and the help all come from it. */
#ifndef TT_BASE_SETTINGS_H
#define TT_BASE_SETTINGS_H

#include "base/pool.h"

/* clang-format off */
#define TT_SETTINGS(X) \
  X(check, flag, "on", "Check each candidate's bounds, inputs and outputs before timing it.") \
  X(compare, flag, "on", "Compare outputs. Turn off for kernels whose output depends on the config.") \
  X(outputs, text, "", "Compare only these arguments: names or buffer numbers, as in 'out, 3, kernel:lse'.") \
  X(uncompared, text, "", "Do not compare these arguments, which are given as for outputs.") \
  X(overwritable, text, "", "Inputs that a config may use as scratch, which are given as for outputs.") \
  X(tolerance, number, "0", "Allowed relative error of float outputs; 0 chooses by type.") \
  X(fail_on_check, flag, "off", "Fail the call if a candidate fails a check, or the vote ties.") \
  X(reference_only, flag, "off", "Choose a trusted backend's config only if nothing else passes.") \
  X(allow_spills, flag, "on", "Allow candidates that spill registers.") \
  X(prefer_less_scratch, flag, "off", "Choose the least scratch within scratch_window of the fastest.") \
  X(scratch_window, seconds, "2us", "The time that prefer_less_scratch may give up.") \
  X(l2, cache_state, "cold", "The state of the L2 cache in which configs are timed.") \
  X(require_stored, flag, "off", "Fail rather than tune when no result is stored.") \
  X(default_config, flag, "off", "Use the default config rather than tune.") \
  X(first_config, flag, "off", "Use the first config that compiles and fits rather than tune.") \
  X(made_up_inputs, flag, "off", "Record that the inputs are not real, so that real ones are tuned again.") \
  X(effort, effort, "full", "How long a space is searched. Exhaustive tries all configs, and cuts no compile.") \
  X(search_around, flag, "off", "In Python, search the combinations of the values that a kernel's list uses.") \
  X(own_pallas_lowering, flag, "off", "Lower Pallas kernels with tritune's lowering even where JAX has its own.") \
  X(leave_to_inductor, flag, "off", "Under torch.compile, let Inductor compile and tune kernels, with no checks.") \
  X(buckets, buckets, "", "Sizes in a key that share a tuning: 'M=pow2, kernel:T=128/512/2048'.") \
  X(background, flag, "off", "Launch a checked config at once, and tune on another thread.") \
  X(time_budget, seconds, "0", "Settle for the best checked candidate after this long; 0 for no limit.") \
  X(candidate_timeout, seconds, "10s", "Reject a candidate whose launch takes longer; 0 for no limit.") \
  X(memory_cap, bytes, "0", "Device memory that tuning may use; 0 for what is free.") \
  X(backup_cap, bytes, "0", "Host memory for backups when tuning in place; 0 for half of the machine's or container's.") \
  X(isolate, flag, "on", "Run candidates in a worker process.") \
  X(in_place, flag, "off", "Tune on the caller's own buffers, in process, restoring them afterwards.") \
  X(worker, path, "", "The path of tritune-worker; by default it is found beside the library.") \
  X(worker_idle, seconds, "10s", "The worker exits after this long without work; 0 for never.") \
  X(compile_threads, count, "0", "Candidates that compile at once; 0 for one on each core that the process may use.") \
  X(compile_timeout, seconds, "5m", "The time limit of one compilation; 0 for none.") \
  X(ptxas, path, "", "The path of ptxas, or 'none' for the driver's JIT; by default it is searched for.") \
  X(ptxas_flags, text, "", "More flags for ptxas, split on spaces.") \
  X(cc, path, "cc", "The C compiler for host kernels.") \
  X(cc_flags, text, "", "More flags for the C compiler, split on spaces.") \
  X(cache, flag, "on", "Keep images and verdicts in the store.") \
  X(cache_dir, path, "", "The store's directory; by default tritune in the XDG cache directory.") \
  X(cache_limit, bytes, "2G", "The store's size, past which the least recently used files go; 0 for no limit.") \
  X(capture, path, "", "Write each distinct problem to this directory, to be tuned elsewhere.") \
  X(capture_limit, bytes, "256M", "Input data that is kept with each captured problem.") \
  X(shard_deadline, seconds, "2m", "How long to wait for other processes before tuning their share.") \
  X(log_file, path, "", "Append one line of JSON for each choice to this file.") \
  X(dump_dir, path, "", "Write each call here, before and after the choice.")
/* clang-format on */

typedef bool tt_setting_flag;
typedef double tt_setting_number, tt_setting_seconds;
typedef uint64_t tt_setting_count, tt_setting_bytes;
typedef const char *tt_setting_text, *tt_setting_path, *tt_setting_buckets;
typedef enum { TT_COLD, TT_WARM } tt_setting_cache_state;
typedef enum { TT_QUICK, TT_FULL, TT_EXHAUSTIVE } tt_setting_effort;
extern const char *const tt_effort_names[TT_EXHAUSTIVE + 1];

#define TT_SETTING_INDEX(name, ...) TT_SETTING_##name,
enum { TT_SETTINGS(TT_SETTING_INDEX) TT_SETTING_TOTAL };

struct tritune_settings {
#define TT_SETTING_FIELD(name, kind, ...) tt_setting_##kind name;
  TT_SETTINGS(TT_SETTING_FIELD)
  tritune_progress_fn progress;
  void *progress_user;
  tritune_exchange exchange; /* `ranks` is 0 if there is none */
  const char *texts[TT_SETTING_TOTAL];
  tt_pool pool;
};

/* A copy of `settings`, or of the environment's if it is NULL. */
tritune_status tt_settings_copy(const tritune_settings *settings, tritune_settings **copy,
                                tritune_error *error);

/* A time limit for which 0 means none. */
static inline double tt_limit(double seconds) {
  return seconds > 0 ? seconds : 1e9;
}

#endif
