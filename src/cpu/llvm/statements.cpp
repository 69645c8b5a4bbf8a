#include "cpu/llvm/statements.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <map>
#include <numeric>

#include "analysis/polynomial.h"
#include "cpu/llvm/expressions.h"
#include "cpu/llvm/operations.h"
#include "cpu/schedule/target.h"
#include "runtime/abi.h"

namespace opwright {
namespace {

using llvm::Value;
using namespace loops;

static_assert(kSucceeded == runtime::kSucceeded && kOutOfMemory == runtime::kOutOfMemory &&
              kInterrupted == runtime::kInterrupted);

llvm::FunctionType* function_of_words(llvm::LLVMContext& context, std::size_t count) {
  llvm::Type* word = llvm::Type::getInt64Ty(context);
  return llvm::FunctionType::get(word, std::vector(count, word), false);
}

/// Emits the statements of one function: the kernel, or a task.
class Statements {
 public:
  /// A task's first argument is its closure, which holds what it uses of the kernel's variables.
  Statements(llvm::Function* function, Expr call)
      : function_(function), call_(std::move(call)), scopes_(function) {}

  void bind_argument(const Expr& variable, unsigned position) {
    scopes_.bind(variable, function_->getArg(position));
  }

  void run(const Block& body) {
    emit(body);
    builder_.CreateRet(value_(kSucceeded));
  }

 private:
  struct Accumulator {
    llvm::AllocaInst* local;
    Reduction reduction;
  };

  void emit(const Block& block) {
    for (std::size_t i = 0; i < block.size();) {
      const std::size_t stores = emit_interleaved(std::span(block).subspan(i));
      if (stores == 0) std::visit([this](const auto& kind) { emit(kind); }, block[i]);
      i += std::max<std::size_t>(stores, 1);
    }
  }

  /// Makes one plain store of the first few, if their lanes fill each other's gaps, and counts
  /// those. Each by itself would need masks.
  std::size_t emit_interleaved(std::span<const Statement> statements) {
    const auto* first = std::get_if<Store>(statements.data());
    if (first == nullptr || first->width == 1) return 0;
    std::map<std::int64_t, const Store*> by_offset;
    for (const Statement& statement : statements) {
      const auto* store = std::get_if<Store>(&statement);
      if (store == nullptr || store->base != first->base || store->combine != first->combine ||
          store->width != first->width || !is_true(store->guard))
        break;
      const std::optional<std::int64_t> gap = as_integer(canonical(store->offset - first->offset));
      if (!gap || !by_offset.emplace(*gap, store).second) break;
    }
    const std::int64_t count = std::ssize(by_offset);
    if (count < 2 || by_offset.rbegin()->first - by_offset.begin()->first != count - 1) return 0;
    const Address lowest = address_of(*by_offset.begin()->second, boolean(true));
    if (lowest.stride != count) return 0;
    std::vector<Value*> values;
    for (const auto& [gap, store] : by_offset) values.push_back(value_(store->value, lowest.width));
    Value* all = builder_.CreateShuffleVector(llvm::concatenateVectors(builder_, values),
                                              llvm::createInterleaveMask(lowest.width, count));
    emit_store(scopes_, {lowest.dtype, width_of(all), lowest.pointer, 1}, all, nullptr,
               first->combine);
    return count;
  }

  void emit(const Let& let) { scopes_.bind(let.variable, value_(let.value)); }
  void emit(const Break& /*exit*/) { scopes_.leave_loop(); }

  void emit(const Local& local) {
    llvm::AllocaInst* memory =
        scopes_.local(llvm::ArrayType::get(builder_.getInt8Ty(), local.bytes));
    memory->setAlignment(llvm::Align(sizeof(std::int64_t)));
    scopes_.bind(local.variable, builder_.CreatePtrToInt(memory, builder_.getInt64Ty()));
  }

  void emit(const Lanes& lanes) { value_.bind(lanes); }

