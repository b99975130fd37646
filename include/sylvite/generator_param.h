// GeneratorParam: a value that is chosen when a generator runs, as by `name=value` on its command line.
#pragma once

#include <algorithm>
#include <limits>
#include <map>

#include "sylvite/operators.h"
#include "sylvite/stage.h"
#include "sylvite/target.h"

namespace sylvite {

namespace detail {

/// It joins the generator that is being constructed, if there is one.
class GeneratorParamBase {
public:
  explicit GeneratorParamBase(std::string name);
  virtual ~GeneratorParamBase() = default;
  GeneratorParamBase(const GeneratorParamBase &) = delete;
  GeneratorParamBase &operator=(const GeneratorParamBase &) = delete;

  const std::string &name() const { return name_; }
  virtual void set_from_string(const std::string &text) = 0;
  /// The value as the command line would give it, and what else it may be.
  virtual std::string describe() const = 0;
  /// The words for the values of an enum; none for any other type.
  virtual std::vector<std::string> enum_words() const = 0;

protected:
  /// A long double holds every value of every arithmetic type.
  struct Limits {
    bool is_integer = false;
    long double min = 0, max = 0;
  };
  long double parse_number(const std::string &text, const Limits &limits) const;
  void check_number(long double number, const Limits &limits) const;
  static std::string describe_number(long double number, const Limits &limits, bool show_limits);
  /// The index of the text among the choices.
  size_t parse_choice(const std::string &text, const std::vector<std::string> &choices) const;
  static std::string describe_choice(const std::string &text, const std::vector<std::string> &choices);

private:
  std::string name_;
};

/// "uint8", "float32" and the others that a command line may name.
const std::map<std::string, Type> &named_types();

template <class T>
Expr constant_of(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return {};
  } else if constexpr (std::is_constructible_v<Expr, T> && !std::is_same_v<T, bool>) {
    return Expr(value);
  } else {
    return cast<T>(Expr(static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(value)));
  }
}

template <class T>
concept NotGeneratorParam = !std::is_base_of_v<GeneratorParamBase, T>;

} // namespace detail

/// T is a number, a bool, an enum, a std::string, a Type, a Target or a LoopLevel.
template <class T>
class GeneratorParam final : public detail::GeneratorParamBase {
  static constexpr bool is_number = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;

public:
  GeneratorParam(const std::string &name, const T &value) : GeneratorParamBase(name) {
    if constexpr (is_number) {
      limits_ = {std::is_integral_v<T>, static_cast<long double>(std::numeric_limits<T>::lowest()),
                 static_cast<long double>(std::numeric_limits<T>::max())};
    } else if constexpr (std::is_same_v<T, bool>) {
      choices_ = {{"false", false}, {"true", true}, {"False", false}, {"True", true}};
    } else if constexpr (std::is_same_v<T, Type>) {
      choices_.assign(detail::named_types().begin(), detail::named_types().end());
    } else if constexpr (std::is_same_v<T, LoopLevel>) {
      choices_ = {{"inlined", LoopLevel::inlined()}, {"root", LoopLevel::root()}};
    }
    set(value);
  }
  GeneratorParam(const std::string &name, const T &value, const T &min, const T &max)
    requires is_number
      : GeneratorParamBase(name),
        limits_{std::is_integral_v<T>, static_cast<long double>(min), static_cast<long double>(max)}, has_range_(true) {
    set(value);
  }
  /// With the word that stands for each value.
  GeneratorParam(const std::string &name, const T &value, const std::map<std::string, T> &choices)
    requires std::is_enum_v<T>
      : GeneratorParamBase(name), value_(value), choices_(choices.begin(), choices.end()) {}

  const T &value() const { return value_; }
  operator T() const { return value_; }
  operator Expr() const
    requires std::is_arithmetic_v<T>
  {
    return detail::constant_of(value_);
  }

  void set(const T &value) {
    if constexpr (is_number) {
      check_number(static_cast<long double>(value), limits_);
    }
    if constexpr (std::is_same_v<T, LoopLevel>) {
      value_.set(value); // Schedules that already use the level follow it.
    } else {
      value_ = value;
    }
  }

