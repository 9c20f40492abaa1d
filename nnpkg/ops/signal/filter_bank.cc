// The audio front end from the spectrum on, in the fixed-point arithmetic of TFLite Micro.
#include <array>
#include <vector>

#include "support.h"

namespace {

using namespace ops;

int BitLength(uint32_t value) { return value ? 32 - __builtin_clz(value) : 0; }

struct SignalFilterBank : Stateless {
  int64_t channels;

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(ReadInt(node, "num_channels", 0, 1 << 20, &channels));
    NNPKG_TRY(Expect(node, 0, {kAny}, "[bins]"));
    NNPKG_TRY(Expect(node, 1, {kAny}, "[weights]"));
    NNPKG_TRY(Expect(node, 2, {node->inputs[1]->dims[0]}, "of input 1"));
    for (int i = 3; i < 6; ++i) NNPKG_TRY(Expect(node, i, {channels + 1}, "[num_channels + 1]"));
    return SetShape(node, 0, {channels});
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const uint32_t *energy = In<uint32_t>(node, 0);
    const int16_t *weights = In<int16_t>(node, 1), *unweights = In<int16_t>(node, 2);
    uint64_t *y = Out<uint64_t>(node, 0), carried = 0;
    for (int64_t c = 0; c <= channels; ++c) {
      const int bin = In<int16_t>(node, 3)[c], first = In<int16_t>(node, 4)[c];
      const int width = In<int16_t>(node, 5)[c];
      if (bin < 0 || first < 0 || width < 0 || bin + width > node->inputs[0]->dims[0] ||
          first + width > node->inputs[1]->dims[0])
        return nnpkg_fail(node, "channel %d reaches outside the spectrum or the weights",
                          static_cast<int>(c));
      uint64_t sum = carried;
      carried = 0;
      for (int j = 0; j < width; ++j) {
        sum += static_cast<uint64_t>(weights[first + j]) * energy[bin + j];
        carried += static_cast<uint64_t>(unweights[first + j]) * energy[bin + j];
      }
      if (c) y[c - 1] = sum;
    }
    return NNPKG_OK;
  }
};

struct SignalFilterBankSquareRoot : Stateless {
  nnpkg_status Prepare(nnpkg_node *node) {
    if (node->inputs[1]->count != 1) return nnpkg_fail(node, "input 1 must be a scalar");
    return ShapeLike(node, 0);
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const int32_t bits = *In<int32_t>(node, 1);
    if (bits < 0 || bits > 31) return nnpkg_fail(node, "the shift is %d, not 0 to 31", bits);
    for (size_t i = 0; i < node->inputs[0]->count; ++i) {
      uint64_t x;  // A model's constants are aligned to four bytes only.
      std::memcpy(&x, In<char>(node, 0) + i * sizeof x, sizeof x);
      const uint64_t cap = x >> 32 ? UINT32_MAX : UINT16_MAX;
      // A double's root may be one too large, and is never too small.
      uint64_t root = std::min(static_cast<uint64_t>(std::sqrt(static_cast<double>(x))), cap);
      root -= root * root > x;
      root += x - root * root > root;
      Out<uint32_t>(node, 0)[i] = std::min(root, cap) >> bits;
    }
    return NNPKG_OK;
  }
};

struct SignalFilterBankSpectralSubtraction {
  uint64_t smoothing[2], rest[2], remaining;  // For even and odd channels.
  int smoothing_bits, bits;
  bool clamping;
  std::vector<uint32_t> noise;

  void Reset() { std::fill(noise.begin(), noise.end(), 0); }

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(ReadInt(node, "smoothing", 0, UINT32_MAX, &smoothing[0]));
    NNPKG_TRY(ReadInt(node, "alternate_smoothing", 0, UINT32_MAX, &smoothing[1]));
    NNPKG_TRY(ReadInt(node, "one_minus_smoothing", 0, UINT32_MAX, &rest[0]));
    NNPKG_TRY(ReadInt(node, "alternate_one_minus_smoothing", 0, UINT32_MAX, &rest[1]));
    NNPKG_TRY(ReadInt(node, "min_signal_remaining", 0, UINT32_MAX, &remaining));
    NNPKG_TRY(ReadInt(node, "smoothing_bits", 0, 31, &smoothing_bits));
    NNPKG_TRY(ReadInt(node, "spectral_subtraction_bits", 0, 31, &bits));
    NNPKG_TRY(ReadInt(node, "clamping", 0, 1, &clamping));
    NNPKG_TRY(Expect(node, 0, {kAny}, "[channels]"));
    noise.resize(node->inputs[0]->count);
    NNPKG_TRY(ShapeLike(node, 0));
    return ShapeLike(node, 1);
  }

  nnpkg_status Eval(nnpkg_node *node) {
    for (size_t i = 0; i < noise.size(); ++i) {
      const uint32_t x = In<uint32_t>(node, 0)[i], scaled = x << smoothing_bits;
      const uint32_t estimate = (scaled * smoothing[i % 2] + noise[i] * rest[i % 2]) >> bits;
      const uint32_t taken = std::min(scaled, estimate), floor = (x * remaining) >> bits;
      Out<uint32_t>(node, 0)[i] = std::max((scaled - taken) >> smoothing_bits, floor);
      Out<uint32_t>(node, 1)[i] = noise[i] = clamping ? taken : estimate;
    }
    return NNPKG_OK;
  }
};

