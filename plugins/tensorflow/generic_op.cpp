#include "generic_op.h"

#include <fmt/core.h>

#include <mutex>

#include "hosts/bound_op.h"
#include "hosts/float_modes.h"
#include "status.h"
#include "support/error.h"
#include "support/progress.h"
#include "tensors.h"

namespace opwright::tensorflow {
namespace {

// Saved models hold these names, so they never change.
constexpr const char* kOpName = "OpwrightCall";
constexpr const char* kStatefulOpName = "StatefulOpwrightCall";
constexpr const char* kTextAttribute = "op";

std::string read_text(Construction* construction, Status* status) {
  std::int32_t items = 0;
  std::int32_t bytes = 0;
  api().attribute_size(construction, kTextAttribute, &items, &bytes, status);
  require_ok(status);
  std::string text(bytes, '\0');
  api().string_attribute(construction, kTextAttribute, text.data(), text.size(), status);
  require_ok(status);
  return text;
}

std::vector<Array> read_operands(Context* context, Status* status) {
  std::vector<Array> operands(api().input_count(context));
  for (int i = 0; i < std::ssize(operands); ++i) {
    Tensor* tensor = nullptr;
    api().get_input(context, i, &tensor, status);
    require_ok(status);
    operands[i] = to_array({tensor, api().delete_tensor});
  }
  return operands;
}

/// A graph may come from a file, so what it says of the results is checked.
void write_results(std::vector<Array> results, Context* context, Status* status) {
  const int expected = api().output_count(context);
  if (std::ssize(results) != expected) {
    throw Error(ErrorKind::Type, fmt::format("the op gives {} results, but its node declares {}",
                                             results.size(), expected));
  }
  for (int i = 0; i < expected; ++i) {
    if (type_code_of(results[i].dtype) != api().output_type(context, i)) {
      throw Error(ErrorKind::Type,
                  fmt::format("result {} of the op is {}, but its node declares another dtype", i,
                              name_of(results[i].dtype)));
    }
    api().set_output(context, i, to_tensor(std::move(results[i])).get(), status);
    require_ok(status);
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): `api` can throw only before anything is registered.
void* create(Construction* construction) noexcept {
  const StandardFloatModes modes;
  const OwnedStatus status = new_status();
  try {
    return new BoundOp(BoundOp::load(read_text(construction, status.get())));
  } catch (...) {
    report_exception(status.get());
    api().fail_construction(construction, status.get());
    return nullptr;
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): `api` can throw only before anything is registered.
void compute(void* kernel, Context* context) noexcept {
  const OwnedStatus status = new_status();
  try {
    const BoundOp& op = *static_cast<const BoundOp*>(kernel);
    const CompileSubject subject(op.flat().signature().name);
    write_results(op.run(read_operands(context, status.get())), context, status.get());
  } catch (...) {
    report_exception(status.get());
    api().fail_computation(context, status.get());
  }
}

void destroy(void* kernel) noexcept {
  delete static_cast<BoundOp*>(kernel);
}

void register_op(const char* name, bool is_stateful) {
  const OwnedStatus status = new_status();
  OpBuilder* op = api().new_op(name);
  // TensorFlow 2.18 makes the op stateful whatever value it is given.
  if (is_stateful) api().set_is_stateful(op, true);
  api().add_input(op, "operands: operand_types");
  api().add_output(op, "results: result_types");
  api().add_attribute(op, fmt::format("{}: string", kTextAttribute).c_str());
  api().add_attribute(op, "operand_types: list(type) >= 0");
  api().add_attribute(op, "result_types: list(type) >= 1");
  // A shape function of the C API cannot read the text, so whoever adds a node sets its shapes.
  api().set_shape_function(op, api().leave_shapes_unknown);
  api().register_op(op, status.get());
  require_ok(status.get());

  api().register_kernel(name, api().new_kernel(name, "CPU", create, compute, destroy),
                        status.get());
  require_ok(status.get());
}

}  // namespace

void register_generic_op() {
  // TensorFlow aborts when a name is registered twice.
  static std::once_flag registered;
  std::call_once(registered, [] {
    register_op(kOpName, false);
    register_op(kStatefulOpName, true);
  });
}

}  // namespace opwright::tensorflow
