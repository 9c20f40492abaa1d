/* The nnfw custom-op contract. A kernel written to it builds for onert and nnpkg. */
#ifndef NNPKG_NNFW_EXPERIMENTAL_H_
#define NNPKG_NNFW_EXPERIMENTAL_H_

#include "nnfw.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  nnfw_tensorinfo type;
  void *allocation; /* NULL for an omitted input. */
} nnfw_operand;

typedef struct {
  size_t ninputs;
  nnfw_operand *inputs;
  size_t noutputs;
  nnfw_operand *outputs;
} nnfw_custom_kernel_params;

/* userdata is the node's own copy of its options. The only way to fail is to throw. */
typedef void (*nnfw_custom_eval)(nnfw_custom_kernel_params *params, char *userdata,
                                 size_t userdata_size);

typedef struct {
  nnfw_custom_eval eval_function;
} custom_kernel_registration_info;

NNFW_STATUS nnfw_register_custom_op_info(nnfw_session *, const char *id,
                                         custom_kernel_registration_info *);
NNFW_STATUS nnfw_input_tensorindex(nnfw_session *, const char *name, uint32_t *index);
NNFW_STATUS nnfw_output_tensorindex(nnfw_session *, const char *name, uint32_t *index);

#ifdef __cplusplus
}
#endif

#endif /* NNPKG_NNFW_EXPERIMENTAL_H_ */
