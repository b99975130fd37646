#include "compile/linked_symbols.h"

#include <algorithm>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/ObjectFile.h>

#include "codegen/kernel/link_bitcode.h"
#include "compile/quiet_call.h"
#include "ir/support.h"
#include "runtime/linkage.h"

namespace sylvite::ir {

namespace {

using llvm::StringRef;
using Tokens = llvm::ArrayRef<StringRef>;

/// An instruction such as `ld.const.u32` is one word, but directives that touch, as in `.const.b8`, are several.
StringRef first_ptx_token(StringRef text) {
  auto is_word = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '$' || c == '.'; };
  const StringRef word = text.take_front(1 + text.drop_front().take_while(is_word).size());
  return text[0] == '.'                       ? word.take_front(word.find('.', 1))
         : is_word(text[0]) || text[0] == '%' ? word
                                              : word.take_front();
}

/// The simulator has a lexer of its own, since it shares no code with the compiler. A fuzzer holds the two together.
std::vector<StringRef> ptx_tokens(StringRef text) {
  std::vector<StringRef> tokens;
  while (!(text = text.ltrim()).empty()) {
    if (text.starts_with("//")) {
      text = text.split('\n').second;
    } else if (text.consume_front("/*")) {
      text = text.split("*/").second;
    } else if (text.consume_front("\"")) {
      text = text.split('"').second;
    } else {
      tokens.push_back(first_ptx_token(text));
      text = text.drop_front(tokens.back().size());
    }
  }
  return tokens;
}

/// Sizes stop here, far above that of the bank.
constexpr int64_t most_counted = INT32_MAX;

/// 0 if it is not a number.
int64_t ptx_number(StringRef word) {
  uint64_t value = 0;
  word.consume_back("U");
  return word.getAsInteger(0, value) ? 0 : static_cast<int64_t>(std::min<uint64_t>(value, most_counted));
}

/// Of a type such as `.f32` or `.bf16x2`.
int64_t ptx_type_bytes(StringRef type) {
  const int64_t bits = ptx_number(type.drop_until(llvm::isDigit).take_while(llvm::isDigit));
  return std::min<int64_t>(bits / 8, 16) * (type.ends_with("x2") ? 2 : 1);
}

/// Takes one name with its dimensions and initializer, and returns how many scalars it holds.
int64_t take_declarator(Tokens &tokens, int64_t lanes) {
  int64_t declared = lanes, initialized = 0;
  bool has_initializer = false;
  size_t end = 1;
  for (int braces = 0; end < tokens.size() && (braces > 0 || tokens[end] != ","); end++) {
    const StringRef token = tokens[end], before = tokens[end - 1];
    braces += static_cast<int>(token == "{") - static_cast<int>(token == "}");
    has_initializer = has_initializer || before == "=";
    if (has_initializer) {
      initialized += static_cast<int>(llvm::is_contained({"=", "{", ","}, before) && token != "{" && token != "}");
    } else if (before == "[" || before == "<") {
      declared = std::min(declared * ptx_number(token), most_counted);
    }
  }
  tokens = tokens.drop_front(std::min(end + 1, tokens.size()));
  // The assembler sizes an open array by its values, however they are nested.
  return declared > 0 ? declared : initialized;
}

/// Takes what follows `.const`, up to the semicolon.
void scan_constants(Tokens tokens, const std::string &origin, LinkedSymbols &symbols) {
  int64_t scalar_bytes = 0, lanes = 1, alignment = 0;
  for (; tokens.size() > 1 && tokens[0].starts_with("."); tokens = tokens.drop_front()) {
    if (tokens[0] == ".align") {
      tokens = tokens.drop_front();
      alignment = ptx_number(tokens[0]);
    } else if (tokens[0].starts_with(".v")) {
      lanes = std::clamp<int64_t>(ptx_number(tokens[0].drop_front(2)), 1, 8);
    } else {
      scalar_bytes = ptx_type_bytes(tokens[0]);
    }
  }
  alignment = std::min(std::max(alignment, scalar_bytes * lanes), constant_bank_bytes);
  while (!tokens.empty() && scalar_bytes > 0) {
    const StringRef name = tokens[0];
    symbols.constants.push_back(
        {name.str(), origin, scalar_bytes * take_declarator(tokens, lanes), static_cast<int>(alignment)});
  }
}

/// Takes what follows `.func`. Empty for a declaration without a body.
StringRef defined_function(Tokens tokens) {
  StringRef name;
  int depth = 0;
  for (const StringRef token : tokens) {
    // A pragma before the body ends in a semicolon of its own.
    if (token == "{" || token == ".pragma" || token == ";") {
      return token == ";" ? "" : name;
    }
    depth += static_cast<int>(token == "(") - static_cast<int>(token == ")");
    name = name.empty() && depth == 0 && token != ")" && !token.starts_with(".") ? token : name;
  }
  return "";
}

void scan_ptx(const DeviceCode &code, LinkedSymbols &symbols) {
  const std::vector<StringRef> all = ptx_tokens(code.bytes());
  const size_t first = symbols.constants.size();
  bool is_parameter = false; // Whose `.const` says where a pointer leads.
  for (size_t i = 1; i + 1 < all.size(); i++) {
    is_parameter = all[i - 1] == ".param" || (is_parameter && !llvm::is_contained({",", ")", ";"}, all[i - 1]));
    const Tokens rest = Tokens(all).drop_front(i + 1);
    if (all[i] == ".const" && all[i - 1] != ".extern" && !is_parameter) {
      scan_constants(rest.take_until([](StringRef token) { return token == ";"; }), code.name(), symbols);
    } else if (all[i] == ".func" && (all[i - 1] == ".visible" || all[i - 1] == ".weak")) {
      if (const StringRef name = defined_function(rest); !name.empty()) {
        symbols.functions.insert(name.str());
      }
    }
  }
  // A unit starts at a multiple of its widest alignment.
  for (size_t i = first; i < symbols.constants.size(); i++) {
    symbols.constants[first].alignment = std::max(symbols.constants[first].alignment, symbols.constants[i].alignment);
  }
}

void scan_cubin(StringRef bytes, const std::string &origin, LinkedSymbols &symbols) {
  auto checked = [&](auto result) {
    if (!result) {
      user_error("The cubin ", origin, " is damaged: ", llvm::toString(result.takeError()), ".");
    }
    return std::move(*result);
  };
  const auto file = checked(llvm::object::ObjectFile::createELFObjectFile({bytes, origin}));
  for (const llvm::object::SectionRef &section : file->sections()) {
    if (checked(section.getName()) == ".nv.constant3") {
      symbols.constants.push_back({"the constants", origin,
                                   static_cast<int64_t>(std::min<uint64_t>(section.getSize(), INT32_MAX)),
                                   static_cast<int>(std::min<uint64_t>(section.getAlignment().value(), 65536))});
    }
  }
  for (const llvm::object::SymbolRef &symbol : file->symbols()) {
    if ((checked(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) == 0) {
      symbols.functions.insert(checked(symbol.getName()).str());
    }
  }
}

} // namespace

LinkedSymbols scan_linked_code(const std::vector<DeviceCode> &linked) {
  LinkedSymbols symbols;
  for (const DeviceCode &code : linked) {
    if (code.kind() == DeviceCode::Kind::PTX) {
      scan_ptx(code, symbols);
    } else if (code.kind() == DeviceCode::Kind::Cubin) {
      scan_cubin(code.bytes(), code.name(), symbols);
    } else if (code.kind() != DeviceCode::Kind::Bitcode) {
      symbols.opaque_inputs.push_back(code.name());
    }
  }
  // Bitcode becomes part of the pipeline's own unit, which comes after the others.
  for (const DeviceCode &code : linked) {
    if (code.kind() == DeviceCode::Kind::Bitcode) {
      std::ranges::move(constants_of_bitcode(code), std::back_inserter(symbols.constants));
    }
  }
  return symbols;
}

int64_t constant_bytes_when_linked(const Code &code, const std::vector<DeviceCode> &linked) {
  std::vector<sylvite_rt_link_input> inputs;
  for (const DeviceCode &input : linked) {
    if (input.kind() != DeviceCode::Kind::Bitcode) {
      inputs.push_back({input.name().c_str(), input.bytes().c_str(), static_cast<int64_t>(input.bytes().size()),
                        static_cast<int64_t>(input.kind())});
    }
  }
  const sylvite_rt_linkage linkage{inputs.data(), static_cast<int64_t>(inputs.size()), nullptr, 0, nullptr, 0,
                                   " nothing"};
  const sylvite_rt_ptx version{code.ptx.c_str(), code.capability, code.is_for_one_generation ? 1 : 0};
  const sylvite_rt_module module{&version, nullptr, 1, 0, nullptr, &linkage};
  std::string image;
  auto keep = [](void *kept, const char *bytes, size_t size) { static_cast<std::string *>(kept)->assign(bytes, size); };
  if (!quiet_call([&](sylvite_rt_call *call) { return sylvite_rt_inspect_linked(call, &module, keep, &image); })) {
    user_error(sylvite_last_error());
  }
  LinkedSymbols symbols;
  scan_cubin(image, "that the driver linked", symbols);
  return symbols.constants.empty() ? 0 : symbols.constants[0].bytes;
}

} // namespace sylvite::ir