  void emit(const For& loop) {
    expect(std::holds_alternative<Serial>(loop.directive), "a loop's directive was not expanded");
    Value* begin = value_(loop.begin);
    Value* end = value_(loop.end);
    scopes_.loop(loop.variable, begin, end, loop.step, [&] { emit(loop.body); });
  }

  void emit(const SplitInterior& nest) { emit(nest.body); }

  void emit(const Poll& /*poll*/) {
    Value* address = value_(read(DType::Int64, call_, 0, boolean(true)));
    llvm::LoadInst* flag = builder_.CreateAlignedLoad(
        builder_.getInt8Ty(), builder_.CreateIntToPtr(address, builder_.getPtrTy()),
        llvm::Align(1));
    flag->setAtomic(llvm::AtomicOrdering::Monotonic);
    scopes_.branch(builder_.CreateIsNotNull(flag), [&] { emit(Return{kInterrupted}); });
  }

  void emit(const If& branch) {
    scopes_.branch(
        value_(branch.condition), [&] { emit(branch.then); }, [&] { emit(branch.otherwise); });
  }

  void emit(const Declare& declare) {
    const Reduction reduction = reduction_of(declare.combine);
    Value* identity = value_(identity_of(reduction, declare.name->type), declare.width);
    Accumulator& accumulator = accumulators_[declare.name];
    if (accumulator.local == nullptr ||
        accumulator.local->getAllocatedType() != identity->getType())
      accumulator = {scopes_.local(identity->getType()), reduction};
    builder_.CreateStore(identity, accumulator.local);
  }

  Value* current(const Accumulator& accumulator) {
    return builder_.CreateLoad(accumulator.local->getAllocatedType(), accumulator.local);
  }

  /// Joins the halves of a vector until it has `width` lanes.
  Value* fold(Reduction reduction, Value* vector, int width) {
    for (int half = width_of(vector) / 2; half >= width; half /= 2) {
      const auto part = [&](int first) {
        return half == 1 ? builder_.CreateExtractElement(vector, first)
                         : lanes_of(vector, first, half);
      };
      vector = emit_operation(builder_, joining_op(reduction), {part(0), part(half)});
    }
    return vector;
  }

  Value* lanes_of(Value* vector, int first, int count) {
    return builder_.CreateShuffleVector(vector, llvm::createSequentialMask(first, count, 0));
  }

  Value* with_first_lanes(Value* vector, Value* first) {
    const int width = width_of(vector);
    const int count = width_of(first);
    llvm::SmallVector<int, 16> lanes = llvm::createSequentialMask(0, width, 0);
    std::iota(lanes.begin(), lanes.begin() + count, width);
    Value* padded =
        builder_.CreateShuffleVector(first, llvm::createSequentialMask(0, count, width - count));
    return builder_.CreateShuffleVector(vector, padded, lanes);
  }

  void emit(const Accumulate& accumulate) {
    const auto& [name, value, guard, width, factor] = accumulate;
    const Expr term = accumulate.term();
    const Accumulator& accumulator = accumulators_.at(name);
    const Reduction reduction = accumulator.reduction;
    Value* all = current(accumulator);
    Value* old = width_of(all) > width ? lanes_of(all, 0, width) : all;
    Value* joined = nullptr;
    if (width_of(old) == width && term->type == name->type) {
      if (factor) {
        joined = builder_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {old->getType()},
                                          {value_(value, width), value_(factor, width), old});
      } else {
        joined = emit_operation(builder_, joining_op(reduction), {old, value_(term, width)});
      }
      if (Value* mask = value_.mask(guard, width))
        joined = builder_.CreateSelect(mask, joined, old);
    } else {
      Value* terms = value_(select(guard, term, identity_of(reduction, term->type)), width);
      Value* folded = emit_cast(builder_, name->type, fold(reduction, terms, width_of(old)));
      joined = emit_operation(builder_, joining_op(reduction), {old, folded});
    }
    builder_.CreateStore(old == all ? joined : with_first_lanes(all, joined), accumulator.local);
  }

