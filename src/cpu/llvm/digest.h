#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace opwright {

constexpr std::size_t kDigestLength = 32;

/// A cryptographic hash of a list of byte strings, as `kDigestLength` hexadecimal digits.
std::string digest_of(std::initializer_list<std::string_view> parts);

}  // namespace opwright
