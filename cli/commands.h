#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "options.h"

extern const Command devices_command, inspect_command, compile_command, run_command, tune_command,
    report_command, python_command, doctor_command;
extern const Command cache_list_command, cache_show_command, cache_prune_command,
    cache_clear_command, cache_merge_command;
extern const Command bundle_inspect_command, bundle_merge_command, bundle_embed_command;

/* `tune DIR`. */
extern const Flag shard_flag;
int tune_captures(const Arguments *arguments, int device_index);

#endif
