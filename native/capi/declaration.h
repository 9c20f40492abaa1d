// What a kernel says of itself.
#pragma once

#include "model.h"

namespace nnpkg::capi {

struct Declaration {
  // From the text that NNPKG_OP builds.
  static Declaration Parse(std::string_view text);
  static Declaration ForSymbol(std::string op, std::string symbol);

  std::string Id() const { return domain.empty() ? name : domain + ':' + name; }
  bool IsForBuiltins() const { return domain == "builtin"; }
  // Whether a custom node of this id and version can mean this kernel.
  bool Names(const OpCode &) const;
  // Why the kernel cannot take these, or nothing. A kernel relies on its schema having been
  // checked.
  std::string Misfit(const Graph &, const std::vector<int32_t> &inputs,
                     const std::vector<int32_t> &outputs, std::string_view options) const;

  std::string text, name, domain, schema;
  std::string symbol;  // Of an nnfw-style kernel.
  int32_t level = 1, min_version = 1, max_version = 0;
};

// The symbol that an nnfw-style kernel for this op has by default.
std::string EvalSymbol(std::string_view op);

}  // namespace nnpkg::capi
