// Compiles only if src/cublas/api.h agrees with cublasLt.h: its constants, its structs, and each
// function's result and arguments, by size and kind.
#include <cstddef>
#include <cublasLt.h>
#include <type_traits>

#include "cublas/api.h"

template <class Ours, class Theirs> constexpr bool alike() {
  using ours = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  using theirs = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
  if constexpr (std::is_void_v<ours>)
    return std::is_pointer_v<Theirs> && !std::is_pointer_v<theirs>;
  else if constexpr (std::is_pointer_v<Ours>)
    return std::is_pointer_v<Theirs> && alike<ours, theirs>();
  else
    return sizeof(Ours) == sizeof(Theirs) && !std::is_pointer_v<Theirs> &&
           std::is_class_v<Ours> == std::is_class_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool alike(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  return alike<OurResult, TheirResult>() && (alike<Ours, Theirs>() && ...);
}

#define SAME_SIGNATURE(result, name, parameters)                                                   \
  static_assert(alike(decltype(tt_lt.name){}, decltype(&name){}), #name);
TT_LT_FUNCTIONS(SAME_SIGNATURE)
static_assert(!alike(static_cast<int (*)(void *)>(nullptr), decltype(&cublasLtCreate){}));

#define SAME_VALUE(name, value) static_assert(static_cast<int>(name) == (value), #name);
TT_LT_CONSTANTS(SAME_VALUE)

#define SAME_PLACE(ours, theirs)                                                                   \
  static_assert(offsetof(tt_lt_proposal, ours) ==                                                  \
                    offsetof(cublasLtMatmulHeuristicResult_t, theirs) &&                           \
                sizeof(tt_lt_proposal::ours) == sizeof(cublasLtMatmulHeuristicResult_t::theirs))
SAME_PLACE(algo, algo);
SAME_PLACE(workspace, workspaceSize);
SAME_PLACE(state, state);
