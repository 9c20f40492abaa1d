/* A header-only, bounds-checked reader of FlexBuffer options. It stands alone, so
 * nnfw-style kernels can use it on their userdata too.
 *
 *   nnpkg_value options = nnpkg_options(userdata, userdata_size);
 *   int64_t idx;
 *   if (!nnpkg_as_int(nnpkg_get(options, "idx"), &idx)) ...
 *
 * A key that is absent, an index out of range and damaged bytes all give a null
 * value, on which every nnpkg_as_* returns 0 and leaves its result alone. */
#ifndef NNPKG_OPTIONS_H_
#define NNPKG_OPTIONS_H_

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The fields are private. A value borrows the bytes that it was read from. */
typedef struct nnpkg_value {
  const uint8_t *bytes;
  size_t size, at; /* `at` is where the payload starts, and is at most `size`. */
  unsigned type, width;
} nnpkg_value;

enum {
  NNPKG_FLEX_NULL_ = 0,
  NNPKG_FLEX_INT_ = 1,
  NNPKG_FLEX_UINT_ = 2,
  NNPKG_FLEX_FLOAT_ = 3,
  NNPKG_FLEX_KEY_ = 4,
  NNPKG_FLEX_STRING_ = 5,
  NNPKG_FLEX_INDIRECT_ = 6, /* int, uint, float */
  NNPKG_FLEX_MAP_ = 9,
  NNPKG_FLEX_VECTOR_ = 10,
  NNPKG_FLEX_TYPED_ = 11, /* int, uint, float, key, string */
  NNPKG_FLEX_FIXED_ = 16, /* int, uint, float; of 2, 3 and 4 elements */
  NNPKG_FLEX_BLOB_ = 25,
  NNPKG_FLEX_BOOL_ = 26,
  NNPKG_FLEX_BOOLS_ = 36
};

static inline nnpkg_value nnpkg_flex_null_(void) {
  nnpkg_value value = {NULL, 0, 0, NNPKG_FLEX_NULL_, 1};
  return value;
}

static inline int nnpkg_flex_read_(nnpkg_value in, size_t at, unsigned width, uint64_t *result) {
  if (at > in.size || width > in.size - at) return 0;
  *result = 0;
  while (width--) *result = *result << 8 | in.bytes[at + width];
  return 1;
}

/* The value in the slot of `slot` bytes at `at`: inline, or an offset back to it. */
static inline nnpkg_value nnpkg_flex_slot_(nnpkg_value in, size_t at, unsigned slot, unsigned type,
                                           unsigned width) {
  uint64_t back;
  if (!nnpkg_flex_read_(in, at, slot, &back)) return nnpkg_flex_null_();
  if (type <= NNPKG_FLEX_FLOAT_ || type == NNPKG_FLEX_BOOL_) {
    back = 0;
    width = slot;
  }
  if (back > at) return nnpkg_flex_null_();
  if (type >= NNPKG_FLEX_INDIRECT_ && type < NNPKG_FLEX_MAP_)
    type = type - NNPKG_FLEX_INDIRECT_ + NNPKG_FLEX_INT_;
  in.at = at - (size_t)back;
  in.type = type;
  in.width = width;
  return in;
}

static inline int nnpkg_flex_is_width_(uint64_t n) { return n == 1 || n == 2 || n == 4 || n == 8; }

/* The length stored before a payload, if that many items of `item` bytes fit. */
static inline int nnpkg_flex_length_(nnpkg_value value, unsigned item, size_t *result) {
  uint64_t n;
  if (value.at < value.width || !nnpkg_flex_read_(value, value.at - value.width, value.width, &n) ||
      n > (value.size - value.at) / item)
    return 0;
  *result = (size_t)n;
  return 1;
}

/* The root value of a FlexBuffer. */
static inline nnpkg_value nnpkg_options(const void *bytes, size_t size) {
  nnpkg_value all = nnpkg_flex_null_();
  unsigned slot, packed;
  if (!bytes || size < 3) return all;
  all.bytes = (const uint8_t *)bytes;
  all.size = size;
  slot = all.bytes[size - 1];
  packed = all.bytes[size - 2];
  if (!nnpkg_flex_is_width_(slot) || slot > size - 2) return nnpkg_flex_null_();
  return nnpkg_flex_slot_(all, size - 2 - slot, slot, packed >> 2, 1u << (packed & 3));
}

static inline int nnpkg_is_null(nnpkg_value value) { return value.type == NNPKG_FLEX_NULL_; }

/* The number of elements of a vector or map; 0 for anything else. */
static inline size_t nnpkg_length(nnpkg_value value) {
  size_t n = 0;
  if (value.type >= NNPKG_FLEX_FIXED_ && value.type < NNPKG_FLEX_BLOB_)
    return (value.type - NNPKG_FLEX_FIXED_) / 3 + 2;
  if (value.type == NNPKG_FLEX_MAP_ || value.type == NNPKG_FLEX_VECTOR_)
    nnpkg_flex_length_(value, value.width + 1, &n); /* Each element has a type byte. */
  else if ((value.type >= NNPKG_FLEX_TYPED_ && value.type < NNPKG_FLEX_FIXED_) ||
           value.type == NNPKG_FLEX_BOOLS_)
    nnpkg_flex_length_(value, value.width, &n);
  return n;
}

