// Compiles only if each function in cuda_api.h is called as cuda.h declares it: with as many
// arguments, each of the same size and kind. C cannot take a function's type apart; C++ can.
#include <type_traits>

#include CUDA_H
#define _Alignas(bytes) __attribute__((aligned(bytes)))
#include "driver/cuda_api.h"

template <class Ours, class Theirs> constexpr bool alike() {
  using ours = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  using theirs = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
  if constexpr (std::is_same_v<std::remove_cv_t<Ours>, void *> ||
                std::is_same_v<Ours, const void *>)
    return std::is_pointer_v<Theirs> || std::is_same_v<Theirs, CUdeviceptr>;
  else if constexpr (std::is_pointer_v<Ours>)
    return std::is_pointer_v<Theirs> && alike<ours, theirs>();
  else
    return sizeof(Ours) == sizeof(Theirs) && !std::is_pointer_v<Theirs> &&
           std::is_class_v<Ours> == std::is_class_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
}

template <class... Ours, class... Theirs>
constexpr bool alike(int (*)(Ours...), CUresult (*)(Theirs...)) {
  return (alike<Ours, Theirs>() && ...);
}

#define CHECK(name, parameters)                                                                    \
  static_assert(alike(static_cast<int(*) parameters>(nullptr), decltype(&name){}), #name);
TT_CU_FUNCTIONS(CHECK)
static_assert(!alike(static_cast<int (*)(void **, unsigned)>(nullptr), decltype(&cuMemAlloc){}));
