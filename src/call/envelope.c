#include "call/envelope.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "call/call.h"
#include "wire.pb-c.h"

/* The first byte starts no zlib stream, so jaxlib cannot mistake a container for a call. */
static const unsigned char magic[] = {0x89, 'T', 'R', 'I', 'T', 'U', 'N', 'E'};
enum { VERSION = 1, HEADER_SIZE = sizeof magic + sizeof(uint32_t) };

/* Runs of one byte are the slowest to inflate, so a stream that is mostly those is stopped early.
 * Code that repeats across configs stays well below this ratio. */
enum { STEP = 1 << 20, ANY_RATIO_UP_TO = 32 << 20, MAX_RATIO = 200 };

static bool is_bomb(const z_stream *stream) {
  return stream->total_out > TT_MAX(ANY_RATIO_UP_TO, MAX_RATIO * stream->total_in);
}

/* `data` is the caller's to free whatever the status. */
static tritune_status inflate_all(const unsigned char *bytes, size_t size, unsigned char **data,
                                  size_t *data_size, tritune_error *error) {
  z_stream stream = {.next_in = bytes, .avail_in = (uInt)size};
  if (inflateInit(&stream) != Z_OK) return tt_no_memory(error);
  int result = Z_OK;
  for (size_t room = 0; result == Z_OK && !stream.avail_out;) {
    if (stream.total_out > TT_MAX_MESSAGE || is_bomb(&stream)) break;
    if (!room || stream.total_out == room) {
      room = TT_MIN(room ? room * 2 : size * 8 + 4096, TT_MAX_MESSAGE + 1);
      unsigned char *larger = realloc(*data, room);
      if (!larger) return inflateEnd(&stream), tt_no_memory(error);
      *data = larger;
    }
    stream.next_out = *data + stream.total_out;
    stream.avail_out = (uInt)TT_MIN(room - stream.total_out, STEP);
    result = inflate(&stream, Z_NO_FLUSH);
  }
  tritune_status status = TRITUNE_OK;
  if (stream.total_out > TT_MAX_MESSAGE)
    status = tt_invalid(error, "it inflates to more than the limit of %s",
                        tt_label_bytes(TT_MAX_MESSAGE).text);
  else if (is_bomb(&stream))
    status = tt_invalid(error, "it inflates to more than the limit of %s at over %d to 1",
                        tt_label_bytes(ANY_RATIO_UP_TO).text, MAX_RATIO);
  else if (result == Z_MEM_ERROR)
    status = tt_no_memory(error);
  else if (result == Z_OK || result == Z_BUF_ERROR)
    status =
        tt_invalid(error, "it is truncated: the zlib stream ends early, after %zu bytes", size);
  else if (result != Z_STREAM_END)
    status = tt_invalid(error, "its zlib stream is damaged: %s",
                        stream.msg ? stream.msg : "it needs a dictionary");
  else if (stream.avail_in)
    status = tt_invalid(error, "%u stray bytes follow its zlib stream", stream.avail_in);
  *data_size = stream.total_out;
  inflateEnd(&stream);
  return status;
}

/* Two bytes of input can ask for a whole struct, so unpacking has a budget of its own. */
typedef struct budget {
  tt_pool *pool;
  size_t left;
  bool spent;
} budget;

static void *budget_alloc(void *user, size_t size) {
  budget *b = user;
  size_t cost = size + 64;
  b->spent = b->spent || cost > b->left;
  if (b->spent) return NULL;
  b->left -= cost;
  return tt_pool_alloc(b->pool, size, 1);
}

static void budget_free(void *user, void *memory) {
  (void)user, (void)memory;
}

static tritune_status unpack(const ProtobufCMessageDescriptor *type, const unsigned char *data,
                             size_t size, tt_pool *pool, ProtobufCMessage **message,
                             tritune_error *error) {
  budget b = {pool, size + ((size_t)96 << 20), false};
  ProtobufCAllocator allocator = {budget_alloc, budget_free, &b};
  if (!size) return tt_invalid(error, "it is empty");
  *message = protobuf_c_message_unpack(type, &allocator, size, data);
  if (b.spent)
    return tt_invalid(error,
                      "it has far more parts than the limits of %d configs and %d parameters",
                      TT_MAX_CONFIGS, TT_MAX_PARAMS);
  if (pool->failed) return tt_no_memory(error);
  if (*message) return TRITUNE_OK;
  tt_text start = {0};
  tt_text_add_escaped(&start, data, TT_MIN(size, 16));
  tt_error_set(
      error,
      "it is not a Triton call, a kernel or a bundle, or is truncated: it starts with \"%s\"",
      tt_text_get(&start));
  tt_text_free(&start);
  return TRITUNE_INVALID;
}

