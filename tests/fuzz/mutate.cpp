/// Stands in for libFuzzer, in a build that counts no coverage.
///
///     fuzz_TARGET SEED COUNT FILE...
///
/// Tries each file, and then COUNT mutations of them. It prints the input that fails.

#include <unistd.h>

#include <cctype>
#include <csignal>
#include <fstream>
#include <iterator>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "harness.h"

namespace {

using Words = std::vector<std::string>;

std::string current;

void print_current(int signal) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, current.data(), current.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// Names and numbers, and each other character by itself.
Words words_of(const std::string& text) {
  const auto is_in_name = [](char c) { return std::isalnum(c & 0xff) != 0 || c == '_'; };
  Words words;
  for (const char c : text) {
    if (words.empty() || !is_in_name(c) || !is_in_name(words.back().back())) words.emplace_back();
    words.back() += c;
  }
  return words;
}

/// Replaces a few words by a few from any input. They start alike, so that more of them parse.
void mutate(Words& words, const std::vector<Words>& inputs, std::mt19937& random) {
  const Words& donor = inputs[random() % inputs.size()];
  if (words.empty() || donor.empty()) return;
  const auto is_name = [](const std::string& word) { return std::isalnum(word[0] & 0xff) != 0; };
  const auto from = donor.begin() + static_cast<std::ptrdiff_t>(random() % donor.size());
  auto to = words.begin();
  for (int tries = 0; tries == 0 || (tries < 8 && is_name(*to) != is_name(*from)); ++tries)
    to = words.begin() + static_cast<std::ptrdiff_t>(random() % words.size());
  const auto length = [&](std::ptrdiff_t room) {
    return std::min<std::ptrdiff_t>(room, random() % 4 == 0 ? static_cast<int>(random() % 12) : 1);
  };
  to = words.erase(to, to + length(words.end() - to));
  words.insert(to, from, from + length(donor.end() - from));
}

void try_words(const Words& words) {
  current.clear();
  for (const std::string& word : words) current += word;
  LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(current.data()), current.size());
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 4) return 2;
  for (const int signal : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL})
    std::signal(signal, print_current);
  std::vector<Words> inputs;
  for (const char* path : std::span(arguments, count).subspan(3)) {
    std::ifstream file(path, std::ios::binary);
    if (!file) return 2;
    try_words(inputs.emplace_back(words_of({std::istreambuf_iterator<char>(file), {}})));
  }
  std::mt19937 random(std::stoul(arguments[1]));
  for (int left = std::stoi(arguments[2]); left > 0; --left) {
    Words words = inputs[random() % inputs.size()];
    for (auto changes = 1 + (random() % 3); changes > 0; --changes) mutate(words, inputs, random);
    try_words(words);
  }
}
