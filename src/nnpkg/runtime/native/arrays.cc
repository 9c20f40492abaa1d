// Functions on numpy arrays that Python calls directly. For a small model, doing their
// work in Python, or calling them through ctypes, would take longer than the engine.
#include <algorithm>
#include <cstring>

#include "bridge.h"
#include "python_abi.h"

namespace nnpkg {
namespace {

// The fields that numpy's C ABI fixes.
struct NumpyArray {
  ssize_t references;
  const void *type;
  char *data;
  int rank;
  const ssize_t *dims, *strides;
  const void *base, *dtype;
  int flags;
};
constexpr int kContiguous = 1;

// `like` is known to be an array; `object` may be anything.
bool IsAlike(const void *object, const NumpyArray &like) {
  const NumpyArray &array = *static_cast<const NumpyArray *>(object);
  return array.type == like.type && array.dtype == like.dtype && (array.flags & kContiguous) &&
         std::equal(array.dims, array.dims + array.rank, like.dims, like.dims + like.rank);
}

// copy_alike(source, view, bytes): false, with nothing done, unless source is just like view.
void *CopyAlike(void *, void *const *arguments, ssize_t) {
  const NumpyArray &view = *static_cast<const NumpyArray *>(arguments[1]);
  const bool alike = IsAlike(arguments[0], view);
  if (alike)
    std::memmove(view.data, static_cast<const NumpyArray *>(arguments[0])->data,
                 python::PyLong_AsSize_t(arguments[2]));
  return python::PyBool_FromLong(alike);
}

// redirect(array, view, bytes, bridge, subgraph, tensor): has the engine use the array in place of
// view until restore(bridge). False, with nothing done, if it cannot.
void *Redirect(void *, void *const *arguments, ssize_t) {
  auto number = [&](int at) { return python::PyLong_AsSize_t(arguments[at]); };
  if (!IsAlike(arguments[0], *static_cast<const NumpyArray *>(arguments[1])))
    return python::PyBool_FromLong(false);
  char *data = static_cast<const NumpyArray *>(arguments[0])->data;
  // The engine's kernels read past the end, which must not reach another page.
  const auto start = reinterpret_cast<uintptr_t>(data), end = start + number(2);
  if (start % 16 || -end % 4096 < kPadding) return python::PyBool_FromLong(false);
  Bridge &bridge = *reinterpret_cast<Bridge *>(number(3));
  engine::Context *context = bridge.subgraphs[number(4)].context;
  bridge.redirected.push_back({context, number(5), context->tensors[number(5)].data});
  context->tensors[number(5)].data = data;
  return python::PyBool_FromLong(true);
}

void *Restore(void *, void *const *arguments, ssize_t) {
  Bridge &bridge = *reinterpret_cast<Bridge *>(python::PyLong_AsSize_t(arguments[0]));
  for (auto [context, index, data] : bridge.redirected) context->tensors[index].data = data;
  bridge.redirected.clear();
  return python::PyBool_FromLong(true);
}

python::Method methods[] = {
    {"copy_alike", CopyAlike}, {"redirect", Redirect}, {"restore", Restore}};

}  // namespace
}  // namespace nnpkg

void *nnb_function(const char *name) {
  for (auto &method : nnpkg::methods)
    if (std::strcmp(method.name, name) == 0)
      return nnpkg::python::PyCFunction_NewEx(&method, nullptr, nullptr);
  return nullptr;
}
