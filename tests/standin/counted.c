#include "counted.h"

#include <pthread.h>

size_t allocations_and_locks;
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define COUNTED(type, name, parameters, arguments)                                                 \
  type __real_##name parameters;                                                                   \
  type __wrap_##name parameters {                                                                  \
    __atomic_add_fetch(&allocations_and_locks, 1, __ATOMIC_RELAXED);                               \
    return __real_##name arguments;                                                                \
  }
/* NOLINTEND(bugprone-macro-parentheses) */
COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(int, pthread_mutex_lock, (pthread_mutex_t * lock), (lock))
