#include "call/image.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "call/hsaco.h"

static const unsigned char fat_magic[] = {0x50, 0xed, 0x55, 0xba};

/* A record in a cubin's .nv.info: a form, an attribute, then a value or a payload's size. */
enum { SECTION_INFO = SHT_LOPROC, FORM_SIZED = 4 };
enum { INFO_FRAME = 0x11, INFO_PARAM = 0x17, INFO_REGISTERS = 0x2f, INFO_LARGE_PARAM = 0x45 };

typedef struct elf {
  const char *bytes;
  size_t size;
  Elf64_Ehdr header;
} elf;

static bool starts_with(const void *image, size_t size, const void *magic) {
  return size >= 4 && !memcmp(image, magic, 4);
}

const char *tt_image_kind(const void *image, size_t size) {
  if (starts_with(image, size, ELFMAG)) return "ELF";
  if (starts_with(image, size, fat_magic)) return "a fat binary";
  for (size_t i = 0; i < TT_MIN(size, 256); i++) {
    unsigned char byte = ((const unsigned char *)image)[i];
    if (byte < '\t' || (byte > '\r' && byte < ' ')) return "of no known kind";
  }
  return "text";
}

bool tt_image_is_hsaco(const void *image, size_t size) {
  Elf64_Ehdr header = {0};
  if (size >= sizeof header && starts_with(image, size, ELFMAG))
    memcpy(&header, image, sizeof header);
  return header.e_machine == EM_AMDGPU;
}

static bool holds(const elf *file, uint64_t offset, uint64_t size) {
  return offset <= file->size && size <= file->size - offset;
}

static Elf64_Shdr section(const elf *file, size_t index) {
  Elf64_Shdr found = {0};
  if (index < file->header.e_shnum)
    memcpy(&found, file->bytes + file->header.e_shoff + index * sizeof found, sizeof found);
  /* CUDA has section types of its own that, like SHT_NOBITS, take no room in the file. */
  bool unstored = found.sh_type > SHT_LOPROC && (found.sh_flags & SHF_WRITE);
  if (found.sh_type == SHT_NOBITS || unstored) found.sh_offset = found.sh_size = 0;
  return found;
}

static bool is_whole(elf *file) {
  const Elf64_Ehdr *header = &file->header;
  if (file->size < sizeof *header) return false;
  memcpy(&file->header, file->bytes, sizeof *header);
  if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_shentsize != sizeof(Elf64_Shdr) ||
      !holds(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)) ||
      !holds(file, header->e_phoff, (uint64_t)header->e_phnum * header->e_phentsize))
    return false;
  for (size_t i = 0; i < header->e_shnum; i++)
    if (!holds(file, section(file, i).sh_offset, section(file, i).sh_size)) return false;
  return true;
}

static bool is_named(const elf *file, size_t strings, uint64_t at, const char *prefix,
                     const char *name) {
  Elf64_Shdr table = section(file, strings);
  size_t head = strlen(prefix), tail = strlen(name) + 1;
  if (at > table.sh_size || head + tail > table.sh_size - at) return false;
  const char *found = file->bytes + table.sh_offset + at;
  return !memcmp(found, prefix, head) && !memcmp(found + head, name, tail);
}

static bool symbol_is(const elf *file, size_t symbols, uint32_t index, const char *name) {
  Elf64_Shdr table = section(file, symbols);
  Elf64_Sym symbol;
  if (index >= table.sh_size / sizeof symbol) return false;
  memcpy(&symbol, file->bytes + table.sh_offset + index * sizeof symbol, sizeof symbol);
  return is_named(file, table.sh_link, symbol.st_name, "", name);
}

static void read_info(const elf *file, Elf64_Shdr info, const char *kernel, tt_image_facts *facts,
                      tt_declared *declared) {
  const unsigned char *records = (const unsigned char *)file->bytes + info.sh_offset;
  for (uint64_t at = 0, size; at + 4 <= info.sh_size; at += 4 + size) {
    size = records[at] == FORM_SIZED ? records[at + 2] | records[at + 3] << 8 : 0;
    if (at + 4 + size > info.sh_size) return;
    uint32_t words[3] = {0}, attribute = records[at + 1];
    memcpy(words, records + at + 4, TT_MIN(size, sizeof words));
    if (attribute == INFO_REGISTERS && symbol_is(file, info.sh_link, words[0], kernel))
      facts->registers = words[1];
    if (attribute == INFO_FRAME && symbol_is(file, info.sh_link, words[0], kernel))
      facts->frame_bytes = words[1];
    if (!declared) continue;
    size_t ordinal = words[1] & 0xffff;
    if (attribute != INFO_PARAM && attribute != INFO_LARGE_PARAM) continue;
    declared->count = TT_MAX(declared->count, ordinal + 1);
    if (ordinal < TT_COUNT(declared->params))
      declared->params[ordinal].size = attribute == INFO_PARAM ? words[2] >> 18 : words[2] & 0xffff;
  }
}

tritune_status tt_image_inspect(const void *image, size_t size, const char *kernel,
                                tt_image_facts *facts, tt_declared *declared,
                                tritune_error *error) {
  elf file = {image, size};
  *facts = (tt_image_facts){0};
  if (declared) memset(declared, 0, sizeof *declared);
  if (starts_with(image, size, fat_magic)) {
    uint64_t header[2] = {0, UINT64_MAX};
    if (size >= sizeof header) memcpy(header, image, sizeof header);
    if (!holds(&file, header[0] >> 48, header[1]))
      return tt_invalid(error, "its image, a fat binary of %zu bytes, is cut short", size);
  }
  if (!starts_with(image, size, ELFMAG)) return TRITUNE_OK;
  if (!is_whole(&file))
    return tt_invalid(error, "its image, ELF of %zu bytes, is cut short or damaged", size);
  for (size_t i = 0; file.header.e_machine == EM_AMDGPU && i < file.header.e_shnum; i++) {
    Elf64_Shdr notes = section(&file, i);
    if (notes.sh_type == SHT_NOTE) /* the linker makes one */
      return tt_hsaco_read(file.bytes + notes.sh_offset, notes.sh_size, kernel, facts, declared,
                           error);
  }
  if (file.header.e_machine != EM_CUDA) return TRITUNE_OK;

  bool found = false, shared_read = false;
  for (size_t i = 0; i < file.header.e_shnum; i++) {
    Elf64_Shdr info = section(&file, i);
    size_t names = file.header.e_shstrndx;
    if (info.sh_type != SECTION_INFO) continue;
    if (!found && is_named(&file, names, info.sh_name, ".nv.info.", kernel)) {
      found = true;
      read_info(&file, info, kernel, facts, declared);
    } else if (!shared_read && is_named(&file, names, info.sh_name, ".nv.info", "")) {
      shared_read = true;
      read_info(&file, info, kernel, facts, NULL);
    }
  }
  if (!found) return tt_invalid(error, "its cubin has no kernel of that name");
  if (declared) declared->known = true;
  int shift = file.header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
  facts->compute_capability = file.header.e_flags >> shift & 0xff;
  snprintf(facts->arch, sizeof facts->arch, "sm_%u", facts->compute_capability);
  return TRITUNE_OK;
}
