// numpy's .npy files. Both functions throw std::runtime_error.
#pragma once

#include <string>
#include <vector>

#include "nnpkg_kernel.h"

struct Array {
  std::vector<int32_t> shape;
  std::string bytes;  // As the engine lays them out.
};

// The file must hold the input's dtype. A string tensor takes bytes or text.
Array ReadNpy(const std::string &path, const nnpkg_tensor &input);
void WriteNpy(const std::string &path, const nnpkg_tensor &);

std::string ReadFile(const std::string &path);
// As in "float32[?, 10]".
std::string Describe(int dtype, const int32_t *dims, size_t rank);