  void set_from_string(const std::string &text) override {
    if constexpr (is_number) {
      value_ = static_cast<T>(parse_number(text, limits_));
    } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Target>) {
      value_ = T(text);
    } else {
      set(choices_[parse_choice(text, words())].second);
    }
  }

  std::string describe() const override {
    if constexpr (is_number) {
      return describe_number(static_cast<long double>(value_), limits_, has_range_);
    } else if constexpr (std::is_same_v<T, std::string>) {
      return '"' + value_ + '"';
    } else if constexpr (std::is_same_v<T, Target>) {
      return value_.to_string();
    } else {
      const auto found =
          std::find_if(choices_.begin(), choices_.end(), [this](const auto &pair) { return pair.second == value_; });
      return describe_choice(found == choices_.end() ? "" : found->first, words());
    }
  }

  std::vector<std::string> enum_words() const override {
    return std::is_enum_v<T> ? words() : std::vector<std::string>();
  }

private:
  std::vector<std::string> words() const {
    std::vector<std::string> words;
    words.reserve(choices_.size());
    for (const auto &[word, value] : choices_) {
      words.push_back(word);
    }
    return words;
  }

  T value_{};
  Limits limits_;
  bool has_range_ = false;
  std::vector<std::pair<std::string, T>> choices_;
};

// A GeneratorParam converts both to its value and to an Expr. These say that an operator takes the value.
#define SYLVITE_GENERATOR_PARAM_OPERATOR(op)                                                                           \
  template <class T, detail::NotGeneratorParam Other>                                                                  \
  auto operator op(const GeneratorParam<T> &a, const Other &b)->decltype(a.value() op b) {                             \
    return a.value() op b;                                                                                             \
  }                                                                                                                    \
  template <class T, detail::NotGeneratorParam Other>                                                                  \
  auto operator op(const Other &a, const GeneratorParam<T> &b)->decltype(a op b.value()) {                             \
    return a op b.value();                                                                                             \
  }                                                                                                                    \
  template <class A, class B>                                                                                          \
  auto operator op(const GeneratorParam<A> &a, const GeneratorParam<B> &b)->decltype(a.value() op b.value()) {         \
    return a.value() op b.value();                                                                                     \
  }

SYLVITE_GENERATOR_PARAM_OPERATOR(+)
SYLVITE_GENERATOR_PARAM_OPERATOR(-)
SYLVITE_GENERATOR_PARAM_OPERATOR(*)
SYLVITE_GENERATOR_PARAM_OPERATOR(/)
SYLVITE_GENERATOR_PARAM_OPERATOR(%)
SYLVITE_GENERATOR_PARAM_OPERATOR(<)
SYLVITE_GENERATOR_PARAM_OPERATOR(<=)
SYLVITE_GENERATOR_PARAM_OPERATOR(>)
SYLVITE_GENERATOR_PARAM_OPERATOR(>=)
SYLVITE_GENERATOR_PARAM_OPERATOR(==)
SYLVITE_GENERATOR_PARAM_OPERATOR(!=)
SYLVITE_GENERATOR_PARAM_OPERATOR(&&)
SYLVITE_GENERATOR_PARAM_OPERATOR(||)
SYLVITE_GENERATOR_PARAM_OPERATOR(&)
SYLVITE_GENERATOR_PARAM_OPERATOR(|)
SYLVITE_GENERATOR_PARAM_OPERATOR(^)
SYLVITE_GENERATOR_PARAM_OPERATOR(<<)
SYLVITE_GENERATOR_PARAM_OPERATOR(>>)
#undef SYLVITE_GENERATOR_PARAM_OPERATOR

template <class T>
auto operator<<(std::ostream &stream, const GeneratorParam<T> &a) -> decltype(stream << a.value()) {
  return stream << a.value();
}
template <class T>
auto operator!(const GeneratorParam<T> &a) -> decltype(!a.value()) {
  return !a.value();
}
template <class T>
auto operator-(const GeneratorParam<T> &a) -> decltype(-a.value()) {
  return -a.value();
}

#define SYLVITE_GENERATOR_PARAM_EXTREME(function)                                                                      \
  template <class T, class Other>                                                                                      \
  auto function(const GeneratorParam<T> &a, const Other &b) {                                                          \
    if constexpr (std::is_arithmetic_v<Other>) {                                                                       \
      return std::function<std::common_type_t<T, Other>>(a.value(), b);                                                \
    } else {                                                                                                           \
      return function(a.value(), b);                                                                                   \
    }                                                                                                                  \
  }                                                                                                                    \
  template <class T, detail::NotGeneratorParam Other>                                                                  \
  auto function(const Other &a, const GeneratorParam<T> &b) {                                                          \
    return function(b, a);                                                                                             \
  }

SYLVITE_GENERATOR_PARAM_EXTREME(min)
SYLVITE_GENERATOR_PARAM_EXTREME(max)
#undef SYLVITE_GENERATOR_PARAM_EXTREME

} // namespace sylvite
