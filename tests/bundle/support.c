#include "support.h"

static tritune_bundle *bundles[256];
static size_t bundle_count;

static tritune_bundle *keep(tritune_bundle *bundle) {
  assert_true(bundle_count < COUNT(bundles));
  return bundles[bundle_count++] = bundle;
}

void free_bundles(void) {
  while (bundle_count) tritune_bundle_free(bundles[--bundle_count]);
}

tritune_bundle *new_bundle(void) {
  tritune_bundle *bundle = NULL;
  OK(tritune_bundle_create(&bundle, &rig.error));
  return keep(bundle);
}

tritune_bundle *load_bundle(bytes file) {
  tritune_bundle *bundle = NULL;
  OK(tritune_bundle_load(file.data, file.size, &bundle, &rig.error));
  return keep(bundle);
}

bytes save_bundle(const tritune_bundle *bundle) {
  void *data = NULL;
  size_t size = 0;
  OK(tritune_bundle_save(bundle, &data, &size, &rig.error));
  bytes copy = JOIN({data, size});
  free(data);
  return copy;
}

tritune_status try_row(tritune_bundle *bundle, tritune_row row) {
  static const tritune_bundle_param params[] = {
      {"x", TRITUNE_POINTER}, {"y", TRITUNE_POINTER}, {"n", TRITUNE_I32}};
  row.size = sizeof row;
  if (!row.name) row.name = "k";
  if (!row.grid) row.grid = "1";
  if (!row.params) {
    row.params = params;
    row.param_count = COUNT(params);
  }
  return tritune_bundle_add(bundle, &row, &rig.error);
}

tritune_status launch_k(const tritune_bundle *bundle, void *x, void *y, int32_t n,
                        const tritune_workspace *workspace) {
  return tritune_bundle_launch(bundle, "k", rig.stream, workspace,
                               ARGS({TRITUNE_POINTER, {.pointer = x}},
                                    {TRITUNE_POINTER, {.pointer = y}}, {TRITUNE_I32, {.i32 = n}}),
                               &rig.error);
}
