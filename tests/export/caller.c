/* Calls one function of an exported library. A test appends `call`, written from its header.
 *
 * Standard input has the function's number, the number of arguments, and for each a length and that
 * many bytes. Standard output gets the status, the same bytes after the call, and the message. */
#define _DEFAULT_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kMostArguments = 64 };

static int64_t call(int64_t function, void** arguments, const char** message);

static int64_t read_word(void) {
  int64_t word = 0;
  if (fread(&word, sizeof word, 1, stdin) != 1) abort();
  return word;
}

/* It ends where a page that cannot be touched begins. An empty one is null. */
static void* read_bytes(size_t length) {
  if (length == 0) return NULL;
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  const size_t span = (length + page - 1) / page * page;
  char* base = mmap(NULL, span + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED || mprotect(base + span, page, PROT_NONE) != 0) abort();
  if (fread(base + span - length, 1, length, stdin) != length) abort();
  return base + span - length;
}

int main(void) {
  void* arguments[kMostArguments];
  size_t lengths[kMostArguments];
  const int64_t function = read_word();
  const int64_t count = read_word();
  for (int64_t i = 0; i < count; ++i) {
    lengths[i] = (size_t)read_word();
    arguments[i] = read_bytes(lengths[i]);
  }
  const char* message = "";
  const int64_t status = call(function, arguments, &message);
  fwrite(&status, sizeof status, 1, stdout);
  for (int64_t i = 0; i < count; ++i) {
    if (lengths[i] > 0) fwrite(arguments[i], 1, lengths[i], stdout);
  }
  fputs(message, stdout);
  return 0;
}
