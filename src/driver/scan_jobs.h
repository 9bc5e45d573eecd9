/* Describing a scan of a view, and queuing it on any driver. scan.h says what a scan does. */
#ifndef TT_DRIVER_SCAN_JOBS_H
#define TT_DRIVER_SCAN_JOBS_H

#include "call/view.h"
#include "driver/driver.h"

tt_format tt_format_of(tritune_type type);
/* A scan over the view's elements, as they lie at `a` and `b`. */
tt_scan_job tt_scan_of(tt_scan_op op, const tt_view *view, char *a, const char *b);
/* Queues a scan, as a plain copy or fill where that does the same. */
tritune_status tt_scan_queue(tt_context *context, const tt_scan_job *job, void *stream,
                             tritune_error *error);

#endif
