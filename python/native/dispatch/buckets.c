/* Rounds a key's sizes up, by the library's own rules. A parameter's bounds are kept as bytes. */
#include "base/buckets.h"

#include "dispatcher.h"

static tt_bucket find_bucket(int64_t size, PyObject *bounds) {
  return tt_bucket_of(size, (const int64_t *)PyBytes_AsString(bounds),
                      (size_t)Py_SIZE(bounds) / sizeof(int64_t));
}

PyObject *round_up(PyObject *value, PyObject *bounds) {
  int overflow = true;
  int64_t size = PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
  int64_t most = overflow ? size : find_bucket(size, bounds).most;
  return most == size ? Py_NewRef(value) : PyLong_FromLongLong(most);
}

static PyObject *bucket_of(UNUSED PyObject *self, PyObject *args) {
  long long size;
  PyObject *bounds;
  if (!PyArg_ParseTuple(args, "LO!", &size, &PyBytes_Type, &bounds)) return NULL;
  tt_bucket bucket = find_bucket(size, bounds);
  return Py_BuildValue("LL", (long long)bucket.least, (long long)bucket.most);
}

static PyObject *bucket_rules(UNUSED PyObject *self, PyObject *args) {
  const char *text;
  if (!PyArg_ParseTuple(args, "s", &text)) return NULL;
  PyObject *rules = PyList_New(0);
  for (tt_bucket_rule rule; rules && tt_bucket_rule_read(&text, &rule);)
    list_push(&rules, Py_BuildValue("s#s#y#", rule.kernel, (Py_ssize_t)rule.kernel_length,
                                    rule.name, (Py_ssize_t)rule.name_length, rule.bounds,
                                    (Py_ssize_t)(rule.count * sizeof *rule.bounds)));
  return rules;
}

PyMethodDef bucket_functions[] = {
    {"bucket_of", bucket_of, METH_VARARGS}, {"bucket_rules", bucket_rules, METH_VARARGS}, {NULL}};
