/* What the CUDA driver's files share. */
#ifndef TT_DRIVER_CUDA_H
#define TT_DRIVER_CUDA_H

#include "driver/cuda_api.h"
#include "driver/driver.h"

enum { TT_CUDA_GRANULE = 2 << 20 };

typedef struct tt_cuda_context {
  tt_context base;
  struct tt_cuda_context *next;
  void *handle;
  unsigned long long id;          /* a handle can be reused for a later context; this cannot */
  uint32_t ordinary_shared_bytes; /* a block that takes more has little L1 cache left */
  pthread_mutex_t lock;           /* for making what follows */
  void *scratch_pool, *helpers, *scan, *gate;
  struct tt_graph_scratch *graph_scratches;
} tt_cuda_context;

tritune_status tt_cuda_count(int *count, tritune_error *error);
/* A context that is met for the first time gets `driver` as its table. */
tritune_status tt_cuda_open(const tt_driver *driver, int index, tt_context **context,
                            tritune_error *error);
bool tt_cuda_show_only(const char *identity);
tritune_status tt_cuda_locate(const tt_driver *driver, void *stream, const void *pointer,
                              tt_context **context, bool *capturing, tritune_error *error);
tritune_status tt_cuda_enter(tt_context *context, tt_scope *scope, tritune_error *error);
void tt_cuda_leave(tt_scope *scope);

tritune_status tt_cuda_fold(const tt_context *context, tt_memory *memory, tritune_error *error);
void tt_cuda_unfold(tt_memory *memory);

tritune_status tt_cuda_scratch_prepare(tt_context *base, tritune_error *error);
tritune_status tt_cuda_scratch_alloc(tt_context *base, size_t size, void *stream, void **scratch,
                                     tritune_error *error);
void tt_cuda_scratch_free(void *scratch, void *stream);

tritune_status tt_cuda_warm_up(tt_context *context, tritune_error *error);
tritune_status tt_cuda_scan(tt_context *context, const tt_scan_job *job, void *stream,
                            tritune_error *error);
tritune_status tt_cuda_timer_create(tt_context *context, tt_timer **created, tritune_error *error);
void tt_cuda_timer_destroy(tt_timer *timer);
tritune_status tt_cuda_timer_mark(tt_timer *timer, size_t mark, void *stream, tritune_error *error);
tritune_status tt_cuda_timer_read(tt_timer *timer, size_t mark, double *microseconds,
                                  tritune_error *error);
tritune_status tt_cuda_gate_close(tt_timer *timer, void *stream, tritune_error *error);
void tt_cuda_gate_open(tt_timer *timer);

#endif
