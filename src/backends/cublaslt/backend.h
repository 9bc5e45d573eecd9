/* What others need of the cuBLASLt backend, beyond the public header. */
#ifndef TT_BACKENDS_CUBLASLT_BACKEND_H
#define TT_BACKENDS_CUBLASLT_BACKEND_H

#include "base/error.h"

/* Makes `call` the backend's matmul, with that config's algorithm as its one candidate. */
tritune_status tt_matmul_pin(const tritune_backend *backend, const tritune_config *config,
                             tritune_call *call, tritune_error *error);

#endif
