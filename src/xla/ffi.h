/* The part of XLA's FFI, version 0.3 and later, that tritune uses. A test holds these declarations
 * against the c_api.h that jaxlib ships. */
#ifndef TT_XLA_FFI_H
#define TT_XLA_FFI_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#define TT_XLA_CONSTANTS(X) \
  X(XLA_FFI_Extension_Metadata, 1) \
  X(XLA_FFI_ExecutionStage_INSTANTIATE, 0) \
  X(XLA_FFI_ExecutionStage_EXECUTE, 3) \
  X(XLA_FFI_AttrType_STRING, 4) \
  X(XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE, 1) \
  X(XLA_FFI_Error_Code_CANCELLED, 1) \
  X(XLA_FFI_Error_Code_INVALID_ARGUMENT, 3) \
  X(XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, 8) \
  X(XLA_FFI_Error_Code_FAILED_PRECONDITION, 9) \
  X(XLA_FFI_Error_Code_INTERNAL, 13) \
  X(XLA_FFI_DataType_TOKEN, 17)

/* XLA's name and number; ours; the bits of an element. On the CPU and on GPUs, XLA packs elements of
 * less than a byte with no gaps between rows. */
#define TT_XLA_TYPES(X) \
  X(PRED, 1, TRITUNE_BOOL, 8) \
  X(S8, 2, TRITUNE_I8, 8) \
  X(S16, 3, TRITUNE_I16, 16) \
  X(S32, 4, TRITUNE_I32, 32) \
  X(S64, 5, TRITUNE_I64, 64) \
  X(U8, 6, TRITUNE_U8, 8) \
  X(U16, 7, TRITUNE_U16, 16) \
  X(U32, 8, TRITUNE_U32, 32) \
  X(U64, 9, TRITUNE_U64, 64) \
  X(F16, 10, TRITUNE_F16, 16) \
  X(F32, 11, TRITUNE_F32, 32) \
  X(F64, 12, TRITUNE_F64, 64) \
  X(C64, 15, TRITUNE_F32, 64) \
  X(BF16, 16, TRITUNE_BF16, 16) \
  X(C128, 18, TRITUNE_F64, 128) \
  X(F8E5M2, 19, TRITUNE_F8E5M2, 8) \
  X(F8E4M3FN, 20, TRITUNE_F8E4M3, 8) \
  X(F8E4M3B11FNUZ, 23, TRITUNE_BYTES, 8) \
  X(F8E5M2FNUZ, 24, TRITUNE_BYTES, 8) \
  X(F8E4M3FNUZ, 25, TRITUNE_BYTES, 8) \
  X(F8E4M3, 28, TRITUNE_BYTES, 8) \
  X(F8E3M4, 29, TRITUNE_BYTES, 8) \
  X(F8E8M0FNU, 33, TRITUNE_BYTES, 8) \
  X(F8E5M3FNU, 37, TRITUNE_BYTES, 8) \
  X(S4, 21, TRITUNE_BYTES, 4) \
  X(U4, 22, TRITUNE_BYTES, 4) \
  X(F4E2M1FN, 32, TRITUNE_BYTES, 4) \
  X(S2, 26, TRITUNE_BYTES, 2) \
  X(U2, 27, TRITUNE_BYTES, 2) \
  X(S1, 30, TRITUNE_BYTES, 1) \
  X(U1, 31, TRITUNE_BYTES, 1)
/* clang-format on */

#define TT_XLA_CONSTANT(name, value) TT_##name = (value),
enum { TT_XLA_CONSTANTS(TT_XLA_CONSTANT) };

/* Nearly every struct starts so. */
#define TT_XLA_HEAD                                                                                \
  size_t struct_size;                                                                              \
  struct tt_xla_extension *extension_start

typedef struct tt_xla_span {
  const char *ptr;
  size_t len;
} tt_xla_span;

typedef struct tt_xla_version {
  TT_XLA_HEAD;
  int major_version, minor_version;
} tt_xla_version;

typedef struct tt_xla_metadata {
  size_t struct_size;
  tt_xla_version api_version;
  uint32_t traits;
} tt_xla_metadata;

typedef struct tt_xla_extension {
  size_t struct_size;
  int type;
  struct tt_xla_extension *next;
  tt_xla_metadata *metadata; /* if that is its type */
} tt_xla_extension;

typedef struct tt_xla_buffer {
  TT_XLA_HEAD;
  int dtype;
  void *data;
  int64_t rank;
  int64_t *dims;
} tt_xla_buffer;

typedef struct tt_xla_buffers {
  TT_XLA_HEAD;
  int64_t size;
  int *types;
  tt_xla_buffer **buffers;
} tt_xla_buffers;

typedef struct tt_xla_attrs {
  TT_XLA_HEAD;
  int64_t size;
  int *types;
  tt_xla_span **names;
  void **attrs;
} tt_xla_attrs;

typedef struct tt_xla_error_create {
  TT_XLA_HEAD;
  const char *message;
  int errc;
} tt_xla_error_create;

typedef struct tt_xla_error_destroy {
  TT_XLA_HEAD;
  void *error;
} tt_xla_error_destroy;

typedef struct tt_xla_stream_get {
  TT_XLA_HEAD;
  void *ctx, *stream;
} tt_xla_stream_get;

typedef struct tt_xla_type_info {
  TT_XLA_HEAD;
  void (*deleter)(void *object);
} tt_xla_type_info;

typedef struct tt_xla_type_register {
  TT_XLA_HEAD;
  tt_xla_span name;
  int64_t *type_id;
  const tt_xla_type_info *type_info;
} tt_xla_type_register;

typedef struct tt_xla_state {
  TT_XLA_HEAD;
  void *ctx;
  int stage;
  int64_t *type_id;
  void *state;
} tt_xla_state;

/* Each function returns an error, or NULL. */
typedef struct tt_xla_api {
  TT_XLA_HEAD;
  tt_xla_version api_version;
  const void *internal_api;
  void *(*XLA_FFI_Error_Create)(tt_xla_error_create *);
  void *unused_details;
  void (*XLA_FFI_Error_Destroy)(tt_xla_error_destroy *);
  void *unused_register;
  void *(*XLA_FFI_Stream_Get)(tt_xla_stream_get *);
  void *(*XLA_FFI_Type_Register)(tt_xla_type_register *);
  void *unused_context;
  void *(*XLA_FFI_State_Set)(tt_xla_state *);
  void *(*XLA_FFI_State_Get)(tt_xla_state *);
} tt_xla_api;

typedef struct tt_xla_frame {
  TT_XLA_HEAD;
  const tt_xla_api *api;
  void *ctx;
  int stage;
  tt_xla_buffers args, rets;
  tt_xla_attrs attrs;
} tt_xla_frame;

#endif
