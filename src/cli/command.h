#pragma once

#include <string>
#include <vector>

namespace opwright::cli {

/// The `opwright` command. `words` are those after its name. Gives the exit status: 0, 1 for a
/// failure, or 2 for words that it cannot parse.
int run_command(std::vector<std::string> words);

}  // namespace opwright::cli
