#include "export/export.h"

#include <fmt/core.h>

#include <filesystem>
#include <iostream>
#include <sstream>

#include "call/binding.h"
#include "cli/files.h"
#include "cli/subcommands.h"
#include "cli/words.h"
#include "support/error.h"

namespace opwright::cli {
namespace {

/// `changes` has words of the form NAME=VALUE.
Arguments changed(const Signature& signature, Arguments arguments, const std::string& changes) {
  std::istringstream words(changes);
  for (std::string word; words >> word;) {
    const auto [name, value] = split_name(word);
    if (name.empty()) {
      throw Error(ErrorKind::Value,
                  fmt::format("--also takes words of the form NAME=VALUE, and not `{}`", word));
    }
    const int index = parameter_named(signature, name);
    arguments[index] = parse_argument(signature, index, value, Needs::Sizes);
  }
  return arguments;
}

}  // namespace

void export_op(const Options& options) {
  const Operator op = load_op_to_store(options.op);
  const Signature& signature = op.signature();
  ExportRequest request{.name = options.name,
                        .examples = {parse_arguments(signature, options.arguments, Needs::Sizes)},
                        .has_gradients = !options.no_gradients,
                        .architecture = options.target};
  for (const std::string& changes : options.also)
    request.examples.push_back(changed(signature, request.examples[0], changes));
  if (!options.wrt.empty()) request.wrt = parameters_named(signature, options.wrt);
  const ExportedLibrary library = export_library(op, request);

  const std::filesystem::path folder = options.outputs.empty() ? "" : options.outputs[0];
  std::error_code reported_by_outputs;
  std::filesystem::create_directories(folder, reported_by_outputs);
  const std::vector<std::string> paths{folder / (library.name + ".h"),
                                       folder / ("lib" + library.name + ".a")};
  Outputs outputs(paths);
  outputs.write(0, {library.header});
  outputs.write(1, {library.archive});
  outputs.commit();
  for (const std::string& path : paths) std::cout << path << '\n';
  for (const std::string& note : library.notes) std::cerr << "opwright: note: " << note << '\n';
}

}  // namespace opwright::cli
