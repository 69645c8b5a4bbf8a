#include "host.h"
#include "tensorflow/generic_op.h"

namespace opwright::python {

void define_tensorflow(nb::module_& module) {
  module.def("register_tensorflow_op", tensorflow::register_generic_op);
}

}  // namespace opwright::python
