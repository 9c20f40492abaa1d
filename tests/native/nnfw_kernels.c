/* nnfw-style kernels. */
#include <math.h>
#include <nnfw_dev.h>

#ifndef AMOUNT
#define AMOUNT 1
#endif

/* Neither is static, so that two builds of this file define the same symbols. */
float amount(void) { return AMOUNT; }

int count(const nnfw_operand *operand) {
  int total = 1;
  for (int axis = 0; axis < operand->type.rank; ++axis) total *= operand->type.dims[axis];
  return total;
}

#define KERNEL(name)                                                              \
  void name(nnfw_custom_kernel_params *p, __attribute__((unused)) char *userdata, \
            __attribute__((unused)) size_t size)
#define X ((const float *)p->inputs[0].allocation)
#define Y ((float *)p->outputs[0].allocation)

KERNEL(AddOneEval) {
  for (int i = 0; i < count(p->inputs); ++i) Y[i] = X[i] + amount();
}

KERNEL(SinhEval) {
  for (int i = 0; i < count(p->inputs); ++i) Y[i] = sinhf(X[i]);
}

KERNEL(SumEval) {
  Y[0] = 0;
  for (int i = 0; i < count(p->inputs); ++i) Y[0] += X[i];
}

KERNEL(my_tally_Eval) { Y[0] = size ? ++userdata[0] : -1; }

KERNEL(TypesEval) {
  for (size_t i = 0; i < p->ninputs; ++i)
    Y[i] = p->inputs[i].allocation ? (int)p->inputs[i].type.dtype : -1;
}

KERNEL(other_entry) { Y[0] = 42; }
