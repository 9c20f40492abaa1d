/* Reads FlexBuffers (each after a 4-byte length) from stdin, and prints each as JSON. */
#include <nnpkg_options.h>
#include <stdio.h>
#include <stdlib.h>

static void print(nnpkg_value value, int depth) {
  int64_t integer;
  double real;
  const char *text;
  size_t size;
  if (nnpkg_as_int(value, &integer)) {
    printf("%lld", (long long)integer);
  } else if (nnpkg_as_float(value, &real)) {
    printf("%.17g", real);
  } else if (nnpkg_as_string(value, &text, &size)) {
    putchar('"');
    for (size_t i = 0; i < size; ++i) printf("%02x", (unsigned char)text[i]);
    putchar('"');
  } else if (nnpkg_is_null(value) || depth > 3) {
    printf("null");
  } else {
    putchar('[');
    for (size_t i = 0; i < nnpkg_length(value); ++i) {
      if (i) putchar(',');
      print(nnpkg_at(value, i), depth + 1);
    }
    putchar(']');
  }
}

int main(void) {
  uint32_t size;
  while (fread(&size, sizeof size, 1, stdin) == 1) {
    void *bytes = malloc(size); /* Exact, so that the sanitizer sees a read past the end. */
    if (fread(bytes, 1, size, stdin) != size) return 1;
    print(nnpkg_get(nnpkg_options(bytes, size), "key"), 0);
    putchar('\n');
    free(bytes);
  }
  return 0;
}
