/* For the tests that make allocations fail. When an object cannot grow, json-c 0.16's parser loses
 * the member, which LeakSanitizer is to overlook. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
  return "leak:json_object_object_add_ex\n"
         "leak:json_object_new_array_ext\n"
         "leak:json_object_new_boolean\n"
         "leak:json_object_new_double\n"
         "leak:json_object_new_int64\n"
         "leak:json_object_new_string";
}
