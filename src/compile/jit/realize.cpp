// The methods of Pipeline that run it on the values that its Params and ImageParams have now.
#include "compile/jit/realize.h"

#include <algorithm>
#include <cstring>

#include "compile/jit/compiled_pipeline.h"
#include "compile/targets.h"
#include "ir/support.h"
#include "lang/algorithm/access.h"
#include "lang/program/parameter.h"
#include "sylvite/compiled_module.h"
#include "sylvite/evaluate.h"

namespace sylvite {

namespace {

using ir::Binding;
using ir::CompiledPipeline;
using Slot = ir::Snapshot::Slot;

std::shared_ptr<const CompiledPipeline> compiled_for(const Pipeline &pipeline, const Target &requested) {
  ir::PipelineContents &contents = ir::contents_of(pipeline);
  Target target = ir::jit_target_of(pipeline, requested).with_feature(Target::JIT);
  std::lock_guard lock(contents.mutex);
  if (!contents.compiled || contents.compiled->requested != target || !contents.compiled->source.is_current()) {
    contents.compiled = std::make_shared<CompiledPipeline>(ir::snapshot(pipeline), target, contents.externs);
  }
  return contents.compiled;
}

/// A buffer with these sizes and no memory, which a call takes as a bounds query.
Buffer<> query_for(const Binding &binding, const std::vector<int32_t> &sizes) {
  std::vector<sylvite_dimension_t> shape;
  int64_t stride = 1;
  for (int32_t size : sizes) {
    if (size < 0) {
      ir::user_error(binding.name, " cannot have the sizes {", ir::join(sizes), "}: a size must not be negative.");
    }
    if (stride > INT32_MAX) {
      throw RuntimeError(ir::concat(binding.name, " cannot have the sizes {", ir::join(sizes), "}: dimension ",
                                    shape.size(), " would have a stride of ", stride, ", which does not fit 32 bits."),
                         sylvite_error_code_buffer_extents_too_large);
    }
    shape.emplace_back(0, size, static_cast<int32_t>(stride));
    stride *= std::max(size, 1);
  }
  return Buffer<>(binding.type, static_cast<void *>(nullptr), shape, binding.name);
}

/// One use of a pipeline, which may take several calls. It keeps the values that the inputs had when it began.
class Run {
public:
  Run(const Pipeline &pipeline, JITUserContext *context, const Target &target)
      : compiled_(compiled_for(pipeline, target)), call_(context, ir::contents_of(pipeline).handlers),
        arguments_(compiled_->source) {
    inputs_.reserve(compiled_->source.signature.size());
    for (Slot slot : compiled_->source.signature) {
      const Binding &binding = compiled_->binding(slot);
      if (binding.kind == Binding::Kind::Output) {
        output_count_++;
        continue;
      }
      Input &input = inputs_.emplace_back();
      if (!slot.is_buffer) {
        const std::optional<uint64_t> value = binding.value.get();
        unset_ = unset_ || value ? unset_ : &binding;
        input.scalar = value.value_or(0);
        arguments_.set(slot, &input.scalar);
      } else if (input.buffer = binding.bound.get(); input.buffer.defined()) {
        arguments_.set(slot, input.buffer.raw_buffer());
      } else {
        unbound_.push_back(slot);
      }
    }
  }

  /// Outputs of these sizes that have no memory yet.
  Realization queries_for(const std::vector<int32_t> &sizes) const {
    std::vector<Buffer<>> outputs;
    for (size_t i = 0; i < output_count_; i++) {
      const Binding &output = compiled_->binding(output_slot(i));
      if (static_cast<size_t>(output.dimensions) != sizes.size()) {
        ir::user_error(output.name, " has ", output.dimensions, " dimensions, but is asked for with ", sizes.size(),
                       " sizes. Give one size for each dimension.");
      }
      outputs.push_back(query_for(output, sizes));
    }
    return Realization(std::move(outputs));
  }

