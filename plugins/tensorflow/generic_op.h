#pragma once

namespace opwright::tensorflow {

/// Teaches the loaded TensorFlow `OpwrightCall`, which runs the `BoundOp` whose text is its
/// attribute `op`. Later calls do nothing.
void register_generic_op();

}  // namespace opwright::tensorflow