tritune_status tt_envelope_open(const void *given, size_t size, tt_pool *pool,
                                ProtobufCMessage **message, tritune_error *error) {
  const unsigned char *bytes = given;
  if (!bytes || !size) return tt_invalid(error, "it is empty");
  if (size > TT_MAX_MESSAGE)
    return tt_invalid(error, "it is larger than the limit of %s",
                      tt_label_bytes(TT_MAX_MESSAGE).text);
  bool contained = !memcmp(bytes, magic, TT_MIN(size, sizeof magic));
  if (contained) {
    uint32_t version;
    if (size <= HEADER_SIZE) return tt_invalid(error, "it is truncated, after %zu bytes", size);
    memcpy(&version, bytes + sizeof magic, sizeof version);
    if (version != VERSION)
      return tt_invalid(error, "its container has version %u, and this tritune reads version %d",
                        version, VERSION);
    bytes += HEADER_SIZE;
    size -= HEADER_SIZE;
  }
  unsigned char *inflated = NULL;
  tritune_status status = TRITUNE_OK;
  bool is_zlib =
      size >= 2 && (bytes[0] & 0x8f) == Z_DEFLATED && (bytes[0] << 8 | bytes[1]) % 31 == 0;
  if (contained || is_zlib) {
    status = inflate_all(bytes, size, &inflated, &size, error);
    bytes = inflated;
  }
  if (!status) {
    /* Field 1 is a number in the state message, and a message in a call. */
    bool is_state = size && bytes[0] == 0x08;
    status = unpack(contained  ? &wire__container__descriptor
                    : is_state ? &wire__state__descriptor
                               : &wire__any_call__descriptor,
                    bytes, size, pool, message, error);
  }
  free(inflated);
  return status;
}

/* The pool ends every allocation with a zero byte. */
const char *tt_wire_read_text(ProtobufCBinaryData data, bool *has_nul) {
  if (!data.len) return "";
  *has_nul = *has_nul || memchr(data.data, 0, data.len);
  return (const char *)data.data;
}

ProtobufCBinaryData tt_wire_text(const char *string) {
  return (ProtobufCBinaryData){string ? strlen(string) : 0, (uint8_t *)string};
}

void *tt_wire_new(tt_pool *pool, const ProtobufCMessageDescriptor *type) {
  void *message = tt_pool_alloc(pool, 1, type->sizeof_message);
  if (message) protobuf_c_message_init(type, message);
  return message;
}

tritune_status tt_envelope_seal(const ProtobufCMessage *message, tt_envelope envelope, void **bytes,
                                size_t *size, tritune_error *error) {
  size_t packed_size = protobuf_c_message_get_packed_size(message);
  uLongf room = compressBound(packed_size);
  if (HEADER_SIZE + room > TT_MAX_MESSAGE)
    return tt_invalid(error, "it would be larger than the limit of %s",
                      tt_label_bytes(TT_MAX_MESSAGE).text);
  unsigned char *packed = malloc(packed_size + 1);
  if (!packed) return tt_no_memory(error);
  protobuf_c_message_pack(message, packed);
  if (envelope == TT_BARE) return *bytes = packed, *size = packed_size, TRITUNE_OK;

  size_t header = envelope == TT_COMPRESSED ? 0 : HEADER_SIZE;
  int level = envelope == TT_QUICK_CONTAINER ? Z_NO_COMPRESSION : Z_DEFAULT_COMPRESSION;
  unsigned char *sealed = malloc(header + room);
  bool done = sealed && compress2(sealed + header, &room, packed, packed_size, level) == Z_OK;
  free(packed);
  if (!done) return free(sealed), tt_no_memory(error);
  if (packed_size > ANY_RATIO_UP_TO) { /* write nothing that cannot be read back */
    unsigned char *again = NULL;
    tritune_status status = inflate_all(sealed + header, room, &again, &packed_size, error);
    free(again);
    if (status) return free(sealed), status;
  }
  if (header) {
    memcpy(sealed, magic, sizeof magic);
    memcpy(sealed + sizeof magic, &(uint32_t){VERSION}, sizeof(uint32_t));
  }
  *bytes = sealed;
  *size = header + room;
  return TRITUNE_OK;
}
