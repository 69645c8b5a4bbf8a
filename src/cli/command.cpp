#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <iostream>
#include <new>

#include "cli/subcommands.h"

namespace opwright::cli {
namespace {

constexpr const char* kFooter =
    R"(OP is FILE.py:NAME, a FILE.py that has one op, or the name of a library op.
Each ARGUMENT is VALUE or NAME=VALUE, as in a Python call:
  a tensor            x.npy, or just its type: float32[8,?,3], where ? is unknown
  a list of tensors   a.npy,b.npy
  anything else       a Python literal, a dtype or a bare word: 2 1e-3 1,2 None same)";

/// An option that takes one word each time that it is given, and leaves the next to the arguments.
CLI::Option* add_repeated(CLI::App& command, const std::string& names,
                          std::vector<std::string>& values, const std::string& value_name,
                          const std::string& help) {
  return command.add_option(names, values, help)->allow_extra_args(false)->type_name(value_name);
}

CLI::App& add_call(CLI::App& app, const std::string& name, const std::string& help,
                   Options& options, void (*action)(const Options&)) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("OP", options.op, "The op")->required()->type_name("");
  command.add_option("ARGUMENT", options.arguments, "Its arguments")->type_name("");
  command.callback([&options, action] { action(options); });
  return command;
}

void add_wrt(CLI::App& command, Options& options) {
  CLI::Option* wrt = add_repeated(command, "--wrt", options.wrt, "NAME,...",
                                  "The gradients by these, and not by all float tensors");
  command.add_flag("--no-gradients", options.no_gradients, "The forward pass alone")
      ->excludes(wrt->delimiter(','));
}

void add_run(CLI::App& app, Options& options) {
  CLI::App& command = add_call(app, "run", "Run an op on .npy files", options, run);
  add_repeated(command, "-o,--output", options.outputs, "FILE",
               "Write a result; give one for each. With no files at all, results are printed");
  CLI::Option* gradient = add_repeated(command, "-g,--gradient", options.gradients, "NAME=FILE",
                                       "Write the gradient by a parameter");
  add_repeated(command, "-c,--cotangent", options.cotangents, "FILE",
               "A result's cotangent, or None for zero; give one for each. The default is ones")
      ->needs(gradient);
}

void add_export(CLI::App& app, Options& options) {
  CLI::App& command =
      add_call(app, "export", "Compile an op and its gradients to a static library and a C header",
               options, export_op);
  add_repeated(command, "-o,--output", options.outputs, "FOLDER", "Where to write them")
      ->expected(1);
  command.add_option("--name", options.name, "What files and functions are named after");
  command.add_option("--target", options.target, "x86-64 or aarch64; by default, this machine's");
  add_repeated(command, "--also", options.also, "'NAME=VALUE ...'",
               "Be as fast for the call that has these sizes instead");
  add_wrt(command, options);
}

void define(CLI::App& app, Options& options) {
  app.footer(kFooter);
  app.set_version_flag("--version", "opwright " OPWRIGHT_VERSION);
  app.require_subcommand(0, 1);
  app.add_subcommand("list", "List the library's ops")->footer("")->callback(list_library);
  add_call(app, "check", "Parse ops; with arguments, check a call and print its results' types",
           options, check);
  add_wrt(add_call(app, "explain", "Say how a call is compiled", options, explain), options);
  add_repeated(add_call(app, "stablehlo", "Print a call as StableHLO", options, stablehlo),
               "-o,--output", options.outputs, "FILE", "Write it to a file")
      ->expected(1);
  add_run(app, options);
  add_export(app, options);
}

int fail(const char* message) {
  std::cerr << "opwright: " << message << '\n';
  return 1;
}

}  // namespace

int run_command(std::vector<std::string> words) {
  // So that a file which meets its size limit is an error like a full disk, and is cleared away.
  std::signal(SIGXFSZ, SIG_IGN);
  CLI::App app(
      "Compiles tensor ops, written as plain loops, into fast kernels and their gradients.",
      "opwright");
  Options options;
  try {
    define(app, options);
    std::ranges::reverse(words);
    app.parse(words);
    if (app.get_subcommands().empty()) {
      std::cerr << app.help();
      return 2;
    }
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) != 0) return 2;
  } catch (const std::bad_alloc&) {
    return fail("out of memory");
  } catch (const std::exception& error) {
    return fail(error.what());
  }
  return std::cout.flush() ? 0 : fail("cannot write to the standard output");
}

}  // namespace opwright::cli
