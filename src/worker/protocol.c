#include "worker/protocol.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union control {
  struct cmsghdr header;
  char room[CMSG_SPACE(sizeof(int))];
} control;

bool tt_send(int socket, tt_header header, const void *payload, int file) {
  struct iovec parts[] = {{&header, sizeof header}, {(void *)payload, header.size}};
  struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
  control extra = {.header = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS}};
  if (file >= 0) {
    memcpy(CMSG_DATA(&extra.header), &file, sizeof file);
    message.msg_control = &extra;
    message.msg_controllen = sizeof extra;
  }
  while (parts[0].iov_len + parts[1].iov_len) {
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    if (sent < 0) return false;
    message.msg_control = NULL;
    message.msg_controllen = 0;
    for (struct iovec *part = parts; sent; part++) {
      size_t step = TT_MIN((size_t)sent, part->iov_len);
      *part = (struct iovec){(char *)part->iov_base + step, part->iov_len - step};
      sent -= (ssize_t)step;
    }
  }
  return true;
}

static bool receive_all(int socket, void *bytes, size_t size, int *file) {
  for (struct iovec part = {bytes, size}; part.iov_len;) {
    control extra;
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (file) message.msg_control = &extra, message.msg_controllen = sizeof extra;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (got <= 0) return false;
    if (file && CMSG_FIRSTHDR(&message)) memcpy(file, CMSG_DATA(&extra.header), sizeof *file);
    part = (struct iovec){(char *)part.iov_base + got, part.iov_len - (size_t)got};
  }
  return true;
}

bool tt_receive(int socket, size_t limit, tt_header *header, tt_bytes *payload, int *file) {
  if (file) *file = -1;
  if (!receive_all(socket, header, sizeof *header, file) || header->size > limit) return false;
  char *data = malloc(header->size + 1);
  if (!data || !receive_all(socket, data, header->size, NULL)) return free(data), false;
  data[header->size] = 0;
  *payload = (tt_bytes){data, header->size};
  return true;
}
