// What the header that a generator's `cpp_stub` output writes is made of. See docs/guides/generators.md.
#pragma once

#include <optional>
#include <sstream>

#include "sylvite/generator.h"

namespace sylvite::detail {

/// What a stub's caller gives an Input: anything that `apply` takes.
struct StubInput {
  StubInput() = default;
  template <class T>
  StubInput(const T &given) : source(given) {}
  StubInput(std::initializer_list<Func> given) : source(std::vector<Func>(given)) {}
  StubInput(std::initializer_list<Expr> given) : source(std::vector<Expr>(given)) {}

  std::optional<InputSource> source;
};

/// What it gives a GeneratorParam. One that is given nothing keeps its default.
struct StubParam {
  StubParam() = default;
  StubParam(const LoopLevel &given) : level(given) {}
  template <class T>
  StubParam(const GeneratorParam<T> &given) : StubParam(given.value()) {}
  template <class T>
  StubParam(const T &given) {
    if constexpr (std::is_enum_v<T>) {
      choice = static_cast<size_t>(given);
    } else {
      std::ostringstream stream;
      stream.precision(std::numeric_limits<double>::max_digits10);
      if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
        stream << +given;
      } else {
        stream << std::boolalpha << given;
      }
      text = stream.str();
    }
  }

  /// As the command line would give it; or the place of an enum's word in alphabetical order; or a level.
  std::optional<std::string> text;
  std::optional<size_t> choice;
  std::optional<LoopLevel> level;
};

/// A generator that a stub has applied.
class StubOutputs {
public:
  /// `params` has one for each GeneratorParam but the target.
  StubOutputs(const std::string &name, const GeneratorParamsMap &defaults, const Target &target,
              const std::vector<StubInput> &inputs, const std::vector<StubParam> &params);

  Target get_target() const { return generator_->get_target(); }
  Pipeline get_pipeline() const { return generator_->get_pipeline(); }
  Realization realize(const std::vector<int32_t> &sizes) const { return generator_->realize(sizes); }
  Realization realize(std::initializer_list<int32_t> sizes) const { return generator_->realize(sizes); }
  void realize(const Pipeline::RealizationArg &outputs) const { generator_->realize(outputs); }

protected:
  /// The Funcs of an Output.
  std::vector<Func> funcs_of(size_t output) const;

private:
  std::shared_ptr<GeneratorBase> generator_;
};

} // namespace sylvite::detail
