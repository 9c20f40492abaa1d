// A vendor's TFLite delegate: takes NEG nodes and the custom op "edgetpu-custom-op", one
// at a time, and adds its option `offset` so that a test can tell who ran them.
#include <cstdlib>
#include <cstring>
#include <vector>

#include "engine_abi.h"

using namespace engine;

static float offset;

static Status Invoke(Context *context, Node *node) {
  const Tensor &x = context->tensors[*node->inputs->begin()];
  const Tensor &y = context->tensors[*node->outputs->begin()];
  for (size_t i = 0; i < y.bytes / sizeof(float); ++i)
    static_cast<float *>(y.data)[i] = offset - static_cast<float *>(x.data)[i];
  return kOk;
}

static Status Prepare(Context *context, Delegate *delegate) {
  if (offset < 0) return kError;
  IntArray *plan;
  context->get_plan(context, &plan);
  for (int index : std::vector<int>(plan->begin(), plan->end())) {
    Node *node;
    Registration *found, ours{};
    context->get_node(context, index, &node, &found);
    const bool compiled =
        found->code == 32 && !std::strcmp(found->custom_name, "edgetpu-custom-op");
    if (found->code != 59 && !compiled) continue;
    ours.invoke = Invoke;
    ours.code = kDelegateCode;
    ours.custom_name = "vendor";
    int nodes[] = {1, index};
    if (context->replace(context, ours, reinterpret_cast<IntArray *>(nodes), delegate))
      return kError;
  }
  return kOk;
}

extern "C" Delegate *tflite_plugin_create_delegate(char **, char **values, size_t count,
                                                   void (*)(const char *)) {
  offset = count ? std::atof(values[0]) : 0;
  auto *delegate = new Delegate{};
  delegate->prepare = Prepare;
  delegate->flags = kAllowDynamicTensors;
  return delegate;
}

extern "C" void tflite_plugin_destroy_delegate(Delegate *delegate) { delete delegate; }
