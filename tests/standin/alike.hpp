// Whether one function is called as another is declared: with as many arguments, each of the same
// size and kind. C cannot take a function's type apart; C++ can.
#include <type_traits>

// The type that a vendor has for device addresses, where that is an integer.
#ifndef DEVICE_ADDRESS
#define DEVICE_ADDRESS void *
#endif

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool alike(OurResult (*)(Ours...), TheirResult (*)(Theirs...));

template <class Ours, class Theirs> constexpr bool alike() {
  using ours = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  using theirs = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
  if constexpr (std::is_void_v<Ours>)
    return std::is_void_v<Theirs>;
  else if constexpr (std::is_void_v<ours>)
    return std::is_pointer_v<Theirs> || std::is_same_v<Theirs, DEVICE_ADDRESS>;
  else if constexpr (std::is_function_v<ours>)
    return alike(Ours{}, Theirs{});
  else if constexpr (std::is_pointer_v<Ours>)
    return std::is_pointer_v<Theirs> && alike<ours, theirs>();
  else
    return sizeof(Ours) == sizeof(Theirs) && !std::is_pointer_v<Theirs> &&
           std::is_class_v<Ours> == std::is_class_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool alike(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  if constexpr (sizeof...(Ours) != sizeof...(Theirs))
    return false;
  else
    return alike<OurResult, TheirResult>() && (alike<Ours, Theirs>() && ...);
}
