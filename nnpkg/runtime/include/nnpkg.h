/* What libnnpkg adds to the nnfw C API. An app that uses none of it also runs on onert. */
#ifndef NNPKG_H_
#define NNPKG_H_

#include "nnfw_experimental.h"
#include "nnpkg_kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NNPKG_TRUST_ANY "any"

/* Before nnfw_prepare: lets the package's own code run, with the app's rights. `digest` is the
 * "sha256:..." that `nnpkg inspect` prints, or NNPKG_TRUST_ANY for whatever code it has. */
NNFW_STATUS nnpkg_trust(nnfw_session *, const char *digest);

/* Why the session's last failed call failed, or "". Valid until the session is closed. */
const char *nnpkg_last_error(const nnfw_session *);

/* Lets outputs go without a buffer. Read them with nnpkg_describe_output after each run. */
NNFW_STATUS nnpkg_keep_outputs(nnfw_session *);

/* Describe an input or output of any type and rank, with its quantization. Set the tensor's
 * struct_size first. `name` may be NULL. A size that is not known yet is -1, and `count` is then 0.
 * After a run, an output's `data` is its result. All pointers are valid until the next call that
 * sets a shape, prepares or runs. */
NNFW_STATUS nnpkg_describe_input(nnfw_session *, uint32_t index, nnpkg_tensor *, const char **name);
NNFW_STATUS nnpkg_describe_output(nnfw_session *, uint32_t index, nnpkg_tensor *,
                                  const char **name);

#ifdef __cplusplus
}
#endif

#endif /* NNPKG_H_ */