struct SignalPCAN : Stateless {
  int shift;

  nnpkg_status Prepare(nnpkg_node *node) {
    if (node->inputs[1]->count != node->inputs[0]->count)
      return nnpkg_fail(node, "input 1 must have the size of input 0");
    // Four entries for each bit length of the noise.
    if (node->inputs[2]->count < 125) return nnpkg_fail(node, "the gain table needs 125 entries");
    NNPKG_TRY(ReadInt(node, "snr_shift", 0, 63, &shift));
    return ShapeLike(node, 0);
  }

  static int16_t Gain(const int16_t *table, uint32_t noise) {
    if (noise <= 2) return table[noise];
    const int bits = BitLength(noise);
    const int64_t fraction = ((uint64_t{noise} << 11) >> bits) & 1023;
    const int16_t *g = table + 4 * bits - 6;
    return g[0] + (((((g[2] * fraction) >> 5) + 32 * g[1]) * fraction + 16384) >> 15);
  }

  nnpkg_status Eval(nnpkg_node *node) {
    for (size_t i = 0; i < node->inputs[0]->count; ++i) {
      const uint32_t gain = Gain(In<int16_t>(node, 2), In<uint32_t>(node, 1)[i]);
      const uint32_t snr = (uint64_t{In<uint32_t>(node, 0)[i]} * gain) >> shift;
      Out<uint32_t>(node, 0)[i] = snr < 8192 ? (snr * snr) >> 20 : (snr >> 6) - 64;
    }
    return NNPKG_OK;
  }
};

struct SignalFilterBankLog : Stateless {
  int correction;
  int64_t scale;
  std::array<int64_t, 129> bend;  // How far log2 lies above the chord between powers of two.

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(ReadInt(node, "input_correction_bits", 0, 31, &correction));
    NNPKG_TRY(ReadInt(node, "output_scale", 0, INT32_MAX, &scale));
    for (size_t k = 0; k < bend.size(); ++k)
      bend[k] = std::llround(65536 * (std::log2(1 + k / 128.) - k / 128.));
    return ShapeLike(node, 0);
  }

  int16_t Log(uint32_t value) const {
    if (value <= 1) return 0;
    const int64_t whole = BitLength(value) - 1;
    const int64_t fraction = ((value - (int64_t{1} << whole)) << 16) >> whole, k = fraction >> 9;
    const int64_t log2 =
        (whole << 16) + fraction + bend[k] + (((bend[k + 1] - bend[k]) * (fraction & 511)) >> 16);
    const int64_t natural = (45426 * log2 + 32768) >> 16;
    const auto scaled = static_cast<uint32_t>(scale * natural + 32768);  // Wraps in TFLite Micro.
    return std::min<uint32_t>(32767, scaled >> 16);
  }

  nnpkg_status Eval(nnpkg_node *node) {
    for (size_t i = 0; i < node->inputs[0]->count; ++i)
      Out<int16_t>(node, 0)[i] = Log(In<uint32_t>(node, 0)[i] << correction);
    return NNPKG_OK;
  }
};

}  // namespace

NNPKG_LIBRARY(
    LIBRARY_OP(SignalFilterBank, 1,
               "(uint32 energy, int16 weights, int16 unweights, int16 frequency_starts, "
               "int16 weight_starts, int16 widths, *, int num_channels) -> (uint64)"),
    LIBRARY_OP(SignalFilterBankSquareRoot, 1, "(uint64 x, int32 bits) -> (uint32)"),
    LIBRARY_OP(SignalFilterBankSpectralSubtraction, 1,
               "(uint32 x, *, int smoothing, int one_minus_smoothing, int alternate_smoothing, "
               "int alternate_one_minus_smoothing, int smoothing_bits, int min_signal_remaining, "
               "int spectral_subtraction_bits, bool clamping = false) -> (uint32 y, uint32 noise)"),
    LIBRARY_OP(SignalPCAN, 1,
               "(uint32 x, uint32 noise, int16 gains, *, int snr_shift) -> (uint32)"),
    LIBRARY_OP(SignalFilterBankLog, 1,
               "(uint32 x, *, int input_correction_bits, int output_scale) -> (int16)"));
