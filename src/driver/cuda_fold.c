/* Folded memory on CUDA, through its virtual memory functions. */
#include <fcntl.h>
#include <unistd.h>

#include "driver/cuda.h"

enum { FILE_HANDLE = TT_CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR };

static void unmap(const tt_memory *memory, size_t mapped) {
  for (size_t at = 0; at < mapped; at += memory->size)
    tt_cu.cuMemUnmap(memory->data + at, memory->size);
  tt_cu.cuMemAddressFree(memory->data - TT_CUDA_GRANULE,
                         memory->span + 2 * (size_t)TT_CUDA_GRANULE);
}

static tritune_status map(int device, unsigned long long handle, tt_memory *memory,
                          tritune_error *error) {
  char *base;
  size_t mapped = 0;
  TT_TRY(TT_CU(cuMemAddressReserve, (void **)&base, memory->span + 2 * (size_t)TT_CUDA_GRANULE,
               TT_CUDA_GRANULE, NULL, 0));
  memory->data = base + TT_CUDA_GRANULE;
  tritune_status status = TRITUNE_OK;
  while (mapped < memory->span &&
         !(status = TT_CU(cuMemMap, memory->data + mapped, memory->size, 0, handle, 0)))
    mapped += memory->size;
  tt_cu_access access = {TT_CU_MEM_LOCATION_TYPE_DEVICE, device,
                         TT_CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  if (!status) status = TT_CU(cuMemSetAccess, memory->data, memory->span, &access, 1);
  if (!status) return TRITUNE_OK;
  unmap(memory, mapped);
  memory->data = NULL;
  return status;
}

tritune_status tt_cuda_fold(const tt_context *context, tt_memory *memory, tritune_error *error) {
  unsigned long long handle;
  int device = context->info.index;
  tt_cu_memory_properties properties = {.allocation_type = TT_CU_MEM_ALLOCATION_TYPE_PINNED,
                                        .handle_types = FILE_HANDLE,
                                        .location_type = TT_CU_MEM_LOCATION_TYPE_DEVICE,
                                        .location_id = device};
  bool is_new = memory->file < 0;
  if (!tt_cu.cuMemCreate)
    return tt_fail(error, TRITUNE_UNAVAILABLE, "the driver cannot map memory");
  TT_TRY(is_new ? TT_CU(cuMemCreate, &handle, memory->size, &properties, 0)
                : TT_CU(cuMemImportFromShareableHandle, &handle, (void *)(intptr_t)memory->file,
                        FILE_HANDLE));
  tritune_status status = map(device, handle, memory, error);
  if (!status && is_new) {
    status = TT_CU(cuMemExportToShareableHandle, &memory->file, handle, FILE_HANDLE, 0);
    if (status)
      unmap(memory, memory->span);
    else
      fcntl(memory->file, F_SETFD, FD_CLOEXEC);
  }
  tt_cu.cuMemRelease(handle); /* the mappings keep it */
  return status;
}

void tt_cuda_unfold(tt_memory *memory) {
  unmap(memory, memory->span);
  close(memory->file);
}
