#include "guidance/grammar.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "llama/vocabulary.h"

namespace ssd::bindings {

void bind_grammar(const py::module_& module) {
  using guidance::Tokenizer;
  py::class_<PieceIndex>(module, "PieceIndex")
      .def(py::init<const llama::LlamaVocabulary&>(), "vocabulary"_a, py::keep_alive<1, 2>())
      .def("tokenize", &PieceIndex::tokenize, "text"_a, WithoutGil());
  const py::class_<Grammar, std::shared_ptr<Grammar>> grammar(module, "Grammar");
  py::class_<Tokenizer, std::shared_ptr<Tokenizer>>(module, "GrammarCompiler")
      .def(py::init([](const llama::LlamaVocabulary& vocabulary,
                       const guidance::SymbolFinder& find_symbol) {
             const guidance::Library library(find_symbol);
             const ReleasedGil without_gil;
             return std::make_shared<Tokenizer>(library, vocabulary);
           }),
           "vocabulary"_a, "find_symbol"_a, py::keep_alive<1, 2>())
      .def(
          "compile",
          [](const std::shared_ptr<Tokenizer>& self, const std::string& lark, bool forces_tokens) {
            return guidance::compile(self, lark, forces_tokens);
          },
          "lark"_a, "forces_tokens"_a, WithoutGil());
}

} // namespace ssd::bindings
