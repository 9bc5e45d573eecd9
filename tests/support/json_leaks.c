/* For the tests that make allocations fail. When an object cannot grow, json-c 0.16's parser loses
 * the member, so LeakSanitizer is to overlook what the parser allocates. */
#include <json-c/json.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#else
#define __lsan_disable()
#define __lsan_enable()
#endif

json_object *__real_json_tokener_parse_ex(json_tokener *tokener, const char *text, int length);

json_object *__wrap_json_tokener_parse_ex(json_tokener *tokener, const char *text, int length) {
  __lsan_disable();
  json_object *parsed = __real_json_tokener_parse_ex(tokener, text, length);
  __lsan_enable();
  return parsed;
}