  void emit(const Fetch& fetch) {
    const Accumulator& accumulator = accumulators_.at(fetch.name);
    Value* value = current(accumulator);
    scopes_.bind(fetch.variable,
                 fetch.reduces_lanes ? fold(accumulator.reduction, value, 1) : value);
  }

  /// Each round rotates the bits of (row, lane) by one, so that the last leaves the two swapped.
  void emit(const Transpose& transpose) {
    const int width = static_cast<int>(transpose.rows.size());
    std::vector<Value*> square;
    for (const Expr& row : transpose.rows) square.push_back(value_(row, width));
    for (int round = 1; round < width; round *= 2) {
      std::vector<Value*> next;
      for (int row = 0; row < width; ++row) {
        std::vector<int> lanes;
        for (int lane = 0; lane < width; ++lane)
          lanes.push_back((row % 2 * width / 2) + (lane / 2) + (lane % 2 * width));
        next.push_back(
            builder_.CreateShuffleVector(square[row / 2], square[(row + width) / 2], lanes));
      }
      square = std::move(next);
    }
    for (int column = 0; column < width; ++column)
      scopes_.bind(transpose.columns[column], square[column]);
  }

  void emit(const Store& store) {
    const auto [uniform, varying] = value_.split_by_lanes(store.guard);
    const auto write = [&] {
      const Address address = address_of(store, varying);
      Value* value = value_(store.value, address.width);
      emit_store(scopes_, address, value, value_.mask(varying, address), store.combine);
    };
    if (is_true(uniform)) return write();
    scopes_.branch(value_(uniform), write);
  }

  /// One address in all lanes is that of as many stores.
  Address address_of(const Store& store, const Expr& condition) {
    Address address = value_.address(store.dtype, store.base, store.offset, condition);
    if (address.width == store.width) return address;
    return {store.dtype, store.width, address.pointer, std::nullopt, value_(0, store.width)};
  }

  Value* in_memory(Value* value) {
    Value* local = scopes_.local(value->getType());
    builder_.CreateStore(value, local);
    return builder_.CreatePtrToInt(local, builder_.getInt64Ty());
  }

  void emit(const Spill& spill) {
    const auto [uniform, varying] = value_.split_by_lanes(spill.store.guard);
    if (is_true(uniform)) return spill_lanes(spill, varying);
    scopes_.unlikely(value_(uniform), [&] { spill_lanes(spill, varying); });
  }

  void spill_lanes(const Spill& spill, const Expr& condition) {
    const Store& store = spill.store;
    Value* terms = value_(store.value, store.width);
    Value* mask = value_.mask(condition, store.width);
    const auto move_out = [&] {
      const Address address = address_of(store, boolean(true));
      Value* zeros = llvm::Constant::getNullValue(terms->getType());
      call("ow_spill",
           {value_(spill.table), builder_.CreatePtrToInt(address.pointer, builder_.getInt64Ty()),
            address.offsets == nullptr ? builder_.getInt64(0) : in_memory(address.offsets),
            builder_.getInt64(address.stride.value_or(0)),
            in_memory(mask == nullptr ? terms : builder_.CreateSelect(mask, terms, zeros)),
            builder_.getInt64(store.width)});
    };
    if (mask == nullptr) return move_out();
    scopes_.unlikely(builder_.CreateOrReduce(mask), move_out);
  }

  void emit(const Prefetch& prefetch) {
    const Address address =
        value_.address(prefetch.dtype, prefetch.base, prefetch.offset, boolean(true));
    // The lanes may start anywhere in a cache line, and so end in one more.
    const int bytes =
        address.width * static_cast<int>(address.stride.value_or(1)) * bytes_of(prefetch.dtype);
    for (int step = 0; step < bytes + (prefetch.continues ? 0 : kCacheLine); step += kCacheLine) {
      Value* line = builder_.CreateConstGEP1_64(builder_.getInt8Ty(), address.pointer,
                                                std::min(step, bytes - 1));
      builder_.CreateIntrinsic(
          llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
          {line, builder_.getInt32(0), builder_.getInt32(3), builder_.getInt32(1)});
    }
  }

