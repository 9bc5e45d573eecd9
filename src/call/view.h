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
