// Compiles only if src/cublas/api.h agrees with cublasLt.h: its constants, its structs, and each
// function's result and arguments, by size and kind.
#include <cstddef>
#include <cublasLt.h>

#include "../standin/alike.hpp"
#include "backends/cublaslt/api.h"

#define SAME_SIGNATURE(result, name, parameters)                                                   \
  static_assert(alike(decltype(tt_lt.name){}, decltype(&name){}), #name);
TT_LT_FUNCTIONS(SAME_SIGNATURE)
static_assert(!alike(static_cast<int (*)(int)>(nullptr), decltype(&cublasLtCreate){}));

#define SAME_VALUE(name, value) static_assert(static_cast<int>(name) == (value), #name);
TT_LT_CONSTANTS(SAME_VALUE)

#define SAME_PLACE(ours, theirs)                                                                   \
  static_assert(offsetof(tt_lt_proposal, ours) ==                                                  \
                    offsetof(cublasLtMatmulHeuristicResult_t, theirs) &&                           \
                sizeof(tt_lt_proposal::ours) == sizeof(cublasLtMatmulHeuristicResult_t::theirs))
SAME_PLACE(algo, algo);
SAME_PLACE(workspace, workspaceSize);
SAME_PLACE(state, state);
