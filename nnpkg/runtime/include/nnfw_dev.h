/* The earlier name of nnfw_experimental.h. */
#include "nnfw_experimental.h"
