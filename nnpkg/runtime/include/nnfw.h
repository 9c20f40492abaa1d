/* The nnfw C API, laid out as onert has it. An app links with libnnpkg, or with onert. */
#ifndef NNPKG_NNFW_H_
#define NNPKG_NNFW_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nnfw_session nnfw_session;

typedef enum {
  NNFW_STATUS_NO_ERROR = 0,
  NNFW_STATUS_ERROR = 1,
  NNFW_STATUS_UNEXPECTED_NULL = 2,
  NNFW_STATUS_INVALID_STATE = 3,
  NNFW_STATUS_OUT_OF_MEMORY = 4,
  NNFW_STATUS_INSUFFICIENT_OUTPUT_SIZE = 5,
  NNFW_STATUS_DEPRECATED_API = 6,
  NNFW_STATUS_UNSUPPORTED_DATA_TYPE = 7
} NNFW_STATUS;

typedef enum {
  NNFW_TYPE_TENSOR_FLOAT32 = 0,
  NNFW_TYPE_TENSOR_INT32 = 1,
  NNFW_TYPE_TENSOR_QUANT8_ASYMM = 2, /* Every uint8 tensor, quantized or not. */
  NNFW_TYPE_TENSOR_BOOL = 3,
  NNFW_TYPE_TENSOR_UINT8 = 4,
  NNFW_TYPE_TENSOR_INT64 = 5,
  NNFW_TYPE_TENSOR_QUANT8_ASYMM_SIGNED = 6,
  NNFW_TYPE_TENSOR_QUANT16_SYMM_SIGNED = 7
} NNFW_TYPE;

typedef enum {
  NNFW_LAYOUT_NONE = 0,
  NNFW_LAYOUT_CHANNELS_LAST = 1,
  NNFW_LAYOUT_CHANNELS_FIRST = 2
} NNFW_LAYOUT;

typedef enum { NNFW_INFO_ID_VERSION = 0 } NNFW_INFO_ID;

#define NNFW_MAX_RANK 6

typedef struct nnfw_tensorinfo {
  NNFW_TYPE dtype;
  int32_t rank;
  int32_t dims[NNFW_MAX_RANK];
} nnfw_tensorinfo;

NNFW_STATUS nnfw_create_session(nnfw_session **);
NNFW_STATUS nnfw_close_session(nnfw_session *);
NNFW_STATUS nnfw_load_model_from_file(nnfw_session *, const char *package_dir);
NNFW_STATUS nnfw_set_available_backends(nnfw_session *, const char *list);
NNFW_STATUS nnfw_input_size(nnfw_session *, uint32_t *count);
NNFW_STATUS nnfw_output_size(nnfw_session *, uint32_t *count);
NNFW_STATUS nnfw_input_tensorinfo(nnfw_session *, uint32_t index, nnfw_tensorinfo *);
NNFW_STATUS nnfw_output_tensorinfo(nnfw_session *, uint32_t index, nnfw_tensorinfo *);
NNFW_STATUS nnfw_set_input_tensorinfo(nnfw_session *, uint32_t index, const nnfw_tensorinfo *);
NNFW_STATUS nnfw_prepare(nnfw_session *);
NNFW_STATUS nnfw_set_input(nnfw_session *, uint32_t index, NNFW_TYPE, const void *, size_t bytes);
NNFW_STATUS nnfw_set_output(nnfw_session *, uint32_t index, NNFW_TYPE, void *, size_t bytes);
NNFW_STATUS nnfw_run(nnfw_session *);
NNFW_STATUS nnfw_run_async(nnfw_session *);
NNFW_STATUS nnfw_await(nnfw_session *);
NNFW_STATUS nnfw_query_info_u32(nnfw_session *, NNFW_INFO_ID, uint32_t *result);

#ifdef __cplusplus
}
#endif

#endif /* NNPKG_NNFW_H_ */
