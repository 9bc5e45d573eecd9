/* cuBLASLt as a tritune_backend. A config holds only an algorithm's name. What runs is always one
 * that the library has proposed for the launch's own shapes, alignment and context. */
#include "backends/cublaslt/backend.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/cublaslt/product.h"
#include "call/call.h"
#include "call/types.h"

enum { MOST_WORKSPACE = 32 << 20, WORKSPACE_GRAIN = 256, PLANS = 32 };

typedef struct request {
  void *handle;
  tt_geometry geometry;
  uint64_t workspace;
  tt_algorithm_name name;
} request;

typedef struct matmul {
  tt_formula formula;
  pthread_mutex_t lock;
  tt_matrix (*listed)[TT_OPERANDS]; /* a config's tag says which it was listed for */
  size_t listed_count;
  struct plan {
    request request;
    tt_lt_algo algo;
  } plans[PLANS]; /* the latest */
  size_t planned;
} matmul;

static tritune_status keep_listed(matmul *m, const tt_matrix *matrices, uint64_t *tag,
                                  tritune_error *error) {
  for (*tag = 0; *tag < m->listed_count; ++*tag)
    if (!memcmp(m->listed[*tag], matrices, sizeof *m->listed)) return TRITUNE_OK;
  void *larger = realloc(m->listed, (m->listed_count + 1) * sizeof *m->listed);
  if (!larger) return tt_no_memory(error);
  m->listed = larger;
  memcpy(m->listed[m->listed_count++], matrices, sizeof *m->listed);
  return TRITUNE_OK;
}

/* An in-place result is two buffers at one address: one that is read, and one that is written. */
static tritune_status check_promises(const tt_formula *formula, const tritune_buffer *buffers,
                                     size_t count, tritune_error *error) {
  uint32_t result = formula->buffer[TT_C];
  unsigned access = 0;
  for (size_t i = 0; i < count; i++) {
    if (buffers[i].data == buffers[result].data)
      access |= buffers[i].access ? buffers[i].access : TRITUNE_READ_WRITE;
    else if (buffers[i].access == TRITUNE_WRITE)
      return tt_invalid(error, "buffer %zu is an output, and the matmul writes only buffer %u", i,
                        result);
  }
  if (!(access & TRITUNE_WRITE))
    return tt_invalid(error, "the matmul writes buffer %u, which is an input", result);
  if (formula->accumulates && !(access & TRITUNE_READ))
    return tt_invalid(error, "the matmul adds to buffer %u, whose contents are not kept", result);
  return TRITUNE_OK;
}

static size_t find_named(const tt_algorithm *algorithms, size_t count, const char *name) {
  size_t at = 0;
  while (at < count && strcmp(algorithms[at].name.text, name) != 0) at++;
  return at;
}

static tritune_status list(void *user, void *stream, const tritune_buffer *buffers, size_t count,
                           tritune_call *configs, tritune_error *error) {
  (void)stream;
  matmul *m = user;
  tt_product product = {&m->formula};
  tt_matrix matrices[TT_OPERANDS];
  tt_algorithm algorithms[TT_MOST_ALGORITHMS];
  size_t first = 0, end;
  TT_TRY(tt_matrices_read(&m->formula, buffers, count, NULL, matrices, error));
  TT_TRY(check_promises(&m->formula, buffers, count, error));
  TT_TRY(tt_geometry_of(&m->formula, matrices, buffers, &product.geometry, product.data, error));
  if (tt_lt_handle(&product.handle, error) ||
      tt_product_propose(&product, MOST_WORKSPACE, algorithms, &end, error))
    return TRITUNE_UNAVAILABLE;
  if (*m->formula.algorithm.text) {
    first = find_named(algorithms, end, m->formula.algorithm.text);
    if (first == end) first = 0;
    end = first + 1;
  }
  char identity[160];
  tritune_config config = {sizeof config, .identity = identity};
  pthread_mutex_lock(&m->lock);
  tritune_status status = keep_listed(m, matrices, &config.tag, error);
  pthread_mutex_unlock(&m->lock);
  for (const tt_algorithm *a = algorithms + first; !status && a < algorithms + end; a++) {
    snprintf(identity, sizeof identity, "cuBLASLt %zu %s", tt_lt.cublasLtGetVersion(),
             a->name.text);
    config.description = a->description;
    config.is_default = a == algorithms + first;
    config.scratch_bytes = (a->workspace + WORKSPACE_GRAIN - 1) / WORKSPACE_GRAIN * WORKSPACE_GRAIN;
    status = tritune_call_add(configs, &config, error);
  }
  return status;
}

static tritune_status list_nothing(void *user, void *stream, const tritune_buffer *buffers,
                                   size_t count, tritune_call *configs, tritune_error *error) {
  (void)user, (void)stream, (void)buffers, (void)count;
  return tt_fail(error, TRITUNE_UNAVAILABLE, "it does not run on the %s driver",
                 tritune_call_describe(configs)->driver);
}

