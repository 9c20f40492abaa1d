#include "declaration.h"

#include "core.h"
#include "nnpkg_options.h"
#include "text.h"

namespace nnpkg::capi {
namespace {

using Parts = std::vector<std::string_view>;

// Between the commas of "(a, b)", but not those inside a default's quotes or brackets.
Parts Items(std::string_view list) {
  list = Trimmed(list);
  if (!StartsWith(list, "(") || !EndsWith(list, ")") || list.size() < 2)
    Refuse("a kernel's schema is not (INPUTS, *, OPTIONS) -> (OUTPUTS). Correct it.");
  Parts items;
  for (size_t at = 1, start = 1, depth = 0; at < list.size(); ++at) {
    if (list[at] == '"')
      while (++at < list.size() - 2 && list[at] != '"') at += list[at] == '\\';
    if (at >= list.size()) break;
    depth += (list[at] == '[') - (list[at] == ']');
    if ((list[at] != ',' || depth) && at + 1 < list.size()) continue;
    if (auto item = Trimmed(list.substr(start, at - start)); !item.empty()) items.push_back(item);
    start = at + 1;
  }
  return items;
}

std::string_view FirstWord(std::string_view item) {
  return item.substr(0, item.find_first_of(" \t\r\n"));
}

std::string OperandMisfit(const char *side, const Parts &wanted, const Graph &graph,
                          const std::vector<int32_t> &given) {
  const bool repeats = !wanted.empty() && EndsWith(FirstWord(wanted.back()), "...");
  if (given.size() > wanted.size() && !repeats)
    return Text("it has ", given.size(), " ", side, "s, and the kernel has ", wanted.size());
  for (size_t at = 0; at < std::max(given.size(), wanted.size() - repeats); ++at) {
    std::string_view dtypes = FirstWord(wanted[std::min(at, wanted.size() - 1)]);
    const bool is_absent = at >= given.size() || given[at] < 0;
    if (is_absent && !EndsWith(dtypes, "?")) return Text("it lacks ", side, " ", at);
    if (is_absent) continue;
    dtypes = dtypes.substr(0, dtypes.find_first_of("?."));
    const Parts names = Split(dtypes, "|");
    const char *name = kDtypes[graph.tensors[given[at]].dtype].name;
    if (dtypes != "any" && !std::count(names.begin(), names.end(), name))
      return Text(side, " ", at, " is ", name, ", and the kernel takes ", dtypes);
  }
  return "";
}

bool HasType(nnpkg_value value, std::string_view type) {
  int64_t integer;
  double real;
  const char *text;
  size_t size;
  if (EndsWith(type, "[]")) {
    for (size_t at = 0; at < nnpkg_length(value); ++at)
      if (!HasType(nnpkg_at(value, at), type.substr(0, type.size() - 2))) return false;
    return !HasType(value, "float") && !HasType(value, "str");
  }
  if (type == "str" || type == "bytes") return nnpkg_as_string(value, &text, &size);
  return type == "float" ? nnpkg_as_float(value, &real) : nnpkg_as_int(value, &integer);
}

std::string OptionMisfit(std::string_view item, std::string_view options) {
  const std::string_view type = FirstWord(item);
  const Parts parts = Split(item.substr(type.size()), "=");
  const std::string name(parts[0]);
  const nnpkg_value value = nnpkg_get(nnpkg_options(options.data(), options.size()), name.c_str());
  if (nnpkg_is_null(value))
    return Text("it lacks the option '", name, "'",
                parts.size() > 1 ? ", whose default only `nnpkg deploy` fills in" : "");
  return HasType(value, type) ? "" : Text("its option '", name, "' is no ", type);
}

std::string TensorMisfit(const Declaration &kernel, const Tensor &tensor) {
  const char *dtype = kDtypes[tensor.dtype].name;
  if (tensor.is_sparse) return "it has a sparse tensor, which no kernel can take";
  if (!kernel.symbol.empty() && nnpkg_nnfw_type(tensor.dtype) < 0)
    return Text("it has a ", dtype, " tensor, which the nnfw interface lacks");
  if ((tensor.dtype == NNPKG_VARIANT || tensor.dtype == NNPKG_RESOURCE) && kernel.level < 2)
    return Text("it has a ", dtype, " tensor, which needs level 2 of nnpkg_kernel.h");
  return "";
}

}  // namespace

Declaration Declaration::Parse(std::string_view text) {
  const Parts fields = Split(text, "\x1f");
  if (fields.size() < 7 || fields[0] != "\x1ennpkg-op")
    Refuse("an op was not declared with NNPKG_OP. Build its library again.");
  return {std::string(text),
          std::string(fields[2]),
          std::string(fields[3]),
          std::string(fields[6]),
          "",
          Decimal(fields[1]),
          Decimal(fields[4]),
          Decimal(fields[5])};
}

Declaration Declaration::ForSymbol(std::string op, std::string symbol) {
  Declaration result;
  result.name = std::move(op), result.symbol = std::move(symbol);
  return result;
}

bool Declaration::Names(const OpCode &code) const {
  const int32_t version = std::max(code.version, 1);
  return !IsForBuiltins() && min_version <= version && (!max_version || version <= max_version) &&
         (code.name == name || code.name == Id() || symbol == EvalSymbol(code.name));
}

std::string Declaration::Misfit(const Graph &graph, const std::vector<int32_t> &inputs,
                                const std::vector<int32_t> &outputs,
                                std::string_view options) const {
  if (level > NNPKG_LEVEL) return Text("its kernel needs level ", level, " of nnpkg_kernel.h");
  std::string why;
  for (const auto *side : {&inputs, &outputs})
    for (int32_t index : *side)
      if (why.empty() && index >= 0) why = TensorMisfit(*this, graph.tensors[index]);
  if (schema.empty() || !why.empty()) return why;
  const size_t arrow = std::min(schema.rfind("->"), schema.size());
  const Parts left = Items(std::string_view(schema).substr(0, arrow));
  const Parts right = Items(std::string_view(schema).substr(std::min(arrow + 2, schema.size())));
  auto item = std::find(left.begin(), left.end(), "*");
  why = OperandMisfit("input", Parts(left.begin(), item), graph, inputs);
  if (why.empty()) why = OperandMisfit("output", right, graph, outputs);
  while (why.empty() && item != left.end() && ++item != left.end())
    why = OptionMisfit(*item, options);
  return why;
}

std::string EvalSymbol(std::string_view op) {
  std::string name;
  for (const unsigned char c : op)
    if (c >> 6 != 2) name += c < 128 && std::isalnum(c) ? c : '_';  // One for each UTF-8 character.
  name.resize(std::min<size_t>(name.size(), 120));
  return Text(name.empty() || std::isdigit(name[0]) ? "_" : "", name, "Eval");
}

}  // namespace nnpkg::capi
