#include "cli/command.h"

int main(int count, char** words) {
  return opwright::cli::run_command({words + (count > 0 ? 1 : 0), words + count});
}
