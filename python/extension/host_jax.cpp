#include "host.h"
#include "xla/handler.h"

namespace opwright::python {

void define_jax(nb::module_& module) {
  module.def("xla_handler", [] { return nb::capsule(reinterpret_cast<void*>(xla::handle)); });
}

}  // namespace opwright::python
