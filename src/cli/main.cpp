#include "cli/command.h"
#include "support/progress.h"

int main(int count, char** words) {
  opwright::show_progress(std::chrono::seconds(2));
  return opwright::cli::run_command({words + (count > 0 ? 1 : 0), words + count});
}
