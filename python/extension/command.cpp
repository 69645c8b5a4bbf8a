#include "command.h"

#include <nanobind/stl/vector.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#ifdef OPWRIGHT_PYTHON_COMMAND
#include "cli/command.h"
#include "gil.h"
#endif

namespace opwright::python {

void define_command(nanobind::module_& module) {
  // The words are bytes, since a file's name need not be UTF-8.
  module.def("run_command", []([[maybe_unused]] const std::vector<nanobind::bytes>& given) -> int {
#ifdef OPWRIGHT_PYTHON_COMMAND
    std::vector<std::string> words;
    for (const nanobind::bytes& word : given) words.emplace_back(word.c_str(), word.size());
    const ReleasedGil released;
    return cli::run_command(std::move(words));
#else
    throw std::runtime_error("this build leaves out the command; `./dev build` adds it");
#endif
  });
}

}  // namespace opwright::python