  int fill(const Pipeline::RealizationArg &outputs) {
    if (!unbound_.empty()) {
      const std::string &name = compiled_->binding(unbound_[0]).name;
      return call_.fail(sylvite_error_code_buffer_argument_is_null,
                        ir::concat("The ImageParam ", name, " is not bound to a Buffer. Call ", name, ".set() first."));
    }
    return call(outputs);
  }

  Realization allocate_and_fill(const std::vector<int32_t> &sizes) {
    Realization outputs = queries_for(sizes), wanted = queries_for(sizes);
    bool failed = answers_queries() && fill(outputs) != 0;
    for (size_t i = 0; i < outputs.size(); i++) {
      // Where the constraints rule out these sizes, the call itself says which one does.
      if (failed || !covers(outputs[i], sizes)) {
        outputs[i] = wanted[i];
      }
      outputs[i].allocate();
    }
    failed = failed || fill(outputs) != 0;
    for (size_t i = 0; i < outputs.size(); i++) {
      failed = failed || call_.check(outputs[i].copy_to_host(call_.runtime_context())) != 0;
      for (size_t d = 0; d < sizes.size(); d++) {
        outputs[i].crop(static_cast<int>(d), 0, sizes[d]);
      }
    }
    return outputs;
  }

  void infer_inputs(const Pipeline::RealizationArg &outputs) {
    if (!answers_queries()) {
      ir::user_error("infer_input_bounds needs bounds queries. Remove no_bounds_query from the target.");
    }
    std::vector<Buffer<>> inputs;
    for (Slot slot : unbound_) {
      const Binding &binding = compiled_->binding(slot);
      inputs.push_back(query_for(binding, std::vector<int32_t>(binding.dimensions)));
      arguments_.set(slot, inputs.back().raw_buffer());
    }
    // One input's region may depend on the shape of another, so ask until the answers settle.
    constexpr int most_rounds = 16;
    for (int round = 0; !inputs.empty(); round++) {
      std::vector<sylvite_dimension_t> before = shapes_of(inputs);
      if (call(outputs) != 0) {
        return;
      }
      if (shapes_of(inputs) == before) {
        break;
      }
      if (round == most_rounds) {
        ir::user_error("infer_input_bounds found no answer: the region needed of ", inputs[0].name(),
                       " or another input keeps changing with the inputs' own shapes. Bind a Buffer to it yourself.");
      }
    }
    for (size_t i = 0; i < inputs.size(); i++) {
      inputs[i].allocate();
      compiled_->source.buffers[unbound_[i].index]->bound.set(inputs[i]);
    }
  }

private:
  struct Input {
    uint64_t scalar = 0;
    Buffer<> buffer;
  };

  bool answers_queries() const { return !compiled_->module->target.has_feature(Target::NoBoundsQuery); }

  Slot output_slot(size_t index) const {
    const std::vector<Slot> &signature = compiled_->source.signature;
    return signature[signature.size() - output_count_ + index];
  }

  int call(const Pipeline::RealizationArg &outputs) {
    if (outputs.size() != output_count_) {
      ir::user_error("The pipeline fills ", output_count_,
                     " buffers, one for each tuple element of each output, but is given ", outputs.size(), ".");
    }
    if (unset_) {
      return call_.fail(sylvite_error_code_generic_error, ir::never_set(unset_->name));
    }
    for (size_t i = 0; i < output_count_; i++) {
      arguments_.set(output_slot(i), outputs[i]);
    }
    return call_.run(compiled_->entry, arguments_);
  }

  static bool covers(const Buffer<> &buffer, const std::vector<int32_t> &sizes) {
    for (size_t d = 0; d < sizes.size(); d++) {
      const sylvite_dimension_t &dimension = buffer.raw_buffer()->dim[d];
      if (dimension.min > 0 || int64_t{dimension.min} + dimension.extent < sizes[d]) {
        return false;
      }
    }
    return true;
  }

