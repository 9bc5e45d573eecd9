#include "call/view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "call/types.h"

#define MAX_EXTENT ((int64_t)1 << 56)

/* In elements. The shape has been checked. */
static int64_t stride_of(const tritune_buffer *buffer, uint32_t axis) {
  if (buffer->strides) return buffer->strides[axis];
  int64_t stride = 1;
  while (++axis < buffer->rank) stride *= buffer->shape[axis];
  return stride;
}

/* The axes along which the address changes, by falling step. */
static uint32_t moving_axes(const tritune_buffer *buffer, uint32_t *axes) {
  uint32_t count = 0;
  for (uint32_t axis = 0; axis < buffer->rank; axis++) {
    if (buffer->shape[axis] < 2 || !stride_of(buffer, axis)) continue;
    uint32_t at = count++;
    for (; at && llabs(stride_of(buffer, axes[at - 1])) < llabs(stride_of(buffer, axis)); at--)
      axes[at] = axes[at - 1];
    axes[at] = axis;
  }
  return count;
}

static tritune_status check_shape(const tritune_buffer *buffer, bool *empty, tritune_error *error) {
  if (buffer->rank > TRITUNE_MAX_RANK)
    return tt_invalid(error, "its rank is %u; the limit is %d", buffer->rank, TRITUNE_MAX_RANK);
  if (!buffer->shape) return tt_invalid(error, "it has a rank but no shape");
  double count = 1, reach = 0;
  for (uint32_t axis = 0; axis < buffer->rank; axis++) {
    int64_t size = buffer->shape[axis];
    if (size < 0) return tt_invalid(error, "its dimension %u is %" PRId64, axis, size);
    *empty = *empty || !size;
    if (size < 2) continue;
    count *= (double)size;
    double stride = buffer->strides ? (double)buffer->strides[axis] : 0;
    reach += (double)size * TT_MAX(stride, -stride);
  }
  if (TT_MAX(count, reach) * 8 < (double)MAX_EXTENT) return TRITUNE_OK;
  return tt_invalid(error, "its shape and strides reach past any memory");
}

static void fold_axes(const tritune_buffer *buffer, int64_t width, tt_view *view) {
  uint32_t axes[TRITUNE_MAX_RANK], count = moving_axes(buffer, axes);
  view->extent = (size_t)width;
  view->count = 1;
  for (uint32_t i = 0; i < count; i++) {
    int64_t size = buffer->shape[axes[i]], stride = stride_of(buffer, axes[i]) * width;
    if (stride < 0) view->low = (char *)((uintptr_t)view->low + (uintptr_t)(stride * (size - 1)));
    stride = llabs(stride);
    view->extent += (size_t)(stride * (size - 1));
    view->count *= (uint64_t)size;
    if (view->rank && view->strides[view->rank - 1] == stride * size)
      size *= view->shape[--view->rank];
    view->shape[view->rank] = size;
    view->strides[view->rank++] = stride;
  }
  /* A sliding window repeats its elements; it counts as its extent. */
  if (view->count * (uint64_t)width < view->extent) return;
  *view = (tt_view){true, view->type, view->low, view->extent, view->extent / (uint64_t)width};
}

tritune_status tt_view_of(const tritune_buffer *buffer, tt_view *view, tritune_error *error) {
  size_t width = tritune_type_size(buffer->type);
  if (!width || buffer->type == TRITUNE_DESCRIPTOR)
    return tt_invalid(error, "its type %d is not a buffer's", (int)buffer->type);
  if ((unsigned)buffer->access > TRITUNE_READ_WRITE)
    return tt_invalid(error, "its access %d is unknown", (int)buffer->access);
  *view = (tt_view){.sized = true, .type = buffer->type, .low = buffer->data};
  if (buffer->rank || buffer->shape) {
    bool empty = false;
    TT_TRY(check_shape(buffer, &empty, error));
    if (!empty) fold_axes(buffer, (int64_t)width, view);
  } else {
    if (buffer->bytes % width || buffer->bytes > (size_t)MAX_EXTENT)
      return tt_invalid(error, "%zu bytes is no size for an array of %s", buffer->bytes,
                        tt_type_label(buffer->type));
    view->sized = buffer->bytes || !buffer->data;
    view->extent = buffer->bytes;
    view->count = buffer->bytes / width;
  }
  if (view->extent && !buffer->data) return tt_invalid(error, "its address is NULL");
  if (view->extent && (uintptr_t)buffer->data % width)
    return tt_invalid(error, "the address %p is not aligned to the %zu bytes of %s", buffer->data,
                      width, tt_type_label(buffer->type));
  return TRITUNE_OK;
}

