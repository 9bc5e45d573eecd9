/* What the host driver and the code that it runs agree on. Stored images depend on it. */
#ifndef TT_DRIVER_HOST_ABI_H
#define TT_DRIVER_HOST_ABI_H

#include <stdint.h>

#define TT_HOST_PROGRAM                                                                            \
  typedef struct tritune_program {                                                                 \
    uint32_t id[3], count[3];                                                                      \
    void *scratch, *shared;                                                                        \
  } tritune_program

TT_HOST_PROGRAM;

/* void (const tritune_program *program, void **addresses_of_arguments) */
#define TT_HOST_ENTRY "tritune_entry"

#endif