  static std::vector<sylvite_dimension_t> shapes_of(const std::vector<Buffer<>> &buffers) {
    std::vector<sylvite_dimension_t> shapes;
    for (const Buffer<> &buffer : buffers) {
      shapes.insert(shapes.end(), buffer.raw_buffer()->dim, buffer.raw_buffer()->dim + buffer.dimensions());
    }
    return shapes;
  }

  std::shared_ptr<const CompiledPipeline> compiled_;
  ir::Call call_;
  ir::ArgumentList arguments_;
  size_t output_count_ = 0;
  std::vector<Input> inputs_;
  std::vector<Slot> unbound_;
  /// The first Param that has no value.
  const Binding *unset_ = nullptr;
};

} // namespace

Target ir::jit_target_of(const Pipeline &pipeline, const Target &requested) {
  if (requested != Target()) {
    return requested;
  }
  PipelineContents &contents = contents_of(pipeline);
  const std::lock_guard lock(contents.mutex);
  return or_environment(contents.jit_target);
}

void Pipeline::compile_jit(const Target &target) {
  const Target chosen = ir::or_environment(target);
  compiled_for(*this, chosen);
  const std::lock_guard lock(contents().mutex);
  contents().jit_target = chosen;
}

CompiledModule Pipeline::compiled_module(const Target &target) const {
  return ir::Access::make<CompiledModule>(compiled_for(*this, target)->module);
}

CompiledModule Func::compiled_module(const Target &target) const {
  return pipeline().compiled_module(target);
}

Realization Pipeline::realize(const std::vector<int32_t> &sizes, const Target &target) {
  return realize(nullptr, sizes, target);
}

Realization Pipeline::realize(JITUserContext *context, const std::vector<int32_t> &sizes, const Target &target) {
  return Run(*this, context, target).allocate_and_fill(sizes);
}

void Pipeline::realize(const RealizationArg &outputs, const Target &target) {
  realize(nullptr, outputs, target);
}

void Pipeline::realize(JITUserContext *context, const RealizationArg &outputs, const Target &target) {
  Run(*this, context, target).fill(outputs);
}

void Pipeline::infer_input_bounds(const std::vector<int32_t> &sizes, const Target &target) {
  infer_input_bounds(nullptr, sizes, target);
}

void Pipeline::infer_input_bounds(JITUserContext *context, const std::vector<int32_t> &sizes, const Target &target) {
  Run run(*this, context, target);
  run.infer_inputs(run.queries_for(sizes));
}

void Pipeline::infer_input_bounds(const RealizationArg &outputs, const Target &target) {
  infer_input_bounds(nullptr, outputs, target);
}

void Pipeline::infer_input_bounds(JITUserContext *context, const RealizationArg &outputs, const Target &target) {
  Run(*this, context, target).infer_inputs(outputs);
}

void detail::evaluate(JITUserContext *context, const Tuple &values, const std::vector<Destination> &results,
                      bool may_use_gpu) {
  if (values.size() != results.size()) {
    ir::user_error("evaluate is given ", values.size(), " values and ", results.size(),
                   " pointers. Pass one pointer for each value.");
  }
  for (size_t i = 0; i < values.size(); i++) {
    if (values[i].type() != results[i].type) {
      ir::user_error("evaluate<", results[i].type, "> is given an expression of type ", values[i].type(),
                     ". Cast it, or ask for that type.");
    }
  }
  Target target = get_jit_target_from_environment();
  Func value("evaluate");
  value() = values;
  if (may_use_gpu && target.has_gpu_feature()) {
    value.gpu_single_thread();
  }
  const Realization answers = value.realize(context, std::vector<int32_t>(), target);
  for (size_t i = 0; i < results.size(); i++) {
    std::memcpy(results[i].address, answers[i].raw_buffer()->host, results[i].type.bytes());
  }
}

} // namespace sylvite
