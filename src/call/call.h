/* Kernels and calls as validated, unchanging data. The layers above hang their state on them. */
#ifndef TT_CALL_CALL_H
#define TT_CALL_CALL_H

#include <stdatomic.h>

#include "base/hash.h"
#include "base/meter.h"
#include "base/settings.h"
#include "call/config_space.h"
#include "call/image.h"
#include "call/types.h"

enum { TT_MAX_CONFIGS = 4096, TT_MAX_NAME = 4096 };
#define TT_MAX_MESSAGE ((size_t)128 << 20)

/* State that a higher layer keeps for one context. The list only grows until its owner is freed,
 * so it is read without a lock. */
typedef struct tt_attachment {
  struct tt_attachment *next;
  struct tt_context *context;
  void (*destroy)(struct tt_attachment *attachment);
} tt_attachment;

typedef _Atomic(tt_attachment *) tt_attachments;

static inline tt_attachment *tt_attachment_find(tt_attachments *list,
                                                const struct tt_context *context) {
  tt_attachment *at = atomic_load_explicit(list, memory_order_acquire);
  while (at && at->context != context) at = at->next;
  return at;
}

/* Returns the list's attachment for that context: this one, unless another got there first, in
 * which case this one is destroyed. */
tt_attachment *tt_attachment_add(tt_attachments *list, tt_attachment *attachment);
void tt_attachments_destroy(tt_attachments *list);

/* What a message said beyond its meaning, so that it is written back as it was read. */
typedef struct tt_wire_form {
  bool has_num_ctas, has_scratch_size, has_scratch_align;
  uint32_t old_cluster[3];
} tt_wire_form;

struct tritune_kernel {
  tritune_kernel_spec spec; /* `source`, `ttir` and `metadata` are never NULL */
  tt_wire_form form;
  uint32_t cluster[3];
  uint32_t image_capability; /* 0 unless the image is a cubin */
  uint32_t warp_size;        /* 0 unless the image says */
  size_t hidden_count, buffer_count;
  tt_hash source_hash, image_hash;
  atomic_size_t references;
  tt_attachments launchers;
  tt_pool pool;
};

/* `form` is NULL for a kernel that did not come from a message. */
tritune_status tt_kernel_create(const tritune_kernel_spec *given, const tt_wire_form *form,
                                tritune_kernel **created, tritune_error *error);
tritune_kernel *tt_kernel_retain(tritune_kernel *kernel);
bool tt_kernel_is_host(const tritune_kernel *kernel);
bool tt_kernel_is_hip(const tritune_kernel *kernel);
/* Whether the kernel's image is to be used on a device of that capability, 0 but on CUDA. */
bool tt_kernel_image_suits(const tritune_kernel *kernel, uint32_t capability);
/* Fails if it holds an hsaco for another architecture, since there is no source to fall back on. */
tritune_status tt_kernel_check_arch(const tritune_kernel *kernel, const char *arch,
                                    tritune_error *error);
/* With no division for a power of two, since launches ask. */
static inline bool tt_divides(uint64_t divisor, uint64_t value) {
  return !(divisor & (divisor - 1) ? value % divisor : value & (divisor - 1));
}
/* "argument 2 (out)" */
typedef struct tt_param_label {
  char text[96];
} tt_param_label;
tt_param_label tt_kernel_param_label(const tritune_kernel *kernel, size_t index);
/* Types, integers' divisibility and descriptors; addresses too if `launching`. */
tritune_status tt_kernel_check_args(const tritune_kernel *kernel, const tritune_arg *args,
                                    size_t count, bool launching, tritune_error *error);

struct tritune_call {
  tritune_call_spec spec; /* `name` is never NULL */
  tritune_config **configs;
  size_t config_count;
  bool is_listing; /* a backend's list, whose configs may lack a kernel */
  tt_meter *meter; /* while a backend compiles into it */
  tritune_backend *backends;
  size_t backend_count;
  const tt_config_space *config_space; /* of the one backend that has a `list_point`, or NULL */
  const char *matmul; /* the key of the one backend that is saved with the call, or NULL */
  tritune_reference_fn reference;
  void *reference_user;
  const char *reference_key;  /* optional: stands for the reference in the store */
  const char *former;         /* optional: see history/former.h */
  tritune_settings *settings; /* NULL for the environment's */
  tt_attachments tables;      /* see launch/table.h */
  void (*_Atomic before_free)(tritune_call *call); /* optional */
  atomic_uint interrupts, interrupting; /* of its backends: those made, and those under way */
  tt_pool pool;
};

static inline bool tt_call_saves_backend(const tritune_call *call, const tritune_backend *backend) {
  return backend && call->matmul && backend->key == call->matmul;
}

/* The call's name, or else its set's or its first kernel's. */
const char *tt_call_name(const tritune_call *call);
/* A call with the same spec and settings, and no configs or backends. A plain one is no
 * candidate set. */
tritune_status tt_call_like(const tritune_call *call, bool plain, tritune_call **copy,
                            tritune_error *error);
/* As tritune_call_load, but a matmul's backend is left for the caller to add from `formula`, which
 * is NULL or lasts as long as the call. */
tritune_status tt_call_load(const void *bytes, size_t size, tritune_call **call,
                            const char **formula, tritune_error *error);
/* Adds the config with another kernel in it. */
tritune_status tt_call_add_with(tritune_call *call, const tritune_config *config,
                                tritune_kernel *kernel, tritune_error *error);

#endif
