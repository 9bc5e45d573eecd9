/* tritune bundle embed: a header and a source, both valid as C11 and as C++17.
 *
 * The only text that they take from the bundle is its names, which the library has checked to be C
 * identifiers. Each gets a prefix, so that none can be a keyword or another name of the program. */
#include "bundle.h"

#include "commands.h"
#include "console.h"
#include "files.h"

#include <ctype.h>
#include <stdlib.h>

static const Flag name_flag = {"name", "NAME", "What the functions' names start with"};
static const Flag header_flag = {"header", "FILE", "Where to write the declarations"};
static const Flag source_flag = {"source", "FILE", "Where to write the functions and the bundle"};

/* For each type: its constant, its type in C, and its member of a tritune_arg. C has no type for
 * the narrow floats, so a scalar of one is given as its bits, and a pointer to one has no type. */
static const struct {
  const char *constant, *c_type, *member;
  bool has_no_c_type;
} types[] = {
    [TRITUNE_BYTES] = {.has_no_c_type = true},
    [TRITUNE_BOOL] = {"BOOL", "bool", "boolean"},
    [TRITUNE_I8] = {"I8", "int8_t", "i8"},
    [TRITUNE_U8] = {"U8", "uint8_t", "u8"},
    [TRITUNE_I16] = {"I16", "int16_t", "i16"},
    [TRITUNE_U16] = {"U16", "uint16_t", "u16"},
    [TRITUNE_I32] = {"I32", "int32_t", "i32"},
    [TRITUNE_U32] = {"U32", "uint32_t", "u32"},
    [TRITUNE_I64] = {"I64", "int64_t", "i64"},
    [TRITUNE_U64] = {"U64", "uint64_t", "u64"},
    [TRITUNE_F16] = {"F16", "uint16_t", "u16", true},
    [TRITUNE_BF16] = {"BF16", "uint16_t", "u16", true},
    [TRITUNE_F32] = {"F32", "float", "f32"},
    [TRITUNE_F64] = {"F64", "double", "f64"},
    [TRITUNE_F8E4M3] = {.has_no_c_type = true},
    [TRITUNE_F8E5M2] = {.has_no_c_type = true},
    [TRITUNE_POINTER] = {"POINTER", NULL, "pointer", true},
};

static void write_param(FILE *to, const tritune_bundle_param *param) {
  bool is_pointer = param->type == TRITUNE_POINTER;
  tritune_type type = is_pointer ? param->element : param->type;
  bool is_untyped = types[type].has_no_c_type;
  fprintf(to, ",\n    %s%s %sarg_%s", is_pointer && param->access == TRITUNE_READ ? "const " : "",
          is_pointer && is_untyped ? "void" : types[type].c_type, is_pointer ? "*" : "",
          param->name);
  if (is_untyped && type != TRITUNE_BYTES) fprintf(to, " /* %s */", tritune_type_name(type));
}

static void write_launch_signature(FILE *to, const char *name, const tritune_row *row) {
  fprintf(to,
          "\ntritune_status %s_launch_%s(\n"
          "    const tritune_bundle *bundle, void *stream, const tritune_workspace *workspace",
          name, row->name);
  for (size_t i = 0; i < row->param_count; i++) write_param(to, &row->params[i]);
  fputs(",\n    tritune_error *error)", to);
}

static void write_open_signature(FILE *to, const char *name) {
  fprintf(to, "tritune_status %s_open(void *stream, tritune_bundle **bundle, tritune_error *error)",
          name);
}

/* The source starts with these too, so it needs no path to the header. */
static void write_declarations(FILE *to, const char *name, const tritune_bundle *bundle) {
  fprintf(to,
          "/* Written by `tritune bundle embed`. */\n"
          "#ifndef TRITUNE_EMBEDDED_%s\n#define TRITUNE_EMBEDDED_%s\n\n"
          "#include <tritune/bundle.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
          "/* Loads the bundle and binds it to the stream's context. Release it with\n"
          " * tritune_bundle_free. The other functions are tritune_bundle_launch, with types. */\n",
          name, name);
  write_open_signature(to, name);
  fputs(";\n", to);
  const tritune_row *row;
  for (size_t i = 0; (row = tritune_bundle_row(bundle, i)); i = bundle_kernel_end(bundle, i)) {
    write_launch_signature(to, name, row);
    fputs(";\n", to);
  }
  fputs("\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n", to);
}

