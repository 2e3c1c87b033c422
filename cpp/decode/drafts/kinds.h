// The kinds of draft. Each has one source file, and is registered here.
#pragma once

#include "decode/cache/prompt_store.h"
#include "decode/drafts/draft.h"

namespace ssd {

struct VocabularyPair {
  const Vocabulary& target;
  const Vocabulary& draft;
};

// A `store` keeps the draft's own texts, and may be null.
std::unique_ptr<Draft> make_draft_model(Model& model, const ModelLimits& target,
                                        PromptStore* store = nullptr);
std::unique_ptr<Draft> make_cross_vocabulary_draft(Model& model, const VocabularyPair& vocabularies,
                                                   PromptStore* store = nullptr);
std::unique_ptr<Draft> make_head(Model& head);
std::unique_ptr<Draft> make_forced_tokens();
std::unique_ptr<Draft> make_lookup();
std::unique_ptr<Draft> make_successors();

// `draft_model` may be null. `vocabularies` is given only if the two models' differ.
inline Drafts make_drafts(const Model& target, Model* draft_model,
                          const std::optional<VocabularyPair>& vocabularies = std::nullopt,
                          PromptStore* store = nullptr) {
  Drafts drafts;
  if (draft_model != nullptr && draft_model->limits().head != Head::None) {
    drafts.push_back(make_head(*draft_model));
  } else if (draft_model != nullptr && vocabularies) {
    drafts.push_back(make_cross_vocabulary_draft(*draft_model, *vocabularies, store));
  } else if (draft_model != nullptr) {
    drafts.push_back(make_draft_model(*draft_model, target.limits(), store));
  }
  drafts.push_back(make_forced_tokens());
  drafts.push_back(make_lookup());
  drafts.push_back(make_successors());
  return drafts;
}

} // namespace ssd