  Value* to_word(Value* value) {
    const auto bits = static_cast<unsigned>(value->getType()->getPrimitiveSizeInBits());
    return builder_.CreateZExt(builder_.CreateBitCast(value, builder_.getIntNTy(bits)),
                               builder_.getInt64Ty());
  }

  Value* call(llvm::StringRef name, llvm::ArrayRef<Value*> words) {
    llvm::FunctionType* type = function_of_words(builder_.getContext(), words.size());
    return builder_.CreateCall(function_->getParent()->getOrInsertFunction(name, type), words);
  }

  void emit(const Invoke& invoke) {
    std::vector<Value*> words;
    for (const Expr& argument : invoke.arguments) words.push_back(to_word(value_(argument)));
    scopes_.bind(invoke.result, call(invoke.function, words));
  }

  Value* capture(const Expr& variable) {
    expect(function_->hasLocalLinkage(), "a kernel uses a variable that nothing binds");
    llvm::Type* type = register_type(builder_.getContext(), variable->type);
    Value* closure = builder_.CreateIntToPtr(function_->getArg(0), builder_.getPtrTy());
    Value* word = builder_.CreateLoad(
        builder_.getInt64Ty(),
        builder_.CreateConstGEP1_64(builder_.getInt64Ty(), closure, captured_.size()));
    captured_.push_back(variable);
    const auto bits = static_cast<unsigned>(type->getPrimitiveSizeInBits());
    return builder_.CreateBitCast(builder_.CreateTrunc(word, builder_.getIntNTy(bits)), type);
  }

  void emit(const Parallel& parallel) {
    llvm::Function* function = llvm::Function::Create(
        function_of_words(builder_.getContext(), 3), llvm::GlobalValue::InternalLinkage,
        "task_" + parallel.name, function_->getParent());
    Statements task(function, call_);
    task.bind_argument(parallel.task, 1);
    task.bind_argument(parallel.scratch, 2);
    task.run(parallel.body);

    llvm::Type* word = builder_.getInt64Ty();
    Value* closure = scopes_.local(llvm::ArrayType::get(word, task.captured_.size()));
    for (std::size_t i = 0; i < task.captured_.size(); ++i) {
      builder_.CreateStore(to_word(value_(task.captured_[i])),
                           builder_.CreateConstGEP1_64(word, closure, i));
    }
    scopes_.bind(parallel.status,
                 call("ow_parallel", {builder_.CreatePtrToInt(function, word),
                                      builder_.CreatePtrToInt(closure, word),
                                      value_(parallel.count), value_(parallel.scratch_bytes)}));
  }

  void emit(const Return& exit) {
    builder_.CreateRet(value_(exit.status));
    builder_.SetInsertPoint(scopes_.new_block("unreachable"));
  }

  llvm::Function* function_;
  Expr call_;
  Scopes scopes_;
  llvm::IRBuilder<>& builder_ = scopes_.builder();
  Expressions value_{scopes_, [this](const Expr& variable) { return capture(variable); },
                     [this] { emit(Poll{}); }};
  ExprMap<Accumulator> accumulators_;
  Exprs captured_;
};

}  // namespace

void emit_kernel(const Kernel& kernel, llvm::Module& module, std::string_view name) {
  Statements statements(llvm::Function::Create(function_of_words(module.getContext(), 2),
                                               llvm::GlobalValue::ExternalLinkage, name, module),
                        kernel.call);
  statements.bind_argument(kernel.call, 0);
  statements.bind_argument(kernel.words, 1);
  statements.run(kernel.body);
}

}  // namespace opwright
