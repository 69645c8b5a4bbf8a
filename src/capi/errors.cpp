#include "capi/errors.h"

#include <new>
#include <string>
#include <utility>

#include "support/error.h"

namespace opwright::capi {
namespace {

constexpr opwright_error kNoError{OPWRIGHT_OK, "", "", "", 0, 0};
constexpr opwright_error kOutOfMemory{
    OPWRIGHT_MEMORY_ERROR, "out of memory", "out of memory", "", 0, 0};

struct Texts {
  std::string message;
  std::string cause;
  std::string file;
};

// These two have no destructors, so they still serve a call from an `atexit` function.
thread_local opwright_error last = kNoError;
thread_local Texts* texts = nullptr;

void forget_error() {
  last = kNoError;
  delete std::exchange(texts, nullptr);
}

struct ForgetAtThreadExit {
  ~ForgetAtThreadExit() { forget_error(); }
};

opwright_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Compile: return OPWRIGHT_COMPILE_ERROR;
    case ErrorKind::Value: return OPWRIGHT_VALUE_ERROR;
    case ErrorKind::Type: return OPWRIGHT_TYPE_ERROR;
    case ErrorKind::Index: return OPWRIGHT_INDEX_ERROR;
    case ErrorKind::ZeroDivision: return OPWRIGHT_ZERO_DIVISION_ERROR;
    case ErrorKind::Memory: return OPWRIGHT_MEMORY_ERROR;
    case ErrorKind::Internal: break;
  }
  return OPWRIGHT_INTERNAL_ERROR;
}

void record(opwright_status status, const char* message, const char* cause,
            const Position& at = {}) {
  thread_local const ForgetAtThreadExit reminder;
  forget_error();
  texts = new Texts{message, cause, at.file};
  last = {status,   texts->message.c_str(), texts->cause.c_str(), texts->file.c_str(), at.line,
          at.column};
}

/// Lets `std::bad_alloc` through, which recording may throw too.
void record_or_throw() {
  try {
    throw;
  } catch (const Error& error) {
    record(status_of(error.kind()), error.what(), error.cause().c_str(), error.position());
  } catch (const Failure& failure) {
    record(failure.status(), failure.what(), failure.what());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::length_error&) {
    throw std::bad_alloc();
  } catch (const std::exception& error) {
    record(OPWRIGHT_INTERNAL_ERROR, error.what(), error.what());
  } catch (...) {
    const char* cause = "an exception of an unknown type was thrown";
    record(OPWRIGHT_INTERNAL_ERROR, cause, cause);
  }
}

}  // namespace

void misuse(const std::string& cause) {
  throw Failure(OPWRIGHT_USAGE_ERROR, cause);
}

opwright_status record_exception() noexcept {
  try {
    record_or_throw();
  } catch (...) {
    last = kOutOfMemory;
  }
  return last.status;
}

}  // namespace opwright::capi

const opwright_error* opwright_last_error() {
  return &opwright::capi::last;
}
