#include "driver/scan_jobs.h"

#include <string.h>

tt_format tt_format_of(tritune_type type) {
  static const struct {
    uint32_t exponent_bits, mantissa_bits;
  } floats[TRITUNE_DESCRIPTOR + 1] = {
      [TRITUNE_F64] = {11, 52}, [TRITUNE_F32] = {8, 23},   [TRITUNE_F16] = {5, 10},
      [TRITUNE_BF16] = {8, 7},  [TRITUNE_F8E4M3] = {4, 3}, [TRITUNE_F8E5M2] = {5, 2}};
  return (tt_format){(uint32_t)tritune_type_size(type), floats[type].exponent_bits,
                     floats[type].mantissa_bits};
}

tt_scan_job tt_scan_of(tt_scan_op op, const tt_view *view, char *a, const char *b) {
  _Static_assert(TT_SCAN_RANK == TRITUNE_MAX_RANK, "a scan must take any view");
  tt_scan_job job = {.a = a,
                     .b = b,
                     .count = view->count,
                     .seed = tt_scan_mix((uintptr_t)a),
                     .op = op,
                     .format = tt_format_of(view->type),
                     .rank = view->rank};
  memcpy(job.shape, view->shape, sizeof job.shape);
  memcpy(job.strides, view->strides, sizeof job.strides);
  return job;
}

tritune_status tt_scan_queue(tt_context *context, const tt_scan_job *job, void *stream,
                             tritune_error *error) {
  const tt_driver *driver = context->driver;
  size_t bytes = job->count * job->format.width;
  if (!bytes) return TRITUNE_OK;
  if (!job->rank && job->op == TT_SCAN_COPY)
    return driver->copy(job->a, job->b, bytes, stream, error);
  if (!job->rank && job->op == TT_SCAN_FILL)
    return driver->fill(job->a, (uint8_t)job->poison, bytes, stream, error);
  return driver->scan(context, job, stream, error);
}
