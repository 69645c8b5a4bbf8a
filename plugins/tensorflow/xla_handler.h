#pragma once

namespace opwright::tensorflow {

/// Offers TensorFlow's XLA the custom call `opwright_call` for the CPU, once. False if it cannot be
/// reached, as the way in is not part of the stable API.
bool register_xla_handler();

}  // namespace opwright::tensorflow
