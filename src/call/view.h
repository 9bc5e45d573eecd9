/* A buffer, validated and reduced to the memory that its elements occupy. */
#ifndef TT_CALL_VIEW_H
#define TT_CALL_VIEW_H

#include "base/pool.h"
#include "base/text.h"

typedef struct tt_view {
  bool sized;
  tritune_type type;
  char *low;      /* the lowest address of an element */
  size_t extent;  /* from there to the end of the highest */
  uint64_t count; /* distinct elements */
  /* 0 if the elements fill the extent. Otherwise strides are in bytes, positive and falling. */
  uint32_t rank;
  int64_t shape[TRITUNE_MAX_RANK], strides[TRITUNE_MAX_RANK];
} tt_view;

tritune_status tt_view_of(const tritune_buffer *buffer, tt_view *view, tritune_error *error);
/* The bytes from a buffer's address to the end of its highest element, or UINT64_MAX if its size is
 * unknown. Launches ask, so this validates nothing. */
static inline uint64_t tt_buffer_reach(const tritune_buffer *buffer) {
  if (!buffer->shape) return buffer->bytes || !buffer->data ? buffer->bytes : UINT64_MAX;
  uint64_t last = 0, row_major = 1;
  for (uint32_t axis = TT_MIN(buffer->rank, TRITUNE_MAX_RANK); axis--;) {
    if (buffer->shape[axis] < 1) return 0;
    uint64_t stride = buffer->strides ? (uint64_t)TT_MAX(buffer->strides[axis], 0) : row_major;
    last += stride * (uint64_t)(buffer->shape[axis] - 1);
    row_major *= (uint64_t)buffer->shape[axis];
  }
  return (last + 1) * tritune_type_size(buffer->type);
}

bool tt_views_overlap(const tt_view *a, const tt_view *b);
bool tt_views_equal(const tt_view *a, const tt_view *b);
/* With their shapes and strides. NULL if memory ran out. */
tritune_buffer *tt_buffers_copy(const tritune_buffer *buffers, size_t count, tt_pool *pool);
/* "f16[64,128]", with strides where they are not row-major. */
void tt_buffer_describe(const tritune_buffer *buffer, tt_text *text);
/* "[3, 5]": the index of the element that lies `offset` bytes above the view's low end. */
void tt_buffer_describe_index(const tritune_buffer *buffer, uint64_t offset, tt_text *text);

/* Views that overlap, and so must be moved as one. */
typedef struct tt_region {
  char *low;
  size_t extent;
} tt_region;

/* Writes at most `count` regions, and each view's region's index. Returns how many there are. */
size_t tt_regions_of(const tt_view *views, size_t count, tt_region *regions, size_t *region_of);

#endif
