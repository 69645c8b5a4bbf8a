#include "status.h"

#include <new>

#include "support/error.h"

namespace opwright::tensorflow {
namespace {

/// A bad index is not OutOfRange, which to TensorFlow and Keras means that a dataset has ended.
StatusCode code_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Memory: return StatusCode::ResourceExhausted;
    case ErrorKind::Internal: return StatusCode::Internal;
    case ErrorKind::Compile:
    case ErrorKind::Value:
    case ErrorKind::Type:
    case ErrorKind::Index:
    case ErrorKind::ZeroDivision: break;
  }
  return StatusCode::InvalidArgument;
}

}  // namespace

OwnedStatus new_status() {
  return {api().new_status(), api().delete_status};
}

void require_ok(const Status* status) {
  if (api().code_of(status) != static_cast<int>(StatusCode::Ok)) {
    internal_error(api().message_of(status));
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): `api` can throw only before anything is registered.
void report_exception(Status* status) noexcept {
  const auto report = [&](StatusCode code, const char* message) {
    api().set_status(status, static_cast<int>(code), message);
  };
  try {
    throw;
  } catch (const Error& error) {
    report(code_for(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    report(StatusCode::ResourceExhausted, "opwright ran out of memory");
  } catch (const std::exception& error) {
    report(StatusCode::Internal, error.what());
  } catch (...) {
    report(StatusCode::Internal, "opwright failed for an unknown reason");
  }
}

}  // namespace opwright::tensorflow
