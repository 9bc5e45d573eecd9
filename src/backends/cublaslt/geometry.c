#include "backends/cublaslt/geometry.h"

#include <inttypes.h>

#include "call/types.h"
#include "call/view.h"

#define beyond(error, ...) tt_fail(error, TRITUNE_UNAVAILABLE, __VA_ARGS__)

enum { MOST_ALIGNMENT = 256 };

static tt_matrix transpose(tt_matrix m) {
  return (tt_matrix){m.type, m.columns, m.rows, m.column_step, m.row_step, m.count, m.step};
}

static int64_t width_of(const tt_matrix *m) {
  return (int64_t)tritune_type_size((tritune_type)m->type);
}

static size_t extent_of(const tt_matrix *m) {
  return (size_t)(width_of(m) * (1 + (m->rows - 1) * m->row_step +
                                 (m->columns - 1) * m->column_step + (m->count - 1) * m->step));
}

static tritune_status read_matrix(const tritune_buffer *buffer, tt_matrix *m,
                                  tritune_error *error) {
  tt_view view;
  TT_TRY(tt_view_of(buffer, &view, error));
  uint32_t rank = buffer->rank;
  if (rank < 2) return beyond(error, "it needs a shape with two axes or more");
  if (!view.extent) return beyond(error, "it is empty");
  if (view.low != buffer->data) return beyond(error, "it has a negative stride");
  int64_t steps[TRITUNE_MAX_RANK], dense = 1;
  for (uint32_t axis = rank; axis--; dense *= buffer->shape[axis])
    steps[axis] = buffer->strides && buffer->shape[axis] > 1 ? buffer->strides[axis] : dense;
  *m = (tt_matrix){buffer->type,    buffer->shape[rank - 2], buffer->shape[rank - 1],
                   steps[rank - 2], steps[rank - 1],         1};
  for (uint32_t axis = rank - 2; axis--; m->count *= buffer->shape[axis]) {
    if (buffer->shape[axis] == 1) continue;
    if (m->count == 1) m->step = steps[axis];
    if (steps[axis] != m->step * m->count)
      return beyond(error, "its matrices are not evenly spaced");
  }
  return TRITUNE_OK;
}

static tritune_status assume(const tritune_buffer *buffer, const tt_matrix *usual, tt_matrix *m,
                             tritune_error *error) {
  *m = *usual;
  if (!buffer->data || (uintptr_t)buffer->data % (size_t)width_of(m))
    return tt_invalid(error, "%p is no address for %s", buffer->data,
                      tt_type_label((tritune_type)m->type));
  if (buffer->bytes && buffer->bytes < extent_of(m))
    return tt_invalid(error, "it has %zu bytes, and the shape that was tuned needs %zu",
                      buffer->bytes, extent_of(m));
  return TRITUNE_OK;
}

static tritune_status check_product(const tt_matrix *a, const tt_matrix *b, const tt_matrix *c,
                                    tritune_error *error) {
  if (a->columns != b->rows || c->rows != a->rows || c->columns != b->columns)
    return tt_invalid(error,
                      "a %" PRId64 "x%" PRId64 " matrix is not the product of a %" PRId64
                      "x%" PRId64 " and a %" PRId64 "x%" PRId64 " one",
                      c->rows, c->columns, a->rows, a->columns, b->rows, b->columns);
  bool known = a->type == TRITUNE_F16 || a->type == TRITUNE_BF16 || a->type == TRITUNE_F32;
  if (!known || b->type != a->type || (c->type != a->type && c->type != TRITUNE_F32))
    return beyond(error,
                  "the factors must both be f16, bf16 or f32, and the result the same or f32; "
                  "they are %s and %s, and it is %s",
                  tt_type_label((tritune_type)a->type), tt_type_label((tritune_type)b->type),
                  tt_type_label((tritune_type)c->type));
  if ((a->count > 1 && a->count != c->count) || (b->count > 1 && b->count != c->count) ||
      c->count > INT32_MAX || (c->count > 1 && !c->step))
    return beyond(error,
                  "batches of %" PRId64 " and %" PRId64 " matrices do not make one of %" PRId64
                  " distinct ones",
                  a->count, b->count, c->count);
  return TRITUNE_OK;
}

tritune_status tt_matrices_read(const tt_formula *formula, const tritune_buffer *buffers,
                                size_t count, const tt_matrix *usual, tt_matrix *matrices,
                                tritune_error *error) {
  for (int i = 0; i < TT_OPERANDS; i++) {
    uint32_t index = formula->buffer[i];
    if (index >= count)
      return tt_invalid(error, "the matmul names buffer %u, and there are %zu", index, count);
    const tritune_buffer *buffer = &buffers[index];
    bool assumed = usual && !buffer->shape;
    tritune_status status = assumed ? assume(buffer, &usual[i], &matrices[i], error)
                                    : read_matrix(buffer, &matrices[i], error);
    if (status) return tt_within(status, error, "buffer %u", index);
    if (!assumed && formula->transposed[i]) matrices[i] = transpose(matrices[i]);
  }
  return check_product(&matrices[TT_A], &matrices[TT_B], &matrices[TT_C], error);
}

static bool is_column_major(tt_matrix m) {
  return (m.rows == 1 || m.row_step == 1) && (m.columns == 1 || m.column_step >= m.rows);
}

static struct tt_layout layout_of(tt_matrix m, const void *data) {
  bool transposed = !is_column_major(m);
  if (transposed) m = transpose(m);
  int64_t leading = TT_MAX(m.column_step, m.rows);
  uintptr_t bits =
      (uintptr_t)data | (uintptr_t)((leading | m.step) * width_of(&m)) | MOST_ALIGNMENT;
  return (struct tt_layout){
      m.type, m.rows, m.columns, leading, m.step, transposed, (int64_t)(bits & -bits)};
}

tritune_status tt_geometry_of(const tt_formula *formula, const tt_matrix *matrices,
                              const tritune_buffer *buffers, tt_geometry *geometry, void **data,
                              tritune_error *error) {
  /* A row-major C = A B is a column-major C' = B' A'. */
  bool turned = is_column_major(transpose(matrices[TT_C]));
  uintptr_t result = (uintptr_t)buffers[formula->buffer[TT_C]].data;
  for (int i = 0; i < TT_OPERANDS; i++) {
    const tt_matrix *m = &matrices[i];
    uint32_t index = formula->buffer[i];
    uintptr_t start = (uintptr_t)buffers[index].data;
    if (!is_column_major(*m) && !is_column_major(transpose(*m)))
      return beyond(error, "buffer %u has neither dense rows nor dense columns", index);
    if (i != TT_C && start < result + extent_of(&matrices[TT_C]) && result < start + extent_of(m))
      return beyond(error, "the result overlaps buffer %u", index);
    int place = turned && i != TT_C ? TT_A + TT_B - i : i;
    data[place] = buffers[index].data;
    geometry->of[place] = layout_of(turned ? transpose(*m) : *m, data[place]);
  }
  geometry->count = matrices[TT_C].count;
  return TRITUNE_OK;
}
