/* Scans on HIP. AMD has no portable form of device code, so the elements are brought to the host a
 * batch at a time and judged there. Nothing between a view's elements is read or written. */
#include <string.h>

#include "driver/hip.h"

enum { BATCH_BYTES = 2 << 20, OPERANDS = 3 };

/* Rows of adjacent elements, equally far apart: what one 2D operation covers. */
typedef struct panel {
  size_t offset, pitch, row_bytes, rows;
} panel;

/* The largest that starts at an element and stays below `end`. */
static panel panel_at(const tt_scan_job *job, uint64_t index, uint64_t end) {
  uint64_t width = job->format.width, row = job->rank ? 1 : end;
  uint32_t axes = job->rank;
  if (axes && (uint64_t)job->strides[axes - 1] == width) row = (uint64_t)job->shape[--axes];
  uint64_t length = TT_MIN(row - index % row, end - index);
  panel p = {(size_t)tt_scan_offset(job, index), length * width, length * width, 1};
  if (!axes || length < row) return p;
  uint64_t pitch = (uint64_t)job->strides[axes - 1], height = (uint64_t)job->shape[axes - 1];
  if (pitch < p.row_bytes || pitch >= INT32_MAX) return p; /* HIP takes no such pitch */
  p.pitch = pitch;
  p.rows = TT_MIN(height - index / row % height, (end - index) / row);
  return p;
}

static tritune_status copy(void *to, const void *from, size_t size, void *stream,
                           tritune_error *error) {
  return TT_HIP(hipMemcpyAsync, to, from, size, TT_hipMemcpyDefault, stream);
}

/* A side is laid out as the job's view, or holds just these elements, packed. With no `from`, the
 * job's poison is written. */
static tritune_status move(const tt_scan_job *job, uint64_t first, uint64_t end, char *to,
                           bool to_packed, const char *from, bool from_packed, void *stream,
                           tritune_error *error) {
  for (size_t done = 0, width = job->format.width; first + done / width < end;) {
    panel p = panel_at(job, first + done / width, end);
    char *target = to + (to_packed ? done : p.offset);
    const char *source = from ? from + (from_packed ? done : p.offset) : NULL;
    int byte = (uint8_t)job->poison;
    if (p.rows == 1)
      TT_TRY(from ? copy(target, source, p.row_bytes, stream, error)
                  : TT_HIP(hipMemsetAsync, target, byte, p.row_bytes, stream));
    else if (from)
      TT_TRY(TT_HIP(hipMemcpy2DAsync, target, to_packed ? p.row_bytes : p.pitch, source,
                    from_packed ? p.row_bytes : p.pitch, p.row_bytes, p.rows, TT_hipMemcpyDefault,
                    stream));
    else
      TT_TRY(TT_HIP(hipMemset2DAsync, target, p.pitch, byte, p.row_bytes, p.rows, stream));
    done += p.row_bytes * p.rows;
  }
  return TRITUNE_OK;
}

static tritune_status sample(const tt_scan_job *job, char *stage, void *stream,
                             tritune_error *error) {
  uint64_t count = tt_scan_runs(job);
  memset(stage, 0, count * sizeof(uint64_t));
  for (uint64_t i = 0; i < count; i++)
    TT_TRY(copy(stage + i * sizeof(uint64_t), job->b + tt_scan_offset(job, tt_scan_pick(job, i)),
                job->format.width, stream, error));
  return copy(job->a, stage, count * sizeof(uint64_t), stream, error);
}

static tritune_status scan_batch(const tt_scan_job *job, uint64_t first, uint64_t end, char *stage,
                                 tt_scan_result *result, void *stream, tritune_error *error) {
  bool writes = job->op > TT_SCAN_COMPARE;
  const char *wanted[OPERANDS] = {
      writes ? NULL : job->a,
      job->op == TT_SCAN_POISON || job->op == TT_SCAN_SUMMARY ? NULL : job->b, job->start};
  char *staged[OPERANDS];
  for (size_t i = 0; i < OPERANDS; i++) {
    char *packed = stage + i * BATCH_BYTES;
    if (wanted[i]) TT_TRY(move(job, first, end, packed, true, wanted[i], false, stream, error));
    /* Set back, so that the elements keep their indices. */
    staged[i] = (char *)((uintptr_t)packed - first * job->format.width);
  }
  TT_TRY(TT_HIP(hipStreamSynchronize, stream));
  tt_scan_job here = *job;
  here.rank = 0;
  here.a = staged[0];
  here.b = staged[1];
  here.start = job->start ? staged[2] : NULL;
  for (uint64_t run = first / TT_SCAN_RUN; run * TT_SCAN_RUN < end; run++)
    tt_scan_run(&here, run, result);
  return writes ? move(job, first, end, job->a, false, stage, true, stream, error) : TRITUNE_OK;
}

static tritune_status scan_on_host(tt_hip_context *context, const tt_scan_job *job, void *stream,
                                   tritune_error *error) {
  if (!context->stage)
    TT_TRY(TT_HIP(hipHostMalloc, (void **)&context->stage, (size_t)OPERANDS * BATCH_BYTES, 0));
  if (job->op == TT_SCAN_SAMPLE) return sample(job, context->stage, stream, error);
  tt_scan_result result = {0};
  for (uint64_t first = 0, batch = BATCH_BYTES / job->format.width; first < job->count;
       first += batch)
    TT_TRY(scan_batch(job, first, TT_MIN(first + batch, job->count), context->stage, &result,
                      stream, error));
  if (!job->result) return TRITUNE_OK;
  return copy(job->result, memcpy(context->stage, &result, sizeof result), sizeof result, stream,
              error);
}

tritune_status tt_hip_scan(tt_context *base, const tt_scan_job *job, void *stream,
                           tritune_error *error) {
  /* These two are also queued behind the gate, where nothing may wait. */
  if (job->op == TT_SCAN_COPY || job->op == TT_SCAN_FILL)
    return move(job, 0, job->count, job->a, false, job->op == TT_SCAN_COPY ? job->b : NULL, false,
                stream, error);
  tt_hip_context *context = (tt_hip_context *)base;
  pthread_mutex_lock(&context->lock);
  tritune_status status = scan_on_host(context, job, stream, error);
  /* The next scan takes the stage over. */
  tritune_status waited = base->driver->wait(stream, status ? NULL : error);
  pthread_mutex_unlock(&context->lock);
  return status ? status : waited;
}
