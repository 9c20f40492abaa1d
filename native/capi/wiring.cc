// How the models of a package feed each other.
#include <set>

#include "conversion.h"
#include "package.h"

namespace nnpkg::capi {
namespace {

std::string Name(Port port) { return Text(port.model, ":0:", port.position); }

const Tensor &At(const Package &package, Port port, bool is_input) {
  if (port.model < package.models.size()) {
    const Graph &graph = package.models[port.model]->graphs[0];
    const std::vector<int32_t> &list = is_input ? graph.inputs : graph.outputs;
    if (port.position < list.size()) return graph.tensors[list[port.position]];
  }
  Refuse("there is no ", is_input ? "input " : "output ", Name(port), ". Correct the MANIFEST.");
}

bool Fits(const Tensor &source, const Tensor &sink) {
  auto sizes_fit = [](int32_t a, int32_t b) { return a == b || a == -1 || b == -1; };
  const bool is_alike = source.scales == sink.scales &&
                        (source.scales.empty() || source.zero_points == sink.zero_points);
  return (source.dtype == sink.dtype ? is_alike
                                     : HoldsRealValues(source) && HoldsRealValues(sink)) &&
         std::equal(source.signature.begin(), source.signature.end(), sink.signature.begin(),
                    sink.signature.end(), sizes_fit);
}

std::vector<size_t> ExecutionOrder(const Manifest &manifest) {
  std::set<size_t> waiting;
  for (Port port : manifest.inputs) waiting.insert(port.model);
  for (Port port : manifest.outputs) waiting.insert(port.model);
  for (const auto &[from, to] : manifest.edges) waiting.insert({from.model, to.model});
  std::vector<size_t> order;
  while (!waiting.empty()) {
    std::set<size_t> ready = waiting;
    for (const auto &[from, to] : manifest.edges)
      if (waiting.count(from.model)) ready.erase(to.model);
    if (ready.empty()) Refuse("its models feed each other in a cycle. Remove one of the edges.");
    for (size_t model : ready) order.push_back(model), waiting.erase(model);
  }
  return order;
}

}  // namespace

void Wire(Package &package) {
  Manifest &manifest = package.manifest;
  if (package.models.size() == 1 ||
      (manifest.inputs.empty() && manifest.outputs.empty() && manifest.edges.empty())) {
    const Graph &graph = package.models[0]->graphs[0];
    manifest.inputs.clear(), manifest.outputs.clear(), manifest.edges.clear();
    for (size_t at = 0; at < graph.inputs.size(); ++at) manifest.inputs.push_back({0, at});
    for (size_t at = 0; at < graph.outputs.size(); ++at) manifest.outputs.push_back({0, at});
    package.order = {0};
    return;
  }
  if (manifest.outputs.empty()) Refuse("pkg-outputs is empty. List the package's outputs.");
  std::multiset<std::string> fed;
  for (Port port : manifest.inputs) At(package, port, true), fed.insert(Name(port));
  for (Port port : manifest.outputs) At(package, port, false);
  for (const auto &[from, to] : manifest.edges) {
    if (!Fits(At(package, from, false), At(package, to, true)))
      Refuse("output ", Name(from), " does not fit input ", Name(to),
             ". Connect tensors of one shape that are alike, or float32 and quantized.");
    fed.insert(Name(to));
  }
  package.order = ExecutionOrder(manifest);
  for (size_t model : package.order)
    for (size_t at = 0; at < package.models[model]->graphs[0].inputs.size(); ++at)
      if (const size_t times = fed.count(Name({model, at})); times != 1)
        Refuse("input ", Name({model, at}), " is fed ", times,
               " times. List it once, in pkg-inputs or as the `to` of an edge.");
}

}  // namespace nnpkg::capi
