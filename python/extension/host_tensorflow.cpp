#include "host.h"
#include "tensorflow/generic_op.h"
#include "tensorflow/xla_handler.h"

namespace opwright::python {

void define_tensorflow(nb::module_& module) {
  module.def("register_tensorflow_op", tensorflow::register_generic_op);
  module.def("register_tensorflow_xla_handler", tensorflow::register_xla_handler);
}

}  // namespace opwright::python