static void write_launch(FILE *to, const char *name, const tritune_row *row) {
  write_launch_signature(to, name, row);
  fputs(" {\n", to);
  if (row->param_count) fprintf(to, "  tritune_arg args[%zu];\n", row->param_count);
  for (size_t i = 0; i < row->param_count; i++) {
    const tritune_bundle_param *param = &row->params[i];
    fprintf(to, "  args[%zu].type = TRITUNE_%s;\n  args[%zu].value.%s = %sarg_%s;\n", i,
            types[param->type].constant, i, types[param->type].member,
            param->type == TRITUNE_POINTER ? "(void *)(uintptr_t)" : "", param->name);
  }
  fprintf(to,
          "  return tritune_bundle_launch(bundle, \"%s\", stream, workspace, %s, %zu, error);\n",
          row->name, row->param_count ? "args" : "NULL", row->param_count);
  fputs("}\n", to);
}

static int write_definitions(FILE *to, const char *name, const tritune_bundle *bundle) {
  enum { BYTES_IN_A_LINE = 24 };
  tritune_error error;
  void *saved;
  size_t size;
  if (tritune_bundle_save(bundle, &saved, &size, &error)) return fail("%s", error.message);
  fputs("\nstatic const unsigned char embedded[] = {", to);
  for (size_t i = 0; i < size; i++)
    fprintf(to, "%s%u,", i % BYTES_IN_A_LINE ? "" : "\n  ", ((unsigned char *)saved)[i]);
  free(saved);
  fputs("\n};\n\n", to);
  write_open_signature(to, name);
  fputs(
      " {\n"
      "  tritune_bundle *loaded = NULL;\n"
      "  tritune_status status = tritune_bundle_load(embedded, sizeof embedded, &loaded, error);\n"
      "  if (status == TRITUNE_OK) status = tritune_bundle_bind(loaded, stream, error);\n"
      "  if (status == TRITUNE_OK)\n    *bundle = loaded;\n"
      "  else\n    tritune_bundle_free(loaded);\n"
      "  return status;\n}\n",
      to);
  const tritune_row *row;
  for (size_t i = 0; (row = tritune_bundle_row(bundle, i)); i = bundle_kernel_end(bundle, i))
    write_launch(to, name, row);
  return 0;
}

static bool is_identifier(const char *name) {
  const unsigned char *at = (const unsigned char *)name;
  while (isascii(*at) && (isalnum(*at) || *at == '_')) at++;
  return *name && !*at && !isdigit((unsigned char)*name);
}

static int embed(const Arguments *arguments) {
  const char *name = option_text(arguments, &name_flag);
  const char *header_path = option_text(arguments, &header_flag);
  const char *source_path = option_text(arguments, &source_flag);
  if (!name || !header_path || !source_path)
    return misuse("bundle embed needs --name NAME, --header FILE and --source FILE");
  if (!is_identifier(name)) return misuse("--name takes a C identifier, not '%s'", name);
  Output *header, *source;
  FILE *to;
  tritune_bundle *bundle = NULL;
  int status = output_claim(header_path, &header);
  if (!status) status = output_claim(source_path, &source);
  if (!status) status = input_bundles(arguments, &bundle);
  if (!status) status = output_stream(header, &to);
  if (!status) write_declarations(to, name, bundle);
  if (!status) status = output_stream(source, &to);
  if (!status) write_declarations(to, name, bundle);
  if (!status) status = write_definitions(to, name, bundle);
  tritune_bundle_free(bundle);
  return status;
}

const Command bundle_embed_command = {
    .name = "bundle embed",
    .operands = "FILE...",
    .least = 1,
    .most = SIZE_MAX,
    .summary = "Write C with the bundles inside and a typed function for each kernel",
    .details = "The functions are NAME_open and NAME_launch_KERNEL. Both files compile as C11 and\n"
               "as C++17. Several bundles are merged first.\n",
    .flags = {&name_flag, &header_flag, &source_flag},
    .run = embed,
};
