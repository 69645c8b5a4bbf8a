#pragma once

#include <memory>

#include "c_api.h"

namespace opwright::tensorflow {

using OwnedStatus = std::unique_ptr<Status, void (*)(Status*)>;

OwnedStatus new_status();

/// Throws an internal error if a call of the API has failed.
void require_ok(const Status* status);

/// Puts the exception that is being handled into `status`.
void report_exception(Status* status) noexcept;

}  // namespace opwright::tensorflow