static bool spans_meet(const char *a, size_t a_size, const char *b, size_t b_size) {
  return a_size && b_size && (uintptr_t)a < (uintptr_t)b + b_size &&
         (uintptr_t)b < (uintptr_t)a + a_size;
}

bool tt_views_overlap(const tt_view *a, const tt_view *b) {
  return spans_meet(a->low, a->sized ? a->extent : 1, b->low, b->sized ? b->extent : 1);
}

bool tt_views_equal(const tt_view *a, const tt_view *b) {
  return a->low == b->low && a->extent == b->extent && a->type == b->type && a->rank == b->rank &&
         !memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) &&
         !memcmp(a->strides, b->strides, a->rank * sizeof *a->strides);
}

tritune_buffer *tt_buffers_copy(const tritune_buffer *buffers, size_t count, tt_pool *pool) {
  tritune_buffer *copy = tt_pool_copy(pool, buffers, count * sizeof *buffers);
  for (size_t i = 0; copy && i < count; i++) {
    size_t size = copy[i].rank > TRITUNE_MAX_RANK ? 0 : copy[i].rank * sizeof(int64_t);
    if (copy[i].shape && !(copy[i].shape = tt_pool_copy(pool, copy[i].shape, size))) return NULL;
    if (copy[i].strides && !(copy[i].strides = tt_pool_copy(pool, copy[i].strides, size)))
      return NULL;
  }
  return copy;
}

void tt_buffer_describe(const tritune_buffer *buffer, tt_text *text) {
  tt_text_add(text, "%s[", tt_type_label(buffer->type));
  if (!buffer->shape && !buffer->bytes && buffer->data)
    tt_text_add(text, "?");
  else if (!buffer->shape)
    tt_text_add(text, "%zu", buffer->bytes / tritune_type_size(buffer->type));
  if (!buffer->shape) return tt_text_add(text, "]");
  tritune_buffer plain = *buffer;
  plain.strides = NULL;
  bool strided = false;
  for (uint32_t axis = 0; axis < buffer->rank; axis++) {
    tt_text_add(text, "%s%" PRId64, axis ? "," : "", buffer->shape[axis]);
    strided |= buffer->shape[axis] > 1 && stride_of(buffer, axis) != stride_of(&plain, axis);
  }
  for (uint32_t axis = 0; strided && axis < buffer->rank; axis++)
    tt_text_add(text, "%s%" PRId64, axis ? "," : " strides ", stride_of(buffer, axis));
  tt_text_add(text, "]");
}

void tt_buffer_describe_index(const tritune_buffer *buffer, uint64_t offset, tt_text *text) {
  int64_t left = (int64_t)(offset / tritune_type_size(buffer->type)), index[TRITUNE_MAX_RANK] = {0};
  if (!buffer->rank) return tt_text_add(text, "[%" PRId64 "]", left);
  uint32_t axes[TRITUNE_MAX_RANK], count = moving_axes(buffer, axes);
  for (uint32_t i = 0; i < count; i++) {
    int64_t stride = stride_of(buffer, axes[i]), last = buffer->shape[axes[i]] - 1;
    int64_t steps = TT_MIN(left / llabs(stride), last);
    left -= steps * llabs(stride);
    index[axes[i]] = stride < 0 ? last - steps : steps;
  }
  for (uint32_t axis = 0; axis < buffer->rank; axis++)
    tt_text_add(text, "%s%" PRId64, axis ? ", " : "[", index[axis]);
  tt_text_add(text, "]");
}

size_t tt_regions_of(const tt_view *views, size_t count, tt_region *regions, size_t *region_of) {
  size_t total = 0;
  for (size_t i = 0; i < count; i++) region_of[i] = SIZE_MAX;
  for (size_t i = 0; i < count; i++) {
    if (region_of[i] != SIZE_MAX) continue;
    tt_region region = {views[i].low, views[i].extent};
    region_of[i] = total;
    for (size_t j = i + 1; j < count; j++) {
      const tt_view *other = &views[j];
      if (region_of[j] != SIZE_MAX ||
          !spans_meet(region.low, region.extent, other->low, other->extent))
        continue;
      uintptr_t end =
          TT_MAX((uintptr_t)region.low + region.extent, (uintptr_t)other->low + other->extent);
      region.low = (char *)TT_MIN((uintptr_t)region.low, (uintptr_t)other->low);
      region.extent = end - (uintptr_t)region.low;
      region_of[j] = total;
      j = i; /* it has grown, and may now meet a view that it had passed */
    }
    regions[total++] = region;
  }
  return total;
}