/* Element `index` of a vector, or of a map's values. */
static inline nnpkg_value nnpkg_at(nnpkg_value vector, size_t index) {
  size_t n = nnpkg_length(vector);
  unsigned type, width = 1;
  if (index >= n) return nnpkg_flex_null_();
  if (vector.type <= NNPKG_FLEX_VECTOR_) {
    unsigned packed = vector.bytes[vector.at + n * vector.width + index];
    type = packed >> 2;
    width = 1u << (packed & 3);
  } else if (vector.type == NNPKG_FLEX_BOOLS_) {
    type = NNPKG_FLEX_BOOL_;
  } else if (vector.type >= NNPKG_FLEX_FIXED_) {
    type = (vector.type - NNPKG_FLEX_FIXED_) % 3 + NNPKG_FLEX_INT_;
  } else {
    type = vector.type - NNPKG_FLEX_TYPED_ + NNPKG_FLEX_INT_;
    /* A typed vector does not record the width of its strings' lengths. */
    if (type == NNPKG_FLEX_STRING_) type = NNPKG_FLEX_KEY_;
  }
  return nnpkg_flex_slot_(vector, vector.at + index * vector.width, vector.width, type, width);
}

/* A string, key or blob. The bytes are borrowed, and may lack a closing NUL. */
static inline int nnpkg_as_string(nnpkg_value value, const char **data, size_t *size) {
  if (value.type == NNPKG_FLEX_KEY_) {
    const uint8_t *end = (const uint8_t *)memchr(value.bytes + value.at, 0, value.size - value.at);
    if (!end) return 0;
    *size = (size_t)(end - value.bytes) - value.at;
  } else if ((value.type != NNPKG_FLEX_STRING_ && value.type != NNPKG_FLEX_BLOB_) ||
             !nnpkg_flex_length_(value, 1, size)) {
    return 0;
  }
  *data = (const char *)value.bytes + value.at;
  return 1;
}

/* The value under `key` in a map. */
static inline nnpkg_value nnpkg_get(nnpkg_value map, const char *key) {
  nnpkg_value keys;
  uint64_t width;
  size_t i, n = nnpkg_length(map), wanted = strlen(key) + 1;
  if (map.type != NNPKG_FLEX_MAP_ || map.at < 3 * map.width ||
      !nnpkg_flex_read_(map, map.at - 2 * map.width, map.width, &width) ||
      !nnpkg_flex_is_width_(width))
    return nnpkg_flex_null_();
  keys = nnpkg_flex_slot_(map, map.at - 3 * map.width, map.width,
                          NNPKG_FLEX_TYPED_ + NNPKG_FLEX_KEY_ - NNPKG_FLEX_INT_, (unsigned)width);
  for (i = 0; i < n; ++i) {
    nnpkg_value name = nnpkg_at(keys, i);
    if (name.type == NNPKG_FLEX_KEY_ && wanted <= name.size - name.at &&
        memcmp(name.bytes + name.at, key, wanted) == 0)
      return nnpkg_at(map, i);
  }
  return nnpkg_flex_null_();
}

/* An integer or a bool. */
static inline int nnpkg_as_int(nnpkg_value value, int64_t *result) {
  uint64_t bits;
  if ((value.type != NNPKG_FLEX_INT_ && value.type != NNPKG_FLEX_UINT_ &&
       value.type != NNPKG_FLEX_BOOL_) ||
      !nnpkg_flex_read_(value, value.at, value.width, &bits))
    return 0;
  if (value.type == NNPKG_FLEX_INT_) {
    uint64_t sign = (uint64_t)1 << (8 * value.width - 1);
    bits = (bits ^ sign) - sign;
  } else if (bits >> 63) {
    return 0;
  }
  memcpy(result, &bits, sizeof bits);
  return 1;
}

/* A float or an integer. */
static inline int nnpkg_as_float(nnpkg_value value, double *result) {
  uint64_t bits;
  int64_t integer;
  if (nnpkg_as_int(value, &integer)) {
    *result = (double)integer;
    return 1;
  }
  if (value.type != NNPKG_FLEX_FLOAT_ || value.width < 4 ||
      !nnpkg_flex_read_(value, value.at, value.width, &bits))
    return 0;
  if (value.width == 8) {
    memcpy(result, &bits, sizeof bits);
  } else {
    uint32_t low = (uint32_t)bits;
    float single;
    memcpy(&single, &low, sizeof single);
    *result = single;
  }
  return 1;
}

#endif /* NNPKG_OPTIONS_H_ */
