// Funcs that a C function computes. Such a Func is defined as a call whose operands read one point of each array that
// is passed, so that wrappers, ordering and snapshots see what it depends on.
#include "lang/schedule/func_contents.h"

namespace sylvite {

using ir::user_error;

ExternFuncArgument::ExternFuncArgument(const Func &func) : kind_(Kind::Func) {
  const ir::FuncContents &contents = ir::contents_of(func);
  check_defined(contents, "it is passed to an extern stage");
  for (size_t i = 0; i < contents.types.size(); i++) {
    contents_.push_back(ir::wrap(call_func(nullptr, contents, std::vector<ir::Expr>(contents.dimensions, 0), i)));
  }
}

ExternFuncArgument::ExternFuncArgument(const ImageParam &image)
    : kind_(Kind::ImageParam), contents_{image(std::vector<Expr>(image.dimensions(), 0))} {}

void Func::define_extern(const std::string &function_name, const std::vector<ExternFuncArgument> &arguments,
                         const std::vector<Type> &types, int dimensions, NameMangling mangling, DeviceAPI device) {
  if (dimensions < 0) {
    user_error(given_name(), ".define_extern was given ", dimensions, " dimensions.");
  }
  std::vector<Var> vars;
  vars.reserve(dimensions);
  for (int d = 0; d < dimensions; d++) {
    vars.push_back(Var::implicit(d));
  }
  define_extern(function_name, arguments, types, vars, mangling, device);
}

void Func::define_extern(const std::string &function_name, const std::vector<ExternFuncArgument> &arguments,
                         const std::vector<Type> &types, const std::vector<Var> &vars, NameMangling mangling,
                         DeviceAPI device) {
  const std::string what = given_name() + ".define_extern";
  if (defined()) {
    user_error(what, " cannot apply, because ", given_name(), " is already defined. Make a new Func.");
  }
  if (types.empty() || function_name.empty()) {
    user_error(what, " needs the name of a C function and at least one type.");
  }
  if (mangling == NameMangling::CPlusPlus) {
    user_error(what, ": NameMangling::CPlusPlus is unsupported. Declare ", function_name, " extern \"C\".");
  }
  const bool is_on_device = device == DeviceAPI::CUDA || device == DeviceAPI::Default_GPU;
  if (!is_on_device && device != DeviceAPI::Host && device != DeviceAPI::None) {
    user_error(what, ": DeviceAPI::", device, " is unsupported. Use DeviceAPI::Host or DeviceAPI::CUDA.");
  }
  std::vector<ir::Expr> operands;
  for (const ExternFuncArgument &argument : arguments) {
    if (!argument.defined()) {
      user_error(what, " was given an undefined argument.");
    }
    for (const Expr &part : ir::Access::contents(argument)) {
      operands.push_back(ir::unwrap(part, what));
      if (argument.is_expr()) {
        check_uniform(operands.back(), "A scalar argument of " + what);
      }
    }
  }
  const auto callee = std::make_shared<ir::Entity>(function_name, ir::id_of_text(function_name));
  std::vector<ir::Expr> values, variables;
  values.reserve(types.size());
  for (const Type &type : types) {
    values.push_back(make_node(ir::Op::Call, type, operands, 0, callee));
  }
  variables.reserve(vars.size());
  for (const Var &var : vars) {
    variables.push_back(ir::unwrap(var));
  }
  define(*contents_, std::move(variables), std::move(values));
  contents_->extern_name = function_name;
  contents_->schedule.is_extern_on_device = is_on_device;
  contents_->frozen_because = "it is an extern stage";
}

bool Func::is_extern() const {
  return !contents_->extern_name.empty();
}

const std::string &Func::extern_function_name() const {
  return contents_->extern_name;
}

} // namespace sylvite
