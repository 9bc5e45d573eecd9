/* The metadata of an AMD code object (hsaco), of version 3 or later. */
#ifndef TT_CALL_HSACO_H
#define TT_CALL_HSACO_H

#include "call/image.h"

/* Reads one ELF note section. One that holds no metadata changes nothing. `declared` may be NULL.
 */
tritune_status tt_hsaco_read(const void *notes, size_t size, const char *kernel,
                             tt_image_facts *facts, tt_declared *declared, tritune_error *error);

#endif
