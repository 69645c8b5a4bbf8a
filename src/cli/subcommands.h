#pragma once

#include <string>
#include <vector>

/// Each takes the words of the command line, and throws an `Error` if it fails.
namespace opwright::cli {

struct Options {
  std::string op;
  std::vector<std::string> arguments;
  std::vector<std::string> outputs;
  std::vector<std::string> wrt;
  bool no_gradients = false;

  // For `run`.
  std::vector<std::string> gradients;
  std::vector<std::string> cotangents;

  // For `export`.
  std::vector<std::string> also;
  std::string name;
  std::string target;
};

void list_library();
void check(const Options& options);
void explain(const Options& options);
void stablehlo(const Options& options);
void run(const Options& options);
void export_op(const Options& options);

}  // namespace opwright::cli
