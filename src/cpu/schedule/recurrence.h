#pragma once

#include "cpu/schedule/nest_planner.h"

namespace opwright {

/// Plans a scan, with those within it. Its stages keep their order, and each carry is updated in
/// place where that allows.
///
/// If its rows are independent, each task takes a box of them through all the steps. The carries
/// are then the task's own, laid out for its vectors, and are copied out at the end. Otherwise the
/// steps run in turn, and each is divided among tasks if it is large enough.
Recurrence plan_recurrence(StoragePlanner& storage, NestPlanner& nests, const Scan& scan);

}  // namespace opwright
