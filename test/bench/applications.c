/* Whole runs of the examples, which are linked in. */
#include "test/bench/kernels.h"

bool stencil(void), conjugate_gradient(void), transpose(void), sample_sort(void), task_farm(void);

static void application(void)
{
    bool (*run)(void) = trial_variant_is("stencil")              ? stencil
                        : trial_variant_is("conjugate_gradient") ? conjugate_gradient
                        : trial_variant_is("transpose")          ? transpose
                        : trial_variant_is("sample_sort")        ? sample_sort
                                                                 : task_farm;
    while (trial_step())
        trial_require(run(), "wrong answer");
}

const struct kernel application_kernels[] = {{"application", application}, {NULL, NULL}};
