/* A meter follows the processor time of one compile, and says when that compile is to be given up.
 * Processor time, unlike the clock's, hardly grows on a busy machine. The compiling thread uses a
 * meter; any other may read its `seconds`. */
#ifndef TT_BASE_METER_H
#define TT_BASE_METER_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct tt_meter {
  const atomic_bool *stop;     /* optional */
  const _Atomic double *limit; /* optional */
  double earlier;              /* the seconds of the compile's stages that have ended */
  _Atomic double seconds;      /* with those of the stage under way */
  bool is_over;                /* the limit, at the last reading */
} tt_meter;

static inline bool tt_meter_is_stopped(const tt_meter *meter) {
  return meter && meter->stop && *meter->stop;
}

/* Takes the seconds of the stage under way, and returns whether it may go on. NULL allows all. */
static inline bool tt_meter_read(tt_meter *meter, double seconds) {
  if (!meter) return true;
  meter->seconds = meter->earlier + seconds;
  meter->is_over = meter->limit && meter->seconds > *meter->limit;
  return !meter->is_over && !tt_meter_is_stopped(meter);
}

#endif
