#pragma once

#include "ir/specialisation.h"

namespace opwright {

/// Asks for what it pays to know of a call's sizes: that they are ordinary, the lengths of short
/// windows, small numbers of channels, and which sizes are equal. None of these follows the size of
/// the batch or of an image, so that new ones compile nothing.
/// The answers become the program's assumptions. Those that elaboration left are asked too, unless
/// the answers imply them.
Program ask_about_sizes(Program program, Specialisation& sizes);

}  // namespace opwright