static tt_algorithm_name name_of(const tritune_config *config) {
  tt_algorithm_name name = {0};
  snprintf(name.text, sizeof name.text, "%s", strrchr(config->identity, ' ') + 1);
  return name;
}

/* The named algorithm if it suits this product, or else the most promising one that does. */
static tritune_status plan(matmul *m, const tt_product *product, const request *wanted,
                           tt_lt_algo *algo, tritune_error *error) {
  for (const struct plan *p = m->plans; p < m->plans + TT_MIN(m->planned, PLANS); p++)
    if (!memcmp(&p->request, wanted, sizeof *wanted)) return *algo = p->algo, TRITUNE_OK;
  tt_algorithm algorithms[TT_MOST_ALGORITHMS];
  size_t count;
  TT_TRY(tt_product_propose(product, MOST_WORKSPACE, algorithms, &count, error));
  size_t at = find_named(algorithms, count, wanted->name.text);
  if (at == count || algorithms[at].workspace > wanted->workspace) {
    TT_TRY(tt_product_propose(product, wanted->workspace, algorithms, &count, error));
    at = 0;
  }
  *algo = algorithms[at].algo;
  m->plans[m->planned++ % PLANS] = (struct plan){*wanted, *algo};
  return TRITUNE_OK;
}

static tritune_status launch(void *user, const tritune_config *config, void *stream,
                             const tritune_buffer *buffers, size_t count, void *scratch,
                             tritune_error *error) {
  matmul *m = user;
  tt_product product = {&m->formula};
  tt_matrix matrices[TT_OPERANDS];
  tt_lt_algo algo;
  TT_TRY(tt_lt_handle(&product.handle, error));
  pthread_mutex_lock(&m->lock);
  tritune_status status =
      tt_matrices_read(&m->formula, buffers, count, m->listed[config->tag], matrices, error);
  if (!status)
    status = tt_geometry_of(&m->formula, matrices, buffers, &product.geometry, product.data, error);
  request wanted = {product.handle, product.geometry, config->scratch_bytes, name_of(config)};
  if (!status) status = plan(m, &product, &wanted, &algo, error);
  pthread_mutex_unlock(&m->lock);
  return status ? status
                : tt_product_run(&product, &algo, scratch, config->scratch_bytes, stream, error);
}

static void release(void *user) {
  matmul *m = user;
  pthread_mutex_destroy(&m->lock);
  free(m->listed);
  free(m);
}

static bool clears(const tritune_config *config, uint32_t buffer) {
  for (const tritune_arg *arg = config->args; arg < config->args + config->arg_count; arg++)
    if (tt_type_takes_buffer(arg->type) && !buffer--)
      return arg->type == TRITUNE_POINTER && arg->value.bytes_to_zero;
  return false;
}

tritune_status tritune_call_add_matmul(tritune_call *call, const char *formula,
                                       tritune_error *error) {
  tt_formula read;
  if (!call) return tt_invalid(error, "the call is NULL");
  if (call->matmul)
    return tt_invalid(error, "call %s is a matmul already: \"%s\"", tt_call_name(call),
                      call->matmul);
  TT_TRY(tt_formula_read(formula, &read, error));
  /* The two would agree on a result of zeros, and only the kernel would clear it later. */
  for (size_t i = 0; read.accumulates && i < call->config_count; i++)
    if (clears(call->configs[i], read.buffer[TT_C]))
      return tt_invalid(error,
                        "the matmul adds to buffer %u, which config %zu clears: write = for +=",
                        read.buffer[TT_C], i);
  matmul *m = calloc(1, sizeof *m);
  if (!m) return tt_no_memory(error);
  m->formula = read;
  pthread_mutex_init(&m->lock, NULL);
  tt_formula_text text = tt_formula_write(&read);
  tritune_backend backend = {sizeof backend,     "cuBLASLt",      .trusted = true,
                             .user = m,          .list = list,    .launch = launch,
                             .release = release, .key = text.text};
  if (strcmp(call->spec.driver, "cuda") != 0) backend.list = list_nothing;
  tritune_status status = tritune_call_add_backend(call, &backend, error);
  if (status) return release(m), status;
  call->matmul = call->backends[call->backend_count - 1].key;
  return TRITUNE_OK;
}

const char *tritune_call_matmul(const tritune_call *call) {
  return call->matmul;
}

tritune_status tt_matmul_pin(const tritune_backend *backend, const tritune_config *config,
                             tritune_call *call, tritune_error *error) {
  tt_formula formula = ((const matmul *)backend->user)->formula;
  formula.algorithm = name_of(config);
  return tritune_call_add_matmul(call, tt_formula_write(&formula).text, error);
}
